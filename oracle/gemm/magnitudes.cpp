#include "oracle/gemm/magnitudes.hpp"

#include "oracle/vectorised.hpp"

namespace ulpwise {
namespace {

// Sums of products of such magnitudes neither overflow nor underflow in fp32.
constexpr double narrow_range = 0x1p55;

// Fills `sizes` and lowers the quanta, of which there is one for each row or for each column.
// Returns whether fp32 holds the sizes.
ULPWISE_VECTORISED bool measure(const Matrix& values, double floor, NarrowMatrix& sizes,
                                double* quanta, bool by_row) {
  sizes.resize(values.rows(), values.columns());
  std::int64_t rows = values.rows(), count = values.columns();
  if (!by_row && count == 1) {
    std::swap(rows, count);
    by_row = true;
  }
  double most = 0;
  for (std::int64_t i = 0; i < rows; ++i) {
    const double* x = values.data() + i * count;
    float* size = sizes.data() + i * count;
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
  const double finest = *std::min_element(quanta, quanta + (by_row ? rows : count));
  return most < narrow_range && 1 / narrow_range < finest;
}

template <typename Size>
void add_sizes(const MatrixOf<Size>& sizes, double* magnitude, double* widest) {
  const Size* size = sizes.data();
  const std::int64_t count = sizes.size();
#pragma omp simd
  for (std::int64_t e = 0; e < count; ++e) {
    magnitude[e] += size[e];
    widest[e] = size[e] > widest[e] ? size[e] : widest[e];
  }
}

ULPWISE_VECTORISED void add_narrow_sizes(const NarrowMatrix& sizes, double* magnitude,
                                         double* widest) {
  add_sizes(sizes, magnitude, widest);
}

}  // namespace

Magnitudes::Magnitudes(const Operand& a, const Operand& b, std::vector<std::int64_t> rows,
                       std::int64_t columns, const Arithmetic& arithmetic)
    : a_(a),
      b_(b),
      rows_(std::move(rows)),
      arithmetic_(arithmetic),
      row_quantum_(rows_.size(), infinity),
      column_quantum_(columns, infinity),
      magnitude_(std::ssize(rows_), columns, 0),
      widest_segment_(std::ssize(rows_), columns, 0) {
  if (arithmetic.flushes_operands) flushed_ = Matrix(std::ssize(rows_), columns, 0);
  if (arithmetic.tf32) tf32_squares_ = Matrix(std::ssize(rows_), columns, 0);
  if (arithmetic.splits_tf32) split_ = Matrix(std::ssize(rows_), columns, 0);
  sizes_.resize(std::ssize(rows_), columns);
}

void Magnitudes::add_segment(Range part, const Matrix& b) {
  if (rows_.empty()) return;
  a_.load_lines(rows_, part, a_values_);
  const bool aligned = arithmetic_.truncation_loss > 0;
  const double a_floor = aligned ? a_.smallest_normal() : 0;
  const double b_floor = aligned ? b_.smallest_normal() : 0;
  const bool a_narrow = measure(a_values_, a_floor, a_sizes_, row_quantum_.data(), true);
  const bool b_narrow = measure(b, b_floor, b_sizes_, column_quantum_.data(), false);
  if (a_narrow && b_narrow) {
    multiply(a_sizes_, b_sizes_, sizes_, Product::assign);
    add_narrow_sizes(sizes_, magnitude_.data(), widest_segment_.data());
  } else {
    const Matrix sizes(sizes_.rows(), sizes_.columns(), 0);
    multiply(a_values_.mapped([&](double x) { return aligned_size(x, a_floor); }),
             b.mapped([&](double x) { return aligned_size(x, b_floor); }), sizes, Product::add);
    add_sizes(sizes, magnitude_.data(), widest_segment_.data());
  }
  add_conversion_losses(b);
}

void Magnitudes::add_conversion_losses(const Matrix& b) {
  // What either operand loses, times the other.
  const auto add = [&](Matrix& total, auto loss, auto whole) {
    const Matrix a_loss = a_values_.mapped([&](double x) { return loss(x, a_); });
    const Matrix b_loss = b.mapped([&](double x) { return loss(x, b_); });
    multiply(a_loss, b.mapped(whole), total, Product::add);
    multiply(a_values_.mapped(whole), b_loss, total, Product::add);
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
  if (arithmetic_.splits_tf32) {
    const auto rest = [](double x, const Operand& /*operand*/) { return split_rest(x); };
    add(split_, rest, [](double x) { return std::abs(x); });
    multiply(a_values_.mapped(split_low), b.mapped(split_low), split_, Product::add);
  }
}

ProductSizes Magnitudes::at(std::int64_t i, std::int64_t j) const {
  const double quantum = row_quantum_[i] * column_quantum_[j];
  return {.magnitude = magnitude_(i, j),
          .widest_segment = widest_segment_(i, j),
          .quantum = std::isnan(quantum) ? 0 : quantum,
          .flushed = arithmetic_.flushes_operands ? flushed_(i, j) : 0,
          .tf32_squares = arithmetic_.tf32 ? tf32_squares_(i, j) : 0,
          .split = arithmetic_.splits_tf32 ? split_(i, j) : 0};
}

}  // namespace ulpwise
