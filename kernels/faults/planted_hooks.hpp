// The hooks of a kernel with a planted fault.
#pragma once

#include "kernels/hooks.hpp"
#include "kernels/tensors/types.hpp"

namespace ulpwise::device {

template <typename T>
ULPWISE_DEVICE float narrowed(float x, bool toward_zero) {
  T near = narrow<T>(x);
  if (toward_zero && fabsf(widen(near)) > fabsf(x)) --near.code;
  return widen(near);
}

// Kept out of line, or every site of every kernel would hold a copy.
ULPWISE_OUT_OF_LINE float spoil(float x, Defect::Effect effect, float factor, Type type,
                                int dropped_bits) {
  using Effect = Defect::Effect;
  if (effect == Effect::replace) return factor;
  x *= factor;
  if (effect == Effect::flush) {
    if (fabsf(x) < (type == Type::fp16 ? 0x1p-14F : 0x1p-126F)) x = 0;
  } else if (type == Type::fp16) {
    x = narrowed<Fp16>(x, effect == Effect::truncate);
  } else if (type == Type::bf16) {
    x = narrowed<Bf16>(x, effect == Effect::truncate);
  } else if (type != Type::fp32) {
    x = widen_fp8(narrow_fp8(x, type), type);
  }
  return same_bits<float>(same_bits<unsigned>(x) >> dropped_bits << dropped_bits);
}

struct PlantedHooks {
  Defect defect;

  template <typename T>
  ULPWISE_DEVICE T value(Hook site, T value) const {
    if (site != defect.site) return value;
    return narrow<T>(
        spoil(widen(value), defect.effect, defect.factor, defect.type, defect.dropped_bits));
  }

  ULPWISE_DEVICE Index index(Hook site, Index index) const {
    if (site != defect.site) return index;
    index = (index * defect.times + defect.plus) / defect.step * defect.step;
    if (defect.modulus != 0) return index % defect.modulus;
    return defect.most != 0 && index > defect.most ? defect.most : index;
  }

  constexpr bool does(Hook site) const { return site != defect.site; }
};

// Calls launch(hooks) with the sound hooks, unless there is a defect.
template <typename Launch>
void with_hooks(const Defect& defect, Launch launch) {
  if (defect.site == Hook::nowhere) {
    launch(SoundHooks{});
  } else {
    launch(PlantedHooks{defect});
  }
}

}  // namespace ulpwise::device
