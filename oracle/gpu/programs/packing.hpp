// Runs a Packing.
#pragma once

#include "oracle/gpu/programs/walk.hpp"
#include "oracle/problem/gpu.hpp"

namespace ulpwise::gpu {

struct PackingProgram {
  struct Shared {};

  // It has two axes or more, or one with gaps.
  explicit PackingProgram(const Packing& job)
      : walk{.length = job.shape.back()},
        from{.data = job.from, .step = job.strides.back()},
        to{.data = job.to, .step = 1},
        bytes(job.bytes) {
    for (std::size_t dim = job.shape.size() - 1; dim-- > 0; ++walk.rank) {
      from.strides[walk.rank] = job.strides[dim];
      to.strides[walk.rank] = walk.rows * walk.length;
      walk.rows *= walk.extents[walk.rank] = job.shape[dim];
    }
    walk.cut_into_parts();
  }

  ULPWISE_DEVICE void operator()(Shared& /*shared*/) const {
    const Share share(walk);
    const std::int64_t read = share.start_in(from), written = share.start_in(to);
    const auto copy_as = [&](auto code) {
      using Code = decltype(code);
      for (std::int64_t j = share.first + share.lane; j < share.end; j += walk.lanes) {
        reinterpret_cast<Code*>(to.data)[written + j * to.step] =
            reinterpret_cast<const Code*>(from.data)[read + j * from.step];
      }
    };
    if (bytes == 1) copy_as(std::uint8_t{});
    if (bytes == 2) copy_as(std::uint16_t{});
    if (bytes == 4) copy_as(std::uint32_t{});
    if (bytes == 8) copy_as(std::uint64_t{});
  }

  Walk walk;
  Lie from, to;
  int bytes;
};

}  // namespace ulpwise::gpu
