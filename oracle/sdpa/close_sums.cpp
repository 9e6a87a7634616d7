#include "oracle/sdpa/close_sums.hpp"

#include "oracle/sdpa/weights.hpp"
#include "oracle/vectorised.hpp"

namespace ulpwise {
namespace {

// Leaving smaller factors out of a floor keeps the products of their squares normal.
constexpr double least_squared = 0x1p-250;

struct RoundedRow {
  double *p, *squares, *most;
};

// No more than add_rounding() finds. `tiny` is the largest probability that may vanish.
ULPWISE_VECTORISED void round_row(std::span<const double> weights, double total, double relative,
                                  double tiny, RoundedRow out) {
#pragma omp simd
  for (std::size_t j = 0; j < weights.size(); ++j) {
    const double p = weights[j] / total, kept = p > least_squared ? p : 0;
    const double rounded = std::max(relative * kept, kept < tiny ? kept : tiny);
    out.p[j] = p;
    out.squares[j] = rounded * rounded;
    out.most[j] = rounded + (kept < tiny ? kept : 0);
  }
}

}  // namespace

CloseSums::CloseSums(std::int64_t rows, std::int64_t width, const Arithmetic& arithmetic)
    : arithmetic_(arithmetic),
      magnitude_(rows, width, 0),
      squares_(rows, width, 0),
      cap_(rows, width, 0) {}

void CloseSums::add_tile(Range rows, const Matrix& weights, std::span<const double> totals,
                         const Matrix& v) {
  Matrix p, squares, most;
  for (Matrix* each : {&p, &squares, &most}) each->resize(weights.rows(), weights.columns());
  for (std::int64_t i = 0; i < rows.count; ++i) {
    const double total = totals[i] > 0 ? totals[i] : 1;
    round_row(weights.row(i), total, arithmetic_.probabilities.relative,
              least_kept_weight(arithmetic_) / total, {&p(i, 0), &squares(i, 0), &most(i, 0)});
  }
  const Matrix sizes = v.mapped([](double x) { return std::abs(x); });
  multiply(p, sizes, magnitude_.panel(rows), Product::add);
  multiply(most, sizes, cap_.panel(rows), Product::add);
  multiply(squares, sizes.mapped([](double x) { return x > least_squared ? x * x : 0; }),
           squares_.panel(rows), Product::add);
}

double CloseSums::floor(std::int64_t row, std::int64_t column) const {
  return std::min(floor_sigmas * std::sqrt(squares_(row, column)), cap_(row, column));
}

}  // namespace ulpwise
