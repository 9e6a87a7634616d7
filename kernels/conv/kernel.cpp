#include "kernels/builtin.hpp"
#include "kernels/conv/arguments.hpp"
#include "kernels/support.hpp"
#include "kernels/views.hpp"

namespace ulpwise {
namespace {

device::ConvTensor conv_tensor(const Problem& problem, std::string_view name) {
  const Tensor& tensor = problem.tensor(name);
  const int rank = tensor.rank();
  const bool channels_last = problem.text("layout") == "nhwc";
  device::ConvTensor made{{tensor.data(), tensor.type(), {0, 0, 0, 1}}, {1, 1, 1, 1, 1}, {}};
  for (int axis = 0, dimension = 7 - rank; axis < rank; ++axis) {
    const int own = axis == 0 ? 0 : axis == (channels_last ? rank - 1 : 1) ? 1 : dimension++;
    made.size[own] = tensor.shape()[axis];
    made.stride[own] = tensor.strides()[axis];
  }
  return made;
}

class ConvKernel final : public Builtin {
 public:
  ConvKernel(std::string_view op, const device::Machine& machine) : op_(op), machine_(machine) {}

  std::optional<std::string> declines(const Call& call) const override {
    return Support(call.problem, op_)
        .tensors({"x", "w", "bias", "y", "dy", "dx", "dw", "dbias"}, wide_types)
        .keys({"stride_d", "stride_h", "stride_w", "padding_d", "padding_h", "padding_w",
               "dilation_d", "dilation_h", "dilation_w", "output_padding_d", "output_padding_h",
               "output_padding_w", "groups", "transposed", "layout"})
        .objection();
  }

  void launch_with(const Call& call, void* /*workspace*/, void* stream,
                   const Defect& defect) const override {
    using enum device::ConvArguments::Result;
    const Problem& problem = call.problem;
    const device::Queue queue{machine_, stream, defect};
    const bool transposed = problem.flag("transposed");
    const auto vector = [&](std::string_view name) {
      return view_of(problem, name, {no_axis, no_axis, no_axis, -1});
    };
    const auto launch = [&](const char* x, const char* y, const char* w,
                            device::ConvArguments::Result result, const device::View& bias) {
      device::ConvArguments a{.image = conv_tensor(problem, transposed ? y : x),
                              .features = conv_tensor(problem, transposed ? x : y),
                              .filter = conv_tensor(problem, w),
                              .result = result,
                              .bias = bias,
                              .groups = problem.integer("groups")};
      for (int i = 0; i < 3; ++i) {
        a.stride[i] = problem.integer(std::string("stride_") + "dhw"[i]);
        a.padding[i] = problem.integer(std::string("padding_") + "dhw"[i]);
        a.dilation[i] = problem.integer(std::string("dilation_") + "dhw"[i]);
      }
      device::launch_conv(a, queue);
    };
    if (problem.has("y")) launch("x", "y", "w", transposed ? image : features, vector("bias"));
    if (problem.has("dx")) launch("dx", "dy", "w", transposed ? features : image, {});
    if (problem.has("dw")) launch("x", "dy", "dw", filter, {});
    if (problem.has("dbias"))
      device::launch_channel_sums(conv_tensor(problem, "dy"), vector("dbias"), queue);
  }

 private:
  std::string op_;
  device::Machine machine_;
};

}  // namespace

std::unique_ptr<Builtin> make_conv(std::string_view name, const device::Machine& machine) {
  return std::make_unique<ConvKernel>(name, machine);
}

}  // namespace ulpwise
