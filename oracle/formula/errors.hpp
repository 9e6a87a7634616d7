// What a sound kernel may lose in each step of one tile, and how much of it reaches each later one.
#pragma once

#include "oracle/formula/shared_products.hpp"
#include "oracle/formula/sources.hpp"

namespace ulpwise::engine {

class TileErrors {
 public:
  // The tile has only some of the places along `row_axes`.
  TileErrors(TileValues& values, AxisSet row_axes);
  // After its operands' errors.
  void compute(int step);
  // In place of compute(), where each choice is taken to have been made as `values` has it.
  void compute_as_chosen(int step);
  // For a step that was computed elsewhere.
  void set(int step, Errors errors);
  void set(int step, Errors errors, const Array& reach);
  void set(int step, const Sampled& sampled);
  // All the sources that reach it.
  const Errors& of(int step);
  const std::vector<Array>& reaches() const { return reach_; }
  bool is_in_doubt(int step) const { return in_doubt_[step]; }
  // Draws them all into lanes, which later steps then take. For a program that samples. They go
  // `into` that array, if there is one and anything is left to draw.
  Sampled condensed(int step, const Array& into = {});

 private:
  // A step has up to one source of each.
  enum class Cause {
    second_order,
    own,
    underflow,
    rescaling,
    left,
    right,
    scores,
    weights,
    pooled,
    count
  };

  Source source_at(int step, Cause cause, const char* name) const;
  Share bounded(int step, Cause cause, const char* name, const Array& bound) const;
  Share remainder(int step, const Array& bound) const;
  Share rounding(int step, const Format& format, const Array& size) const;
  Array addend_of(int step, const Format& format) const;
  Source accumulation(int step, const std::vector<Budget>& budgets, const Order& order) const;
  void pool(int step, Errors& errors) const;
  Errors direction_of(int step) const;
  // Those of an operand of a step that uses up an axis.
  const Errors& entering(int operand);
  void deviate(int step, const ElementwiseCall& call, Runs reaches, Runnable& runs);
  void round_leaf(int step);
  void compute_elementwise(int index);
  Errors of_sum(int index);
  Errors of_scan(int index);
  Errors of_max(int index);
  Errors of_dot(int index);
  Errors with_conversion(int index, int side, int operand);
  Errors passed_through_dot(int index, int side, const Errors& errors, SharedProducts& products);
  // For a SoftmaxMean.
  struct SoftmaxErrors;
  const SoftmaxErrors& errors_within(const SoftmaxMean& softmax);
  Errors of_softmax_dot(const SoftmaxMean& softmax, SharedProducts& products);
  Errors of_softmax_logarithm(const SoftmaxMean& softmax);
  Errors of_gather(int index);

  TileValues& values_;
  const Program& program_;
  const Box& box_;
  AxisSet row_axes_;
  // By step. A reach is a bound on the whole error that ignores most of what cancels, which is good
  // enough for second order.
  std::vector<Array> reach_;
  std::vector<int> listed_;     // How many sources reach it, each once for each path.
  std::vector<bool> in_doubt_;  // Whether it follows a step that may go either way in this tile.
  std::vector<Errors> own_;
  std::vector<std::optional<Errors>> all_;
  std::map<int, std::shared_ptr<const SoftmaxErrors>> softmaxes_;
};

// What a kernel may start its accumulator from, in units of the sum: the size, and a quantum.
std::pair<Array, Array> start_of(TileValues& values, const Step& sum);

}  // namespace ulpwise::engine
