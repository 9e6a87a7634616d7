#include "oracle/softmax/refined_row.hpp"

#include "oracle/formula/rules.hpp"
#include "oracle/numbers/coarse_parts.hpp"
#include "oracle/numbers/row_math.hpp"
#include "oracle/vectorised.hpp"

namespace ulpwise {
namespace {

// `terms` holds each exp(x - max) in fp64. Writes their residuals, and returns the sum of all.
ULPWISE_VECTORISED Settled sum_with_residuals(std::span<const double> x, double max,
                                              const double* terms, double split,
                                              double* residuals) {
  double coarse = 0, rest = 0;
#pragma omp simd reduction(+ : coarse, rest)
  for (std::size_t j = 0; j < x.size(); ++j) {
    const double exponent = x[j] - max, moved = terms[j] * exact_sum(x[j], -max).low;
    const double residual = engine::rules::residual_of_exp(exponent, terms[j]) + moved;
    residuals[j] = terms[j] > 0 ? residual : 0;
    const double part = (terms[j] + split) - split;
    coarse += part;
    rest += (terms[j] - part) + residuals[j];
  }
  return exact_sum(coarse, rest);
}

ULPWISE_VECTORISED void write_quotients(const double* terms, const double* residuals,
                                        Settled inverse, double relative, std::span<Refined> out) {
  for (std::size_t j = 0; j < out.size(); ++j) {
    const Settled y = exact_product(terms[j], inverse.high);
    out[j] = {exact_sum(y.high, y.low + terms[j] * inverse.low + residuals[j] * inverse.high),
              relative * y.high + 2 * lost_exponential};
  }
}

}  // namespace

// Each exponential errs by 2^-61. The n rests are each under 2^-43 of their term, or 2^-50 of the
// sum, and are added in plain fp64. The steps in long double err by 2^-64 each.
std::vector<Refined> refined_softmax(std::span<const double> x, bool log) {
  const double max = largest(x);
  std::vector<double> terms(x.begin(), x.end()), residuals(x.size());
  const double split = splitter(exponentiate(terms, max), 50);
  const Settled sum = sum_with_residuals(x, max, terms.data(), split, residuals.data());
  if (!std::isfinite(sum.high)) return {};
  const long double total = static_cast<long double>(sum.high) + sum.low;
  const auto count = static_cast<double>(x.size());
  const double relative = 0x1.4p-60 + (count + 2) * fp64_roundoff * (0x1p-42 + count * 0x1p-50);
  std::vector<Refined> row(x.size());
  if (!log) {
    write_quotients(terms.data(), residuals.data(), in_two_doubles(1 / total), relative, row);
    return row;
  }
  const long double log_total = std::log(total);
  for (std::size_t j = 0; j < x.size(); ++j) {
    const Settled y = in_two_doubles((static_cast<long double>(x[j]) - max) - log_total);
    row[j] = x[j] == -infinity ? Refined{{x[j]}, 0} : Refined{y, relative - 0x1p-61 * y.high};
  }
  return row;
}

}  // namespace ulpwise
