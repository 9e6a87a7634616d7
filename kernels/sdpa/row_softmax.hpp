// The online softmax of one query row, as one member of the row's team holds it.
//
// The fused form takes the maximum of raw scores and scales it once; a weight is then
// exp2(fma(score, c, -max)) with c = scale * log2(e). That needs c > 0, and it leaves the rounding
// residue of score * c in the exponent, which overflows once |score * c| nears 2^28 in fp16 or
// 2^31 in bf16. The other form is given scaled scores, and a weight is exp(score - max).
#pragma once

#include "kernels/sdpa/arguments.hpp"
#include "kernels/staging.hpp"

namespace ulpwise::device {

// A power of two, so that its product with c is exact and leaves no residue. A row that is masked
// throughout its first step then gathers finite weights, which its first real key rescales to 0.
constexpr float masked_raw_score = -0x1p99F;

template <typename Hooks>
class RowSoftmax {
 public:
  ULPWISE_DEVICE RowSoftmax(const AttentionArguments& a, const Hooks& hooks)
      : hooks_(hooks),
        fused_(a.fused_scale != 0),
        c_(fused_ ? a.fused_scale : 1),
        to_log2_(fused_ ? 1 : log2_e),
        slack_(a.rescale_slack),
        max_(hooks.value(Hook::initial_max, -infinity)) {}

  ULPWISE_DEVICE float masked_score() const {
    return hooks_.value(Hook::masked_score, fused_ ? masked_raw_score : -infinity);
  }

  // Takes in the largest score of the next step. Returns what the older sums must be scaled by.
  ULPWISE_DEVICE float raise_max(float score) {
    const float candidate = score * c_;
    return (candidate - max_) * to_log2_ > slack_ ? move_max(candidate) : 1;
  }

  // Counts a score's weight in the denominator, and returns it.
  ULPWISE_DEVICE float add(float score) {
    const float weight = fast_exp2(fmaf(score, c_, -finite_or_zero(max_)) * to_log2_);
    sum_ = hooks_.value(Hook::running_sum, sum_ + weight);
    return weight;
  }

  // Joins the team's sums and the sink, which is -inf for none. Returns what the weighted sum of
  // values must be multiplied by: 0 if the row saw no key.
  ULPWISE_DEVICE float finish(const RowTeam& team, float sink) {
    sum_ = hooks_.value(Hook::running_sum, sum_across(team.size, sum_));
    const bool all_masked = max_ <= masked_score() * c_ && sum_ == sum_;
    if (all_masked && hooks_.does(Hook::discard_masked)) sum_ = 0;
    if (sum_ == 0 && hooks_.does(Hook::guard_empty)) {
      lse_ = sink;
      return 0;
    }
    const float sink_score = fused_ ? sink * log2_e : sink;
    const float rescale = sink_score > max_ ? move_max(sink_score) : 1;
    sum_ += fast_exp2((sink_score - finite_or_zero(max_)) * to_log2_);
    lse_ = fmaf(max_, fused_ ? ln_2 : 1, logf(sum_));
    // A sum that overflowed must not pass for an empty row.
    return sum_ == infinity ? NAN : rescale * fast_reciprocal(sum_);
  }

  // In natural units, after finish().
  ULPWISE_DEVICE float lse() const { return lse_; }

 private:
  ULPWISE_DEVICE float move_max(float new_max) {
    const float rescale = fast_exp2((max_ - new_max) * to_log2_);
    sum_ *= rescale;
    max_ = new_max;
    return rescale;
  }

  const Hooks& hooks_;
  bool fused_;
  float c_;
  float to_log2_;
  float slack_;
  float max_;  // In log2 units when fused, and otherwise in natural ones.
  float sum_ = 0;
  float lse_ = 0;
};

}  // namespace ulpwise::device
