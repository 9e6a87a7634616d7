// Layer normalisation (Ba, Kiros and Hinton, 2016), after an optional residual addition.
#include <cmath>

#include "oracle/definition.hpp"
#include "oracle/formula/library.hpp"

namespace ulpwise {
namespace {

Formula layer_norm_formula(const Problem& problem) {
  Formula f(problem);
  const auto [rows, n] = f.rows_and_columns("x");
  const auto narrow = [&](const Value& value) {
    return value.held_in(problem.tensor("x").type(), "rounded-before-weight");
  };

  Value h = f.input("x", {rows, n});
  if (problem.has("residual")) {
    const Type stream = problem.has("residual_out") ? problem.tensor("residual_out").type()
                                                    : widest_type(problem, {"x", "residual"});
    h = (h + f.input("residual", {rows, n})).held_in(stream).named("residual sum");
  }
  const Value summed = mean(h, n).named("mean");
  const Value variance = variance_of(h, summed, n).named("variance");
  // Welford's partial means round even where the sum is exact. Each level of a tree of them adds a
  // variance of about (u sigma)^2 / 2n. This is one bounded rounding, so it spans six deviations.
  const auto count = static_cast<double>(std::max<std::int64_t>(n.extent(), 1));
  const Value centre =
      summed.off_by_rounding(4 * sqrt(abs(variance) * (std::log2(2 * count) / count)));
  const Value rstd = rsqrt(variance + Value(size_from(problem, "eps")).named("eps")).named("rstd");
  Value y = narrow((h - centre).named("deviation") * rstd).named("normalised");

  if (problem.has("weight"))
    y = narrow(y * narrow(repeated(f.input("weight", {n}), rows))).named("weighted");
  if (problem.has("bias")) y = y + f.input("bias", {n});
  f.output("y", y, {rows, n}).output("mean", centre, {rows}).output("rstd", rstd, {rows});
  return f.output("residual_out", h, {rows, n});
}

}  // namespace

Definition define_layer_norm() {
  using enum Role;
  return {{.name = "layer-norm",
           .tensors = {{"x", input, "...,N"},
                       {"y", output, "As x"},
                       {"weight", optional_input, "N"},
                       {"bias", optional_input, "N"},
                       {"residual", optional_input, "As x; added to it first"},
                       {"mean", optional_output, "As x, without N"},
                       {"rstd", optional_output, "1 / sqrt(variance + eps): as mean"},
                       {"residual_out", optional_output, "x + residual"}},
           .keys = {{"eps", KeyKind::number, "1e-05", "Added to the variance, under the root"}}},
          layer_norm_formula};
}

Definition define_layer_norm_backward() {
  return backward_of(define_layer_norm(), {"x", "weight", "bias", "residual"});
}

}  // namespace ulpwise
