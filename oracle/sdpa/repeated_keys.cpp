#include "oracle/sdpa/repeated_keys.hpp"

#include <numeric>
#include <utility>

#include "oracle/vectorised.hpp"

namespace ulpwise {
namespace {

ULPWISE_VECTORISED void add_with_sizes(std::span<const double> v, double* sum, double* size) {
#pragma omp simd
  for (std::size_t c = 0; c < v.size(); ++c) {
    sum[c] += v[c];
    size[c] += std::abs(v[c]);
  }
}

}  // namespace

std::size_t RepeatedKeys::kind_of(const Query& query, std::int64_t key) {
  if (const auto known = kinds_[key]) return *known;
  std::vector<double> k(arguments_.head_size);
  arguments_.load_key(query, key, k);
  const std::size_t kind = std::ranges::find(different_keys_, k) - different_keys_.begin();
  if (kind == different_keys_.size()) different_keys_.push_back(std::move(k));
  kinds_[key] = kind;
  return kind;
}

bool RepeatedKeys::gather(const Query& query) {
  constexpr std::size_t most_groups = 32;
  const Range band = arguments_.band(query);
  std::vector<double> bias(arguments_.sequences[query.batch].keys.count, -infinity);
  if (band.count > 0)
    arguments_.load_bias(query, band.first, std::span(bias).subspan(band.first, band.count));
  const auto is_kept = [](double before, double now) {
    return before == -infinity || before == now;
  };
  if (!std::ranges::equal(gathered_, bias, is_kept)) {
    gathered_.assign(bias.size(), -infinity);
    groups_.clear();
  }
  kinds_.resize(bias.size());
  std::vector<double> v(arguments_.value_size);
  for (std::int64_t key = band.first; key < band.end(); ++key) {
    if (std::exchange(gathered_[key], bias[key]) == bias[key]) continue;
    const std::size_t kind = kind_of(query, key);
    const auto holds = [&](const Group& group) {
      return group.bias == bias[key] && group.kind == kind;
    };
    const std::size_t index = std::ranges::find_if(groups_, holds) - groups_.begin();
    if (index == most_groups) return false;
    if (index == groups_.size())
      groups_.push_back(
          {kind, std::vector<double>(v.size()), std::vector<double>(v.size()), bias[key]});
    Group& group = groups_[index];
    arguments_.load_value(query, key, v);
    add_with_sizes(v, group.sum.data(), group.size.data());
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
    double score =
        std::transform_reduce(q.begin(), q.end(), different_keys_[group.kind].begin(), 0.0);
    for (const double factor : arguments_.score_factors(query)) score *= factor;
    if (const double cap = arguments_.softcap; cap != 0) score = cap * std::tanh(score / cap);
    weights.sorted.push_back({std::ssize(weights.sorted), score + group.bias});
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
  if (has_many_ || arguments_.slope(query) != 0) return false;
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
