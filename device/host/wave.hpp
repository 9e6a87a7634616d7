// What the lanes of one wave hand each other.
#pragma once

#include <array>
#include <tuple>

#include "device/lane_layout.hpp"
#include "device/numbers.hpp"

namespace ulpwise::device::host {

// Lanes write the inputs as they arrive, and the last to arrive writes the outputs. So a lane that
// runs ahead to the next exchange cannot overwrite what a slower lane has yet to read.
struct WaveRegisters {
  static constexpr int most_lanes = 64;
  template <typename T>
  using PerLane = std::array<T, most_lanes>;
  template <typename T>
  struct Operands {
    PerLane<Fragment<T, tile_size>> a;
    PerLane<Fragment<T, tile_size>> b;
  };

  PerLane<float> shuffle_in;
  PerLane<float> shuffle_out;
  std::tuple<Operands<Fp16>, Operands<Bf16>, Operands<float>> operands;
  PerLane<Fragment<float>> c;
  PerLane<Fragment<float>> d;
};

}  // namespace ulpwise::device::host
