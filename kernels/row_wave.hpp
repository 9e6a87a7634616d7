// The device side of rows.hpp: a wave's loops along its row, and the launch.
#pragma once

#include <algorithm>

#include "kernels/faults/planted_hooks.hpp"
#include "kernels/rows.hpp"
#include "kernels/tensors/memory.hpp"

namespace ulpwise::device {

// One row of a tensor. If the tensor is absent, it reads as zeros and takes no writes.
class Row {
 public:
  ULPWISE_DEVICE Row(const Rows& rows, const View& view, Index row)
      : data_(view.data), type_(view.type), start_(rows.offset(view, row)), step_(view.stride[3]) {}

  ULPWISE_DEVICE float operator[](Index column) const {
    return data_ == nullptr ? 0 : read(data_, type_, start_ + column * step_);
  }
  ULPWISE_DEVICE void put(Index column, float value) const {
    if (data_ != nullptr) write(data_, type_, start_ + column * step_, value);
  }
  // For a tensor with one value for each row, which all lanes hold.
  ULPWISE_DEVICE void put_once(float value) const {
    if (lane_index() == 0) put(0, value);
  }

 private:
  // Out of line, or every use would hold a copy of each type's conversion.
  ULPWISE_OUT_OF_LINE static float read(void* data, Type type, Index offset) {
    return load({data, type}, offset);
  }
  ULPWISE_OUT_OF_LINE static void write(void* data, Type type, Index offset, float value) {
    store({data, type}, offset, value);
  }

  void* data_;
  Type type_;
  Index start_, step_;
};

// The lanes take the columns in turn.
template <typename Visit>
ULPWISE_DEVICE void for_each_column(Index length, Visit visit) {
  ULPWISE_ROLLED
  for (Index j = lane_index(); j < length; j += wave_size()) visit(j);
}

// All lanes call these two, and get the same bits.
template <typename Hooks, typename Term>
ULPWISE_DEVICE float sum_along(Index length, const Hooks& hooks, Term term) {
  float sum = 0;
  for_each_column(length, [&](Index j) { sum = hooks.value(Hook::running_sum, sum + term(j)); });
  return hooks.value(Hook::running_sum, sum_across(wave_size(), sum));
}

template <typename Term>
ULPWISE_DEVICE float max_along(Index length, Term term) {
  float max = -infinity;
  for_each_column(length, [&](Index j) { max = fmaxf(max, term(j)); });
  return max_across(wave_size(), max);
}

template <typename Work, typename Arguments, typename Hooks>
struct EachRow {
  struct Shared {};

  Arguments a;
  Hooks hooks;
  Index rows;

  ULPWISE_DEVICE void operator()(Shared& /*shared*/) const {
    for (Index row = workgroup_index(); row < rows; row += workgroup_count())
      Work::run(a, hooks, row);
  }
};

// One wave calls Work::run(arguments, hooks, row) for each row below `rows`.
template <typename Work, typename Arguments>
void launch_rows(const Arguments& arguments, Index rows, const Queue& queue) {
  constexpr Index waves_per_unit = 8;
  if (rows == 0) return;
  with_hooks(queue.defect, [&](auto hooks) {
    launch(EachRow<Work, Arguments, decltype(hooks)>{arguments, hooks, rows},
           std::min(rows, waves_per_unit * queue.machine.compute_units), queue.machine.wave_size,
           queue.stream);
  });
}

}  // namespace ulpwise::device
