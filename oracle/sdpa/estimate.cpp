#include "oracle/sdpa/estimate.hpp"

#include "oracle/numbers/row_math.hpp"
#include "oracle/problem/shape.hpp"
#include "oracle/sdpa/close_sums.hpp"
#include "oracle/sdpa/row_floors.hpp"
#include "oracle/vectorised.hpp"

namespace ulpwise {
namespace {

constexpr std::int64_t tile_keys = 128;

ULPWISE_VECTORISED void raise_to(std::span<double> largest, std::span<const double> x) {
#pragma omp simd
  for (std::size_t i = 0; i < x.size(); ++i) {
    const double size = std::abs(x[i]);
    largest[i] = size > largest[i] ? size : largest[i];
  }
}

ULPWISE_VECTORISED bool has_vague_column(std::span<const double> radii,
                                         std::span<const double> floors) {
  double vague = 0;
#pragma omp simd reduction(+ : vague)
  for (std::size_t c = 0; c < radii.size(); ++c) vague += radii[c] > floors[c] / 16 ? 1.0 : 0.0;
  return vague > 0;
}

class OnlineRows {
 public:
  OnlineRows(const AttentionArguments& arguments, std::span<const Query> queries,
             const Arithmetic& arithmetic, const Evaluation& evaluation)
      : arguments_(arguments),
        queries_(queries),
        count_(std::ssize(queries)),
        rows_(count_),
        q_(count_, arguments.head_size, 0),
        o_(count_, arguments.value_size, 0),
        largest_value_(arguments.value_size) {
    for (const double factor : arguments.score_factors(queries[0])) factor_ *= factor;
    for (std::int64_t i = 0; i < count_; ++i) {
      arguments.load_query(queries[i], q_.row(i));
      rows_[i].band = arguments.band(queries[i]);
      rows_[i].max = arguments.sink(queries[i]);
      rows_[i].total = rows_[i].max == -infinity ? 0 : 1;
    }
    if (evaluation.budgets) floors_.emplace(count_, o_.columns(), arithmetic);
  }

  void add_all_tiles() {
    for_each_tile([&](Range rows, Range keys) { add_tile(rows, keys); });
  }

  AttentionEstimates finish(const AttentionArithmetic& arithmetic) {
    AttentionEstimates made;
    made.o.radius.resize(count_, o_.columns());
    made.lse = {Matrix(count_, 1, 0), Matrix(count_, 1, 0), Matrix(count_, 1, 0)};
    if (floors_) made.o.floor.resize(count_, o_.columns());
    for (std::int64_t i = 0; i < count_; ++i) {
      const double relative = relative_error(i);
      made.far_keys.push_back(far_keys(i, arithmetic.of_scores));
      finish_o(i, relative, made.o);
      const bool is_known =
          std::isfinite(relative + rows_[i].total + largest(made.o.radius.row(i)));
      made.maxima.push_back(is_known ? rows_[i].max : not_a_number);
      finish_lse(i, relative, arithmetic.of_values, made.lse);
      if (!floors_) continue;
      const double factor = std::abs(arguments_.value_factor(queries_[i]));
      floors_->finish(i, rows_[i].band.count, rows_[i].total > 0 ? factor / rows_[i].total : 0,
                      {o_.row(i), made.o.radius.row(i), made.o.floor.row(i)});
    }
    if (floors_ && arithmetic.of_values.compute.bits() < 64 && are_many_vague(made.o))
      sharpen(arithmetic.of_values, made);
    made.o.value = std::move(o_);
    made.largest_values = largest_value_;
    return made;
  }

 private:
  // Neighbouring tiles, whose best scores are all near that of the first.
  struct Run {
    Range keys;
    double first, max;
  };

  struct Row {
    Range band;
    double max = -infinity, total = 0;
    double largest_bias = 0;
    std::vector<Run> runs;

