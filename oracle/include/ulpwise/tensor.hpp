#pragma once

#include <ulpwise/type.hpp>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

namespace ulpwise {

namespace gpu {
class Remote;
}

using Shape = std::vector<std::int64_t>;

// A typed, strided window on memory. Copies share their elements, as pointers do.
// Strides count elements, and may be padded, permuted, negative or zero.
// A shape past 8 axes or 2^40 elements, or strides that overflow 64 bits, throw BadInput.
class Tensor {
 public:
  // Row-major zeros, owned by the tensor.
  Tensor(Type type, Shape shape);
  // The caller's memory, row-major unless `strides` are given. `owner` keeps it alive.
  static Tensor view(Type type, Shape shape, const void* data, Shape strides = {},
                     std::shared_ptr<const void> owner = {});
  // Row-major `values`, each rounded to `type`.
  static Tensor of(Type type, Shape shape, std::span<const double> values);

  Type type() const { return type_; }
  const Shape& shape() const { return shape_; }
  const Shape& strides() const { return strides_; }
  int rank() const { return static_cast<int>(shape_.size()); }
  std::int64_t size() const { return size_; }
  // Of one that is on a GPU, that of a copy on the host.
  std::byte* data() const { return remote_ ? copied() : data_; }
  bool is_on_gpu() const { return remote_ != nullptr; }
  bool is_row_major() const { return row_major_; }

  // `index` counts elements in row-major order, whatever the strides.
  double at(std::int64_t index) const;
  std::uint64_t code_at(std::int64_t index) const;
  void set(std::int64_t index, double value, Conversion conversion = {}) const;
  void set_code(std::int64_t index, std::uint64_t code) const;

  // The same memory under another shape, starting `offset` elements further on.
  Tensor restrided(Shape shape, Shape strides, std::int64_t offset = 0) const;
  // A row-major copy, on the host.
  Tensor clone() const;

 private:
  friend class gpu::Remote;

  Tensor(Type type, Shape shape, Shape strides);
  std::byte* address_of(std::int64_t index) const;
  std::byte* copied() const;

  Type type_;
  Shape shape_;
  Shape strides_;
  std::int64_t size_ = 0;
  bool row_major_ = true;
  std::byte* data_ = nullptr;
  std::shared_ptr<const void> owner_;
  std::shared_ptr<gpu::Remote> remote_;
};

}  // namespace ulpwise
