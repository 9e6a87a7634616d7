#include "cases/placement.hpp"

#include <algorithm>
#include <array>
#include <cctype>
#include <numeric>

#include "cases/keys.hpp"
#include "oracle/problem/shape.hpp"
#include "oracle/problem/text.hpp"

namespace ulpwise {
namespace {

// Row-major, as if the shape were `room`.
Placement within(Shape room) {
  for (std::int64_t& size : room) size = std::max<std::int64_t>(size, 1);
  return {row_major_strides(room)};
}

Placement packed(const Shape& shape) { return within(shape); }

Placement padded(const Shape& shape) {
  Shape room = shape;
  for (std::int64_t& size : room) ++size;
  // Rows stay aligned for vector loads.
  if (!room.empty()) room.back() = ceil_div(room.back(), 16) * 16;
  return within(room);
}

Placement misaligned(const Shape& shape) {
  Shape room = shape;
  if (!room.empty()) room.back() = (room.back() + 1) | 1;
  return {within(room).strides, true};
}

// An axis, counted from the last, changes places in memory with the one before it.
template <int Axis>
Placement exchanged(const Shape& shape) {
  if (std::ssize(shape) <= -Axis) return packed(shape);
  Shape room = shape;
  std::swap(room.end()[Axis], room.end()[Axis - 1]);
  Placement placement = within(room);
  std::swap(placement.strides.end()[Axis], placement.strides.end()[Axis - 1]);
  return placement;
}

Placement channels_last(const Shape& shape) {
  if (shape.size() < 3) return packed(shape);
  Shape room = shape;
  std::rotate(room.begin() + 1, room.begin() + 2, room.end());
  Shape strides = within(room).strides;
  std::rotate(strides.begin() + 1, strides.end() - 1, strides.end());
  return {strides};
}

Placement every_other(const Shape& shape) {
  Placement placement = packed(shape);
  for (std::int64_t& stride : placement.strides) stride *= 2;
  return placement;
}

// Packed, but for the stride of the outermost axis that has more than one index.
template <typename Restride>
Placement with_outer_stride(const Shape& shape, Restride restride) {
  Placement placement = packed(shape);
  for (std::size_t axis = 0; axis + 1 < shape.size(); ++axis) {
    if (shape[axis] < 2) continue;
    placement.strides[axis] = restride(placement.strides[axis], shape[axis] - 1);
    break;
  }
  return placement;
}

Placement interleaved(const Shape& shape) {
  return with_outer_stride(shape, [](std::int64_t stride, std::int64_t) { return 2 * stride; });
}

Placement repeated(const Shape& shape) {
  return with_outer_stride(shape, [](std::int64_t, std::int64_t) { return 0; });
}

template <int Bits>
Placement past(const Shape& shape) {
  return with_outer_stride(shape, [](std::int64_t stride, std::int64_t last_index) {
    return std::max(stride, (ceil_div(std::int64_t{1} << Bits, 16 * last_index) + 1) * 16);
  });
}

bool is_strides(std::string_view layout) {
  return !layout.empty() && std::isdigit(static_cast<unsigned char>(layout.front())) != 0;
}

void require_no_overlap(const Shape& strides, const Shape& shape) {
  double reach = 1;
  for (const int axis : axes_by_stride(strides)) {
    if (shape[axis] < 2 || strides[axis] == 0) continue;
    if (static_cast<double>(strides[axis]) < reach) {
      refuse("strides {} overlap on shape {}", sizes_text(strides), sizes_text(shape));
    }
    reach += static_cast<double>(strides[axis]) * static_cast<double>(shape[axis] - 1);
  }
  if (reach > max_elements) refuse("strides {} reach past 2^40 elements", sizes_text(strides));
}

}  // namespace

std::span<const Layout> layouts() {
  static constexpr std::array<Layout, 11> table{{
      {"packed", "Row-major with no gaps", packed},
      {"padded", "A gap after every axis; rows stay aligned", padded},
      {"misaligned", "An odd row stride, starting one element off alignment", misaligned},
      {"transposed", "The last two axes exchanged in memory: column-major", exchanged<-1>},
      {"permuted", "The two axes before the last exchanged, as heads and tokens are",
       exchanged<-2>},
      {"channels-last", "The second axis innermost", channels_last},
      {"stepped", "Every second element, as in x[..., ::2]", every_other},
      {"interleaved", "The outer stride doubled, as when K and V share a cache", interleaved},
      {"broadcast", "An outer stride of 0; inputs only", repeated},
      {"past-2^31", "The last outer slice starts beyond 2^31 elements", past<31>},
      {"past-2^32", "The last outer slice starts beyond 2^32 elements", past<32>},
  }};
  return table;
}

std::string spell_layout(std::string_view layout) {
  if (is_strides(layout)) return sizes_text(parse_sizes(layout, "strides"));
  return std::string(entry_named(layouts(), layout, "layout in strides").name);
}

Placement place(std::string_view layout, const Shape& shape) {
  if (!is_strides(layout)) return entry_named(layouts(), layout, "layout in strides").place(shape);
  const Shape strides = parse_sizes(layout, "strides");
  if (strides.size() != shape.size()) {
    refuse("strides {} do not fit shape {}", sizes_text(strides), sizes_text(shape));
  }
  require_no_overlap(strides, shape);
  return {strides};
}

std::vector<int> axes_by_stride(const Shape& strides) {
  std::vector<int> axes(strides.size());
  std::iota(axes.rbegin(), axes.rend(), 0);
  std::stable_sort(axes.begin(), axes.end(),
                   [&](int left, int right) { return strides[left] < strides[right]; });
  return axes;
}

}  // namespace ulpwise
