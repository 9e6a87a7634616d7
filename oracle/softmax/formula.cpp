#include "oracle/formula/library.hpp"
#include "oracle/problem/shape.hpp"
#include "oracle/problem/text.hpp"
#include "oracle/softmax/softmax.hpp"

namespace ulpwise {
namespace {

// Those before the normalised axes, those, and those after.
std::vector<Axis> softmax_axes(Formula& f, std::string_view input) {
  const Problem& problem = f.problem();
  const Shape& shape = problem.tensor(input).shape();
  const std::int64_t rank = std::ssize(shape), axis = problem.integer("axis");
  if (axis < -rank || axis >= rank)
    refuse("axis={} is outside tensor '{}', of shape {}", axis, input, shape_text(shape));
  const auto first = shape.begin() + (axis + rank) % rank;
  const auto end = problem.flag("flatten") ? shape.end() : first + 1;
  // The normalised axis is made last, so that it is the one that lines run along.
  const Axis outer = f.axis("outer", {shape.begin(), first}),
             inner = f.axis("inner", {end, shape.end()});
  return {outer, f.axis("row", {first, end}), inner};
}

Value blended(Formula& f, Value result, const std::vector<Axis>& axes) {
  const double alpha = finite_number(f.problem(), "alpha"),
               beta = finite_number(f.problem(), "beta");
  if (alpha != 1) result = result * Value(alpha).named("alpha");
  return beta == 0 ? result : result + f.input("prior", axes) * Value(beta).named("beta");
}

}  // namespace

Formula softmax_formula(const Problem& problem) {
  Formula f(problem);
  const std::vector<Axis> axes = softmax_axes(f, "x");
  const Type type = problem.tensor("x").type();
  const Value x = f.input("x", axes).held_in(sixteen_bit(type), "16-bit-scores");
  const Exponentials e(x, axes[1], problem.has("y") ? problem.tensor("y").type() : type);
  if (problem.flag("log")) return f.logarithm("y", blended(f, e.shifted - log(e.sum), axes), axes);
  return f.output("y", blended(f, e.terms / e.sum, axes), axes);
}

// It is given y and not x, so it cannot be derived from the forward formula.
Formula softmax_backward_formula(const Problem& problem) {
  Formula f(problem);
  const std::vector<Axis> axes = softmax_axes(f, "y");
  const Value y = f.input("y", axes), dy = f.input("dy", axes);
  const bool log = problem.flag("log");
  const Value total = sum(log ? dy : y * dy, axes[1]).named("row sum");
  // Some kernels multiply out, as y dy - y total.
  const Value dx = log ? dy - exp(y).named("probabilities") * total
                       : y * (dy - total).off_by_rounding(abs(dy) + abs(total)).named("difference");
  return f.output("dx", blended(f, dx, axes), axes);
}

}  // namespace ulpwise
