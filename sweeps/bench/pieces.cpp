#include "sweeps/bench/pieces.hpp"

#include <algorithm>

#include "cases/placement.hpp"

namespace ulpwise {
namespace {

constexpr std::int64_t piece_bytes = 2 << 20;

class Cutter {
 public:
  Cutter(const Tensor& tensor, const std::function<void(const Piece&)>& visit)
      : tensor_(tensor), visit_(visit), axes_(axes_by_stride(tensor.strides())) {
    std::erase_if(axes_, [&](int axis) { return tensor.shape()[axis] == 1; });
    // A gap of under a page saves no memory, and would cost a copy of its own.
    constexpr std::int64_t page = 4096, any_tensor = 64 << 20;
    const std::int64_t allowed = std::max(any_tensor, 4 * tensor.size() * element_);
    std::int64_t slices = tensor.size(), slice_bytes = element_;
    for (const int axis : axes_) {
      const std::int64_t gap = step(axis) - slice_bytes;
      slices /= tensor.shape()[axis];
      slice_bytes += (tensor.shape()[axis] - 1) * step(axis);
      if (gap >= page && slices * slice_bytes > allowed) break;
      ++with_gaps_;
    }
  }

  void cut() const {
    cut({Shape(tensor_.rank()), tensor_.shape(), 0, span_bytes(tensor_)}, axes_.size());
  }

 private:
  std::int64_t step(int axis) const { return tensor_.strides()[axis] * element_; }
  std::int64_t reach(const Shape& shape) const {
    return span_bytes(tensor_.restrided(shape, tensor_.strides()));
  }

  // `piece` is whole along the first `whole` of the axes.
  void cut(const Piece& piece, std::size_t whole) const {
    const bool keeps_gaps = whole <= with_gaps_;
    if (keeps_gaps && reach(piece.shape) <= piece_bytes) return visit_(piece);
    const int axis = axes_[whole - 1];
    const std::int64_t extent = piece.shape[axis];
    const std::int64_t group = keeps_gaps ? std::max<std::int64_t>(1, piece_bytes / step(axis)) : 1;
    for (std::int64_t first = 0; first < extent; first += group) {
      Piece part = piece;
      part.origin[axis] = first;
      part.shape[axis] = std::min(group, extent - first);
      part.offset += first * step(axis);
      part.bytes = !keeps_gaps              ? reach(part.shape)
                   : first + group < extent ? group * step(axis)
                                            : piece.bytes - first * step(axis);
      cut(part, whole - 1);
    }
  }

  const Tensor& tensor_;
  const std::function<void(const Piece&)>& visit_;
  std::int64_t element_ = static_cast<std::int64_t>(bytes_per_element(tensor_.type()));
  std::vector<int> axes_;      // From the innermost.
  std::size_t with_gaps_ = 0;  // How many of them have their gaps in the pieces.
};

}  // namespace

std::int64_t span_bytes(const Tensor& tensor) {
  if (tensor.size() == 0) return 0;
  std::int64_t last = 0;
  for (int axis = 0; axis < tensor.rank(); ++axis)
    last += (tensor.shape()[axis] - 1) * tensor.strides()[axis];
  return (last + 1) * static_cast<std::int64_t>(bytes_per_element(tensor.type()));
}

void for_each_piece(const Tensor& tensor, const std::function<void(const Piece&)>& visit) {
  if (tensor.size() > 0) Cutter(tensor, visit).cut();
}

}  // namespace ulpwise
