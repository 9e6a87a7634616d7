// The wave-wide instructions on `host`.
#include "kernels/device/host/matrix_instruction.hpp"
#include "kernels/device/host/scheduler.hpp"
#include "oracle/vectorised.hpp"

namespace ulpwise::device {
namespace host {
namespace {

// The lane and slot that hold an element. This is the hardware's side of lane_layout.hpp, written
// the other way round, so that a mistake in either gives wrong products on `host`.
struct Holder {
  int lane;
  int slot;
};

constexpr Holder holder_of_a(int lanes, int i, int k) {
  if (lanes == 64) return {16 * (k / 4) + i, k % 4};
  return {4 * (i % 8) + k % 8 / 2, k % 2 + 2 * (i / 8) + 4 * (k / 8)};
}

constexpr Holder holder_of_b(int lanes, int k, int j) {
  if (lanes == 64) return {16 * (k / 4) + j, k % 4};
  return {4 * (j % 8) + k % 8 / 2, k % 2 + 2 * (k / 8) + 4 * (j / 8)};
}

constexpr Holder holder_of_d(int lanes, int i, int j) {
  if (lanes == 64) return {16 * (i / 4) + j, i % 4};
  return {4 * (i % 8) + j % 8 / 2, j % 2 + 2 * (i / 8) + 4 * (j / 8)};
}

template <typename Visit>
void for_each_position(Visit visit) {
  for (int row = 0; row < tile_size; ++row) {
    ULPWISE_WHOLE_ROW
    for (int column = 0; column < tile_size; ++column) visit(row, column);
  }
}

template <int lanes, auto holder_of, typename T>
Matrix gather(const WaveRegisters::PerLane<Fragment<T>>& registers) {
  Matrix matrix;
  for_each_position([&](int row, int column) {
    const Holder holder = holder_of(lanes, row, column);
    matrix[row][column] = widen(registers[holder.lane].slot[holder.slot]);
  });
  return matrix;
}

template <int lanes, typename T>
[[gnu::noinline, gnu::flatten]] void execute(WaveRegisters& wave, const MatrixUnit& unit) {
  const auto& operands = std::get<WaveRegisters::Operands<T>>(wave.operands);
  const Matrix a = gather<lanes, holder_of_a>(operands.a);
  const Matrix b = gather<lanes, holder_of_b>(operands.b);
  Matrix d = gather<lanes, holder_of_d>(wave.c);
  if constexpr (type_of<T> == Type::fp32) {
    chain_fmas(d, a, b);
  } else {
    unit.multiply_add(d, a, b, type_of<T> == Type::fp16 ? -14 : -126);
  }
  for_each_position([&](int row, int column) {
    const Holder holder = holder_of_d(lanes, row, column);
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

template <typename T>
void matrix_instruction(Fragment<float>& tile, const Fragment<T>& a, const Fragment<T>& b) {
  host::Scheduler& scheduler = *host::running.scheduler;
  host::WaveRegisters& wave = scheduler.wave().registers;
  auto& operands = std::get<host::WaveRegisters::Operands<T>>(wave.operands);
  const int lane = lane_index();
  operands.a[lane] = a;
  operands.b[host::running.defect == host::DeviceDefect::swapped_lanes ? lane ^ 1 : lane] = b;
  wave.c[lane] = tile;
  if (scheduler.last_of_wave()) {
    (wave_size() == 64 ? host::execute<64, T> : host::execute<32, T>)(wave, scheduler.unit());
  }
  scheduler.join_wave();
  tile = wave.d[lane];
}

template void matrix_instruction(Fragment<float>&, const Fragment<Fp16>&, const Fragment<Fp16>&);
template void matrix_instruction(Fragment<float>&, const Fragment<Bf16>&, const Fragment<Bf16>&);
template void matrix_instruction(Fragment<float>&, const Fragment<float>&, const Fragment<float>&);

}  // namespace ulpwise::device
