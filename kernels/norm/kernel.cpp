#include "kernels/norm/arguments.hpp"
#include "kernels/row_kernel.hpp"

namespace ulpwise {
namespace {

class NormKernel final : public RowKernel {
 public:
  using RowKernel::RowKernel;

  Workspace workspace(const Call& call) const override {
    if (!is_backward()) return {};
    return {.bytes = 2 * rows_of(call.problem.tensor("x")).count() * sizeof(float)};
  }

 private:
  void state_support(Support& support) const override {
    support
        .tensors({"x", "residual", "weight", "bias", "y", "residual_out", "mean", "rstd"},
                 wide_types)
        .tensors({"dy", "dx", "dresidual", "dweight", "dbias"}, wide_types)
        .fp32_keys({"eps", "weight_offset"});
  }

  void launch_on(const Problem& problem, float* workspace,
                 const device::Queue& queue) const override {
    device::NormArguments a{
        .rows = rows_of(problem.tensor("x")),
        .x = by_element(problem, "x"),
        .residual = by_element(problem, "residual"),
        .weight = by_element(problem, "weight"),
        .bias = by_element(problem, "bias"),
        .y = by_element(problem, "y"),
        .residual_out = by_element(problem, "residual_out"),
        .dy = by_element(problem, "dy"),
        .dx = by_element(problem, "dx"),
        .dresidual = by_element(problem, "dresidual"),
        .dweight = by_element(problem, "dweight"),
        .dbias = by_element(problem, "dbias"),
        .mean = by_row(problem, "mean"),
        .rstd = by_row(problem, "rstd"),
        .eps = static_cast<float>(problem.number("eps")),
        .weight_offset =
            problem.has("weight_offset") ? static_cast<float>(problem.number("weight_offset")) : 0,
        .centres = problem.op().starts_with("layer")};
    if (!is_backward()) return device::launch_norm(a, queue);
    a.mean = a.rows.packed_values(workspace);
    a.rstd = a.rows.packed_values(workspace + a.rows.count());
    device::launch_norm_backward(a, queue);
  }
};

}  // namespace

std::unique_ptr<Builtin> make_norm(std::string_view name, const device::Machine& machine) {
  return std::make_unique<NormKernel>(name, machine);
}

}  // namespace ulpwise
