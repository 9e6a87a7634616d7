#include <ulpwise/tensor.hpp>

#include <sys/mman.h>

#include <bit>
#include <cstdlib>
#include <cstring>

#include "oracle/problem/remote.hpp"
#include "oracle/problem/shape.hpp"
#include "oracle/problem/text.hpp"

namespace ulpwise {
namespace {

static_assert(std::endian::native == std::endian::little, "codes are copied by their low bytes");

void require_addressable(const Shape& shape, const Shape& strides) {
  if (strides.size() != shape.size()) {
    refuse("shape {} and strides {} differ in length", shape_text(shape), shape_text(strides));
  }
  double reach = 0;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    reach += std::abs(static_cast<double>(strides[axis])) * static_cast<double>(shape[axis]);
  }
  if (reach >= 0x1p59) {
    refuse("strides {} on shape {} overflow 64-bit byte offsets", shape_text(strides),
           shape_text(shape));
  }
}

// Filling a large tensor otherwise goes mostly on page faults.
void prefer_huge_pages(void* memory, std::size_t bytes) {
  constexpr std::size_t huge = 2 << 20;
  if (std::align(huge, huge, memory, bytes)) madvise(memory, bytes / huge * huge, MADV_HUGEPAGE);
}

}  // namespace

Tensor::Tensor(Type type, Shape shape, Shape strides)
    : type_(type),
      shape_(std::move(shape)),
      strides_(std::move(strides)),
      size_(element_count(shape_)) {
  const Shape packed = row_major_strides(shape_);
  if (strides_.empty()) strides_ = packed;
  require_addressable(shape_, strides_);
  for (int axis = 0; axis < rank(); ++axis) {
    if (shape_[axis] > 1 && strides_[axis] != packed[axis]) row_major_ = false;
  }
}

Tensor::Tensor(Type type, Shape shape) : Tensor(type, std::move(shape), {}) {
  void* memory = std::calloc(size_ + 1, bytes_per_element(type));
  if (memory == nullptr) refuse("not enough memory for a tensor of shape {}", shape_text(shape_));
  prefer_huge_pages(memory, size_ * bytes_per_element(type));
  owner_.reset(memory, std::free);
  data_ = static_cast<std::byte*>(memory);
}

Tensor Tensor::view(Type type, Shape shape, const void* data, Shape strides,
                    std::shared_ptr<const void> owner) {
  Tensor tensor(type, std::move(shape), std::move(strides));
  tensor.data_ = static_cast<std::byte*>(const_cast<void*>(data));
  tensor.owner_ = std::move(owner);
  return tensor;
}

Tensor Tensor::of(Type type, Shape shape, std::span<const double> values) {
  Tensor tensor(type, std::move(shape));
  if (std::ssize(values) != tensor.size()) {
    refuse("{} values do not fill shape {}", values.size(), shape_text(tensor.shape()));
  }
  for (std::int64_t i = 0; i < tensor.size(); ++i) tensor.set(i, values[i]);
  return tensor;
}

std::byte* Tensor::address_of(std::int64_t index) const {
  std::int64_t offset = row_major_ ? index : 0;
  for (int axis = rank(); !row_major_ && axis-- > 0; index /= shape_[axis]) {
    offset += index % shape_[axis] * strides_[axis];
  }
  return data_ + offset * static_cast<std::int64_t>(bytes_per_element(type_));
}

std::uint64_t Tensor::code_at(std::int64_t index) const {
  std::uint64_t code = 0;
  const std::byte* address = address_of(index);
  std::memcpy(&code, remote_ ? remote_->run_from(address, 0, 1).start : address,
              bytes_per_element(type_));
  return code;
}

void Tensor::set_code(std::int64_t index, std::uint64_t code) const {
  if (remote_) refuse("a tensor that is on a GPU cannot be written to");
  std::memcpy(address_of(index), &code, bytes_per_element(type_));
}

double Tensor::at(std::int64_t index) const { return decode(type_, code_at(index)); }

void Tensor::set(std::int64_t index, double value, Conversion conversion) const {
  set_code(index, encode(type_, value, conversion));
}

Tensor Tensor::restrided(Shape shape, Shape strides, std::int64_t offset) const {
  const std::byte* start = data_ + offset * static_cast<std::int64_t>(bytes_per_element(type_));
  Tensor other = view(type_, std::move(shape), start, std::move(strides), owner_);
  other.remote_ = remote_;
  return other;
}

std::byte* Tensor::copied() const { return remote_->copy_of(data_); }

Tensor Tensor::clone() const {
  if (remote_) return gpu::downloaded(*this);
  Tensor copy(type_, shape_);
  if (row_major_ && size_ > 0) {
    std::memcpy(copy.data_, data_, size_ * bytes_per_element(type_));
  } else {
    for (std::int64_t i = 0; i < size_; ++i) copy.set_code(i, code_at(i));
  }
  return copy;
}

}  // namespace ulpwise