    double shift() const { return max == -infinity ? 0 : max; }
    void add_to_runs(Range keys, double best) {
      if (runs.empty() || std::abs(best - runs.back().first) > 32)
        runs.push_back({keys, best, best});
      Run& last = runs.back();
      last = {Range::between(last.keys.first, keys.end()), last.first, std::max(best, last.max)};
    }
  };

  // Both ends of the band rise with the row, so the rows that see a tile are a range.
  template <typename Visit>
  void for_each_tile(Visit visit) {
    Range seeing;
    const std::int64_t end = rows_.back().band.end();
    for (std::int64_t first = rows_.front().band.first; first < end; first += tile_keys) {
      const Range keys =
          Range{first, tile_keys}.within({0, arguments_.sequences[queries_[0].batch].keys.count});
      std::int64_t past = seeing.end();
      while (past < count_ && rows_[past].band.first < keys.end()) ++past;
      while (seeing.first < past && rows_[seeing.first].band.end() <= first) ++seeing.first;
      seeing = Range::between(seeing.first, past);
      if (const Range rows = unmasked(seeing, keys); rows.count > 0 && keys.count > 0)
        visit(rows, keys);
    }
  }

  // Without the rows at either end from which a mask or a bias hides all these keys.
  Range unmasked(Range rows, Range keys) {
    if (!arguments_.has_bias()) return rows;
    const auto sees_none = [&](std::int64_t i) {
      const Range seen = rows_[i].band.within(keys);
      bias_.resize(seen.count);
      arguments_.load_bias(queries_[i], seen.first, bias_);
      return std::count(bias_.begin(), bias_.end(), -infinity) == seen.count;
    };
    return rows.trimmed(sees_none);
  }

  // Leaves the dot products in `p_`.
  void load_tile(Range seeing, Range keys) {
    k_.resize(keys.count, arguments_.head_size);
    v_.resize(keys.count, arguments_.value_size);
    for (std::int64_t j = 0; j < keys.count; ++j) {
      arguments_.load_key(queries_[0], keys.first + j, k_.row(j));
      arguments_.load_value(queries_[0], keys.first + j, v_.row(j));
      const double norm = squared_norm(k_.row(j));
      largest_key_ = std::isnan(norm) ? infinity : std::max(largest_key_, norm);
      raise_to(largest_value_, v_.row(j));
    }
    p_.resize(seeing.count, keys.count);
    multiply(q_.panel(seeing), k_, p_, Product::assign_transposed);
  }

  void add_tile(Range seeing, Range keys) {
    load_tile(seeing, keys);
    for (std::int64_t i = 0; i < seeing.count; ++i) weigh(seeing.first + i, keys, p_.row(i));
    multiply(p_, v_, o_.panel(seeing), Product::add);
    if (floors_) floors_->add_tile(seeing, p_, v_);
  }

  // From a row's dot products with these keys. Those outside its band become zeros.
  std::span<double> scores_in_band(std::int64_t i, Range keys, std::span<double> all) {
    const Range seen = rows_[i].band.within(keys);
    const auto scores = all.subspan(std::min(seen.first - keys.first, keys.count), seen.count);
    std::fill(all.data(), scores.data(), 0);
    std::fill(scores.data() + scores.size(), all.data() + all.size(), 0);
    finish_scores(i, seen.first, scores);
    return scores;
  }

  void weigh(std::int64_t i, Range keys, std::span<double> all) {
    Row& row = rows_[i];
    const std::span<double> scores = scores_in_band(i, keys, all);
    const double max = largest(scores);
    if (max > -infinity) row.add_to_runs(row.band.within(keys), max);
    if (max > row.max) {
      const double rescale = std::exp(row.max - max);
      row.max = max;
      row.total *= rescale;
      multiply_by(o_.row(i), rescale);
      if (floors_) floors_->rescale(i, rescale);
    }
    row.total += exponentiate(scores, row.shift());
  }

