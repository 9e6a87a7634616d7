#include "kernels/rope/arguments.hpp"
#include "kernels/row_kernel.hpp"

namespace ulpwise {
namespace {

class RopeKernel final : public RowKernel {
 public:
  using RowKernel::RowKernel;

 private:
  void state_support(Support& support) const override {
    support.tensors({"x", "y", "dy", "dx", "cos", "sin"}, wide_types)
        .tensors({"positions"}, index_types)
        .keys({"layout", "pairs", "rotary_dim"})
        .fp32_keys({"base"});
  }

  void launch_on(const Problem& problem, float* /*workspace*/,
                 const device::Queue& queue) const override {
    const std::string_view from = is_backward() ? "dy" : "x";
    const Tensor& input = problem.tensor(from);
    const int head = problem.text("layout") == "bshd" ? -2 : -3, token = -5 - head;
    const device::Index width = extent_of(input, -1);
    const device::Index turned = problem.has("cos") ? 2 * extent_of(problem.tensor("cos"), -1)
                                 : problem.has("rotary_dim") ? problem.integer("rotary_dim")
                                                             : width;
    device::launch_rope(
        {.rows = {extent_of(input, -4), extent_of(input, head), extent_of(input, token), width},
         .from = view_of(problem, from, {-4, head, token, -1}),
         .to = view_of(problem, is_backward() ? "dx" : "y", {-4, head, token, -1}),
         .cos = view_of(problem, "cos", {-3, -2, -1}),
         .sin = view_of(problem, "sin", {-3, -2, -1}),
         .positions = view_of(problem, "positions", {-2, -1}),
         .pairs = turned / 2,
         .base = problem.has("base") ? static_cast<float>(problem.number("base")) : 0,
         .adjacent = problem.text("pairs") == "adjacent",
         .backward = is_backward()},
        queue);
  }
};

}  // namespace

std::unique_ptr<Builtin> make_rope(std::string_view name, const device::Machine& machine) {
  return std::make_unique<RopeKernel>(name, machine);
}

}  // namespace ulpwise
