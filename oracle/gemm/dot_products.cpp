#include "oracle/gemm/dot_products.hpp"

#include "oracle/numbers/row_math.hpp"
#include "oracle/problem/shape.hpp"
#include "oracle/vectorised.hpp"

namespace ulpwise {
namespace {

// An element that is measured alone costs about as much as this many that are measured together.
constexpr std::int64_t cost_of_single = 512;

ULPWISE_VECTORISED void advance(const Matrix& part, double* sum, double* lowest, double* highest) {
  const double* step = part.data();
  const std::int64_t count = part.size();
#pragma omp simd
  for (std::int64_t e = 0; e < count; ++e) {
    const double total = sum[e] + step[e];
    sum[e] = total;
    lowest[e] = total < lowest[e] ? total : lowest[e];
    highest[e] = total > highest[e] ? total : highest[e];
  }
}

ULPWISE_VECTORISED void add_column_squares(const Matrix& values, std::span<double> squares) {
  for (std::int64_t k = 0; k < values.rows(); ++k) {
    const double* x = values.row(k).data();
#pragma omp simd
    for (std::size_t j = 0; j < squares.size(); ++j) squares[j] += x[j] * x[j];
  }
}

// Two thirds of the accumulation terms, which grow at least in proportion to the partial sums.
double floor_per_partial_sum(std::int64_t depth, const Arithmetic& arithmetic) {
  Budget budget;
  add_accumulation(budget,
                   {.steps = static_cast<double>(depth), .magnitude = 1, .bound = 1, .quantum = 1},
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
      floor_rate_(floor_per_partial_sum(a_.depth(), arithmetic)),
      row_norms_(rows_.size()),
      column_norms_(columns.count),
      of_studied_(a_, b_, rows.studied, columns.count, arithmetic) {
  const std::int64_t height = std::ssize(rows_), length = segment_length(a_.depth());
  roundings_ = static_cast<double>(length + ceil_div(a_.depth(), length));
  std::int64_t next = 0;
  for (const std::int64_t row : rows_)
    places_.push_back(next < std::ssize(rows.studied) && rows.studied[next] == row ? next++ : -1);

  for (Matrix* zeros : {&sum_, &lowest_, &highest_}) *zeros = Matrix(height, columns.count, 0);
  Matrix a_part, sums;
  sums.resize(height, columns.count);
  for_each_segment(columns, [&](Range part, const Matrix& b_part) {
    add_column_squares(b_part, column_norms_);
    of_studied_.add_segment(part, b_part);
    a_.load_lines(rows_, part, a_part);
    for (std::int64_t i = 0; i < height; ++i) row_norms_[i] += squared_norm(a_part.row(i));
    multiply(a_part, b_part, sums, Product::assign);
    advance(sums, sum_.data(), lowest_.data(), highest_.data());
  });
  // The constant covers the squares that underflowed, and keeps products of two norms normal.
  for (double& norm : row_norms_) norm = std::sqrt(norm + 1e-280);
  for (double& norm : column_norms_) norm = std::sqrt(norm + 1e-280);
}

// By Cauchy and Schwarz the norms bound sum |a b| from above, and the swing bounds it from below.
// The quantum divides the sum, so it is at most the sum's lowest bit.
ULPWISE_VECTORISED void DotProducts::estimate(std::int64_t i, RowEstimates out) const {
  const double *sum = &sum_(i, 0), *lowest = &lowest_(i, 0), *highest = &highest_(i, 0);
  const double* norms = column_norms_.data();
  const double per_norm = 1.01 * (roundings_ + 1) * fp64_roundoff * row_norms_[i];
  const double coarsest = 0.99 * arithmetic_.coarsest_sum_roundoff(), rate = floor_rate_;
#pragma omp simd
  for (std::size_t j = 0; j < out.value.size(); ++j) {
    const double swing = highest[j] - lowest[j];
    out.value[j] = sum[j];
    out.radius[j] = per_norm * norms[j];
    out.floor[j] = swing * coarsest > lowest_bit(sum[j]) ? rate * swing : 0;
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
  const ProductSizes sizes = sizes_at(i, j);
  const double swing = highest_(i, j) - lowest_(i, j);
  return {.steps = static_cast<double>(a_.depth()),
          .magnitude = sizes.magnitude,
          .swing = swing,
          .bound = partial_sum_bound(swing, sizes.widest_segment, sizes.magnitude, arithmetic_),
          .quantum = sizes.quantum};
}

Bounded DotProducts::value(std::int64_t i, std::int64_t j) const {
  return fp64_sum(sum_(i, j), facts(i, j), roundings_, arithmetic_.compute.bits() == 64);
}

Budget DotProducts::budget_of(const Sum& sum, std::int64_t i, std::int64_t j, bool exact) const {
  Budget budget;
  if (!std::isfinite(sum.magnitude)) return budget;
  const ProductSizes sizes = sizes_at(i, j);
  if (arithmetic_.flushes_operands) budget.add(at_most("flushed operands", sizes.flushed));
  if (sizes.tf32_squares > 0) {
    budget.add({.name = "tf32 operands",
                .sigma = std::sqrt(sizes.tf32_squares / 3),
                .drift = 2 * tf32_error * std::abs(sum_(i, j))});
  }
  if (!exact) add_accumulation(budget, sum, arithmetic_);
  return budget;
}

Budget DotProducts::budget(std::int64_t i, std::int64_t j, const SumContext& context) const {
  Sum sum = facts(i, j);
  sum.bound += context.addend;
  return budget_of(sum, i, j, context.exact);
}

Budget DotProducts::close_budget(std::int64_t i, std::int64_t j, const SumContext& context) const {
  const std::vector<double> row = a_.whole_line(rows_[i]);
  const std::vector<double> column = b_.whole_line(columns_.first + j);
  std::vector<double> products(row.size());
  for (std::size_t k = 0; k < row.size(); ++k) products[k] = row[k] * column[k];
  Sum sum = facts(i, j);
  if (!std::isfinite(sum.magnitude)) return {};
  sum.bound += context.addend;
  sum.effective_steps =
      effective_steps(products, arithmetic_.accumulator.unit_roundoff * sum.bound);

  Budget result = budget_of(sum, i, j, context.exact);
  if (arithmetic_.tf32) result.add(at_most("tf32 operands", tf32_loss(row, column)));
  if (arithmetic_.short_accumulator && !context.exact) {
    result.add(at_most("short accumulator", short_accumulator_surplus(products, sum.bound)));
  }
  return result;
}

}  // namespace ulpwise