  void finish_scores(std::int64_t i, std::int64_t first, std::span<double> scores) {
    multiply_by(scores, factor_);
    if (const double cap = arguments_.softcap; cap != 0) {
      for (double& score : scores) score = cap * std::tanh(score / cap);
    }
    const double slope = arguments_.slope(queries_[i]);
    if (arguments_.has_bias() || slope != 0) {
      bias_.resize(scores.size());
      arguments_.load_bias(queries_[i], first, bias_);
      const std::int64_t diagonal = arguments_.diagonal(queries_[i]) - first;
      for (std::int64_t j = 0; j < std::ssize(scores); ++j) {
        const double penalty = slope * static_cast<double>(std::abs(diagonal - j));
        scores[j] = bias_[j] == -infinity ? -infinity : scores[j] + bias_[j] - penalty;
        rows_[i].largest_bias = std::max(rows_[i].largest_bias, std::abs(penalty));
      }
    }
  }

  // By Cauchy and Schwarz, `product` bounds every scaled sum |q k|. A key that matters has a score
  // within 700 of the maximum, which bounds its bias too. Each tile may rescale the sums once.
  double relative_error(std::int64_t i) const {
    const Row& row = rows_[i];
    const double norms =
        std::sqrt(squared_norm(q_.row(i)) + 1e-300) * std::sqrt(largest_key_ + 1e-300);
    const double product = std::abs(factor_) * norms;
    const double max = row.max == -infinity ? 0 : std::abs(row.max);
    const std::int64_t whole_tiles = row.band.count / tile_keys;
    const auto tiles = static_cast<double>(whole_tiles + 2);
    const double off =
        fp64_roundoff * ((arguments_.head_size + 20) * product + 3 * (max + row.largest_bias) -
                         4 * lowest_exponent + 10 * tiles);
    const bool tame = off < 0x1p-20 && norms < 1e300 && std::abs(arguments_.softcap) < 1e280;
    return tame ? 2.1 * off + 2 * (tile_keys + 2 * tiles + 4) * fp64_roundoff : infinity;
  }

  // A value that is not finite reaches the output from any distance, and has reached `o_`.
  FarKeys far_keys(std::int64_t i, const Arithmetic& of_scores) const {
    const Row& row = rows_[i];
    const auto is_finite = [](double x) { return std::isfinite(x); };
    if (row.runs.size() < 2 || !is_finite(row.max + row.total) ||
        !std::ranges::all_of(o_.row(i), is_finite))
      return {};
    const ScoreSlack slack(arguments_, queries_[i], of_scores,
                           std::sqrt(squared_norm(q_.row(i)) + 1e-300),
                           std::sqrt(largest_key_ + 1e-300), row.max);
    const double far_enough = 40 - std::log(of_scores.compute.min_positive);
    // Beside a sink all may be far, but the row is not empty.
    const Run& best = *std::ranges::max_element(row.runs, {}, &Run::max);
    FarKeys far;
    double nearest = infinity;
    for (const Run& run : row.runs) {
      const double distance = slack.least_of(row.max - run.max);
      if (&run == &best || !(distance > far_enough)) continue;
      far.runs.push_back(run.keys);
      nearest = std::min(nearest, distance);
    }
    if (far.runs.empty()) return {};
    // They add their own v, and take as much weight from the others.
    const double weight = 2.0 * row.band.count * std::max(std::exp(-nearest), lost_exponential);
    for (const double largest : largest_value_)
      far.bounds.push_back(largest == 0 ? 0 : weight * largest + fp64_underflow);
    return far;
  }

  // Whatever fp64 made of the scores, both means lie among the values. That shows a NaN to be
  // wrong.
  void finish_o(std::int64_t i, double relative, Estimates& out) {
    const double factor = arguments_.value_factor(queries_[i]);
    multiply_by(o_.row(i), rows_[i].total == 0 ? 0 : factor / rows_[i].total);
    if (floors_ && rows_[i].total > 0 && largest_key_ * squared_norm(q_.row(i)) < 1e300)
      relative = std::min(relative, 2.1);
    for (std::int64_t c = 0; c < o_.columns(); ++c) {
      const double size = rows_[i].total == 0 ? 0 : largest_value_[c] * std::abs(factor);
      const double radius = relative * size + (size > 0 ? 0x1p-1000 * (1 + std::abs(factor)) : 0);
      out.radius(i, c) = std::isfinite(o_(i, c) + radius) ? radius : infinity;
    }
  }

