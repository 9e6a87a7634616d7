#include "sweeps/bench/guarded_tensor.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <numeric>

#include "oracle/problem/shape.hpp"

namespace ulpwise {
namespace {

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

Tensor box_of(const Tensor& tensor, const Piece& piece) {
  const std::int64_t offset = std::inner_product(piece.origin.begin(), piece.origin.end(),
                                                 tensor.strides().begin(), std::int64_t{0});
  return tensor.restrided(piece.shape, tensor.strides(), offset);
}

std::optional<Cause> change_to_input(const std::string& name, const Piece& piece,
                                     const Tensor& before, const Tensor& after) {
  for (std::int64_t i = 0; i < before.size(); ++i) {
    if (before.code_at(i) == after.code_at(i)) continue;
    Shape position = position_of(i, piece.shape);
    std::ranges::transform(position, piece.origin, position.begin(), std::plus());
    return Cause{cause::input_changed,
                 fmt::format("changed input '{}', first at {}, from {} to {}", name,
                             shape_text(position), before.at(i), after.at(i))};
  }
  return std::nullopt;
}

}  // namespace

GuardedTensor::GuardedTensor(Target& target, const std::string& name, const Tensor& model,
                             const Placement& placement, Guarding guarding, bool is_output)
    : target_(&target),
      is_output_(is_output),
      poison_(poison_byte(guarding, model.type())),
      span_(target, name,
            span_bytes(Tensor::view(model.type(), model.shape(), nullptr, placement.strides)),
            guarding, poison_, placement.misaligned ? bytes_per_element(model.type()) : 0),
      placed_(Tensor::view(model.type(), model.shape(), span_.data(), placement.strides)) {}

void GuardedTensor::poison() {
  for_each_piece(placed_, [&](const Piece& piece) {
    target_->fill(span_.data() + piece.offset, poison_, piece.bytes);
  });
}

void GuardedTensor::put(const Tensor& values, const std::optional<Generator>& generator,
                        const std::function<LaunchGenerator>& launch) {
  values_ = values;
  if (generator) launch_ = launch;
  if (launch_ != nullptr || values.data() == nullptr) generator_ = generator;
  if (launch_ != nullptr) return generate_on_target();
  Image image;
  for_each_piece(placed_, [&](const Piece& piece) {
    draw(piece, image);
    target_->upload(span_.data() + piece.offset, image.data(), piece.bytes);
  });
}

// The oracle's inputs come from the CPU, so a device that made others would get the kernel blamed.
void GuardedTensor::generate_on_target() {
  const Generator& generator = generator_.value();
  launch_(generator, span_.data(), nullptr, target_->stream(0));
  constexpr std::int64_t samples = 16, length = 1024;
  const std::int64_t element = generator.element_bytes();
  Image wanted(length * element), got(wanted.size());
  for (std::int64_t i = 0; i < samples; ++i) {
    const std::int64_t first = (generator.size() - length) * i / (samples - 1);
    generator.fill(wanted.data(), first, first + length);
    target_->download(got.data(), span_.data() + first * element, got.size());
    if (got == wanted) continue;
    throw Crash({cause::aborted,
                 fmt::format("the device is at fault, and not the kernel: it generated other bits "
                             "for '{}' than the CPU does",
                             region().name)});
  }
}

bool GuardedTensor::differs_from_generated() const {
  unsigned differs = 0;
  const GuardedMemory flag = target_->allocate(sizeof differs);
  target_->upload(flag.start.get(), &differs, sizeof differs);
  launch_(generator_.value(), span_.data(), reinterpret_cast<unsigned*>(flag.start.get()),
          target_->stream(0));
  target_->download(&differs, flag.start.get(), sizeof differs);
  return differs != 0;
}

// What the piece held before the launch; for an output, only its gaps count.
void GuardedTensor::draw(const Piece& piece, Image& image) const {
  image.resize(piece.bytes);
  if (generator_) {
    const std::int64_t element = generator_->element_bytes();
    return generator_->fill(image.data(), piece.offset / element,
                            (piece.offset + piece.bytes) / element);
  }
  std::memset(image.data(), poison_, piece.bytes);
  if (values_) copy_elements(box_of(*values_, piece), view_of(image, piece));
}

void GuardedTensor::download(const Piece& piece, Image& image) const {
  image.resize(piece.bytes);
  target_->download(image.data(), span_.data() + piece.offset, piece.bytes);
}

Tensor GuardedTensor::view_of(const Image& image, const Piece& piece) const {
  return Tensor::view(placed_.type(), piece.shape, image.data(), placed_.strides());
}

void GuardedTensor::inspect(std::vector<Cause>& trespasses) {
  span_.inspect(trespasses);
  const bool has_gaps = span_bytes(placed_) > placed_.size() * bytes_per_element(placed_.type());
  if (is_output_ ? !has_gaps : launch_ != nullptr && !differs_from_generated()) return;
  std::optional<Cause> change, stray;
  Image image, got;
  for_each_piece(placed_, [&](const Piece& piece) {
    const auto are_equal = [&] { return std::memcmp(got.data(), image.data(), piece.bytes) == 0; };
    draw(piece, image);
    download(piece, got);
    if (are_equal()) return;
    const Tensor before = view_of(image, piece), after = view_of(got, piece);
    if (!is_output_ && !change) change = change_to_input(region().name, piece, before, after);
    // With the elements made equal, any difference that is left lies in a gap.
    copy_elements(after, before);
    if (stray || are_equal()) return;
    const std::int64_t offset =
        piece.offset + (std::ranges::mismatch(got, image).in1 - got.begin());
    stray = {cause::out_of_bounds_write,
             "wrote between elements, at " + place_in(region(), region().start + offset)};
  });
  if (change) trespasses.push_back(*change);
  if (stray) trespasses.push_back(*stray);
}

Tensor GuardedTensor::elements() const {
  Tensor copy(placed_.type(), placed_.shape());
  Image got;
  for_each_piece(placed_, [&](const Piece& piece) {
    download(piece, got);
    copy_elements(view_of(got, piece), box_of(copy, piece));
  });
  return copy;
}

}  // namespace ulpwise
