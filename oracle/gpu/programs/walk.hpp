// A thread's share of a walk, and the elements that it finds there.
#pragma once

#include "device/device.hpp"
#include "oracle/gpu/jobs.hpp"
#include "oracle/numbers/codes.hpp"

namespace ulpwise::gpu {

// Leaves the quotient in `number`. Most fit in 32 bits, where division is several times as quick.
ULPWISE_DEVICE std::int64_t take_digit(std::int64_t& number, std::int64_t base) {
  const std::int64_t before = number;
  number = (number | base) >> 32 == 0
               ? static_cast<std::uint32_t>(number) / static_cast<std::uint32_t>(base)
               : number / base;
  return before - number * base;
}

struct Share {
  ULPWISE_DEVICE explicit Share(const Walk& walk)
      : rank(walk.rank), lane(device::thread_index() & (walk.lanes - 1)) {
    std::int64_t row = device::workgroup_index();
    part = take_digit(row, walk.parts);
    row = row * (walk_threads / walk.lanes) + device::thread_index() / walk.lanes;
    has_row = row < walk.rows;
    first = part * walk.part_length;
    end = !has_row                                 ? first
          : first + walk.part_length < walk.length ? first + walk.part_length
                                                   : walk.length;
    ULPWISE_UNROLL
    for (int axis = 0; axis < most_outer_axes; ++axis)
      places[axis] = axis < rank ? take_digit(row, walk.extents[axis]) : 0;
  }

  ULPWISE_DEVICE std::int64_t start_in(const Lie& array) const {
    std::int64_t offset = array.start;
    ULPWISE_UNROLL
    for (int axis = 0; axis < most_outer_axes; ++axis) {
      if (axis == rank) break;
      offset += places[axis] * array.strides[axis];
    }
    return offset;
  }

  int rank, lane;
  bool has_row;
  std::int64_t part, first, end, places[most_outer_axes];
};

// Calls use(read), where read(offset) gives an element. The loop inside `use` then has no branch.
template <typename Use>
ULPWISE_DEVICE void with_reader(const Lie& array, const Tables* tables, Use use) {
  const auto as = [&](auto code, auto decode) {
    const auto* codes = reinterpret_cast<const decltype(code)*>(array.data);
    use([=](std::int64_t offset) { return static_cast<double>(decode(codes[offset])); });
  };
  const auto itself = [](auto number) { return number; };
  if (array.data == nullptr)
    return use([](std::int64_t offset) { return static_cast<double>(offset); });
  switch (array.type) {
    case Type::fp64: return as(double{}, itself);
    case Type::tf32:
      return as(std::uint32_t{},
                [](std::uint32_t code) { return std::bit_cast<float>(code >> 13 << 13); });
    case Type::fp32: return as(float{}, itself);
    case Type::bf16: return as(std::uint16_t{}, [](std::uint16_t code) { return from_bf16(code); });
    case Type::fp16: return as(std::uint16_t{}, [](std::uint16_t code) { return from_fp16(code); });
    case Type::int32: return as(std::int32_t{}, itself);
    case Type::int64: return as(std::int64_t{}, itself);
    default:
      as(std::uint8_t{}, [table = tables->of_bytes[static_cast<int>(array.type)]](int code) {
        return table[code];
      });
  }
}

// Gives the first lane of a part the join of all its lanes. The whole workgroup calls it.
template <typename T, typename Join>
ULPWISE_DEVICE T joined_across(int lanes, T own, T* shared, Join join) {
  const int thread = device::thread_index();
  for (int half = lanes / 2; half > 0; half /= 2) {
    const int lane = thread & (lanes - 1);
    if (lane >= half && lane < 2 * half) shared[thread] = own;
    device::barrier();
    if (lane < half) own = join(own, shared[thread + half]);
  }
  if (lanes > 1) device::barrier();
  return own;
}

}  // namespace ulpwise::gpu