  // Whether a second pass costs less than the full budgets of the rows that it may help.
  bool are_many_vague(const Estimates& o) const {
    std::int64_t vague = 0;
    for (std::int64_t i = 0; i < count_; ++i) {
      if (has_vague_column(o.radius.row(i), o.floor.row(i)) && relative_error(i) < 1) ++vague;
    }
    return count_ >= 16 && vague * 8 > count_;
  }

  // Tiles of far keys are left to their bounds.
  void sharpen(const Arithmetic& arithmetic, AttentionEstimates& made) {
    CloseSums sums(count_, o_.columns(), arithmetic);
    for_each_tile([&](Range seeing, Range keys) {
      seeing = seeing.trimmed([&](std::int64_t i) {
        return std::ranges::any_of(made.far_keys[i].runs,
                                   [&](Range far) { return far.within(keys).count > 0; });
      });
      if (seeing.count == 0) return;
      load_tile(seeing, keys);
      std::vector<double> totals;
      for (std::int64_t i = seeing.first; i < seeing.end(); ++i) {
        exponentiate(scores_in_band(i, keys, p_.row(i - seeing.first)), rows_[i].shift());
        totals.push_back(rows_[i].total);
      }
      sums.add_tile(seeing, p_, totals, v_);
    });
    for (std::int64_t i = 0; i < count_; ++i) {
      const double relative = relative_error(i);
      const double factor = std::abs(arguments_.value_factor(queries_[i]));
      const std::vector<double>& far = made.far_keys[i].bounds;
      const double lost = 8 * lost_exponential * static_cast<double>(rows_[i].band.count);
      for (std::int64_t c = 0; c < o_.columns(); ++c) {
        double &radius = made.o.radius(i, c), &floor = made.o.floor(i, c);
        if (std::isinf(relative + radius)) continue;
        const double left_out = lost * largest_value_[c] + (far.empty() ? 0 : far[c]);
        radius = std::min(radius, factor * (1.01 * relative * sums.magnitude(i, c) + left_out) +
                                      0x1p-1000 * (1 + factor));
        floor = std::max(floor, 0.99 * factor * sums.floor(i, c));
      }
    }
  }

  void finish_lse(std::int64_t i, double relative, const Arithmetic& arithmetic,
                  Estimates& out) const {
    const Row& row = rows_[i];
    const double value = row.max + std::log(row.total);
    const double radius = relative + 10 * fp64_roundoff * (std::abs(row.max) + std::abs(value));
    Expectation lse = written_as(arguments_.lse, {{value, radius}}, arithmetic);
    if (std::isinf(relative) || std::isnan(value)) lse.exact.radius = infinity;
    out.value(i, 0) = lse.exact.value;
    out.radius(i, 0) = lse.exact.radius;
    // sum p^2 is at least one over their number.
    out.floor(i, 0) = row.total == 0
                          ? 0
                          : 16 * arithmetic.u() * (1 + std::abs(row.max)) +
                                arithmetic.probabilities.relative / std::sqrt(row.band.count + 1.0);
  }

  const AttentionArguments& arguments_;
  std::span<const Query> queries_;
  std::int64_t count_;
  double factor_ = 1;
  std::vector<Row> rows_;
  Matrix q_, o_, k_, v_, p_;
  std::optional<RowFloors> floors_;
  double largest_key_ = 0;  // Squared.
  std::vector<double> largest_value_, bias_;
};

}  // namespace

AttentionEstimates estimate_rows(const AttentionArguments& arguments,
                                 std::span<const Query> queries,
                                 const AttentionArithmetic& arithmetic,
                                 const Evaluation& evaluation) {
  OnlineRows rows(arguments, queries, arithmetic.of_values, evaluation);
  rows.add_all_tiles();
  return rows.finish(arithmetic);
}

}  // namespace ulpwise
