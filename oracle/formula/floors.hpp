// Lower bounds on budgets, for a small part of their cost. They follow from the same rules, with
// most sources left out, and with the rest added in quadrature, which no rule undercuts.
#pragma once

#include "oracle/formula/floor_paths.hpp"
#include "oracle/formula/sources.hpp"
#include "oracle/formula/values.hpp"
#include "oracle/operation.hpp"

namespace ulpwise::engine {

// Of an error: at most its sigma plus a sixth of its bias, and at most its cap.
struct Floor {
  Array spread, cap;
};
Floor floor_of(const Box& box, const Errors& errors);

class TileFloors {
 public:
  explicit TileFloors(TileValues& values)
      : values_(values), program_(values.program), box_(values.box) {}

  // For a step that was computed elsewhere.
  void set(int step, Floor floor) { floors_[step] = std::move(floor); }
  // Some terms of a sum or a dot, unless it is to take them all at once.
  void add_terms(int step, TileFloors& part);
  const Floor& of(int step);
  // As in Estimates: for a step, or for some elements of it along these axes.
  Array all_of(int step);
  std::vector<double> at(int step, AxisSet axes, std::span<const Cell> cells);

 private:
  class Region;
  // Sums over errors, of their variances and of their sizes.
  struct Sums {
    Array variance, size;
  };
  struct Variances {
    Sums of_terms;
    int earliest = 0;  // The first step that adds to them.
    // If it is not zero, the terms err by this share of their own sizes, and nothing is written
    // out.
    double roundoff = 0;
  };
  // What a sum's or a dot's terms bring. `alone` is without the other operand.
  struct Terms {
    Sums passed, alone;
    Array magnitude, count;
    bool is_capped = true;  // Whether more sizes could raise a floor.
    int parts = 0;
  };

  Floor of_elementwise(int step);
  const Variances& entering(int operand, int axis, bool only_coarse);
  Floor of_sum(int step);
  Floor of_dot(int step);
  Floor of_max(int step);
  Floor with_terms(int step, const Floor& own);

  TileValues& values_;
  const Program& program_;
  const Box& box_;
  std::map<int, Floor> floors_;
  std::map<int, Terms> terms_;
  std::map<std::pair<int, bool>, Variances> entering_;
};

}  // namespace ulpwise::engine
