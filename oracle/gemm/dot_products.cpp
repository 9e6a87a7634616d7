#include "oracle/gemm/dot_products.hpp"

#include "oracle/problem/shape.hpp"
#include "oracle/vectorised.hpp"

namespace ulpwise {
namespace {

// Sums of products of such magnitudes neither overflow nor underflow in fp32.
constexpr double narrow_range = 0x1p55;

// Fills `sizes` and lowers the quanta, of which there is one for each row or for each column.
// Returns whether fp32 holds the sizes.
ULPWISE_VECTORISED bool measure(const Matrix& values, double floor, NarrowMatrix& sizes,
                                double* quanta, bool by_row) {
  const std::int64_t count = values.columns();
  sizes.resize(values.rows(), count);
  double most = 0;
  for (std::int64_t i = 0; i < values.rows(); ++i) {
    const double* x = values.row(i).data();
    float* size = sizes.row(i).data();
#pragma omp simd reduction(max : most)
    for (std::int64_t k = 0; k < count; ++k) {
      const double aligned = aligned_size(x[k], floor);
      size[k] = static_cast<float>(aligned);
      most = aligned > most ? aligned : most;
    }
    if (by_row) {
      double least = quanta[i];
#pragma omp simd reduction(min : least)
      for (std::int64_t k = 0; k < count; ++k) {
        const double bit = lowest_bit(x[k]);
        least = bit < least ? bit : least;
      }
      quanta[i] = least;
    } else {
#pragma omp simd
      for (std::int64_t k = 0; k < count; ++k) {
        const double bit = lowest_bit(x[k]);
        quanta[k] = bit < quanta[k] ? bit : quanta[k];
      }
    }
  }
  const double* end = quanta + (by_row ? values.rows() : count);
  return most<narrow_range&& * std::min_element<const double*>(quanta, end)> 1 / narrow_range;
}

struct RunningSums {
  double *sum, *lowest, *highest, *magnitude, *widest;

