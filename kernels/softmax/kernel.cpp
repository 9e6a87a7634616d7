// What the softmax kernels support, and how a call becomes their arguments.
#include "kernels/builtin.hpp"
#include "kernels/softmax/arguments.hpp"
#include "kernels/support.hpp"

namespace ulpwise {
namespace {

using device::Index;

enum class SoftmaxForm { tile, online, backward };

class RowAxes {
 public:
  explicit RowAxes(const Problem& problem)
      : shape_(problem.tensor("y").shape()),
        first_((problem.integer("axis") + rank()) % std::max<Index>(rank(), 1)),
        last_(problem.flag("flatten") ? rank() - 1 : first_) {}

  Index rank() const { return std::ssize(shape_); }
  Index other_axes() const { return rank() - (last_ - first_ + 1); }

  Index length() const {
    Index product = 1;
    for (Index axis = first_; axis <= last_; ++axis) product *= shape_[axis];
    return product;
  }

  // Whether one stride steps along a whole row.
  bool are_joined(const Tensor& tensor) const {
    for (Index axis = first_; axis < last_; ++axis) {
      if (tensor.strides()[axis] != tensor.strides()[axis + 1] * shape_[axis + 1]) return false;
    }
    return true;
  }

  // The entries of `per_axis` for the other axes, padded in front to three.
  Shape of_others(const Shape& per_axis, Index padding) const {
    Shape kept = per_axis;
    kept.erase(kept.begin() + first_, kept.begin() + last_ + 1);
    kept.insert(kept.begin(), 3 - kept.size(), padding);
    return kept;
  }

  device::View view(const Problem& problem, std::string_view name) const {
    if (!problem.has(name)) return {};
    const Tensor& tensor = problem.tensor(name);
    const Shape strides = of_others(tensor.strides(), 0);
    return {tensor.data(),
            tensor.type(),
            {strides[0], strides[1], strides[2], tensor.strides()[last_]}};
  }

 private:
  Shape shape_;
  Index first_, last_;
};

class SoftmaxKernel final : public Builtin {
 public:
  SoftmaxKernel(SoftmaxForm form, const device::Machine& machine)
      : form_(form), machine_(machine) {}

  std::optional<std::string> declines(const Call& call) const override {
    const Problem& problem = call.problem;
    const std::string_view op = form_ == SoftmaxForm::backward ? "softmax-backward" : "softmax";
    Support support(problem, op);
    if (problem.op() != op) return support.objection();
    const RowAxes axes(problem);
    support.tensors({"x", "y", "dy", "dx", "prior"}, wide_types)
        .keys({"axis", "flatten", "log"})
        .fp32_keys({"alpha", "beta"})
        .require(axes.other_axes() <= 3, "at most three axes may count the rows")
        .require(form_ != SoftmaxForm::tile || axes.length() <= device::softmax_threads,
                 "rows go up to 256 entries");
    for (const auto& [name, tensor] : problem.tensors()) {
      support.require(axes.are_joined(tensor), "flattened axes must be evenly spaced");
    }
    return support.objection();
  }

  void launch_with(const Call& call, void* /*workspace*/, void* stream,
                   const Defect& defect) const override {
    const Problem& problem = call.problem;
    if (problem.tensor("y").size() == 0) return;
    const RowAxes axes(problem);
    const Shape rows = axes.of_others(problem.tensor("y").shape(), 1);
    const device::SoftmaxArguments arguments{.rows = {rows[0], rows[1], rows[2], axes.length()},
                                             .x = axes.view(problem, "x"),
                                             .y = axes.view(problem, "y"),
                                             .dy = axes.view(problem, "dy"),
                                             .dx = axes.view(problem, "dx"),
                                             .prior = axes.view(problem, "prior"),
                                             .alpha = static_cast<float>(problem.number("alpha")),
                                             .beta = static_cast<float>(problem.number("beta")),
                                             .log = problem.flag("log")};
    if (form_ == SoftmaxForm::tile) return device::launch_tile_softmax(arguments, defect, stream);
    if (form_ == SoftmaxForm::backward)
      return device::launch_softmax_backward(arguments, {machine_, stream, defect});
    device::launch_online_softmax(arguments, machine_.wave_size, defect, stream);
  }

 private:
  SoftmaxForm form_;
  device::Machine machine_;
};

}  // namespace

std::unique_ptr<Builtin> make_softmax(std::string_view name, const device::Machine& machine) {
  const SoftmaxForm form = name == "softmax"        ? SoftmaxForm::online
                           : name == "softmax-tile" ? SoftmaxForm::tile
                                                    : SoftmaxForm::backward;
  return std::make_unique<SoftmaxKernel>(form, machine);
}

}  // namespace ulpwise
