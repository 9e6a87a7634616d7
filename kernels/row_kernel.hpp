// The host side of rows.hpp, for a kernel that is named after its operation.
#pragma once

#include "kernels/builtin.hpp"
#include "kernels/rows.hpp"
#include "kernels/support.hpp"
#include "kernels/views.hpp"

namespace ulpwise {

class RowKernel : public Builtin {
 public:
  RowKernel(std::string_view op, const device::Machine& machine) : op_(op), machine_(machine) {}

  std::optional<std::string> declines(const Call& call) const final {
    Support support(call.problem, op_);
    if (call.problem.op() != op_) return support.objection();
    for (const auto& [name, tensor] : call.problem.tensors())
      support.require(tensor.rank() <= 4, "tensors go up to four axes");
    state_support(support);
    return support.objection();
  }

  void launch_with(const Call& call, void* workspace, void* stream,
                   const Defect& defect) const final {
    launch_on(call.problem, static_cast<float*>(workspace), {machine_, stream, defect});
  }

 protected:
  bool is_backward() const { return op_.ends_with("-backward"); }

  static device::Rows rows_of(const Tensor& tensor) {
    return {extent_of(tensor, -4), extent_of(tensor, -3), extent_of(tensor, -2),
            extent_of(tensor, -1)};
  }
  // A tensor of rows, or one row that all share.
  static device::View by_element(const Problem& problem, std::string_view name) {
    return view_of(problem, name, {-4, -3, -2, -1});
  }
  // A tensor with one value for each row, or one that all share.
  static device::View by_row(const Problem& problem, std::string_view name) {
    return view_of(problem, name, {-3, -2, -1});
  }

 private:
  virtual void state_support(Support& support) const = 0;
  virtual void launch_on(const Problem& problem, float* workspace,
                         const device::Queue& queue) const = 0;

  std::string op_;
  device::Machine machine_;
};

}  // namespace ulpwise
