// Arrays in a GPU's memory, and how threads are dealt out over them.
#pragma once

#include "oracle/formula/array.hpp"
#include "oracle/gpu/jobs.hpp"
#include "oracle/problem/gpu.hpp"

namespace ulpwise::gpu {

using engine::AxisSet;
using engine::Box;
using engine::only;
using engine::Order;
using engine::order_of;
using engine::PerAxis;

// Over a box, as an engine::Array is. With no data, each element is its own offset.
struct Strided {
  std::byte* data = nullptr;
  Type type = Type::fp64;
  std::int64_t start = 0;
  PerAxis strides{};
  std::shared_ptr<const void> memory = {};
};

// Doubles, row-major along those axes.
Strided made(const std::shared_ptr<Gpu>& gpu, const Box& box, const Order& order);
// With no memory.
Strided laid_out(const Box& box, const Order& order);
// The usual order of those axes, in which one thread takes all the lanes of an element.
Order lanes_first(AxisSet axes);
// Of an array over whole axes.
Strided part_of(const Box& box, Strided whole);
const Tables* tables_on(Gpu& gpu);

// Axes that lie end to end in all the arrays count as one. This says whether the run may join in.
enum class Run { any, last_axis };
// Over the axes of `order`, whose last is the run's. Writes how each array lies. Throws Unfit.
Walk walk_over(const Box& box, const Order& order, Run run, std::span<const Strided> arrays,
               std::span<Lie> lies);

// Extents, and strides in each array, the innermost first.
struct JoinedAxis {
  std::int64_t extent;
  std::vector<std::int64_t> strides;
};
std::vector<JoinedAxis> joined_axes(const Box& box, const Order& order,
                                    std::span<const Strided> arrays);

}  // namespace ulpwise::gpu
