#include <numbers>

#include "kernels/merge/arguments.hpp"
#include "kernels/row_kernel.hpp"

namespace ulpwise {
namespace {

class MergeKernel final : public RowKernel {
 public:
  using RowKernel::RowKernel;

 private:
  void state_support(Support& support) const override {
    support.tensors({"o_parts", "lse_parts", "o", "lse"}, wide_types)
        .keys({"lse_base", "empty_lse"});
  }

  void launch_on(const Problem& problem, float* /*workspace*/,
                 const device::Queue& queue) const override {
    // The axis of the parts lines up with one that o lacks, whose index stays 0.
    device::launch_merge(
        {.rows = rows_of(problem.tensor("o")),
         .o_parts = by_element(problem, "o_parts"),
         .lse_parts = by_row(problem, "lse_parts"),
         .o = by_element(problem, "o"),
         .lse = by_row(problem, "lse"),
         .parts = problem.tensor("o_parts").shape().front(),
         .o_step = problem.tensor("o_parts").strides().front(),
         .lse_step = problem.tensor("lse_parts").strides().front(),
         .to_natural = problem.text("lse_base") == "2" ? std::numbers::ln2_v<float> : 1,
         .empty_lse = static_cast<float>(problem.number("empty_lse"))},
        queue);
  }
};

}  // namespace

std::unique_ptr<Builtin> make_merge(std::string_view name, const device::Machine& machine) {
  return std::make_unique<MergeKernel>(name, machine);
}

}  // namespace ulpwise
