// Computes terms over one box. All that it does is queued, and throws Unfit.
#pragma once

#include "oracle/gpu/assembly.hpp"

namespace ulpwise::gpu {

class Launcher {
 public:
  Launcher(std::shared_ptr<Gpu> gpu, const Box& box, bool hardware_tanh)
      : gpu_(std::move(gpu)), box_(box), hardware_tanh_(hardware_tanh) {}

  // From now on each is read from memory.
  void store(const std::vector<Term>& terms) const;
  // Into arrays over these axes, which include the terms' own.
  void write(const std::vector<Term>& terms, AxisSet axes, std::vector<Strided> arrays) const;
  // In one pass along the axis. Those to store must come first, and have no result.
  std::vector<Term> folded(std::vector<Wanted> wanted, int axis) const;
  Term folded(const Term& term, Op op, int axis) const {
    return folded({{term, op}}, axis).front();
  }

  struct Factor {
    Term term;
    int power = 0;  // As in Product::Factor.
  };
  // With `peaks`, it gives there a size that each running sum reaches, or zero.
  Term dot(Factor x, Factor y, int axis, Term* peaks = nullptr) const;
  // The running sums or products.
  Term scanned(Term term, engine::Function function, int axis) const;
  // As the whole counts them.
  Term positions(int axis) const;
  // The numbers at these whole places of a table.
  Term looked_up(std::span<const double> table, const Term& place) const;

 private:
  Order layout_for(std::span<const Wanted> wanted, AxisSet axes) const;
  std::vector<Strided> prepared(std::span<const Wanted> wanted, AxisSet axes, Fused& job) const;

  std::shared_ptr<Gpu> gpu_;
  Box box_;
  bool hardware_tanh_;
};

}  // namespace ulpwise::gpu
