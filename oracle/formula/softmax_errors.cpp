// The errors of a mean o under a softmax's weights p, and of its LSE. Scores that are off by e move
// o by sum p (exp(e) - 1) (v - o), over a denominator that is near 1 only while every e that
// matters is small. Beyond that, each p is bounded instead.
#include <numbers>
#include <utility>

#include "oracle/formula/errors.hpp"
#include "oracle/numbers/row_math.hpp"

namespace ulpwise::engine {
namespace {

using Form = SharedProducts::Form;

// Hardware exp2 flushes the subnormals, which lazy rescaling can bring so much nearer to the
// maximum.
constexpr double most_lazy_scale = 0x1p10;

double greater_of(double x, double y) { return std::max(x, y); }

// The errors of one step, added up for each element.
struct Merged {
  Merged(const Box& box, const Errors& errors, int axis, const Array& values, int key_bits)
      : key(values), key_bits(key_bits) {
    for (const Share& share : errors) {
      const Source& source = *share.source;
      const Array size = box.magnitude(share.factor);
      if ((source.varies & only(axis)) == 0) {
        shared.push_back(share);
        shared_reach = box.plus(shared_reach, box.times(size, source.worst));
        continue;
      }
      const Array sigma = box.times(size, source.sigma);
      variance = box.plus(variance, box.times(sigma, sigma));
      bias = box.plus(bias, box.times(size, source.bias));
      worst = box.plus(worst, box.times(size, source.worst));
      // The coarsest rounding says which are alike; or else the dot, which repeats with its key.
      if (source.sigma &&
          (source.key_bits < this->key_bits ||
           (source.key_bits == this->key_bits && source.bias_group == Source::of_sum))) {
        key = source.key;
        this->key_bits = source.key_bits;
      }
    }
  }

  Array variance, bias, worst, key;
  int key_bits;
  Errors shared;  // The same errors at every key, as a rounded scale's is.
  Array shared_reach;
};

// log(sum exp(x) + rest)
double log_sum_exp(std::vector<double>& x, double rest) {
  const double top = std::max(largest(x), std::log(rest));
  return std::isfinite(top) ? top + std::log(exponentiate(x, top) + std::exp(std::log(rest) - top))
                            : top;
}

// One row of the scores' errors. It has a sink if its weights add up to less than their total.
struct ScoreRow {
  std::span<const double> exponents;
  const double *weights, *variance, *bias, *shared_reach;
  double total, sink;
};

// For sigma^2, or the square of a bound, = scale * sum moved (v - o)^2, with v = 0 for a sink.
struct Moved {
  bool is_small = true;
  double scale = 1, of_sink = 0;
  double of_lse = 0;
  double reach_of_top = 0, most_reach = 0;
};

// A bias differs from key to key, so across the row it acts as one more random error.
Moved moved_by_scores(const ScoreRow& row, double* moved) {
  const std::size_t count = row.exponents.size();
  std::fill_n(moved, count, 0);
  if (!(row.total > 0 && row.total < infinity) || count == 0) return {};
  const double log_total = std::log(row.total);
  std::vector<double> random(count), reach(count), up(count), down(count);
  Moved result;
  for (std::size_t j = 0; j < count; ++j) {
    const double own = usual_sigmas * std::sqrt(row.variance[j] + row.bias[j] * row.bias[j] / 3);
    random[j] = own < 1e298 ? own : 1e298;
    reach[j] = random[j] + (row.shared_reach[j] < 1e298 ? row.shared_reach[j] : 1e298);
    up[j] = row.exponents[j] - log_total + reach[j];
    down[j] = row.exponents[j] - log_total - reach[j];
    result.most_reach =
        up[j] > lowest_exponent ? std::max(result.most_reach, reach[j]) : result.most_reach;
  }
  const auto top =
      static_cast<std::size_t>(std::ranges::max_element(row.exponents) - row.exponents.begin());
  result.reach_of_top = reach[top];
  double highest = 0, lowest = 0;
  if (result.most_reach > 0x1p-6) {
    std::vector<double> raised = up;
    highest = log_sum_exp(raised, row.sink);
    lowest = log_sum_exp(down, row.sink);
  }
  result.is_small = highest - lowest < std::log(4.0);
  double of_lse = 0;
  for (std::size_t j = 0; j < count && result.is_small; ++j) {
    const double p = row.weights[j] / row.total, r = random[j];
    const double change = reach[j] < 0x1p-6         ? p * r * (1 + 2 * reach[j])
                          : up[j] > lowest_exponent ? std::exp(up[j]) * -std::expm1(-r)
                                                    : 0;
    moved[j] = change * change / (usual_sigmas * usual_sigmas);
    of_lse += influence(p, reach[j] < 0x1p-6 ? reach[j] * (1 + reach[j]) : 0);
  }
  result.of_lse = std::max({highest, -lowest, of_lse});
  if (result.is_small) return result;

  // The kernel's p add up to 1, so by Cauchy and Schwarz o moves by at most the root of sum p (v -
  // o)^2. Where one key has nearly all the weight, the others' bounds say how far that one is from
  // o too.
  for (std::size_t j = 0; j < count; ++j) up[j] = std::min(up[j] - lowest, 0.0);
  result.of_sink = row.sink > 0 ? std::exp(std::min(std::log(row.sink) - lowest, 0.0)) : 0;
  const double of_top = std::exp(std::exchange(up[top], -infinity)),
               rest = exponentiate(up, 0) + result.of_sink;
  std::ranges::copy(up, moved);
  if (rest < 0.25) {
    result.scale = rest * std::pow(1 + 1 / (1 - rest), 2);
  } else {
    moved[top] = of_top;
  }
  return result;
}

// Which keys of each row err alike. The commonest values get a bin each, from 1 on.
struct Alike {
  Array counts, bins;
  int bin_count = 0;

