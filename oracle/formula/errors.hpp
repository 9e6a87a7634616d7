// What a sound kernel may lose in each step of one tile, and how much of it reaches each later one.
#pragma once

#include "oracle/formula/sources.hpp"
#include "oracle/formula/values.hpp"

namespace ulpwise::engine {

class TileErrors {
 public:
  explicit TileErrors(const TileValues& values);
  // After the step's value, and its operands' errors.
  void compute(int step);
  // For a step that was computed elsewhere.
  void set(int step, Errors errors);
  // All the sources that reach it.
  const Errors& of(int step);

 private:
  // A step has up to one source of each.
  enum class Cause { second_order, own, underflow, rescaling, count };

  Source source_at(int step, Cause cause, const char* name) const;
  Share bounded(int step, Cause cause, const char* name, const Array& bound) const;
  Share rounding(int step, const Format& format, const Array& size) const;
  Share accumulation(int step, const std::vector<Budget>& budgets) const;
  void deviate(int step, const Call& call, Runs reaches, Runnable& runs);
  void round_leaf(int step);
  Errors of_sum(int index);
  Errors of_dot(int index);
  Errors of_gather(int index);

  const TileValues& values_;
  const Program& program_;
  const Box& box_;
  // By step. A reach is a bound on the whole error that ignores most of what cancels, which is good
  // enough for second order.
  std::vector<Array> reach_;
  std::vector<bool> in_doubt_;  // Whether it follows a step that may go either way in this tile.
  std::vector<Errors> own_;
  std::vector<std::optional<Errors>> all_;
};

}  // namespace ulpwise::engine
