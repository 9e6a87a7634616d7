#include "oracle/sdpa/row.hpp"

#include <numbers>
#include <numeric>

#include "oracle/budget/sum.hpp"
#include "oracle/parallel.hpp"
#include "oracle/problem/shape.hpp"
#include "oracle/vectorised.hpp"

namespace ulpwise {
namespace {

struct Dot {
  double sum = 0, magnitude = 0, k_quantum = infinity;
};

ULPWISE_VECTORISED Dot dot_with(std::span<const double> q, std::span<const double> q_sizes,
                                std::span<const double> k, double k_floor) {
  double sum = 0, magnitude = 0, quantum = infinity;
#pragma omp simd reduction(+ : sum, magnitude) reduction(min : quantum)
  for (std::size_t i = 0; i < q.size(); ++i) {
    const double bit = lowest_bit(k[i]);
    sum += q[i] * k[i];
    magnitude += q_sizes[i] * aligned_size(k[i], k_floor);
    quantum = bit < quantum ? bit : quantum;
  }
  return {sum, magnitude, quantum};
}

class RowScores {
 public:
  RowScores(const AttentionArguments& arguments, const Query& query, const Arithmetic& arithmetic,
            double shift)
      : arguments_(arguments),
        query_(query),
        arithmetic_(arithmetic),
        q_(arguments.head_size),
        k_(arguments.head_size),
        k_floor_(alignment_floor(arguments.k_type, arithmetic)),
        shift_(shift),
        slope_(arguments.slope(query)),
        diagonal_(arguments.diagonal(query)) {
    arguments.load_query(query, q_);
    for (const double x : q_) {
      q_sizes_.push_back(aligned_size(x, alignment_floor(arguments.q_type, arithmetic)));
      q_quantum_ = std::min(q_quantum_, lowest_bit(x));
    }
    for (const double factor : arguments.score_factors(query)) factor_ = factor_ * Bounded{factor};
  }

  // Scaled, then capped, then biased. `raw` receives the plain dot product.
  Score at(std::int64_t key, double bias, double& raw) {
    arguments_.load_key(query_, key, k_);
    const Dot dot = dot_with(q_, q_sizes_, k_, k_floor_);
    const double quantum = q_quantum_ * dot.k_quantum;
    const Sum sum = Sum::unordered(static_cast<double>(q_.size()), dot.sum, dot.magnitude,
                                   std::isnan(quantum) ? 0 : quantum);
    raw = dot.sum;
    const double u = arithmetic_.u();
    Score score{key, fp64_sum(dot.sum, sum, sum.steps, arithmetic_.compute.bits() == 64) * factor_};
    const double scaled = std::abs(score.exact.value);
    score.sigma =
        dot_sigma(sum) * std::abs(factor_.value) + (2 * u + arithmetic_.score_roundoff) * scaled;
    if (arguments_.softcap != 0) cap(score);
    if (bias != 0) {
      score.exact = score.exact + (Bounded{bias} + Bounded{-shift_});
      score.sigma += 2 * u * std::abs(bias);
    }
    if (slope_ != 0) {
      // Some kernels add slope * key, which differs by a constant of the row.
      score.exact =
          score.exact + Bounded{-slope_} * Bounded{static_cast<double>(std::abs(diagonal_ - key))};
      score.sigma += u * std::abs(slope_) * static_cast<double>(std::max(key, std::abs(diagonal_)));
    }
    // Eager attention stores the scores again after it adds to them.
    if (const double biased = score.exact.value + shift_;
        arithmetic_.score_roundoff > 0 && (bias != 0 || slope_ != 0) && std::isfinite(biased))
      score.sigma += arithmetic_.score_roundoff * std::abs(biased) * std::numbers::inv_sqrt3;
    return score;
  }

 private:
  // A drift differs from key to key, so across the row it acts as one more random error.
  double dot_sigma(const Sum& sum) const {
    Budget budget;
    if (!arithmetic_.sums_exactly(sum.magnitude, sum.quantum))
      add_accumulation(budget, sum, arithmetic_);
    double one_sided = budget.bias();
    if (arithmetic_.tf32) one_sided += tf32_loss(q_, k_);
    if (arithmetic_.splits_tf32) one_sided += split_loss(q_, k_);
    if (arithmetic_.flushes_operands) {
      const double q_normal = format_of(arguments_.q_type).min_normal;
      const double k_normal = format_of(arguments_.k_type).min_normal;
      for (std::size_t i = 0; i < q_.size(); ++i) {
        if (std::abs(q_[i]) < q_normal || std::abs(k_[i]) < k_normal)
          one_sided += std::abs(q_[i] * k_[i]);
      }
    }
    return in_quadrature(budget.sigma(), one_sided * std::numbers::inv_sqrt3);
  }

  void cap(Score& score) const {
    const double cap = arguments_.softcap;
    const double z = score.exact.value / cap;
    const double capped = cap * std::tanh(z);
    const double nearest = std::max(0.0, std::abs(z) - usual_sigmas * score.sigma / std::abs(cap));
    const double steepest = std::min(1.0, 4 * std::exp(-2 * nearest));
    score.sigma = (std::isfinite(z) ? score.sigma * steepest : 0) +
                  std::abs(cap) * arithmetic_.tanh_error(z) * std::numbers::inv_sqrt3;
    if (!std::isnan(z)) score.sigma += arithmetic_.score_roundoff * std::abs(capped);
    if (score.exact.is_exact_zero()) return;
    const double own =
        std::isnan(z) ? 0 : with_roundings(capped, 12).radius + std::abs(cap) * fp64_underflow;
    score.exact = {capped, score.exact.radius + own};
  }

