#include "kernels/moe/arguments.hpp"
#include "kernels/row_kernel.hpp"
#include "oracle/problem/text.hpp"

namespace ulpwise {
namespace {

struct ExpertActivation {
  std::string_view name;
  device::Activation activation;
};

constexpr ExpertActivation expert_activations[] = {{"silu", device::Activation::silu},
                                                   {"gelu-tanh", device::Activation::gelu_tanh},
                                                   {"gelu-erf", device::Activation::gelu_erf},
                                                   {"relu", device::Activation::relu}};

class MoeKernel final : public RowKernel {
 public:
  using RowKernel::RowKernel;

  Workspace workspace(const Call& call) const override {
    const Problem& problem = call.problem;
    return {.bytes = problem.tensor("routing").size() * extent_of(problem.tensor("w_gate"), -2) *
                     sizeof(float)};
  }

 private:
  void state_support(Support& support) const override {
    support.tensors({"x", "y", "routing_weights", "w_gate", "w_up", "w_down"}, wide_types)
        .tensors({"routing"}, index_types)
        .keys({"activation"});
  }

  void launch_on(const Problem& problem, float* workspace,
                 const device::Queue& queue) const override {
    const Tensor &routing = problem.tensor("routing"), &gate = problem.tensor("w_gate");
    device::launch_moe(
        {.x = view_of(problem, "x", {-2, -1}),
         .y = view_of(problem, "y", {-2, -1}),
         .routing = view_of(problem, "routing", {-2, -1}),
         .routing_weights = view_of(problem, "routing_weights", {-2, -1}),
         .w_gate = view_of(problem, "w_gate", {-3, -2, -1}),
         .w_up = view_of(problem, "w_up", {-3, -2, -1}),
         .w_down = view_of(problem, "w_down", {-3, -2, -1}),
         .tokens = extent_of(routing, -2),
         .top_k = extent_of(routing, -1),
         .experts = extent_of(gate, -3),
         .width = extent_of(gate, -1),
         .inner = extent_of(gate, -2),
         .activation =
             entry_named(expert_activations, problem.text("activation"), "activation").activation,
         .hidden = workspace},
        queue);
  }
};

}  // namespace

std::unique_ptr<Builtin> make_moe(std::string_view name, const device::Machine& machine) {
  return std::make_unique<MoeKernel>(name, machine);
}

}  // namespace ulpwise
