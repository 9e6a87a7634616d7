#include "oracle/formula/library.hpp"

#include "oracle/formula/algebra.hpp"
#include "oracle/numbers/format.hpp"
#include "oracle/operation.hpp"
#include "oracle/problem/text.hpp"

namespace ulpwise {

Value activation(std::string_view name, const Value& x) {
  if (name == "relu") return maximum(x, 0);
  if (name == "sigmoid") return sigmoid(x);
  if (name == "silu") return x * sigmoid(x);
  if (name == "gelu-erf") return x * (erfc(x * (-1 / sqrt(Value(2)))) * 0.5);
  if (name != "gelu-tanh") return x;
  // (1 + tanh z) / 2 is sigmoid(2 z), which does not cancel below zero.
  const Value cubic = (Value(44715) / 1000000).named("cubic coefficient");
  return x * sigmoid(2 * sqrt(2 / pi()) * (x + cubic * x * x * x));
}

void expand_activation(Problem& problem, const Convention& convention) {
  if (!problem.has("activation")) return;
  const std::string name = normalised(problem.text("activation"));
  if (name == "swish") problem.set("activation", "silu");
  if (name != "gelu" && name != "dgelu") return;
  if (convention.gelu.empty())
    refuse("activation={0} is ambiguous; say {0}-tanh or {0}-erf, or name a convention", name);
  problem.set("activation", fmt::format("{}-{}", name, convention.gelu));
}

Exponentials::Exponentials(const Value& x, const Axis& axis, Type stored, bool may_scale_first)
    : max(ulpwise::max(x, axis).named("maximum").without_gradient()),
      shifted((x - max).named("exponent")),
      terms(exp(may_scale_first ? engine::rounded_at_shift(shifted, max) : shifted)
                .held_in(stored, "rounded-exponentials")
                .named("exponentials")),
      sum(ulpwise::sum(terms, axis).named("denominator")) {}

// A constant of the engine is only rounded to the compute type, so this one is an input.
Value number_in(Type type, double number) {
  if (round_to(type, number) == number || std::isnan(number)) return number;
  const Tensor cell = Tensor::of(Type::fp64, {}, {&number, 1});
  return engine::value_of({.kind = engine::Kind::input, .tensor = cell, .name = "constant"})
      .held_in(type);
}

Value off_by_rounding_in(Type type, const Value& value, const Value& size, Type inputs) {
  const Type compute = inputs == Type::fp64 ? Type::fp64 : Type::fp32;
  return value.off_by_rounding(size *
                               (format_of(type).unit_roundoff / format_of(compute).unit_roundoff));
}

// The variance does not depend on the mean to first order, so kernels' backward passes leave that
// path out. Welford's method takes each deviation from a running mean, with roundings of its own.
Value variance_of(const Value& h, const Value& centre, const Axis& n) {
  const Value deviation = (h - centre.without_gradient()).off_by_rounding(2 * centre);
  return mean(square(deviation), n)
      .or_under("one-pass-variance", mean(square(h), n) - square(centre));
}

Type widest_type(const Problem& problem, std::initializer_list<std::string_view> names) {
  Type widest = Type::e2m1;
  for (const std::string_view name : names) {
    if (!problem.has(name)) continue;
    const Type type = problem.tensor(name).type();
    if (format_of(type).unit_roundoff <= format_of(widest).unit_roundoff) widest = type;
  }
  return widest;
}

double size_from(const Problem& problem, std::string_view key) {
  const double value = finite_number(problem, key);
  if (value < 0) refuse("{} must not be negative, and is {}", key, number_text(value));
  return value;
}

}  // namespace ulpwise
