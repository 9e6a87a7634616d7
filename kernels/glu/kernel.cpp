#include "kernels/glu/arguments.hpp"
#include "kernels/row_kernel.hpp"
#include "oracle/problem/text.hpp"

namespace ulpwise {
namespace {

struct NamedGate {
  std::string_view name;
  device::Gate gate;
};

constexpr NamedGate gates[] = {{"silu", device::Gate::silu},
                               {"gelu-tanh", device::Gate::gelu_tanh},
                               {"gelu-erf", device::Gate::gelu_erf},
                               {"relu", device::Gate::relu},
                               {"sigmoid", device::Gate::sigmoid}};

class GluKernel final : public RowKernel {
 public:
  using RowKernel::RowKernel;

 private:
  void state_support(Support& support) const override {
    support.tensors({"x", "up", "y", "dy", "dx", "dup"}, wide_types).keys({"activation"});
  }

  void launch_on(const Problem& problem, float* /*workspace*/,
                 const device::Queue& queue) const override {
    device::launch_glu({.rows = rows_of(problem.tensor("x")),
                        .x = by_element(problem, "x"),
                        .up = by_element(problem, "up"),
                        .y = by_element(problem, "y"),
                        .dy = by_element(problem, "dy"),
                        .dx = by_element(problem, "dx"),
                        .dup = by_element(problem, "dup"),
                        .gate = entry_named(gates, problem.text("activation"), "activation").gate},
                       queue);
  }
};

}  // namespace

std::unique_ptr<Builtin> make_glu(std::string_view name, const device::Machine& machine) {
  return std::make_unique<GluKernel>(name, machine);
}

}  // namespace ulpwise
