// Binds values to a problem's tensors.
#include <algorithm>

#include "oracle/formula/gradient.hpp"
#include "oracle/numbers/load.hpp"
#include "oracle/problem/shape.hpp"
#include "oracle/problem/text.hpp"

namespace ulpwise {
namespace {

// The tensor with one stride for each axis. It is copied if that takes a copy.
Tensor with_one_stride_each(const Tensor& tensor, const std::vector<Axis>& axes) {
  Shape extents(axes.size()), strides(axes.size());
  int dim = tensor.rank();
  for (std::size_t i = axes.size(); i-- > 0;) {
    extents[i] = axes[i].extent();
    for (std::int64_t covered = 1; tensor.size() > 0 && covered < extents[i];) {
      if (tensor.shape()[--dim] == 1) continue;
      if (covered == 1) strides[i] = tensor.strides()[dim];
      if (tensor.strides()[dim] != strides[i] * covered)
        return with_one_stride_each(row_major(tensor), axes);
      covered *= tensor.shape()[dim];
    }
  }
  return tensor.restrided(extents, strides);
}

}  // namespace

Formula::Formula(Problem problem) : problem_(std::move(problem)) {}

Axis Formula::axis(std::string name, Shape extents) {
  const int id = axis_count_ + axis_count_ / engine::run_of_ids * engine::run_of_ids;
  ++axis_count_;
  return engine::Access::axis(std::move(name), std::move(extents), id);
}

std::pair<Axis, Axis> Formula::rows_and_columns(std::string_view tensor) {
  const Shape& shape = problem_.tensor(tensor).shape();
  if (shape.empty()) refuse("tensor '{}' is a scalar, but must have rows", tensor);
  return {axis("rows", {shape.begin(), shape.end() - 1}), axis("columns", {shape.back()})};
}

Value Formula::input(const std::string& name, const std::vector<Axis>& axes) {
  return input(name, problem_.tensor(name), axes);
}

Value Formula::input(const std::string& name, const Tensor& tensor, const std::vector<Axis>& axes) {
  engine::require_axes(name, tensor.shape(), axes);
  if (std::ranges::count(inputs_, name, &Binding::name) > 0)
    refuse("input '{}' is read twice; use its value again, or gather from it", name);
  Value value =
      engine::Access::value(engine::finished({.kind = engine::Kind::input,
                                              .along = axes,
                                              .type = tensor.type(),
                                              .tensor = with_one_stride_each(tensor, axes),
                                              .name = name}));
  inputs_.push_back({name, value, axes});
  return value;
}

Formula& Formula::output(std::string name, const Value& value, std::vector<Axis> axes) {
  engine::require_axes(name, engine::shape_of(axes), axes);
  if (std::ranges::count(outputs_, name, &Binding::name) > 0)
    refuse("output '{}' is defined twice", name);
  for (const Axis& axis : engine::Access::node(value)->axes) {
    if (!engine::has_axis(axes, axis))
      refuse("output '{}' lacks axis {}, which its value has", name, engine::Access::name(axis));
  }
  outputs_.push_back({std::move(name), value, std::move(axes)});
  return *this;
}

Formula& Formula::logarithm(std::string name, const Value& value, std::vector<Axis> axes) {
  output(std::move(name), value, std::move(axes)).outputs_.back().is_logarithm = true;
  return *this;
}

Formula Formula::edited(std::string_view name,
                        const std::function<Value(const Value&)>& edit) const {
  using engine::Access;
  if (const auto names = engine::names_in(*this); std::ranges::count(names, name) == 0)
    refuse_unknown("value", name, names);
  const auto roots = engine::rewritten(engine::roots_of(*this), [&](const engine::NodePtr& node) {
    return node->name == name ? Access::node(edit(Access::value(node))) : node;
  });
  Formula result = *this;
  result.outputs_.clear();
  for (std::size_t i = 0; i < roots.size(); ++i) {
    result.output(outputs_[i].name, Access::value(roots[i]), outputs_[i].axes);
    result.outputs_.back().is_logarithm = outputs_[i].is_logarithm;
  }
  return result;
}

Formula Formula::backward() const {
  if (outputs_.empty()) refuse("the formula has no output to take the gradient of");
  std::vector<Binding> trained = inputs_;
  std::erase_if(trained, [](const Binding& x) { return engine::Access::node(x.value)->whole; });
  std::vector<Value> values;
  values.reserve(trained.size());
  for (const Binding& input : trained) values.push_back(input.value);

  Formula result = *this;
  result.outputs_.clear();
  const Binding& first = outputs_.front();
  const Value incoming = result.input("d" + first.name, first.axes);
  const std::vector<Value> gradients = engine::gradients(first.value, incoming, values);
  for (std::size_t i = 0; i < trained.size(); ++i)
    result.output("d" + trained[i].name, gradients[i], trained[i].axes);
  return result;
}

}  // namespace ulpwise
