#include "oracle/gpu/walks.hpp"

#include <numeric>

#include "oracle/problem/shape.hpp"

namespace ulpwise::gpu {

Strided laid_out(const Box& box, const Order& order) {
  Strided array;
  std::int64_t size = 1;
  for (auto axis = order.rbegin(); axis != order.rend(); size *= box.count[*axis++])
    array.strides[*axis] = size;
  return array;
}

Strided made(const std::shared_ptr<Gpu>& gpu, const Box& box, const Order& order) {
  Strided array = laid_out(box, order);
  const std::int64_t size = order.empty() ? 1 : array.strides[order[0]] * box.count[order[0]];
  const Buffer memory = allocated(gpu, size * sizeof(double));
  array.data = memory.get();
  array.memory = memory;
  return array;
}

Order lanes_first(AxisSet axes) {
  return engine::joined({axes & only(engine::lane_axis), axes & ~only(engine::lane_axis)});
}

Strided part_of(const Box& box, Strided whole) {
  whole.start =
      std::inner_product(box.first.begin(), box.first.end(), whole.strides.begin(), whole.start);
  return whole;
}

const Tables* tables_on(Gpu& gpu) {
  Gpu::Spare& spare = gpu.spare();
  const std::scoped_lock lock(spare.mutex);
  if (spare.tables) return reinterpret_cast<const Tables*>(spare.tables.get());
  std::vector<double> of_bytes;
  std::vector<Format> formats;
  for (int index = 0; index < Tables::types; ++index) {
    const auto type = static_cast<Type>(index);
    formats.push_back(format_of(type));
    for (int code = 0; code < 256; ++code) of_bytes.push_back(decode(type, code));
  }
  Buffer memory = gpu.allocate(sizeof(Tables));
  if (!memory) throw Unfit(too_little_memory);
  gpu.upload(memory.get(), of_bytes.data(), sizeof(Tables::of_bytes));
  gpu.upload(memory.get() + sizeof(Tables::of_bytes), formats.data(), sizeof(Tables::formats));
  spare.tables = std::move(memory);
  return reinterpret_cast<const Tables*>(spare.tables.get());
}

std::vector<JoinedAxis> joined_axes(const Box& box, const Order& order,
                                    std::span<const Strided> arrays) {
  std::vector<JoinedAxis> axes;
  for (auto axis = order.rbegin(); axis != order.rend(); ++axis) {
    if (box.count[*axis] == 1) continue;
    JoinedAxis next{box.count[*axis]};
    for (const Strided& array : arrays) next.strides.push_back(array.strides[*axis]);
    const auto follows = [&](std::int64_t outer, std::int64_t inner) {
      return outer == inner * axes.back().extent;
    };
    if (!axes.empty() && std::ranges::equal(next.strides, axes.back().strides, follows)) {
      axes.back().extent *= next.extent;
    } else {
      axes.push_back(std::move(next));
    }
  }
  if (axes.size() > most_outer_axes) throw Unfit("a step has more axes than the GPU takes");
  return axes;
}

Walk walk_over(const Box& box, const Order& order, Run run, std::span<const Strided> arrays,
               std::span<Lie> lies) {
  const auto outer_end = order.end() - (run == Run::last_axis ? 1 : 0);
  std::vector<JoinedAxis> axes = joined_axes(box, {order.begin(), outer_end}, arrays);
  if (run == Run::last_axis || axes.empty()) {
    std::vector<JoinedAxis> own = joined_axes(box, {outer_end, order.end()}, arrays);
    axes.insert(axes.begin(), own.empty() ? JoinedAxis{1, std::vector<std::int64_t>(arrays.size())}
                                          : own.front());
  }
  Walk walk{.rank = static_cast<int>(axes.size()) - 1, .length = axes.front().extent};
  for (int axis = 0; axis < walk.rank; ++axis)
    walk.rows *= walk.extents[axis] = axes[axis + 1].extent;
  for (std::size_t i = 0; i < arrays.size(); ++i) {
    lies[i] = {.data = arrays[i].data,
               .type = arrays[i].type,
               .start = arrays[i].start,
               .step = axes[0].strides[i]};
    for (int axis = 0; axis < walk.rank; ++axis) lies[i].strides[axis] = axes[axis + 1].strides[i];
  }
  walk.cut_into_parts();
  return walk;
}

}  // namespace ulpwise::gpu
