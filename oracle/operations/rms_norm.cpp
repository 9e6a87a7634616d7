// RMSNorm (Zhang and Sennrich, 2019), after an optional residual addition.
#include "oracle/definition.hpp"
#include "oracle/formula/library.hpp"
#include "oracle/problem/text.hpp"

namespace ulpwise {
namespace {

Formula rms_norm_formula(const Problem& problem) {
  Formula f(problem);
  const auto [rows, n] = f.rows_and_columns("x");
  const Type type = problem.tensor("x").type();

  Value h = f.input("x", {rows, n});
  if (problem.has("residual")) {
    // Kernels may normalise the sum as they store it.
    const Type stream = problem.has("residual_out") ? problem.tensor("residual_out").type()
                                                    : widest_type(problem, {"x", "residual"});
    h = (h + f.input("residual", {rows, n})).held_in(stream).named("residual sum");
  }
  const Value mean_square = mean(square(h), n).named("mean square");
  const Value rstd =
      rsqrt(mean_square + Value(size_from(problem, "eps")).named("eps")).named("rstd");
  Value y = (h * rstd).held_in(type, "rounded-before-weight").named("normalised");

  if (problem.has("weight")) {
    Value gain = f.input("weight", {n});
    if (const double offset = finite_number(problem, "weight_offset"); offset != 0)
      gain = gain + Value(offset).named("weight offset");
    y = y * repeated(gain, rows).held_in(type, "rounded-before-weight").named("gain");
  }
  return f.output("y", y, {rows, n})
      .output("rstd", rstd, {rows})
      .output("residual_out", h, {rows, n});
}

void require_what_cannot_be_guessed(Problem& problem, const Convention& /*convention*/) {
  if (!problem.has("eps")) refuse("missing key 'eps', on whose default libraries disagree");
  if (!problem.has("weight") && problem.has("weight_offset") &&
      problem.number("weight_offset") != 0)
    refuse("weight_offset is added to 'weight', which is missing");
}

}  // namespace

Definition define_rms_norm() {
  using enum Role;
  return {{.name = "rms-norm",
           .tensors = {{"x", input, "...,N"},
                       {"y", output, "As x"},
                       {"weight", optional_input, "N"},
                       {"residual", optional_input, "As x; added to it first"},
                       {"rstd", optional_output, "1 / sqrt(mean square + eps): as x, without N"},
                       {"residual_out", optional_output, "x + residual"}},
           .keys = {{"eps", KeyKind::number, "", "Added to the mean square, under the root"},
                    {"weight_offset", KeyKind::number, "0", "Added to weight; Gemma's is 1"}},
           .expand = require_what_cannot_be_guessed},
          rms_norm_formula};
}

Definition define_rms_norm_backward() {
  return backward_of(define_rms_norm(), {"x", "weight", "residual"});
}

}  // namespace ulpwise
