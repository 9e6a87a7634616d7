#include "sweeps/bench/guarded_tensor.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>

#include "oracle/problem/shape.hpp"

namespace ulpwise {
namespace {

constexpr std::int64_t most_poisoned_bytes = std::int64_t{64} << 20;
constexpr std::int64_t most_image_bytes = std::int64_t{8} << 30;

std::int64_t reach_in_bytes(const Tensor& values, const Shape& strides) {
  if (values.size() == 0) return 0;
  std::int64_t last = 0;
  for (int axis = 0; axis < values.rank(); ++axis)
    last += (values.shape()[axis] - 1) * strides[axis];
  return (last + 1) * static_cast<std::int64_t>(bytes_per_element(values.type()));
}

void copy_from_axis(const Tensor& from, const std::byte* source, const Tensor& to,
                    std::byte* destination, int axis) {
  const auto element = static_cast<std::int64_t>(bytes_per_element(from.type()));
  if (axis == from.rank()) {
    std::memcpy(destination, source, element);
  } else if (axis + 1 == from.rank() && from.strides()[axis] == 1 && to.strides()[axis] == 1) {
    std::memcpy(destination, source, element * from.shape()[axis]);
  } else {
    for (std::int64_t i = 0; i < from.shape()[axis]; ++i) {
      copy_from_axis(from, source + i * from.strides()[axis] * element, to,
                     destination + i * to.strides()[axis] * element, axis + 1);
    }
  }
}

void copy_elements(const Tensor& from, const Tensor& to) {
  if (from.size() > 0) copy_from_axis(from, from.data(), to, to.data(), 0);
}

std::optional<Cause> change_to_input(const std::string& name, const Tensor& before,
                                     const Tensor& after) {
  for (std::int64_t i = 0; i < before.size(); ++i) {
    if (before.code_at(i) == after.code_at(i)) continue;
    return Cause{cause::input_changed, fmt::format("changed input '{}', first at {}, from {} to {}",
                                                   name, shape_text(position_of(i, before.shape())),
                                                   before.at(i), after.at(i))};
  }
  return std::nullopt;
}

}  // namespace

GuardedTensor::GuardedTensor(Target& target, const std::string& name, const Tensor& values,
                             const Placement& placement, Guarding guarding, bool is_output)
    : target_(&target),
      type_(values.type()),
      shape_(values.shape()),
      strides_(placement.strides),
      is_output_(is_output),
      span_(target, name, reach_in_bytes(values, strides_), guarding, poison_byte(guarding, type_),
            placement.misaligned ? bytes_per_element(type_) : 0),
      slices_(slices_of(values, strides_)) {
  const std::int64_t bytes = slices_.count * slices_.bytes;
  if (bytes > most_image_bytes) throw NoRoom(fmt::format("'{}' spans over 8 GiB", name));
  image_.assign(bytes, poison_byte(guarding, type_));
  if (!is_output || !placement.replaces.empty()) copy_elements(values, view_of(image_));
  for (std::int64_t i = 0; i < slices_.count; ++i) {
    target.upload(span_.data() + i * slices_.step, &image_[i * slices_.bytes], slices_.bytes);
  }
}

GuardedTensor::Slices GuardedTensor::slices_of(const Tensor& values, const Shape& strides) {
  const std::int64_t reach = reach_in_bytes(values, strides);
  Slices whole{.count = reach > 0 ? 1 : 0, .bytes = reach, .image_strides = strides};
  if (reach <= most_poisoned_bytes) return whole;
  std::vector<int> axes = axes_by_stride(strides);
  std::erase_if(axes, [&](int axis) { return values.shape()[axis] == 1; });
  const int outer = axes.back();
  const auto element = static_cast<std::int64_t>(bytes_per_element(values.type()));
  Slices slices{.count = values.shape()[outer], .step = strides[outer] * element};
  slices.bytes = reach - (slices.count - 1) * slices.step;
  slices.image_strides = strides;
  slices.image_strides[outer] = slices.bytes / element;
  return slices.step > 4 * slices.bytes ? slices : whole;
}

Tensor GuardedTensor::view_of(const std::vector<std::uint8_t>& image) const {
  return Tensor::view(type_, shape_, image.data(), slices_.image_strides);
}

Tensor GuardedTensor::on_target() const {
  return Tensor::view(type_, shape_, span_.data(), strides_);
}

std::optional<Tensor> GuardedTensor::collect(std::vector<Cause>& trespasses) {
  span_.inspect(trespasses);
  std::vector<std::uint8_t> got(image_.size());
  for (std::int64_t i = 0; i < slices_.count; ++i) {
    target_->download(&got[i * slices_.bytes], span_.data() + i * slices_.step, slices_.bytes);
  }
  if (!is_output_ && got == image_) return std::nullopt;
  if (!is_output_) {
    const auto change = change_to_input(region().name, view_of(image_), view_of(got));
    if (change) trespasses.push_back(*change);
  }

  // With the elements made equal, any difference that is left lies in a gap.
  copy_elements(view_of(got), view_of(image_));
  if (got != image_) {
    const std::int64_t first =
        std::mismatch(got.begin(), got.end(), image_.begin()).first - got.begin();
    const std::int64_t offset = first / slices_.bytes * slices_.step + first % slices_.bytes;
    trespasses.push_back(
        {cause::out_of_bounds_write,
         "wrote between elements, at " + place_in(region(), region().start + offset)});
  }
  if (!is_output_) return std::nullopt;
  Tensor output(type_, shape_);
  copy_elements(view_of(got), output);
  return output;
}

}  // namespace ulpwise
