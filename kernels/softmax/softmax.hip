// Two softmax kernels. Contract: the default; everything is fp32, with hardware exp2 and
// reciprocal.
#include "kernels/faults/planted_hooks.hpp"
#include "kernels/softmax/arguments.hpp"
#include "kernels/tensors/memory.hpp"

namespace ulpwise::device {
namespace {

template <typename Hooks>
struct RowAccess {
  SoftmaxArguments a;
  Hooks hooks;

  ULPWISE_DEVICE float read(Index row, Index column) const {
    const Index offset = hooks.index(Hook::read_offset, a.rows.offset(a.x, row, column));
    return hooks.value(Hook::score, load(a.x, offset));
  }

  ULPWISE_DEVICE void write(Index row, Index column, float x, float max, float sum) const {
    const float log_y =
        hooks.does(Hook::subtract_in_order) ? (x - max) - logf(sum) : x - (max + logf(sum));
    float y = a.alpha * (a.log ? log_y : fast_exp(x - max) * fast_reciprocal(sum));
    if (a.beta != 0) y = fmaf(a.beta, load(a.prior, a.rows.offset(a.prior, row, column)), y);
    store(a.y, hooks.index(Hook::written_offset, a.rows.offset(a.y, row, column)),
          hooks.value(Hook::output, y));
  }
};

// One thread for each entry of a tile of 256 / width rows, with tree reductions in shared memory.
template <typename Hooks>
struct TileSoftmax : RowAccess<Hooks> {
  struct Shared {
    float entries[softmax_threads];
  };

  int width;  // A power of two.

  template <typename Join>
  ULPWISE_DEVICE float reduce(Shared& shared, float value, Join join) const {
    const int self = thread_index(), column = self % width;
    shared.entries[self] = value;
    barrier();
    for (int half = width / 2; half > 0; half /= 2) {
      if (column < half)
        shared.entries[self] = join(shared.entries[self], shared.entries[self + half]);
      barrier();
    }
    const float result = shared.entries[self - column];
    if (this->hooks.does(Hook::barrier)) barrier();
    return result;
  }

  ULPWISE_DEVICE void operator()(Shared& shared) const {
    const Hooks& hooks = this->hooks;
    if (!hooks.does(Hook::survive)) trap();
    const Index row = workgroup_index() * (softmax_threads / width) + thread_index() / width;
    const int column = thread_index() % width;
    const bool inside = row < this->a.rows.count() && column < this->a.rows.length;
    const float x = inside ? this->read(row, column) : hooks.value(Hook::masked_score, -infinity);
    float max = reduce(shared, x, [](float left, float right) { return fmaxf(left, right); });
    if (!hooks.does(Hook::subtract_max)) max = 0;
    const float sum =
        reduce(shared, fast_exp(x - max), [](float left, float right) { return left + right; });
    if (inside) this->write(row, column, x, max, sum);
  }
};

// One wave for each row. A lane keeps a running maximum, and rescales its sum when that rises.
template <typename Hooks>
struct OnlineSoftmax : RowAccess<Hooks> {
  struct Shared {};

  ULPWISE_DEVICE void operator()(Shared& /*shared*/) const {
    const Hooks& hooks = this->hooks;
    const Index row = workgroup_index();
    float max = hooks.value(Hook::initial_max, -infinity);
    float sum = 0;
    for (Index j = lane_index(); j < hooks.index(Hook::length, this->a.rows.length);
         j += wave_size()) {
      const float x = this->read(row, j);
      if (x > max) {
        sum *= hooks.value(Hook::rescale, fast_exp(max - x));
        max = x;
      }
      const float shift = hooks.does(Hook::guard_empty) ? finite_or_zero(max) : max;
      sum = hooks.value(Hook::running_sum, sum + fast_exp(x - shift));
    }
    const float row_max = max_across(wave_size(), max);
    sum = hooks.value(Hook::running_sum, sum_across(wave_size(), sum * fast_exp(max - row_max)));
    for (Index j = lane_index(); j < this->a.rows.length; j += wave_size()) {
      this->write(row, j, this->read(row, j), row_max, sum);
    }
  }
};

}  // namespace

void launch_tile_softmax(const SoftmaxArguments& arguments, const Defect& defect, void* stream) {
  int width = 16;
  while (width < arguments.rows.length) width *= 2;
  with_hooks(defect, [&](auto hooks) {
    launch(TileSoftmax<decltype(hooks)>{{arguments, hooks}, width},
           steps_in(arguments.rows.count(), softmax_threads / width), softmax_threads, stream);
  });
}

void launch_online_softmax(const SoftmaxArguments& arguments, int wave_size, const Defect& defect,
                           void* stream) {
  with_hooks(defect, [&](auto hooks) {
    launch(OnlineSoftmax<decltype(hooks)>{{arguments, hooks}}, arguments.rows.count(), wave_size,
           stream);
  });
}

}  // namespace ulpwise::device
