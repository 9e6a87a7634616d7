// y = exp(x - max) / sum exp(x - max), or its logarithm. A row that holds NaN or +inf, or only
// -inf, is NaN throughout.
#include "oracle/definition.hpp"
#include "oracle/formula/algebra.hpp"
#include "oracle/formula/library.hpp"
#include "oracle/formula/node.hpp"
#include "oracle/problem/shape.hpp"
#include "oracle/problem/text.hpp"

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

Formula softmax_formula(const Problem& problem) {
  Formula f(problem);
  const std::vector<Axis> axes = softmax_axes(f, "x");
  const Type type = problem.tensor("x").type();
  const Value x = f.input("x", axes).held_in(sixteen_bit(type), "16-bit-scores");
  const Exponentials e(x, axes[1], problem.has("y") ? problem.tensor("y").type() : type,
                       !problem.flag("log"));
  // Logits of the lowest number are like any others, unless they are rounded again.
  const Value is_masked =
      equal(e.max, -infinity)
          .or_under("16-bit-scores", 1 - (-format_of(type).max_finite / 2 < e.max));
  engine::Access::set_traits(f, {.hidden = where(is_masked, -max(-equal(x, x), axes[1]), 0)});
  // The log form may be x - (max + log(sum)), which rounds at the maximum's size too.
  const Value y =
      blended(f,
              problem.flag("log") ? engine::rounded_at_shift(e.shifted, e.max) - log(e.sum)
                                  : e.terms / e.sum,
              axes);
  const bool is_logarithm =
      problem.flag("log") && problem.number("alpha") == 1 && problem.number("beta") == 0;
  return is_logarithm ? f.logarithm("y", y, axes) : f.output("y", y, axes);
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

void expand_mode(Problem& problem, const Convention& /*convention*/) {
  if (!problem.has("mode")) return;
  const std::string mode = normalised(problem.text("mode"));
  if (mode != "instance" && mode != "channel")
    refuse_unknown("mode", mode, {"instance", "channel"});
  if (problem.has("axis") || problem.has("flatten")) {
    refuse("mode sets axis and flatten; give either it or them");
  }
  problem.erase("mode").set("axis", "1").set("flatten", mode == "instance" ? "true" : "false");
}

std::vector<KeyEntry> softmax_keys() {
  return {
      {"axis", KeyKind::integer, "-1", "The axis to normalise; negative counts from the end"},
      {"flatten", KeyKind::flag, "false", "Normalise over that axis and all later ones together"},
      {"mode", KeyKind::shorthand, "", "MIOpen's and cuDNN's: axis=1, flattened for instance",
       "instance channel"},
      {"log", KeyKind::flag, "false", "The log form"},
      {"alpha", KeyKind::number, "1", "Multiplies the result"},
      {"beta", KeyKind::number, "0", "Multiplies prior, which is added"},
  };
}

TensorEntry prior() {
  return {"prior", Role::optional_input,
          "What the output held before the call; not read when beta is 0"};
}

Vocabulary softmax_vocabulary() {
  return {
      .name = "softmax",
      .tensors = {{"x", Role::input, "Any shape"}, {"y", Role::output, "As x"}, prior()},
      .keys = softmax_keys(),
      .expand = expand_mode,
  };
}

Vocabulary softmax_backward_vocabulary() {
  return {
      .name = "softmax-backward",
      .tensors = {{"y", Role::input, "The forward output, of any shape"},
                  {"dx", Role::output, "As y"},
                  {"dy", Role::input, "As y"},
                  prior()},
      .keys = softmax_keys(),
      .expand = expand_mode,
  };
}

}  // namespace

Definition define_softmax() { return {softmax_vocabulary(), softmax_formula}; }

Definition define_softmax_backward() {
  return {softmax_backward_vocabulary(), softmax_backward_formula};
}

}  // namespace ulpwise
