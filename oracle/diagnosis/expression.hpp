// What an edit puts in place of a step, as plain data: a few primitives of the formula's own steps,
// of positions, and of parameters that are fitted.
#pragma once

#include "oracle/formula/values.hpp"

namespace ulpwise::engine {

using Parameters = std::vector<double>;

enum class Verb {
  number,
  parameter,  // `number` says which.
  step,
  position,
  function,
  truncated,
  spacing,     // Of the type, at the operand.
  read,        // The tensor, at the operand's offsets.
  dot,         // Along the axis. Zero times NaN is NaN.
  polynomial,  // The parameters times the Chebyshev polynomials of the operand.
  // Of weights and a tile's length along the axis. Beside each weight stands the largest up to the
  // end of its tile, where a negative length counts tiles backwards; the largest of its tile; that
  // of every length-th with it; or its tile's total.
  running_maximum,
  tile_maximum,
  lane_maximum,
  tile_total,
  // The step's sum, in the type, in parts of the operand's length.
  accumulated,  // The running sum is rounded after each part.
  online,       // Likewise, in units of the largest weight so far.
  partials,     // Each part is rounded,
  means,        // or each part's weighted mean,
  atomics,      // or both each part and the running sum.
  lanes,        // So many running sums take the terms in turn.
  aligned,      // Hopper's fp8 sum, which keeps 14 bits of the largest of the sum and a part.
  // The step's sum over so many terms past its end, where inputs are zero or are read on.
  padding,
  overrun,
};

struct Term;

class Expression {
 public:
  Expression(double number);
  Expression(Term term);
  const Term* operator->() const { return term_.get(); }

 private:
  std::shared_ptr<const Term> term_;
};

struct Term {
  Verb verb = Verb::number;
  std::vector<Expression> operands = {};
  double number = 0;
  int step = -1, axis = -1;
  Function function = Function::copy;
  Type type = Type::fp64;
  std::optional<Tensor> tensor = {};
};

inline Expression parameter(double which = 0) { return Term{Verb::parameter, {}, which}; }
inline Expression step_value(int step) { return Term{.verb = Verb::step, .step = step}; }
inline Expression place_along(int axis) { return Term{.verb = Verb::position, .axis = axis}; }
Expression applied(Function function, std::vector<Expression> operands, Type type = Type::fp64);
Expression operator+(const Expression& x, const Expression& y);
Expression operator-(const Expression& x, const Expression& y);
Expression operator*(const Expression& x, const Expression& y);
Expression operator/(const Expression& x, const Expression& y);
Expression operator<(const Expression& x, const Expression& y);
Expression is_equal(const Expression& x, const Expression& y);
Expression chosen(const Expression& condition, const Expression& then, const Expression& otherwise);
Expression at_least(const Expression& x, const Expression& bound);
Expression at_most(const Expression& x, const Expression& bound);
Expression size_of(const Expression& x);
Expression floor_of(const Expression& x);
Expression modulo(const Expression& x, const Expression& period);
Expression rounded(const Expression& x, Type type);
Expression by_tile(Verb verb, const Expression& weights, int axis, const Expression& length);

// A value as it lies in memory, so that an edit can read it at other places.
struct Stored {
  // Of an input, or a gather from one.
  Stored(const Program& program, int reading);
  // Of a step, with all its values along those axes.
  Stored(const Program& program, int computed, std::vector<Axis> order, Tensor values);

  Expression offsets(const std::vector<Expression>& at) const;
  // Past the tensor's memory a kernel reads something unknown. The nearest element stands for it.
  Expression read(const Expression& offset) const;
  // With another index along one of its axes.
  Expression read(std::size_t which, const Expression& index) const;

  int step;
  const Step* named;       // The input, or the step.
  std::vector<Axis> axes;  // Outermost first.
  Tensor tensor;
  std::vector<Expression> indices;  // That the formula reads it at.
};

// Throws BadInput for a step that the values lack, as those of another output may.
Array evaluated(const Expression& expression, const TileValues& values,
                const Parameters& parameters);

}  // namespace ulpwise::engine
