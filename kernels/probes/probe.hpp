// Experiments on the device layer itself, for bring-up. A call has the op "probe", the tensors `in`
// and `out`, and the setting `probe`, which is a Probe's number. Both tensors are rows of 32-bit
// words.
#pragma once

#include <string_view>

namespace ulpwise {

constexpr std::string_view probe_name = "probe";

enum class Probe {
  facts,  // A word for each Fact.
  // Each word by itself.
  copy,
  workspace,  // The workspace's words in place of the input's.
  widen_fp16,
  widen_bf16,
  widen_e4m3,
  widen_e5m2,
  narrow_fp16,
  narrow_bf16,
  narrow_e4m3,
  narrow_e5m2,
  exp2,
  log2,
  reciprocal,
  tanh,
  fma,  // Of a row's first three words, into each of its words.
  // A workgroup for each row of probe_threads words.
  shuffle,  // The sum over the wave, of floats.
  reverse,  // Through shared memory, many times.
  atomics,  // A ticket for each word, drawn from an integer in even rows and from a float in odd
            // ones.
  relay,    // The running sum of the rows, handed from workgroup to workgroup behind flags.
  // A row holds probe_depth floats of a, as many of b, and c. Each of its words receives a . b + c.
  dot_tf32,
  dot_e4m3,
  dot_e5m2,
  // A row holds 16 x 16 floats of A, of B and of C. Its first 256 words receive A B + C.
  matrix_fp16,
  matrix_bf16,
};

// A depth is the k of that type's matrix instruction, or 0 if the build has none for the chip.
enum class Fact { wave_size, depth_of_16_bits, converts_fp8, depth_of_fp8, depth_of_tf32, count };

constexpr int probe_threads = 128, probe_depth = 32;

}  // namespace ulpwise
