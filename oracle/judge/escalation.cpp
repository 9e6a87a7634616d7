#include "oracle/judge/escalation.hpp"

#include "oracle/numbers/interval.hpp"
#include "oracle/parallel.hpp"
#include "oracle/problem/text.hpp"

namespace ulpwise {

void Escalation::turn_to(const Patch& patch) {
  patch_ = &patch;
  refined_row_ = -1;
  if (refinement_) refinement_->turn_to(patch);
}

std::span<const Refined> Escalation::refined(std::int64_t row) {
  if (std::exchange(refined_row_, row) != row) refined_ = refinement_->of_line(patch_->lines[row]);
  return refined_;
}

template <typename Decide>
auto Escalation::first_decision(std::string_view output, std::int64_t index, Decide decide) {
  stop_if_asked();
  for (int bits = 128; bits <= max_precision_bits; bits *= 4) {
    PreciseOracle& oracle = by_bits_[bits];
    if (!oracle) oracle = formula_.oracle(bits);
    if (const auto decision = decide(oracle(output, index))) return *decision;
  }
  refuse("element {} of '{}' cannot be computed in {} bits", index, output, max_precision_bits);
}

Settled Escalation::settle(std::string_view output, std::int64_t index, double tolerance) {
  return first_decision(output, index, [&](const Precise& x) { return settled(x, tolerance); });
}

double Escalation::round(std::string_view output, std::int64_t index, const OutputCast& cast) {
  return first_decision(output, index, [&](const Precise& x) {
    return correctly_rounded(x, cast.format, cast.saturates);
  });
}

}  // namespace ulpwise
