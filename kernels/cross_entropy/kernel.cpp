#include <utility>

#include "kernels/cross_entropy/arguments.hpp"
#include "kernels/row_kernel.hpp"

namespace ulpwise {
namespace {

class CrossEntropyKernel final : public RowKernel {
 public:
  using RowKernel::RowKernel;

  Workspace workspace(const Call& call) const override {
    const device::Index floats = is_backward() ? 1 : rows_of(call.problem.tensor("x")).count();
    return {.bytes = floats * sizeof(float)};
  }

 private:
  void state_support(Support& support) const override {
    support.tensors({"x", "loss", "lse", "dloss", "dx"}, wide_types)
        .tensors({"labels"}, index_types)
        .keys({"ignore_index", "loss_reduction"})
        .fp32_keys({"label_smoothing", "softcap"});
  }

  void launch_on(const Problem& problem, float* workspace,
                 const device::Queue& queue) const override {
    const std::string& reduction = problem.text("loss_reduction");
    device::CrossEntropyArguments a{
        .rows = rows_of(problem.tensor("x")),
        .x = by_element(problem, "x"),
        .dx = by_element(problem, "dx"),
        .labels = by_row(problem, "labels"),
        .lse = by_row(problem, "lse"),
        .dloss = by_row(problem, "dloss"),
        .row_losses = by_row(problem, "loss"),
        .ignore_index = problem.integer("ignore_index"),
        .smoothing = static_cast<float>(problem.number("label_smoothing")),
        .softcap = problem.has("softcap") ? static_cast<float>(problem.number("softcap")) : 0,
        .takes_mean = reduction == "mean"};
    if (is_backward()) {
      if (a.takes_mean) a.divisor = workspace;
      return device::launch_cross_entropy_backward(a, queue);
    }
    if (a.takes_mean || reduction == "sum")
      a.loss = std::exchange(a.row_losses, a.rows.packed_values(workspace));
    device::launch_cross_entropy(a, queue);
  }
};

}  // namespace

std::unique_ptr<Builtin> make_cross_entropy(std::string_view name, const device::Machine& machine) {
  return std::make_unique<CrossEntropyKernel>(name, machine);
}

}  // namespace ulpwise
