#include "oracle/budget/dot_products.hpp"

#include "oracle/problem/shape.hpp"

namespace ulpwise {
namespace {

constexpr double tf32_error = 0x1p-10;               // Of one operand, cut or rounded.
constexpr double short_accumulator_error = 0x1p-13;  // Of one product, against the partial sum.
constexpr double max_partials = 32;

// A matrix unit aligns a subnormal by its exponent field, as if it were the smallest normal.
Matrix aligned_magnitudes(const Operand& operand, const Arithmetic& arithmetic) {
  const double floor = arithmetic.truncation_loss > 0 ? operand.smallest_normal : 0;
  return operand.values.mapped([=](double x) { return x == 0 ? 0 : std::max(std::abs(x), floor); });
}

// left(a) * right(b) + right(a) * left(b): what one of the operands loses, times the other.
template <typename Loss, typename Whole>
Matrix either_operand(const Operand& a, const Operand& b, Loss loss, Whole whole) {
  const Range all{0, a.values.columns()};
  const auto lost = [&](const Operand& operand) {
    return operand.values.mapped([&](double x) { return loss(x, operand); });
  };
  Matrix total = product(lost(a), b.values.mapped(whole), all);
  const Matrix other = product(a.values.mapped(whole), lost(b), all);
  for (std::size_t i = 0; i < other.values().size(); ++i) total.values()[i] += other.values()[i];
  return total;
}

// What the conversions to tf32 really lose: the worse of cutting and rounding, for each operand.
double tf32_loss(std::span<const double> a, std::span<const double> b) {
  const Format& tf32 = format_of(Type::tf32);
  const auto loss = [&](std::span<const double> converted, std::span<const double> other) {
    double cut = 0;
    double rounded = 0;
    double ties = 0;
    for (std::size_t k = 0; k < a.size(); ++k) {
      const double x = converted[k];
      const double error = tf32.round(x) - x;
      cut += (tf32.round(x, {.rounding = Rounding::toward_zero}) - x) * other[k];
      rounded += error * other[k];
      if (std::abs(error) == tf32.ulp(x) / 2) ties += 2 * std::abs(error * other[k]);
    }
    return std::max(std::abs(cut), std::abs(rounded) + ties);
  };
  return loss(a, b) + loss(b, a);
}

}  // namespace

DotProducts::DotProducts(Operand a, Operand b, const Arithmetic& arithmetic, Working working,
                         bool sampled)
    : a_(std::move(a)),
      b_(std::move(b)),
      arithmetic_(arithmetic),
      working_(working),
      row_quantum_(a_.values.rows(), infinity),
      column_quantum_(b_.values.columns(), infinity) {
  const std::int64_t depth = a_.values.columns();
  for (std::int64_t i = 0; i < a_.values.rows(); ++i) {
    for (const double x : a_.values.row(i)) row_quantum_[i] = std::min(row_quantum_[i], lowest_bit(x));
  }
  for (std::int64_t k = 0; k < depth; ++k) {
    for (std::int64_t j = 0; j < b_.values.columns(); ++j) {
      column_quantum_[j] = std::min(column_quantum_[j], lowest_bit(b_.values(k, j)));
    }
  }
  sum_segments(sampled ? std::clamp<std::int64_t>(ceil_div(depth, 16), 16, 128)
                       : std::max<std::int64_t>(depth, 1));
  measure_conversions();
}

void DotProducts::sum_segments(std::int64_t length) {
  const std::int64_t depth = a_.values.columns();
  const Matrix a_sizes = aligned_magnitudes(a_, arithmetic_);
  const Matrix b_sizes = aligned_magnitudes(b_, arithmetic_);
  sum_ = magnitude_ = swing_ = widest_segment_ = Matrix(a_.values.rows(), b_.values.columns());
  Matrix lowest = sum_;
  Matrix highest = sum_;
  roundings_ = length + ceil_div(depth, length);
  for (std::int64_t index = 0; index < ceil_div(depth, length); ++index) {
    const Range segment = Range::piece(index, length, depth);
    const Matrix sums = product(a_.values, b_.values, segment, working_);
    const Matrix sizes = product(a_sizes, b_sizes, segment);
    for (std::size_t e = 0; e < sums.values().size(); ++e) {
      const double sum = sum_.values()[e] = working_(sum_.values()[e] + sums.values()[e]);
      lowest.values()[e] = std::min(lowest.values()[e], sum);
      highest.values()[e] = std::max(highest.values()[e], sum);
      swing_.values()[e] = highest.values()[e] - lowest.values()[e];
      magnitude_.values()[e] += sizes.values()[e];
      widest_segment_.values()[e] = std::max(widest_segment_.values()[e], sizes.values()[e]);
    }
  }
}

void DotProducts::measure_conversions() {
  if (arithmetic_.flushes_operands) {
    const auto subnormal = [](double x, const Operand& operand) {
      return std::abs(x) < operand.smallest_normal ? std::abs(x) : 0;
    };
    flushed_ = either_operand(a_, b_, subnormal, [](double x) { return std::abs(x); });
  }
  if (arithmetic_.tf32) {
    const Format& tf32 = format_of(Type::tf32);
    const auto squared_step = [&](double x, const Operand& /*operand*/) {
      return tf32.round(x) == x ? 0 : tf32.ulp(x) * tf32.ulp(x);
    };
    tf32_squares_ = either_operand(a_, b_, squared_step, [](double x) { return x * x; });
  }
}

double DotProducts::quantum(std::int64_t i, std::int64_t j) const {
  if (row_quantum_[i] == 0 || column_quantum_[j] == 0) return 0;
  return row_quantum_[i] * column_quantum_[j];
}

// No product passes through more than n roundings, so the error is at most
// n u / (1 - n u) * sum |a b| (Higham, Accuracy and Stability of Numerical Algorithms, 3.1).
Bounded DotProducts::value(std::int64_t i, std::int64_t j) const {
  const double sum = sum_(i, j);
  const double size = magnitude_(i, j);
  if (working_.fp32) return {sum};
  if (!std::isfinite(size)) {
    const bool finite_operands = row_quantum_[i] > 0 && column_quantum_[j] > 0;
    const bool may_overflow = arithmetic_.compute.bits() == 64;
    return {sum, finite_operands || may_overflow ? infinity : 0};
  }
  const double step = quantum(i, j);
  if (step > 0 && size * fp64_roundoff < step) return {sum};
  const double underflow = step < 0x1p-1000 ? a_.values.columns() * fp64_underflow : 0;
  return {sum, 1.01 * roundings_ * fp64_roundoff * size + underflow};
}

// A run along K starts and ends within half a segment's sum |a b| of the sampled running sum.
double DotProducts::partial_sum_bound(std::int64_t i, std::int64_t j,
                                      const SumContext& context) const {
  const double contiguous = swing_(i, j) + widest_segment_(i, j) / 2;
  return context.addend + std::max(contiguous, arithmetic_.interleaved ? magnitude_(i, j) : 0);
}

Budget DotProducts::budget(std::int64_t i, std::int64_t j, const SumContext& context) const {
  Budget budget;
  const double size = magnitude_(i, j);
  if (size == 0 || !std::isfinite(size)) return budget;
  if (arithmetic_.flushes_operands) budget.add(at_most("flushed operands", flushed_(i, j)));
  if (arithmetic_.tf32 && tf32_squares_(i, j) > 0) {
    budget.add({.name = "tf32 operands",
                .sigma = std::sqrt(tf32_squares_(i, j) / 3),
                .drift = 2 * tf32_error * std::abs(sum_(i, j))});
  }
  if (context.exact) return budget;

  const auto n = static_cast<double>(a_.values.columns());
  const double bound = partial_sum_bound(i, j, context);
  const double one_signed = std::min(1.0, swing_(i, j) / size);
  const Format& accumulator = arithmetic_.accumulator;
  const double step = accumulator.unit_roundoff * bound;
  Term sum{.name = "accumulation",
           .sigma = step * std::sqrt(std::max(n, context.effective_steps) / 3),
           .worst = step * (n * std::max(1.0, arithmetic_.truncation_loss) + 2),
           .lean = step * n * one_signed / 2};
  if (arithmetic_.truncation_loss > 0) {
    // Partial sums average half their bound, and an ulp 0.72 of its largest share: 0.4 in all.
    const double unit = arithmetic_.u() * bound;
    sum.sigma = std::max(sum.sigma, 2 * unit * std::sqrt(std::ceil(n / 8)));
    sum.drift = 0.4 * arithmetic_.truncation_loss * unit * std::max(n, 8.0);
    if (accumulator.bits() == 32) sum.lean = 0;
  }
  budget.add(sum);
  if (arithmetic_.short_accumulator) {
    const double unit = short_accumulator_error * bound;
    budget.add({.name = "short accumulator",
                .sigma = unit * std::sqrt(n / 3),
                .drift = unit * (std::ceil(n / 32) + n * one_signed / 2)});
  }
  if (const auto& partials = arithmetic_.partials) {
    const double count = std::min(max_partials, n);
    const double unit = std::max(partials->unit_roundoff * bound, partials->min_positive / 2);
    budget.add({.name = "partial sums",
                .sigma = unit * std::sqrt(count / 3),
                .lean = unit * count * one_signed / 2});
  }
  const double tiny = arithmetic_.flushes_sums ? accumulator.min_normal : accumulator.min_positive;
  if (quantum(i, j) < tiny) budget.add(at_most("underflow", std::min(n * tiny, 2 * size)));
  return budget;
}

Budget DotProducts::close_budget(std::int64_t i, std::int64_t j, SumContext context) const {
  const std::span<const double> row = a_.values.row(i);
  std::vector<double> column(row.size());
  std::vector<double> products(row.size());
  for (std::size_t k = 0; k < row.size(); ++k) {
    column[k] = b_.values(k, j);
    products[k] = row[k] * column[k];
  }
  const double bound = partial_sum_bound(i, j, context);
  context.effective_steps = effective_steps(products, arithmetic_.accumulator.unit_roundoff * bound);
  Budget result = budget(i, j, context);
  if (arithmetic_.tf32) result.add(at_most("tf32 operands", tf32_loss(row, column)));
  if (arithmetic_.short_accumulator && !context.exact) {
    // Each product is cut toward zero, so a surplus of either sign adds up.
    const double mean_cut = short_accumulator_error * bound / 2;
    double surplus = 0;
    for (const double product : products) surplus += std::clamp(product, -mean_cut, mean_cut);
    result.add(at_most("short accumulator", std::abs(surplus)));
  }
  return result;
}

}  // namespace ulpwise
