// The places where a planted fault can reach into a kernel.
//
// A kernel passes some values through three hooks, naming the site. In a sound kernel they do
// nothing and compile to nothing; faults/planted_hooks.hpp has the other kind.
#pragma once

#include <ulpwise/type.hpp>

#include "kernels/tensors/view.hpp"

namespace ulpwise {

enum class Hook {
  nowhere,
  // value()
  query,
  operand,
  score,
  masked_score,
  initial_max,
  probability,
  running_sum,
  rescale,
  accumulator,
  partial,
  merge_exponent,
  shared_tile_bias,
  finished_sum,
  output,
  // index()
  head,
  slope,
  length,
  value_rows,
  page_offset,
  read_offset,
  written_offset,
  written_row,
  first_iteration,
  contributors,
  partial_slot,
  scale_index,
  bias_column,
  // does()
  discard_masked,
  guard_empty,
  guard_empty_merge,
  write_empty_split,
  count_sink_once,
  subtract_max,
  subtract_in_order,
  saturate_tanh,
  barrier,
  skip_unused_c,
  activation_last,
  aux,
  set_flag,
  clear_flag,
  clear_sums,
  survive,
  first_own,
};

// A site that only one folder's kernels have, so that they can name it themselves.
constexpr Hook own_hook(int number) {
  return static_cast<Hook>(static_cast<int>(Hook::first_own) + number);
}

// What a planted fault does at its site.
struct Defect {
  Hook site = Hook::nowhere;

  // A value is multiplied by `factor`, and then:
  enum class Effect { none, replace, round, truncate, flush } effect = Effect::none;
  float factor = 1;        // Or, for `replace`, the new value.
  Type type = Type::fp32;  // What it is rounded to, or whose subnormals are flushed.
  int dropped_bits = 0;    // Low bits of the fp32 that are then cleared.

  // An index becomes (index * times + plus), rounded down to a multiple of `step`, and then taken
  // modulo `modulus` or capped at `most` where those are set.
  device::Index times = 1;
  device::Index plus = 0;
  device::Index step = 1;
  device::Index modulus = 0;
  device::Index most = 0;
};

struct SoundHooks {
  template <typename T>
  constexpr T value(Hook /*site*/, T value) const {
    return value;
  }
  constexpr device::Index index(Hook /*site*/, device::Index index) const { return index; }
  // Whether a step is taken.
  constexpr bool does(Hook /*site*/) const { return true; }
};

}  // namespace ulpwise