  template <typename Size>
  void add(const double* sums, const Size* sizes, std::int64_t count) const {
#pragma omp simd
    for (std::int64_t e = 0; e < count; ++e) {
      const double total = sum[e] + sums[e];
      const double size = sizes[e];
      sum[e] = total;
      lowest[e] = total < lowest[e] ? total : lowest[e];
      highest[e] = total > highest[e] ? total : highest[e];
      magnitude[e] += size;
      widest[e] = size > widest[e] ? size : widest[e];
    }
  }
};

ULPWISE_VECTORISED void advance(RunningSums running, const Matrix& sums,
                                const NarrowMatrix& sizes) {
  running.add(sums.data(), sizes.data(), sums.size());
}

}  // namespace

// The memory for one stretch of K, kept for the next.
struct DotProducts::Segment {
  Matrix a, b, sums;
  NarrowMatrix a_sizes, b_sizes, sizes;
};

DotProducts::DotProducts(Operand a, Operand b, std::vector<std::int64_t> rows, Range columns,
                         const Arithmetic& arithmetic, Working working)
    : a_(std::move(a)),
      b_(std::move(b)),
      rows_(std::move(rows)),
      columns_(columns),
      arithmetic_(arithmetic),
      working_(working),
      row_quantum_(rows_.size(), infinity),
      column_quantum_(columns.count, infinity) {
  const std::int64_t height = std::ssize(rows_), depth = a_.depth();
  for (Matrix* zeros : {&sum_, &lowest_, &highest_, &magnitude_, &widest_segment_}) {
    *zeros = Matrix(height, columns.count, 0);
  }
  if (arithmetic.flushes_operands) flushed_ = Matrix(height, columns.count, 0);
  if (arithmetic.tf32) tf32_squares_ = Matrix(height, columns.count, 0);

  const std::int64_t length = segment_length(depth);
  roundings_ = static_cast<double>(length + ceil_div(depth, length));
  Segment segment;
  segment.sums.resize(height, columns.count);
  segment.sizes.resize(height, columns.count);
  for (std::int64_t index = 0; index * length < depth; ++index) {
    const Range part = Range::piece(index, length, depth);
    segment.a.resize(height, part.count);
    for (std::int64_t i = 0; i < height; ++i) a_.load_line(rows_[i], part, segment.a.row(i));
    b_.load_transposed(columns, part, segment.b);
    add_segment(segment);
    add_conversion_losses(segment);
  }
}

void DotProducts::add_segment(Segment& segment) {
  const bool aligned = arithmetic_.truncation_loss > 0;
  const double a_floor = aligned ? a_.smallest_normal() : 0;
  const double b_floor = aligned ? b_.smallest_normal() : 0;
  const bool a_narrow = measure(segment.a, a_floor, segment.a_sizes, row_quantum_.data(), true);
  const bool b_narrow = measure(segment.b, b_floor, segment.b_sizes, column_quantum_.data(), false);
  multiply(segment.a, segment.b, segment.sums, Product::assign, working_);

  const RunningSums running{sum_.data(), lowest_.data(), highest_.data(), magnitude_.data(),
                            widest_segment_.data()};
  if (a_narrow && b_narrow) {
    multiply(segment.a_sizes, segment.b_sizes, segment.sizes, Product::assign);
    advance(running, segment.sums, segment.sizes);
  } else {
    const Matrix sizes(sum_.rows(), sum_.columns(), 0);
    multiply(segment.a.mapped([&](double x) { return aligned_size(x, a_floor); }),
             segment.b.mapped([&](double x) { return aligned_size(x, b_floor); }), sizes,
             Product::add);
    running.add(segment.sums.data(), sizes.data(), sizes.size());
  }
  if (working_.fp32) sum_ = sum_.mapped([&](double x) { return working_(x); });
}

void DotProducts::add_conversion_losses(const Segment& segment) {
  // What either operand loses, times the other.
  const auto add = [&](Matrix& total, auto loss, auto whole) {
    const Matrix a_loss = segment.a.mapped([&](double x) { return loss(x, a_); });
    const Matrix b_loss = segment.b.mapped([&](double x) { return loss(x, b_); });
    multiply(a_loss, segment.b.mapped(whole), total, Product::add);
    multiply(segment.a.mapped(whole), b_loss, total, Product::add);
  };
  if (arithmetic_.flushes_operands) {
    const auto subnormal = [](double x, const Operand& operand) {
      return std::abs(x) < operand.smallest_normal() ? std::abs(x) : 0;
    };
    add(flushed_, subnormal, [](double x) { return std::abs(x); });
  }
  if (arithmetic_.tf32) {
    const Format& tf32 = format_of(Type::tf32);
    const auto squared_step = [&](double x, const Operand& /*operand*/) {
      return lowest_bit(x) >= tf32.ulp(x) ? 0 : tf32.ulp(x) * tf32.ulp(x);
    };
    add(tf32_squares_, squared_step, [](double x) { return x * x; });
  }
}

Sum DotProducts::facts(std::int64_t i, std::int64_t j) const {
  const double swing = highest_(i, j) - lowest_(i, j);
  const double quantum = row_quantum_[i] * column_quantum_[j];
  return {.steps = static_cast<double>(a_.depth()),
          .magnitude = magnitude_(i, j),
          .swing = swing,
          .bound = partial_sum_bound(swing, widest_segment_(i, j), magnitude_(i, j), arithmetic_),
          .quantum = std::isnan(quantum) ? 0 : quantum};
}

Bounded DotProducts::value(std::int64_t i, std::int64_t j) const {
  if (working_.fp32) return {sum_(i, j)};
  return fp64_sum(sum_(i, j), facts(i, j), roundings_, arithmetic_.compute.bits() == 64);
}

Budget DotProducts::budget_of(const Sum& sum, std::int64_t i, std::int64_t j, bool exact) const {
  Budget budget;
  if (!std::isfinite(sum.magnitude)) return budget;
  if (arithmetic_.flushes_operands) budget.add(at_most("flushed operands", flushed_(i, j)));
  if (arithmetic_.tf32 && tf32_squares_(i, j) > 0) {
    budget.add({.name = "tf32 operands",
                .sigma = std::sqrt(tf32_squares_(i, j) / 3),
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
