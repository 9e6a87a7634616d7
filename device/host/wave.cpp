// The wave-wide instructions on `host`.
#include <cstring>

#include "device/host/matrix_instruction.hpp"
#include "device/host/scheduler.hpp"
#include "device/vectorised.hpp"

namespace ulpwise::device {
namespace host {
namespace {

// The lane and slot that hold an element. This is the hardware's side of lane_layout.hpp, written
// the other way round, so that a mistake in either gives wrong products on `host`.
struct Holder {
  int lane;
  int slot;
};

constexpr Holder holder_of_b(LaneLayout layout, int k, int j) {
  switch (layout) {
    case LaneLayout::mfma: return {16 * (k / 4) + j, k % 4};
    // Both halves of the wave hold it. Each is read for some k, so both must be right.
    case LaneLayout::wmma_gfx11: return {16 * (k % 2) + j, k};
    case LaneLayout::wmma_gfx12: return {16 * (k / 4 % 2) + j, 4 * (k / 8) + k % 4};
    default: return {4 * (j % 8) + k % 8 / 2, k % 2 + 2 * (k / 8) + 4 * (j / 8)};
  }
}

constexpr Holder holder_of_a(LaneLayout layout, int i, int k) {
  if (layout != LaneLayout::mma) return holder_of_b(layout, k, i);
  return {4 * (i % 8) + k % 8 / 2, k % 2 + 2 * (i / 8) + 4 * (k / 8)};
}

constexpr Holder holder_of_d(LaneLayout layout, int i, int j) {
  switch (layout) {
    case LaneLayout::mfma: return {16 * (i / 4) + j, i % 4};
    case LaneLayout::wmma_gfx11: return {16 * (i % 2) + j, i / 2};
    case LaneLayout::wmma_gfx12: return {16 * (i / 8) + j, i % 8};
    default: return {4 * (i % 8) + j % 8 / 2, j % 2 + 2 * (i / 8) + 4 * (j / 8)};
  }
}

template <typename Visit>
void for_each_position(Visit visit) {
  for (int row = 0; row < tile_size; ++row) {
    ULPWISE_WHOLE_ROW
    for (int column = 0; column < tile_size; ++column) visit(row, column);
  }
}

template <LaneLayout layout, auto holder_of, typename Registers>
Matrix gather(const Registers& registers) {
  Matrix matrix;
  for_each_position([&](int row, int column) {
    const Holder holder = holder_of(layout, row, column);
    matrix[row][column] = widen(registers[holder.lane].slot[holder.slot]);
  });
  return matrix;
}

template <LaneLayout layout, typename T>
[[gnu::noinline, gnu::flatten]] void execute(WaveRegisters& wave, const MatrixUnit& unit) {
  const auto& operands = std::get<WaveRegisters::Operands<T>>(wave.operands);
  const Matrix a = gather<layout, holder_of_a>(operands.a);
  const Matrix b = gather<layout, holder_of_b>(operands.b);
  Matrix d = gather<layout, holder_of_d>(wave.c);
  if constexpr (std::is_same_v<T, float>) {
    chain_fmas(d, a, b);
  } else {
    unit.multiply_add(d, a, b, std::is_same_v<T, Fp16> ? -14 : -126);
  }
  for_each_position([&](int row, int column) {
    const Holder holder = holder_of_d(layout, row, column);
    wave.d[holder.lane].slot[holder.slot] = d[row][column];
  });
}

}  // namespace
}  // namespace host

float shuffle_xor(float value, int mask) {
  host::Scheduler& scheduler = *host::running.scheduler;
  host::WaveRegisters& wave = scheduler.wave().registers;
  const int lane = lane_index();
  wave.shuffle_in[lane] = value;
  if (scheduler.last_of_wave()) wave.shuffle_out = wave.shuffle_in;
  scheduler.join_wave();
  return wave.shuffle_out[lane ^ mask];
}

template <typename T, int slots>
void matrix_instruction(Fragment<float>& tile, const Fragment<T, slots>& a,
                        const Fragment<T, slots>& b) {
  host::Scheduler& scheduler = *host::running.scheduler;
  host::WaveRegisters& wave = scheduler.wave().registers;
  auto& operands = std::get<host::WaveRegisters::Operands<T>>(wave.operands);
  const int lane = lane_index();
  const int b_lane = host::running.defect == host::DeviceDefect::swapped_lanes ? lane ^ 1 : lane;
  std::memcpy(operands.a[lane].slot, a.slot, sizeof a.slot);
  std::memcpy(operands.b[b_lane].slot, b.slot, sizeof b.slot);
  wave.c[lane] = tile;
  if (scheduler.last_of_wave()) {
    with_lane_layout(
        [&](auto layout) { host::execute<decltype(layout)::value, T>(wave, scheduler.unit()); });
  }
  scheduler.join_wave();
  tile = wave.d[lane];
}

#define ULPWISE_DEFINE(T, slots)                                                \
  template void matrix_instruction(Fragment<float>&, const Fragment<T, slots>&, \
                                   const Fragment<T, slots>&);
#define ULPWISE_DEFINE_ALL(T) ULPWISE_DEFINE(T, 4) ULPWISE_DEFINE(T, 8) ULPWISE_DEFINE(T, 16)
ULPWISE_DEFINE_ALL(Fp16)
ULPWISE_DEFINE_ALL(Bf16)
ULPWISE_DEFINE_ALL(float)

}  // namespace ulpwise::device
