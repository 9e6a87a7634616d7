#include "oracle/gemm/dot_products.hpp"

#include <numbers>

#include "oracle/gemm/dequantising.hpp"
#include "oracle/numbers/row_math.hpp"
#include "oracle/problem/shape.hpp"
#include "oracle/vectorised.hpp"

namespace ulpwise {
namespace {

// An element that is measured alone costs about as much as this many that are measured together.
constexpr std::int64_t cost_of_single = 512;
constexpr std::int64_t most_held_in_columns = 1 << 21;
constexpr std::int64_t steps_for_quanta = 8;

ULPWISE_VECTORISED void add_column_squares(const Matrix& values, std::span<double> squares) {
  for (std::int64_t k = 0; k < values.rows(); ++k) {
    const double* x = values.row(k).data();
#pragma omp simd
    for (std::size_t j = 0; j < squares.size(); ++j) squares[j] += x[j] * x[j];
  }
}

// The share of a sum that a short accumulator holds before it is promoted; 0 if it never is.
double promoted_share(std::int64_t depth, const Arithmetic& arithmetic) {
  const auto steps = static_cast<double>(depth);
  return arithmetic.promoted_every < steps ? arithmetic.promoted_every / steps : 0;
}

// Two thirds of the accumulation terms, which grow at least in proportion to the partial sums.
double floor_per_partial_sum(std::int64_t depth, const Arithmetic& arithmetic) {
  Budget budget;
  add_accumulation(budget,
                   {.steps = static_cast<double>(depth),
                    .magnitude = 1,
                    .bound = 1,
                    .quantum = 1,
                    .promoted_size = promoted_share(depth, arithmetic)},
                   arithmetic);
  return 0.66 * budget.limit(6);
}

}  // namespace

template <typename Visit>
void DotProducts::for_each_segment(Range columns, Visit visit) const {
  const std::int64_t depth = a_.depth(), length = segment_length(depth);
  Matrix b;
  for (std::int64_t index = 0; index * length < depth; ++index) {
    const Range part = Range::piece(index, length, depth);
    b_.load_transposed(columns, part, b);
    visit(part, b);
  }
}

DotProducts::DotProducts(Operand a, Operand b, ChosenRows rows, Range columns,
                         const Arithmetic& arithmetic)
    : a_(std::move(a)),
      b_(std::move(b)),
      rows_(std::move(rows.all)),
      columns_(columns),
      arithmetic_(arithmetic),
      dequantised_roundoff_(
          arithmetic.dequantises ? dequantising_roundoff(a_) + dequantising_roundoff(b_) : 0),
      are_whole_(a_.is_whole() && b_.is_whole() && dequantised_roundoff_ == 0),
      floor_rate_(are_whole_ ? 0 : floor_per_partial_sum(a_.depth(), arithmetic)),
      row_norms_(rows_.size()),
      column_norms_(columns.count),
      row_bits_(rows_.size(), infinity),
      column_bits_(columns.count, infinity),
      of_studied_(a_, b_, are_whole_ ? std::vector<std::int64_t>() : rows.studied, columns.count,
                  arithmetic) {
  if (are_whole_) rows.studied.clear();
  const std::int64_t height = std::ssize(rows_), length = segment_length(a_.depth());
  // A product may add a segment to the sum in two parts.
  roundings_ = static_cast<double>(length + 2 * ceil_div(a_.depth(), length));
  if (a_.is_rounded() || b_.is_rounded()) roundings_ += 4;
  std::int64_t next = 0;
  for (const std::int64_t row : rows_)
    places_.push_back(next < std::ssize(rows.studied) && rows.studied[next] == row ? next++ : -1);

  for (Matrix* zeros : {&sum_, &lowest_, &highest_}) *zeros = Matrix(height, columns.count, 0);
  Matrix a_part;
  for_each_segment(columns, [&](Range part, const Matrix& b_part) {
    add_column_squares(b_part, column_norms_);
    of_studied_.add_segment(part, b_part);
    a_.load_lines(rows_, part, a_part);
    for (std::int64_t i = 0; i < height; ++i) row_norms_[i] += squared_norm(a_part.row(i));
    for (std::int64_t k = 0; part.first == 0 && k < std::min(part.count, steps_for_quanta); ++k) {
      for (std::int64_t i = 0; i < height; ++i)
        row_bits_[i] = std::min(row_bits_[i], lowest_bit(a_part(i, k)));
      for (std::int64_t j = 0; j < columns.count; ++j)
        column_bits_[j] = std::min(column_bits_[j], lowest_bit(b_part(k, j)));
    }
    multiply(a_part, b_part, sum_, Product::add, {lowest_.data(), highest_.data()});
  });
  // The constant covers the squares that underflowed, and keeps products of two norms normal.
  for (double& norm : row_norms_) norm = std::sqrt(norm + 1e-280);
  for (double& norm : column_norms_) norm = std::sqrt(norm + 1e-280);
}

// By Cauchy and Schwarz the norms bound sum |a b| from above, and the swing bounds it from below.
// The quantum divides the sum, so it is at most the sum's lowest bit, and at most the product of
// any two of its operands' lowest bits.
ULPWISE_VECTORISED void DotProducts::estimate(std::int64_t i, RowEstimates out) const {
  const double *sum = &sum_(i, 0), *lowest = &lowest_(i, 0), *highest = &highest_(i, 0);
  const double *norms = column_norms_.data(), *bits = column_bits_.data();
  const double row_bit = row_bits_[i];
  const double per_norm = 1.01 * (roundings_ + 1) * fp64_roundoff * row_norms_[i];
  const double coarsest = 0.99 * arithmetic_.coarsest_sum_roundoff(), rate = floor_rate_;
#pragma omp simd
  for (std::size_t j = 0; j < out.value.size(); ++j) {
    const double swing = highest[j] - lowest[j];
    out.value[j] = sum[j];
    out.radius[j] = per_norm * norms[j];
    out.floor[j] =
        swing * coarsest > std::min(lowest_bit(sum[j]), row_bit * bits[j]) ? rate * swing : 0;
  }
}

// Each element errs by up to u of itself. The products' mean square is taken to be that of the row
// times that of the column, which costs nothing; close_budget() adds what is really lost. Operands
// have few distinct values, so all of one sum may move the same way.
Term DotProducts::dequantising_term(std::int64_t i, std::int64_t j) const {
  const double root_of_squares =
      row_norms_[i] * column_norms_[j] / std::sqrt(std::max<double>(a_.depth(), 1));
  return {.name = "dequantised operands",
          .sigma = dequantised_roundoff_ * root_of_squares * std::numbers::inv_sqrt3,
          .drift = dequantised_roundoff_ * std::abs(sum_(i, j))};
}

void DotProducts::write_dequantising_floors(std::int64_t i, std::span<double> out) const {
  for (std::int64_t j = 0; dequantised_roundoff_ > 0 && j < std::ssize(out); ++j) {
    const Term term = dequantising_term(i, j);
    out[j] = sum_(i, j) == 0 ? 0 : 0.66 * (6 * term.sigma + term.drift);
  }
}

Magnitudes DotProducts::measured(std::vector<std::int64_t> rows, Range columns) const {
  Magnitudes made(a_, b_, std::move(rows), columns.count, arithmetic_);
  for_each_segment(columns, [&](Range part, const Matrix& b) { made.add_segment(part, b); });
  return made;
}

ProductSizes DotProducts::sizes_at(std::int64_t i, std::int64_t j) const {
  if (places_[i] >= 0) return of_studied_.at(places_[i], j);
  if (of_all_) return of_all_->at(i, j);
  if (const auto known = of_single_.find({i, j}); known != of_single_.end()) return known->second;
  if (std::ssize(of_single_) * cost_of_single > sum_.size())
    return of_all_.emplace(measured(rows_, columns_)).at(i, j);
  return of_single_[{i, j}] = measured({rows_[i]}, {columns_.first + j, 1}).at(0, 0);
}

Sum DotProducts::facts(std::int64_t i, std::int64_t j) const {
  if (!are_whole_) return of_products(i, j);
  return Sum::unordered(1, sum_(i, j), std::abs(sum_(i, j)), lowest_bit(sum_(i, j)));
}

Sum DotProducts::of_products(std::int64_t i, std::int64_t j) const {
  const ProductSizes sizes = sizes_at(i, j);
  const double swing = highest_(i, j) - lowest_(i, j);
  return {.steps = static_cast<double>(a_.depth()),
          .magnitude = sizes.magnitude,
          .swing = swing,
          .bound = partial_sum_bound(swing, sizes.widest_segment, sizes.magnitude, arithmetic_),
          .quantum = a_.is_rounded() || b_.is_rounded() ? 0 : sizes.quantum};
}

// A run between promotions holds its share of the swing, or the root of its count times the mean
// product. These are usual sizes, and close_budget() finds the real ones.
Sum DotProducts::in_context(std::int64_t i, std::int64_t j, const SumContext& context) const {
  Sum sum = facts(i, j);
  sum.bound += context.addend;
  if (const double share = promoted_share(a_.depth(), arithmetic_); share > 0) {
    const double of_random_signs = std::sqrt(share / sum.steps) * sum.magnitude;
    sum.promoted_size =
        std::max(share * sum.swing, of_random_signs) + std::sqrt(share) * context.addend;
  }
  return sum;
}

Bounded DotProducts::value(std::int64_t i, std::int64_t j) const {
  if (are_whole_ && row_norms_[i] * column_norms_[j] < 0x1p52) return {sum_(i, j)};
  return fp64_sum(sum_(i, j), of_products(i, j), roundings_, arithmetic_.compute.bits() == 64);
}

DotProducts::Wide DotProducts::refined(std::int64_t i, std::int64_t j) const {
  if (a_.is_rounded() || b_.is_rounded() || std::min(row_norms_[i], column_norms_[j]) < 1e-130)
    return {0, infinity};
  if (!refined_)
    refined_.emplace(NormedLines{a_, row_norms_}, rows_, NormedLines{b_, column_norms_}, columns_);
  return {static_cast<long double>(refined_->high(i, j)) + refined_->low(i, j),
          refined_->radius_per_norms * row_norms_[i] * column_norms_[j]};
}

Budget DotProducts::budget_of(const Sum& sum, std::int64_t i, std::int64_t j, bool exact) const {
  Budget budget;
  if (are_whole_ || !std::isfinite(sum.magnitude)) return budget;
  if (dequantised_roundoff_ > 0 && sum.magnitude > 0) budget.add(dequantising_term(i, j));
  const ProductSizes sizes = sizes_at(i, j);
  if (arithmetic_.flushes_operands) budget.add(at_most("flushed operands", sizes.flushed));
  if (sizes.tf32_squares > 0) {
    budget.add({.name = "tf32 operands",
                .sigma = std::sqrt(sizes.tf32_squares / 3),
                .drift = 2 * tf32_error * std::abs(sum_(i, j))});
  }
  if (sizes.split > 0) budget.add(at_most("split operands", sizes.split));
  if (!exact) add_accumulation(budget, sum, arithmetic_);
  return budget;
}

Budget DotProducts::budget(std::int64_t i, std::int64_t j, const SumContext& context) const {
  return budget_of(in_context(i, j, context), i, j, context.exact);
}

const std::vector<double>& DotProducts::whole_column(std::int64_t j) const {
  if (const auto known = whole_columns_.find(j); known != whole_columns_.end())
    return known->second;
  if (std::ssize(whole_columns_) * a_.depth() > most_held_in_columns) whole_columns_.clear();
  return whole_columns_[j] = b_.whole_line(columns_.first + j);
}

Budget DotProducts::close_budget(std::int64_t i, std::int64_t j, const SumContext& context) const {
  if (are_whole_) return {};
  const std::vector<double> row = a_.whole_line(rows_[i]);
  const std::vector<double>& column = whole_column(j);
  std::vector<double> products(row.size());
  for (std::size_t k = 0; k < row.size(); ++k) products[k] = row[k] * column[k];
  Sum sum = in_context(i, j, context);
  if (!std::isfinite(sum.magnitude)) return {};
  sum.effective_steps =
      effective_steps(products, arithmetic_.accumulator.unit_roundoff * sum.bound);
  double surplus = 0;
  if (arithmetic_.short_accumulator && sum.promoted_size > 0) {
    const PromotedRuns runs(products, static_cast<std::int64_t>(arithmetic_.promoted_every));
    sum.promoted_size = std::max(sum.promoted_size, runs.size);
    surplus = runs.surplus;
  } else if (arithmetic_.short_accumulator) {
    surplus = short_accumulator_surplus(products, sum.bound);
  }

  Budget result = budget_of(sum, i, j, context.exact);
  if (arithmetic_.tf32) result.add(at_most("tf32 operands", tf32_loss(row, column)));
  if (!context.exact) result.add(at_most("short accumulator", surplus));
  if (dequantised_roundoff_ > 0) {
    result.add(at_most("dequantised operands",
                       dequantising_loss(a_, rows_[i], row, column) +
                           dequantising_loss(b_, columns_.first + j, column, row)));
  }
  return result;
}

}  // namespace ulpwise
