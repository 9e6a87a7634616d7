#include "oracle/diagnosis/released_names.hpp"

#include <algorithm>
#include <array>

#include "oracle/problem/text.hpp"

namespace ulpwise {
namespace {

struct Spelling {
  std::string_view released;
  std::string_view causes;  // Separated by blanks.
};

constexpr std::array<Spelling, 24> spellings{{
    {"16-bit-scale", "bf16-scale fp16-scale"},
    {"16-bit-scores",
     "bf16-scores fp16-scores bf16-scaled-scores fp16-scaled-scores bf16-products fp16-products"},
    {"16-bit-sum", "bf16-denominator fp16-denominator"},
    {"aux-after-activation", "e-holds-activation"},
    {"aux-not-read", "e-replaced e-missing"},
    {"bias-axis", "wrong-bias-axis"},
    {"bias-missing", "ignored-bias"},
    {"empty-rows", "empty-rows-missing ignored-empty-lse wrong-empty-lse"},
    {"fp8-probabilities", "e4m3-probabilities e4m3fnuz-probabilities e5m2-probabilities"},
    {"gelu-form", "dgelu-form"},
    {"head-mapping", "key-head-index-order key-head-index-fixed key-head-index-shifted"},
    {"ignored-activation", "activation-missing"},
    {"ignored-alpha", "alpha-missing"},
    {"ignored-beta", "beta-missing"},
    {"lse-base", "wrong-lse-base"},
    {"mask-alignment", "wrong-align"},
    {"mask-ignored",
     "ignored-mask mask-missing visible-keys-missing ignored-window-left ignored-window-right "
     "window-left-missing window-right-missing"},
    {"max-not-subtracted", "maximum-missing"},
    {"sink-doubled", "sinks-doubled"},
    {"softmax-form", "wrong-log wrong-flatten"},
    {"truncated-probabilities", "truncated-exponentials"},
    {"window-edge",
     "wrong-window-left wrong-window-right diagonal-index-shifted visible-keys-index-shifted"},
    {"wrong-scale",
     "scale-missing scale-doubled scale-inverted scaled-scores-factor scaled-scores-missing"},
    {"rounded-exponentials", "bf16-exponentials fp16-exponentials"},
}};

}  // namespace

std::string released_name(const std::string& cause) {
  for (const Spelling& spelling : spellings) {
    if (std::ranges::count(split(spelling.causes, " "), cause) > 0)
      return std::string(spelling.released);
  }
  return cause;
}

}  // namespace ulpwise
