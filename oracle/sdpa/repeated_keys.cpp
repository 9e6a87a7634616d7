#include "oracle/sdpa/repeated_keys.hpp"

#include <numeric>
#include <utility>

namespace ulpwise {

bool RepeatedKeys::gather(const Query& query) {
  constexpr std::size_t most_groups = 32;
  const Range band = arguments_.band(query);
  if (band.first != gathered_.first || band.count < gathered_.count) {
    gathered_ = {band.first, 0};
    groups_.clear();
  }
  std::vector<double> k(arguments_.head_size), v(arguments_.value_size);
  for (; gathered_.count < band.count; ++gathered_.count) {
    arguments_.load_key(query, gathered_.end(), k);
    const std::size_t index = std::ranges::find(groups_, k, &Group::key) - groups_.begin();
    if (index == most_groups) return false;
    if (index == groups_.size())
      groups_.push_back({k, std::vector<double>(v.size()), std::vector<double>(v.size())});
    Group& group = groups_[index];
    arguments_.load_value(query, gathered_.end(), v);
    for (std::size_t c = 0; c < v.size(); ++c) {
      group.sum[c] += v[c];
      group.size[c] += std::abs(v[c]);
    }
    ++group.count;
  }
  return true;
}

// One for each group, whose index stands in for the key.
Weights RepeatedKeys::weights_of(const Query& query, const Arithmetic& arithmetic) const {
  std::vector<double> q(arguments_.head_size);
  arguments_.load_query(query, q);
  Weights weights;
  for (const Group& group : groups_) {
    double score = std::transform_reduce(q.begin(), q.end(), group.key.begin(), 0.0);
    for (const double factor : arguments_.score_factors(query)) score *= factor;
    if (const double cap = arguments_.softcap; cap != 0) score = cap * std::tanh(score / cap);
    weights.sorted.push_back({std::ssize(weights.sorted), score});
  }
  if (const double sink = arguments_.sink(query); sink != -infinity)
    weights.sorted.push_back({no_key, sink});
  std::ranges::sort(weights.sorted, std::greater(), &Weight::p);
  const double max = weights.sorted.front().p;
  double total = 0;
  for (Weight& weight : weights.sorted) {
    weight.p = std::exp(weight.p - max);
    total += weight.p * (weight.key == no_key ? 1 : groups_[weight.key].count);
  }
  for (Weight& weight : weights.sorted) weight.p /= total;
  add_rounding(weights, total, arithmetic);
  return weights;
}

// Four sigmas, or the cap, of the rounded probabilities' term, with the budget's own bins.
bool RepeatedKeys::raise_floors(const Query& query, const Arithmetic& arithmetic,
                                std::span<double> floors) {
  if (has_many_ || arguments_.has_bias() || arguments_.slope(query) != 0) return false;
  has_many_ = !gather(query);
  if (has_many_ || groups_.empty()) return false;
  const Weights weights = weights_of(query, arithmetic);
  const double factor = 0.99 * std::abs(arguments_.value_factor(query));
  for (std::size_t c = 0; c < floors.size(); ++c) {
    double bin = 0, squares = 0, magnitude = 0;
    for (const Weight& weight : weights.sorted) {
      if (!weight.like_previous) squares += std::pow(std::exchange(bin, 0), 2);
      if (weight.key == no_key) continue;
      bin += weight.rounded * groups_[weight.key].sum[c];
      magnitude += weight.p * groups_[weight.key].size[c];
    }
    const double spread = floor_sigmas * std::sqrt(squares + bin * bin);
    const double cap = arithmetic.probabilities.relative * magnitude;
    floors[c] = std::max(floors[c], factor * std::min(spread, cap));
  }
  return true;
}

}  // namespace ulpwise