  void set_row(std::int64_t first, std::span<const double> keys, int bits) {
    constexpr double fewest_in_bin = 4;
    constexpr std::size_t most_bins = 32;
    count_alike(keys, bits, counts.data + first);
    std::vector<std::uint64_t> binned;
    for (std::size_t j = 0; j < keys.size(); ++j) {
      double& bin = bins.data[first + j] = 0;
      if (counts.data[first + j] < fewest_in_bin) continue;
      const auto place = static_cast<std::size_t>(std::ranges::find(binned, key_of(keys[j], bits)) -
                                                  binned.begin());
      if (place == binned.size() && place < most_bins) binned.push_back(key_of(keys[j], bits));
      if (place < most_bins) bin = static_cast<double>(place + 1);
    }
    bin_count = std::max(bin_count, static_cast<int>(binned.size()));
  }
};

// The products for sum x (v - o)^2, where a key that is dropped has v = 0.
struct Centred {
  Centred(const Box& box, const Array& x, const Array& keep, int axis, SharedProducts& products)
      : squares(products.with(box.times(x, keep), Form::square)),
        plain(products.with(box.times(x, keep), Form::itself)),
        total(box.total(x, axis)) {}

  // With room for what cancels. `more` is of a sink.
  Array about(const Box& box, const Array& o, const Array& more = {}) const {
    const Array ends = box.plus(squares, box.times(box.times(o, o), box.plus(total, more)));
    return box.map(ends, box.times(o, plain), [](double both, double cross) {
      return std::max(both - 2 * cross, 0.0) + 0x1p-50 * both;
    });
  }

  Array squares, plain, total;
};

// The variance of sum e (v - o). The errors of a bin add linearly, or at least in quadrature. Any
// other that is alike with r - 1 more counts r times, by Cauchy and Schwarz.
class Variance {
 public:
  Variance(const Box& box, const Array& each, const Alike& alike, const Array& keep, int axis,
           SharedProducts& products)
      : box_(box),
        of_rest_(box,
                 box.times(each, box.map(alike.counts, alike.bins,
                                         [](double r, double bin) { return bin > 0 ? 0 : r; })),
                 keep, axis, products) {
    if (alike.bin_count == 0) return;
    of_binned_.emplace(
        box, box.map(each, alike.bins, [](double x, double bin) { return bin > 0 ? x : 0; }), keep,
        axis, products);
    for (int bin = 1; bin <= alike.bin_count; ++bin) {
      const Array sigmas = box.map(
          each, alike.bins, [=](double x, double own) { return own == bin ? std::sqrt(x) : 0; });
      bins_.emplace_back(products.with(box.times(sigmas, keep), Form::itself),
                         box.total(sigmas, axis));
    }
  }

