// The second kernel of a D that is quantised by block, which may span the first one's tiles.
#include "kernels/faults/planted_hooks.hpp"
#include "kernels/gemm/arguments.hpp"
#include "kernels/gemm/elements.hpp"

namespace ulpwise::device {
namespace {

ULPWISE_DEVICE float power_of_two_below(float x) {
  return x < 0x1p-126F ? 0x1p-127F : same_bits<float>(same_bits<unsigned>(x) & 0x7f800000);
}

// A thread takes a block.
template <typename Hooks>
struct Quantise {
  struct Shared {};

  QuantiseArguments a;
  Hooks hooks;

  ULPWISE_DEVICE float scale_for(float amax) const {
    const float largest = largest_of(a.d.type);
    if (a.scales.type != Type::e8m0) return amax / largest;
    const float ideal =
        fminf(amax / (a.rounds_down ? power_of_two_below(largest) : largest), 0x1p127F);
    const float below = power_of_two_below(ideal);
    return a.rounds_down || ideal <= below ? below : 2 * below;
  }

  ULPWISE_DEVICE void operator()(Shared& /*shared*/) const {
    const Index across = steps_in(a.n, a.width);
    const Index item = static_cast<Index>(workgroup_index()) * thread_count() + thread_index();
    if (item >= a.batches * a.m * across) return;
    const Index batch = item / across / a.m, row = item / across % a.m, block = item % across;
    const Index first = block * a.width, end = first + a.width < a.n ? first + a.width : a.n;
    const float* values = a.values + item / across * a.n;

    float amax = a.least_amax;
    for (Index j = first; j < end; ++j) amax = fmaxf(amax, fabsf(values[j]));
    float scale = scale_for(amax);
    const Index place = a.scales.offset(batch, row, block);
    put_element(a.scales, place, scale, a.scales.type != Type::e8m0);
    if (hooks.does(divide_by_stored_scale)) scale = element_or(1, a.scales, place);
    for (Index j = first; j < end; ++j)
      put_element(a.d, a.d.offset(batch, row, j), scale == 0 ? 0 : values[j] / scale, true);
  }
};

}  // namespace

void launch_quantise(const QuantiseArguments& arguments, const Machine& machine,
                     const Defect& defect, void* stream) {
  const Index blocks = arguments.batches * arguments.m * steps_in(arguments.n, arguments.width);
  with_hooks(defect, [&](auto hooks) {
    launch(Quantise<decltype(hooks)>{arguments, hooks}, steps_in(blocks, machine.wave_size),
           machine.wave_size, stream);
  });
}

}  // namespace ulpwise::device
