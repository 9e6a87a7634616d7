#include "oracle/sdpa/precise_mean.hpp"

namespace ulpwise {

PreciseMean::PreciseMean(std::vector<Entry> entries, int bits) : rest_(-1, bits) {
  std::erase_if(entries, [](const Entry& entry) { return entry.score.is(-infinity); });
  for (const Entry& entry : entries) {
    if (entry.score.is_nan() || entry.score.is(infinity)) {
      unknown_ = rest_.constant(not_a_number);
      break;
    }
    if (!(entry.score.width() < 1)) unknown_ = Interval::everything(bits);
  }
  if (unknown_) return;
  std::stable_sort(entries.begin(), entries.end(), [](const Entry& left, const Entry& right) {
    return mpfr_greater_p(left.score.low, right.score.low) != 0;
  });
  for (const Entry& entry : entries) {
    if (groups_.empty() || !(entry.score - groups_.back().score).is(0)) {
      groups_.push_back(
          {entry.score, groups_.empty() ? rest_.constant(1) : exp(entry.score - groups_[0].score)});
    }
    groups_.back().keys.push_back(entry.key);
    rest_ = rest_ + groups_.back().weight;
  }
}

// With S and n for a group's sum and size, the mean is
// S0 / n0 + sum weight (S n0 - n S0) / (n0 denominator).
Precise PreciseMean::o(const std::function<double(std::int64_t key)>& value) const {
  if (unknown_) return Precise(*unknown_);
  const Interval zero = rest_.constant(0);
  if (groups_.empty()) return Precise(zero);
  std::vector<Interval> sums;
  double non_finite = 0;
  for (const Group& group : groups_) {
    Interval& sum = sums.emplace_back(zero);
    for (const std::int64_t key : group.keys) {
      const double v = value(key);
      if (std::isfinite(v)) {
        sum.add_product(v, 1);
      } else {
        non_finite += v;
      }
    }
  }
  if (non_finite != 0) return Precise(zero.constant(non_finite));

  // Weights below MPFR's range are all the same, so there they are taken against the first that
  // counts.
  const auto top_size = static_cast<double>(groups_[0].keys.size());
  const Group* lead = nullptr;
  Interval tail = zero;
  for (std::size_t g = 1; g < groups_.size(); ++g) {
    const Group& group = groups_[g];
    const Interval surplus = sums[g] * top_size - sums[0] * static_cast<double>(group.keys.size());
    if (surplus.is(0)) continue;
    if (lead == nullptr) lead = &group;
    const bool deep = mpfr_get_exp(lead->weight.low) < -1e6;
    tail = tail + surplus * (deep ? lead->weight * exp(group.score - lead->score) : group.weight);
  }
  return {sums[0] / top_size, tail / ((rest_ + 1) * top_size)};
}

Precise PreciseMean::lse(const LseForm& form) const {
  if (unknown_) return Precise(*unknown_);
  if (groups_.empty()) return Precise(rest_.constant(form.when_empty));
  const Precise natural(groups_[0].score, log1p(rest_));
  return form.base_two ? Precise(natural.value() / log(rest_.constant(2))) : natural;
}

}  // namespace ulpwise
