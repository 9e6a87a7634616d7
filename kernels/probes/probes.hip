#include "device/matrix_tile.hpp"
#include "kernels/probes/arguments.hpp"
#include "kernels/tensors/memory.hpp"
#include "kernels/tensors/native_dot.hpp"
#include "kernels/tensors/native_fp8.hpp"

namespace ulpwise::device {
namespace {

constexpr int tile_words = tile_size * tile_size;

struct Prober {
  struct Shared {
    unsigned words[probe_threads];
    Fp16 fp16[2][tile_words];
    Bf16 bf16[2][tile_words];
    DotOperands dot;
  };

  ProbeArguments a;

  ULPWISE_DEVICE unsigned word(Index row, Index column) const {
    return element<unsigned>(a.in, a.in.offset(row, column));
  }
  ULPWISE_DEVICE float number(Index row, Index column) const {
    return same_bits<float>(word(row, column));
  }
  ULPWISE_DEVICE unsigned& result(Index row, Index column) const {
    return element<unsigned>(a.out, a.out.offset(row, column));
  }
  ULPWISE_DEVICE static unsigned bits(float x) { return same_bits<unsigned>(x); }

  ULPWISE_DEVICE static int fact(Fact which) {
    switch (which) {
      case Fact::wave_size: return wave_size();
      case Fact::depth_of_16_bits: return has_matrix_instruction<Fp16> ? tile_size : 0;
      case Fact::converts_fp8: return has_native_fp8() ? 1 : 0;
      case Fact::depth_of_fp8: return fp8_dot_depth();
      default: return tf32_dot_depth();
    }
  }

  ULPWISE_DEVICE unsigned by_itself(Index row, Index column) const {
    const unsigned code = word(row, column);
    const float x = number(row, column);
    switch (a.probe) {
      case Probe::facts: return fact(static_cast<Fact>(column));
      case Probe::workspace: return a.workspace[row * a.columns + column];
      case Probe::widen_fp16: return bits(widen(Fp16{static_cast<std::uint16_t>(code)}));
      case Probe::widen_bf16: return bits(widen(Bf16{static_cast<std::uint16_t>(code)}));
      case Probe::widen_e4m3: return bits(widen_native_fp8(code, false));
      case Probe::widen_e5m2: return bits(widen_native_fp8(code, true));
      case Probe::narrow_fp16: return narrow<Fp16>(x).code;
      case Probe::narrow_bf16: return narrow<Bf16>(x).code;
      case Probe::narrow_e4m3: return narrow_native_fp8(x, false);
      case Probe::narrow_e5m2: return narrow_native_fp8(x, true);
      case Probe::exp2: return bits(fast_exp2(x));
      case Probe::log2: return bits(fast_log2(x));
      case Probe::reciprocal: return bits(fast_reciprocal(x));
      case Probe::tanh: return bits(fast_tanh(x));
      case Probe::fma: return bits(fmaf(number(row, 0), number(row, 1), number(row, 2)));
      default: return code;
    }
  }

  ULPWISE_DEVICE unsigned reversed(Shared& shared, unsigned value) const {
    for (int round = 0; round < 33; ++round) {
      shared.words[thread_index()] = value;
      barrier();
      value = shared.words[probe_threads - 1 - thread_index()];
      barrier();
    }
    return value;
  }

  // Rows go to workgroups in the order in which they start, so a wait is for one that is running.
  ULPWISE_DEVICE void relay(Shared& shared) const {
    const int self = thread_index();
    unsigned* flags = a.workspace + 2;
    if (self == 0) {
      shared.words[0] = atomic_add(a.workspace, 1U);
      if (shared.words[0] > 0) wait_for_flag(flags + shared.words[0] - 1, a.stalled);
      fence();
    }
    barrier();
    const Index row = shared.words[0];
    volatile unsigned* sums = a.workspace + a.zeroed_words() + row * probe_threads;
    const unsigned sum = word(row, self) + (row > 0 ? sums[self - probe_threads] : 0);
    sums[self] = sum;
    result(row, self) = sum;
    fence();
    barrier();
    if (self == 0) set_flag(flags + row, 1);
  }

  template <typename T>
  ULPWISE_DEVICE void multiply(T (&operands)[2][tile_words], Index row) const {
    for (int i = thread_index(); i < 2 * tile_words; i += thread_count()) {
      operands[i / tile_words][i % tile_words] = narrow<T>(number(row, i));
    }
    barrier();
    Tile tile = {};
    for_each_element(tile, [&](float& sum, Position at) {
      sum = number(row, 2 * tile_words + at.row * tile_size + at.column);
    });
    multiply_add<T>(tile, {operands[0], tile_size, 1}, {operands[1], tile_size, 1}, tile_size);
    for_each_element(tile, [&](float sum, Position at) {
      result(row, at.row * tile_size + at.column) = bits(sum);
    });
  }

  ULPWISE_DEVICE float dot(DotOperands& operands, Index row) const {
    static_assert(probe_depth == longest_dot);
    const bool e5m2 = a.probe == Probe::dot_e5m2;
    if (const int k = thread_index(); k < probe_depth) {
      operands.a[k] = number(row, k);
      operands.b[k] = number(row, probe_depth + k);
      operands.a_codes[k] = narrow_native_fp8(operands.a[k], e5m2);
      operands.b_codes[k] = narrow_native_fp8(operands.b[k], e5m2);
    }
    barrier();
    const float addend = number(row, 2 * probe_depth);
    return a.probe == Probe::dot_tf32 ? tf32_dot(operands, addend)
                                      : fp8_dot(operands, addend, e5m2);
  }

  ULPWISE_DEVICE void operator()(Shared& shared) const {
    const Index row = workgroup_index();
    const int self = thread_index();
    switch (a.probe) {
      case Probe::shuffle:
        result(row, self) = bits(sum_across(wave_size(), number(row, self)));
        break;
      case Probe::reverse: result(row, self) = reversed(shared, word(row, self)); break;
      case Probe::atomics:
        result(row, self) = row % 2 == 0 ? atomic_add(a.workspace, 1U)
                                         : static_cast<unsigned>(atomic_add(
                                               reinterpret_cast<float*>(a.workspace + 1), 1.0F));
        break;
      case Probe::relay: relay(shared); break;
      case Probe::dot_tf32:
      case Probe::dot_e4m3:
      case Probe::dot_e5m2: result(row, self) = bits(dot(shared.dot, row)); break;
      case Probe::matrix_fp16: multiply(shared.fp16, row); break;
      case Probe::matrix_bf16: multiply(shared.bf16, row); break;
      default:
        for (Index column = self; column < a.columns; column += thread_count())
          result(row, column) = by_itself(row, column);
    }
  }
};

}  // namespace

void launch_probe(const ProbeArguments& arguments, const Machine& machine, void* stream) {
  launch(Prober{arguments}, arguments.rows,
         arguments.probe >= Probe::matrix_fp16 ? machine.wave_size : probe_threads, stream);
}

}  // namespace ulpwise::device
