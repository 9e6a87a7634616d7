// Finds a matrix instruction's arithmetic by experiment.
#pragma once

#include "bringup/examiner.hpp"

namespace ulpwise {

class UnitExperiments {
 public:
  // `depth` is the instruction's k.
  UnitExperiments(const Examiner& examiner, Type type, Probe probe, int depth)
      : examiner_(examiner), type_(type), probe_(probe), depth_(depth) {}

  struct IntegerSum {
    std::string place;
    double got, exact;
  };
  // The one that is farthest off, of many sums of small integers of both signs.
  IntegerSum worst_integer_sum() const;
  // From single dot products of powers of two.
  MatrixUnitFacts measure() const;
  // What the unit takes an operand for.
  double operand_as_taken(double x) const { return dot({{0, {x, 1}}}, 0); }

 private:
  bool takes_tiles() const { return probe_ >= Probe::matrix_fp16; }
  // Of the factors at each k.
  double dot(const std::map<int, std::pair<double, double>>& factors, double addend) const;
  double sum(const std::map<int, double>& products, double addend) const;

  const Examiner& examiner_;
  Type type_;
  Probe probe_;
  int depth_;
};

}  // namespace ulpwise
