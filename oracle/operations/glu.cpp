// Gated linear units (Shazeer, 2020): SwiGLU, GeGLU, ReGLU and the first, with a sigmoid.
#include "oracle/definition.hpp"
#include "oracle/formula/library.hpp"

namespace ulpwise {
namespace {

Formula glu_formula(const Problem& problem) {
  Formula f(problem);
  const auto [rows, n] = f.rows_and_columns("x");
  const Value x = f.input("x", {rows, n}), up = f.input("up", {rows, n});
  // An unfused form stores the activation, and most fused kernels round it so as to match.
  const Type stored =
      bytes_per_element(problem.tensor("x").type()) == 1 ? Type::bf16 : problem.tensor("x").type();
  const std::string& name = problem.text("activation");
  Value gate = activation(name, x);
  if (name == "sigmoid") {
    const Value kept = gate.held_in(stored, "stored-activation");
    gate = gate.with_slope(x, kept * (1 - kept).held_in(stored, "stored-activation"));
  }
  gate = gate.held_in(stored).named("activation");
  return f.output("y", gate * up, {rows, n});
}

}  // namespace

Definition define_glu() {
  using enum Role;
  return {{.name = "glu",
           .tensors = {{"x", input, "What is activated, of any shape"},
                       {"y", output, "As x"},
                       {"up", input, "As x; multiplies the activation"}},
           .keys = {{"activation", KeyKind::choice, "silu", "Applied to x",
                     "silu gelu-tanh gelu-erf relu sigmoid"}},
           .expand = expand_activation},
          glu_formula};
}

Definition define_glu_backward() { return backward_of(define_glu(), {"x", "up"}); }

}  // namespace ulpwise