  Array about(const Array& o, const Array& more = {}) const {
    Array together;
    for (const auto& [with_values, alone] : bins_) {
      const Array sum = box_.map(with_values, box_.times(o, alone), std::minus());
      together = box_.plus(together, box_.times(sum, sum));
    }
    const Array binned =
        of_binned_ ? box_.map(together, of_binned_->about(box_, o), greater_of) : Array{};
    return box_.plus(of_rest_.about(box_, o, more), binned);
  }

 private:
  const Box& box_;
  Centred of_rest_;
  std::optional<Centred> of_binned_;
  std::vector<std::pair<Array, Array>> bins_;
};

}  // namespace

// The first four run along the keys, and the rest have one number for each row.
struct TileErrors::SoftmaxErrors {
  Array moved, variance, worst, bias;  // Those three are the weights' own.
  Array is_small, scale, of_sink, of_lse, most_reach, correlated, kind_of_row;
  Errors shared;
  Alike scores_alike, weights_alike;
};

const TileErrors::SoftmaxErrors& TileErrors::errors_within(const SoftmaxMean& softmax) {
  std::shared_ptr<const SoftmaxErrors>& known = softmaxes_[softmax.dot];
  if (known) return *known;
  const int axis = softmax.axis, compute_bits = key_bits_of(program_.arithmetic().compute);
  const AxisSet axes = program_[softmax.weights].axes, rows = axes & ~only(axis);
  const Order order = innermost(axes, axis);
  const auto in_rows = [&](const Array& x) { return box_.dense(x, order); };
  const auto copied = [&](const Array& x) { return in_rows(box_.plus(x, scalar(0))); };
  const Array exponents = in_rows(values_.of(softmax.exponent)),
              weights = in_rows(values_.of(softmax.weights));
  const Array totals = box_.dense(values_.of(softmax.total), rows),
              sums = box_.dense(values_.of(softmax.sum), rows);
  const Merged scores(box_, of(softmax.exponent), axis, exponents, compute_bits);
  const Merged own(box_, with_conversion(softmax.dot, 0, softmax.weights), axis, weights,
                   compute_bits);
  SoftmaxErrors made{box_.make(order), copied(own.variance), copied(own.worst), copied(own.bias)};
  for (Array* by_row : {&made.is_small, &made.scale, &made.of_sink, &made.of_lse, &made.most_reach,
                        &made.correlated, &made.kind_of_row})
    *by_row = box_.make(rows);
  made.shared = scores.shared;

  // A kernel may also divide by the total first, and so round smaller numbers to the values' type.
  const Type type = storage_type(*program_[softmax.dot].node->operands[1]).value_or(Type::fp32);
  const bool is_held = program_[softmax.weights].follows_coarse && own.key_bits < compute_bits;
  const Format& stored = !is_held ? program_.arithmetic().compute
                                  : format_of(bytes_per_element(type) == 1 ? Type::fp16 : type);
  const double flushed = most_lazy_scale * program_.arithmetic().compute.min_normal;
  const double spacing = std::ldexp(1.0, 3 - own.key_bits);
  const Array variance = in_rows(scores.variance), bias = in_rows(scores.bias),
              shared_reach = in_rows(scores.shared_reach);
  const Array score_keys = in_rows(scores.key);
  for (Alike* each : {&made.scores_alike, &made.weights_alike})
    *each = {box_.make(order), box_.make(order)};
  const std::int64_t count = box_.count[axis];
  std::vector<double> keys(count);
  for (std::int64_t row = 0, first = 0; row < box_.size(rows); ++row, first += count) {
    const double total = totals.data[row];
    const Moved moved =
        moved_by_scores({std::span(exponents.data + first, count), weights.data + first,
                         variance.data + first, bias.data + first, shared_reach.data + first, total,
                         std::max((total - sums.data[row]) / total, 0.0)},
                        made.moved.data + first);
    // A bound on each weight needs no count.
    for (std::int64_t j = 0; j < count; ++j)
      keys[j] = moved.is_small && made.moved.data[first + j] > 0 ? score_keys.data[first + j] : 0;
    made.scores_alike.set_row(first, keys, scores.key_bits);
    const double normal = total * stored.min_normal, half_step = total * stored.min_positive / 2;
    for (std::int64_t j = 0, at = first; j < count; ++j, ++at) {
      const double w = keys[j] = weights.data[at];
      if (!(w > 0 && (w < normal || w < flushed))) continue;
      const double lost = std::min(w, std::max(half_step, flushed));
      // Where p falls among the subnormals is known, to within the scores' errors.
      const double known_loss =
          std::abs(std::remainder(w, 2 * half_step)) + 2 * w * moved.most_reach;
      made.variance.data[at] = std::max(made.variance.data[at], lost * lost / 3);
      made.worst.data[at] =
          std::max({made.worst.data[at], std::min(lost, known_loss), std::min(w, flushed)});
      if (lost == w) made.bias.data[at] = std::max(made.bias.data[at], w);
      keys[j] = lost == w ? 0 : w + normal;
    }
    made.weights_alike.set_row(first, keys, own.key_bits);
    double leaning = 0;
    for (std::int64_t at = first; at < first + count; ++at)
      leaning +=
          3 * made.variance.data[at] * (made.weights_alike.counts.data[at] - (is_held ? 1 : 0));
    made.is_small.data[row] = moved.is_small ? 1 : 0;
    made.scale.data[row] = moved.scale;
    made.of_sink.data[row] = moved.of_sink;
    made.of_lse.data[row] = moved.of_lse;
    made.most_reach.data[row] = moved.most_reach;
    made.correlated.data[row] = std::sqrt(leaning);
    // Rows whose sums agree to within the rounding have, or may have, the same weights.
    const double trait =
        total > 1 + spacing ? std::log(total - 1) : moved.reach_of_top / program_.arithmetic().u();
    made.kind_of_row.data[row] = std::floor(trait / spacing);
  }
  return *(known = std::make_shared<const SoftmaxErrors>(std::move(made)));
}

// A kernel may sum the weights before it rounds them or after, and so their errors meet v or v - o.
// The result is in the dot's units, which are o's times the total.
Errors TileErrors::of_softmax_dot(const SoftmaxMean& softmax, SharedProducts& products) {
  const SoftmaxErrors& within = errors_within(softmax);
  const int axis = softmax.axis;
  const Array total = values_.of(softmax.total), weights = values_.of(softmax.weights);
  const Array o = finite_part(box_, box_.map(values_.of(softmax.dot), total, std::divides())),
              size = box_.magnitude(o);
  const Array keep = softmax.keep < 0 ? scalar(1)
                                      : box_.map(values_.of(softmax.keep),
                                                 [](double x) { return x != 0 ? 1. : 0.; });
  const Variance moved(box_, within.moved, within.scores_alike, keep, axis, products);
  const Variance variance(box_, within.variance, within.weights_alike, keep, axis, products);
  const Centred worst(box_, within.worst, keep, axis, products);
  const Array plain_worst = products.with(box_.times(within.worst, keep), Form::magnitude);
  const Array plain_bias = products.with(box_.times(within.bias, keep), Form::magnitude);
  std::vector<std::pair<Array, Array>> shifts;
  for (const Share& share : within.shared) {
    const Array by =
        finite_part(box_, box_.times(box_.times(weights, share.factor), within.is_small));
    shifts.emplace_back(products.with(box_.times(by, keep), Form::itself), box_.total(by, axis));
  }
  products.finish();

  Errors errors;
  for (std::size_t i = 0; i < shifts.size(); ++i)
    errors.push_back({within.shared[i].source,
                      box_.map(shifts[i].first, box_.times(o, shifts[i].second), std::minus())});
  const auto root = [&](const Array& x) {
    return box_.map(x, [](double squares) { return std::sqrt(squares); });
  };
  const auto new_source = [&](Cause cause, const char* name) {
    Source source = source_at(softmax.dot, cause, name);
    source.independent = source.varies & program_[softmax.weights].axes;
    source.key = within.kind_of_row;
    source.key_bits = 52;
    return source;
  };
  // Squares of fp64 values may leave its range. Such sums are bounded by their magnitudes alone.
  const Array magnitude =
      box_.plus(values_.sizes.at(softmax.dot).magnitude, box_.times(size, total));
  const Array is_extreme =
      box_.map(magnitude, [](double x) { return x > 0 && (x < 1e-120 || x > 1e140) ? 1. : 0.; });
  const Array is_usual = box_.map(is_extreme, [](double x) { return 1 - x; });
  const Array of_extreme = box_.times(
      box_.times(is_extreme, magnitude),
      box_.plus(within.most_reach, scalar(-2 * lowest_exponent * program_.arithmetic().u())));

  const Array change = box_.times(
      is_usual, box_.times(root(box_.times(within.scale, moved.about(o, within.of_sink))), total));
  Source scores = new_source(Cause::scores, "scores");
  scores.sigma = scores.correlated = box_.times(change, within.is_small);
  // The weights are rounded wherever the kernel put them.
  const Array beyond =
      box_.map(within.is_small, [](double is_small) { return is_small > 0 ? 0 : 1 + 0x1p-3; });
  scores.bias = box_.plus(box_.times(change, beyond), of_extreme);
  scores.worst = box_.plus(box_.times(scores.sigma, scalar(most_sigmas)), scores.bias);

  Source rounding = new_source(Cause::weights, "rounded probabilities");
  rounding.sigma =
      box_.times(is_usual, root(box_.map(variance.about({}), variance.about(o), greater_of)));
  rounding.bias = box_.plus(plain_bias, box_.times(size, box_.total(within.bias, axis)));
  const Array centred_worst = box_.map(box_.plus(plain_worst, box_.times(size, worst.total)),
                                       root(box_.times(worst.total, worst.about(box_, o))),
                                       [](double x, double y) { return y < x ? y : x; });
  rounding.worst =
      box_.map(box_.map(plain_worst, centred_worst, greater_of),
               box_.plus(box_.times(rounding.sigma, scalar(most_sigmas)), rounding.bias),
               [](double x, double y) { return std::min(x, y); });
  rounding.correlated = box_.times(size, within.correlated);
  for (Source* source : {&scores, &rounding})
    errors.push_back({std::make_shared<const Source>(std::move(*source)), scalar(1)});
  return errors;
}

Errors TileErrors::of_softmax_logarithm(const SoftmaxMean& softmax) {
  const SoftmaxErrors& within = errors_within(softmax);
  Source rounding = source_at(softmax.logarithm, Cause::weights, "rounded probabilities");
  rounding.key = within.kind_of_row;
  rounding.key_bits = 52;
  rounding.sigma =
      box_.map(box_.total(box_.times(within.variance, within.weights_alike.counts), softmax.axis),
               [](double squares) { return std::sqrt(squares); });
  rounding.correlated = box_.times(rounding.sigma, scalar(std::numbers::sqrt3));
  rounding.bias = box_.total(within.bias, softmax.axis);
  rounding.worst = box_.total(within.worst, softmax.axis);
  // The logarithm of 1 - x is beyond -x by under x^2, for the x of any rounding.
  const Array slope = box_.map(
      values_.of(softmax.total), rounding.worst,
      [](double total, double worst) { return total > 0 ? (1 + worst / total) / total : 0; });
  return {bounded(softmax.logarithm, Cause::scores, "scores", within.of_lse),
          {std::make_shared<const Source>(std::move(rounding)), slope}};
}

}  // namespace ulpwise::engine
