#include "oracle/sdpa/backward/terms.hpp"

#include <numbers>
#include <numeric>

#include "oracle/budget/sum.hpp"
#include "oracle/formula/sources.hpp"
#include "oracle/vectorised.hpp"

namespace ulpwise::backward {
namespace {

constexpr double even = std::numbers::inv_sqrt3;
constexpr double fp32_u = 0x1p-24;
// Hardware may flush an exponential below this.
constexpr double flushed_exponential = 0x1p-125;
// No kernel rescales its sums more often than once in so many keys.
constexpr double shortest_tile = 16;

struct Limits {
  double u, normal, tiny, scale;
};

// Smaller numbers would slow an fp32 product down, and a floor may always be lower.
template <typename T>
T narrowed(double x) {
  return static_cast<T>(std::is_same_v<T, float> && x < 0x1p-100 ? 0 : x);
}

template <bool is_ds, typename T>
inline void weigh_one(double p, double dp, const QueryTerms& query, Limits in, Weights<T> out,
                      std::size_t i) {
  const double lost_p = p < flushed_exponential ? p
                        : p < in.normal         ? (p < in.tiny ? p : in.tiny)
                                                : 0;
  const double slope = is_ds ? (dp - query.delta) * in.scale : 1;
  const double by_delta = is_ds ? p * std::abs(in.scale) : 0;
  const double size = std::abs(p * slope);
  // probability_error() allows for an exponent down to -24, and fp32 ends at -104.
  const double of_p = query.of_p + (p < 0x1p-34 ? 8 * 80 * fp32_u : 0);
  const double own = of_p * size + query.of_dp * by_delta + lost_p * std::abs(slope);
  double drift = own + query.of_lse.drift * size + query.of_delta.drift * by_delta;
  double worst = own + (in.u + query.of_lse.worst) * size + query.of_delta.worst * by_delta;
  const double of_lse = query.of_lse.sigma * size, of_delta = query.of_delta.sigma * by_delta;
  double variance = in.u * in.u / 3 * size * size + of_lse * of_lse + of_delta * of_delta;
  if constexpr (is_ds) {
    // dS is rounded before the scale or after it, wherever it is smaller.
    const double raised = std::abs(in.scale) > 1 ? std::abs(in.scale) : 1, most = size + worst;
    const double lost = most < in.tiny * raised ? most : in.tiny * raised;
    const double underflow = size - worst < in.normal * raised ? lost : 0;
    variance += in.u * in.u / 3 * most * most;
    drift += underflow;
    worst += in.u * most + underflow;
  }
  out.value[i] = p * slope;
  out.variance[i] = narrowed<T>(variance);
  out.drift[i] = narrowed<T>(drift);
  out.worst[i] = narrowed<T>(worst);
}

inline QueryTerms terms_at(const QueryTermsOf<const double*>& all, std::size_t i) {
  return {all.lse[i],
          all.delta[i],
          all.of_p[i],
          all.of_dp[i],
          {all.of_lse.sigma[i], all.of_lse.drift[i], all.of_lse.worst[i]},
          {all.of_delta.sigma[i], all.of_delta.drift[i], all.of_delta.worst[i]}};
}

// The body is a function of its own because OpenMP would keep a loop's local structs in memory.
template <typename Body>
void in_lanes(std::size_t count, Body body) {
#pragma omp simd
  for (std::size_t i = 0; i < count; ++i) body(i);
}

template <typename T>
ULPWISE_VECTORISED void along_keys(std::span<const double> p, const double* dp, QueryTerms query,
                                   Limits limits, Weights<T> out) {
  in_lanes(p.size(), [=](std::size_t i) { weigh_one<true>(p[i], dp[i], query, limits, out, i); });
}

template <typename T>
ULPWISE_VECTORISED void along_queries(std::span<const double> p, const double* dp,
                                      QueryTermsOf<const double*> all, Limits limits,
                                      Weights<T> out) {
  if (dp == nullptr) {
    in_lanes(p.size(),
             [=](std::size_t i) { weigh_one<false>(p[i], 0, terms_at(all, i), limits, out, i); });
  } else {
    in_lanes(p.size(), [=](std::size_t i) {
      weigh_one<true>(p[i], dp[i], terms_at(all, i), limits, out, i);
    });
  }
}

struct ForwardSums {
  double squares, dp_squares, dp_sizes, lost, dp_lost;
};

ULPWISE_VECTORISED ForwardSums forward_sums(std::span<const double> p, const double* dp,
                                            const double* alike, double normal, double tiny) {
  double squares = 0, dp_squares = 0, dp_sizes = 0, lost = 0, dp_lost = 0;
#pragma omp simd reduction(+ : squares, dp_squares, dp_sizes, lost, dp_lost)
  for (std::size_t j = 0; j < p.size(); ++j) {
    const double underflow = p[j] < normal ? (p[j] < tiny ? p[j] : tiny) : 0;
    squares += alike[j] * p[j] * p[j];
    dp_squares += alike[j] * p[j] * p[j] * dp[j] * dp[j];
    dp_sizes += p[j] * std::abs(dp[j]);
    lost += underflow;
    dp_lost += underflow * std::abs(dp[j]);
  }
  return {squares, dp_squares, dp_sizes, lost, dp_lost};
}

}  // namespace

Likeness::Likeness(std::span<const double> values, const Format& format) : counts(values.size()) {
  engine::count_alike(values, engine::key_bits_of(format), counts.data());
  const double pairs = std::reduce(counts.begin(), counts.end());
  const double count = std::max(static_cast<double>(values.size()), 1.0);
  const double coherence = std::min(std::sqrt(pairs) / count, 1.0);
  among_others = count > 1 ? std::sqrt(std::max(pairs - count, 0.0) / (count * (count - 1))) : 1;
  widening = 1 + (1 / even - 1) * coherence;
}

double Rules::dot_error(std::int64_t length) const {
  Budget budget;
  add_accumulation(budget, Sum::unordered(static_cast<double>(length), 0, 1, 1), arithmetic);
  return budget.limit(most_sigmas);
}

// The scale, the bias, log2 e, the subtraction and exp2 round the score or the LSE 8 times in all.
double Rules::probability_error(std::int64_t length, double magnitude, double lse) const {
  return dot_error(length) * magnitude + 8 * fp32_u * (magnitude + std::abs(lse) + 24);
}

void Rules::add_forward_errors(QueryTerms& terms, std::span<const double> p,
                               std::span<const double> dp, double top) const {
  const Likeness alike(p, stored);
  const ForwardSums sums = forward_sums(p, dp.data(), alike.counts.data(), top * stored.min_normal,
                                        top * std::max(most_lost(), flushed_exponential));
  const double u = stored.unit_roundoff, sigma = even * alike.widening * u;
  const auto count = static_cast<double>(p.size());
  const double of_sum = even * fp32_u * count;  // As if all its roundings were alike.
  const double drift = terms.of_p + sums.lost + 3 * fp32_u * count / shortest_tile;
  const SharedError<double> of_total{in_quadrature(sigma * std::sqrt(sums.squares), of_sum), drift,
                                     drift + u + count * fp32_u};
  terms.of_lse = of_total;
  // The same roundings reach delta through the numerator and through the denominator.
  const double size = std::abs(terms.delta), of_terms = terms.of_p * sums.dp_sizes + sums.dp_lost;
  terms.of_delta = {sigma * std::sqrt(sums.dp_squares) + of_total.sigma * size,
                    of_terms + of_total.drift * size,
                    of_terms + u * sums.dp_sizes + of_total.worst * size};
}

void Rules::add_stored_o_errors(QueryTerms& terms, std::span<const float> o,
                                std::span<const double> d_o, std::int64_t keys,
                                double magnitude) const {
  const Likeness alike(std::vector<double>(o.begin(), o.end()), stored);
  double variance = 0, sizes = 0, underflow = 0;
  for (std::size_t d = 0; d < o.size(); ++d) {
    const double term = std::abs(o[d] * d_o[d]);
    variance += alike.variance_factor(d) * term * term / 3;
    sizes += term;
    if (std::abs(o[d]) < stored.min_normal) underflow += most_lost() * std::abs(d_o[d]);
  }
  Budget of_sums;
  add_accumulation(of_sums, Sum::unordered(static_cast<double>(keys), sizes, magnitude, 1),
                   arithmetic);
  const double rest = underflow + dot_error(std::ssize(o)) * sizes;
  SharedError<double>& error = terms.of_delta;
  error.sigma = in_quadrature(in_quadrature(error.sigma, of_sums.sigma()),
                              stored.unit_roundoff * std::sqrt(variance));
  error.drift += of_sums.drift() + rest;
  error.worst += of_sums.limit(most_sigmas) + rest + stored.unit_roundoff * sizes;
}

// With a score and its LSE each off by e, a P is off by a factor of up to g = exp(2 e), and
// g - 1 < 2 e g. The forward pass's P are too, so delta's error grows by g, and is then weighed by
// a P that has. Each rounding is of a value that is larger by as much.
void Rules::add_second_order(QueryTerms& terms) const {
  const double growth = std::exp(4 * terms.of_p);
  terms.of_p = terms.of_p * growth + 2 * stored.unit_roundoff * (growth - 1);
  terms.of_dp *= growth;
  for (SharedError<double>* error : {&terms.of_lse, &terms.of_delta})
    *error = {error->sigma * growth, error->drift * growth, error->worst * growth};
}

template <typename T>
void Rules::weigh_keys(std::span<const double> p, const double* dp, const QueryTerms& query,
                       Weights<T> out) const {
  const double u = stored.unit_roundoff;
  // What stays of the shared errors is their product with each weight's own.
  const double of_weight = 2 * (u + query.of_p);
  const QueryTerms own{query.lse, query.delta, query.of_p + of_weight * query.of_lse.worst,
                       query.of_dp + of_weight * query.of_delta.worst};
  along_keys(p, dp, own, {u, stored.min_normal, most_lost(), scale}, out);
}

template <typename T>
void Rules::weigh_queries(std::span<const double> p, const double* dp,
                          const QueryTermsOf<const double*>& queries, Weights<T> out) const {
  along_queries(p, dp, queries, {stored.unit_roundoff, stored.min_normal, most_lost(), scale}, out);
}

template void Rules::weigh_keys(std::span<const double>, const double*, const QueryTerms&,
                                Weights<float>) const;
template void Rules::weigh_keys(std::span<const double>, const double*, const QueryTerms&,
                                Weights<double>) const;
template void Rules::weigh_queries(std::span<const double>, const double*,
                                   const QueryTermsOf<const double*>&, Weights<float>) const;
template void Rules::weigh_queries(std::span<const double>, const double*,
                                   const QueryTermsOf<const double*>&, Weights<double>) const;

}  // namespace ulpwise::backward