  const AttentionArguments& arguments_;
  const Query& query_;
  const Arithmetic& arithmetic_;
  std::vector<double> q_, q_sizes_, k_;
  double q_quantum_ = infinity;
  double k_floor_;
  Bounded factor_{1};
  double shift_;  // Taken from every score.
  double slope_;
  std::int64_t diagonal_;
};

// Those are the scores that were left without a key.
void drop_hidden(std::vector<Score>& scores, std::vector<double>& raw) {
  std::size_t kept = 0;
  for (std::size_t j = 0; j < scores.size(); ++j) {
    if (scores[j].key == no_key) continue;
    scores[kept] = scores[j];
    raw[kept++] = raw[j];
  }
  scores.resize(kept);
  raw.resize(kept);
}

// Equal keys give equal dot products, and equal errors in them. This table takes 5 ns a key on a
// Zen 5, and std::unordered_map 33 ns, which is more than the key's dot product.
void count_repeats(std::vector<Score>& scores, std::span<const double> raw) {
  const int bits = std::bit_width(2 * raw.size());
  std::vector<std::pair<std::uint64_t, std::int64_t>> table(std::size_t{1} << bits);
  const auto count_of = [&](double value) -> std::int64_t& {
    const auto code = std::bit_cast<std::uint64_t>(value);
    std::size_t slot = ((code ^ code >> 32) * 0x9e3779b97f4a7c15) >> (64 - bits);
    while (table[slot].second != 0 && table[slot].first != code) slot = (slot + 1) % table.size();
    table[slot].first = code;
    return table[slot].second;
  };
  for (const double value : raw) ++count_of(value);
  for (std::size_t j = 0; j < raw.size(); ++j)
    scores[j].repeats = static_cast<double>(count_of(raw[j]));
}

}  // namespace

// No sigma of RowScores is over `rate` times the size of what its score is made of, in which a far
// key's bias counts as the distance. Both that score and the best may move by six sigmas, which is
// doubled here.
ScoreSlack::ScoreSlack(const AttentionArguments& arguments, const Query& query,
                       const Arithmetic& of_scores, double q_norm, double k_norm, double max) {
  const auto steps = static_cast<double>(arguments.head_size);
  Budget summed;
  add_accumulation(summed, Sum::unordered(steps, 1, 1, 1), of_scores);
  const double rate = summed.sigma() + summed.bias() + (of_scores.tf32 ? 4 * tf32_error : 0) +
                      2 * of_scores.score_roundoff + 8 * of_scores.u();
  const bool is_bounded = arguments.softcap == 0 && !of_scores.flushes_operands;
  share = is_bounded ? 4 * usual_sigmas * rate : 1;

  const auto aligned = [&](double norm, Type type) {
    return norm + std::sqrt(steps) * alignment_floor(type, of_scores);
  };
  double product = aligned(q_norm, arguments.q_type) * aligned(k_norm, arguments.k_type) +
                   steps * of_scores.compute.min_normal / rate;
  for (const double factor : arguments.score_factors(query)) product *= std::abs(factor);
  const auto positions =
      static_cast<double>(arguments.band(query).end() + std::abs(arguments.diagonal(query)));
  size = 2 * (product + std::abs(arguments.slope(query)) * positions) + std::abs(max);
}

WeightedMean attend(const AttentionArguments& arguments, const Query& query,
                    const AttentionArithmetic& arithmetic, bool budgets, const FarKeys& far) {
  const Range band = arguments.band(query);
  MeanInputs inputs{.steps = band.count,
                    .width = arguments.value_size,
                    .value_type = arguments.v_type,
                    .load_value = [&](std::int64_t key, std::span<double> out) {
                      arguments.load_value(query, key, out);
                    }};
  inputs.left_out = far.bounds;
  // Beside a bias of the lowest number fp64 would lose the scores, so it goes to the LSE alone.
  const double hiding = arguments.hiding_bias(query).value_or(0);
  const double shift = std::isfinite(hiding) ? hiding : 0;
  std::vector<double> raw(band.count);
  inputs.scores.resize(band.count);
  parallel_for(ceil_div(band.count, keys_per_run), [&](std::int64_t index) {
    const Range run = Range::piece(index, keys_per_run, band.count);
    std::vector<double> bias(run.count);
    arguments.load_bias(query, band.first + run.first, bias);
    for (const Range keys : far.runs) {
      const Range own =
          Range{keys.first - band.first - run.first, keys.count}.within({0, run.count});
      if (own.count > 0) std::fill_n(bias.begin() + own.first, own.count, -infinity);
    }
    RowScores scores(arguments, query, arithmetic.of_scores, shift);
    for (std::int64_t j = run.first; j < run.end(); ++j) {
      if (bias[j - run.first] == -infinity) continue;
      const Score score = scores.at(band.first + j, bias[j - run.first], raw[j]);
      if (score.exact.value != -infinity || score.exact.radius != 0) inputs.scores[j] = score;
    }
  });
  drop_hidden(inputs.scores, raw);
  if (budgets) count_repeats(inputs.scores, raw);
  if (const double sink = arguments.sink(query); sink != -infinity)
    inputs.scores.push_back({no_key, {sink}});

  const bool empty = raw.empty();
  WeightedMean mean = weighted_mean(std::move(inputs), arithmetic.of_values, budgets);
  if (shift != 0) mean.lse.exact = mean.lse.exact + Bounded{shift};
  mean.lse = written_as(arguments.lse, mean.lse, arithmetic.of_values);
  if (const double factor = arguments.value_factor(query); factor != 1 && !empty) {
    for (Expectation& o : mean.o) o = {o.exact * Bounded{factor}, o.budget.scaled(factor), o.group};
  }
  return mean;
}

}  // namespace ulpwise
