#include "oracle/sdpa/row_floors.hpp"

#include "oracle/budget/sum.hpp"
#include "oracle/numbers/row_math.hpp"
#include "oracle/sdpa/weights.hpp"
#include "oracle/vectorised.hpp"

namespace ulpwise {
namespace {

// Leaving out what is tiny or huge only lowers a floor, and keeps every product of squares normal.
constexpr double floor_range = 0x1p30;

ULPWISE_VECTORISED void narrow_sizes(std::span<const double> x, float* sizes, float* squares) {
#pragma omp simd
  for (std::size_t i = 0; i < x.size(); ++i) {
    const double size = std::abs(x[i]);
    const auto kept = static_cast<float>(size > 1 / floor_range && size < floor_range ? size : 0);
    sizes[i] = kept;
    squares[i] = kept * kept;
  }
}

// sum p |v| only caps the floor of rounded probabilities. While a part of that sum is over the
// spread, the rest need not be added.
ULPWISE_VECTORISED bool exceeds_spread(std::span<const float> sizes,
                                       std::span<const float> squares) {
  constexpr auto factor = static_cast<float>(floor_sigmas * floor_sigmas);
  float short_of_it = 0;
#pragma omp simd reduction(+ : short_of_it)
  for (std::size_t c = 0; c < sizes.size(); ++c)
    short_of_it += sizes[c] * sizes[c] < factor * squares[c] ? 1.F : 0.F;
  return short_of_it == 0;
}

struct FloorRates {
  double scale;  // Of the sums, which are not yet normalised.
  double of_probabilities, of_magnitude, of_swing, of_denominator, of_operands;
};

// Two terms in quadrature are at least their sum over the root of 2.
ULPWISE_VECTORISED void write_floors(FloorRates rates, const float* sizes, const float* squares,
                                     RowEstimates row) {
#pragma omp simd
  for (std::size_t c = 0; c < row.floor.size(); ++c) {
    const double magnitude = rates.scale * sizes[c];
    const double spread = rates.scale * floor_sigmas * std::sqrt(squares[c]);
    const double least = std::abs(row.value[c]) - row.radius[c], o = least > 0 ? least : 0;
    const double of_sum = rates.of_swing * o + rates.of_magnitude * magnitude;
    const double of_both = 0.7 * (of_sum + rates.of_denominator * o);
    const double summed = (of_sum > of_both ? of_sum : of_both) + rates.of_operands * magnitude;
    const double rounded = rates.of_probabilities * (spread < magnitude ? spread : magnitude);
    row.floor[c] = 0.99 * (rounded > summed ? rounded : summed);
  }
}

}  // namespace

void RowFloors::Sizes::set(const Matrix& x) {
  sizes.resize(x.rows(), x.columns());
  squares.resize(x.rows(), x.columns());
  narrow_sizes(x.values(), sizes.data(), squares.data());
}

RowFloors::RowFloors(std::int64_t rows, std::int64_t width, const Arithmetic& arithmetic)
    : arithmetic_(arithmetic), sums_{NarrowMatrix(rows, width, 0), NarrowMatrix(rows, width, 0)} {}

void RowFloors::add_tile(Range rows, const Matrix& weights, const Matrix& v) {
  of_weights_.set(weights);
  of_v_.set(v);
  multiply(of_weights_.squares, of_v_.squares, sums_.squares.panel(rows), Product::add);
  const bool has_narrow_probabilities = arithmetic_.probabilities.relative > 0x1p-12;
  const Range lacking = rows.trimmed([&](std::int64_t i) {
    return has_narrow_probabilities && exceeds_spread(sums_.sizes.row(i), sums_.squares.row(i));
  });
  if (lacking.count == 0) return;
  multiply(of_weights_.sizes.panel({lacking.first - rows.first, lacking.count}), of_v_.sizes,
           sums_.sizes.panel(lacking), Product::add);
}

void RowFloors::rescale(std::int64_t row, double factor) {
  const auto narrow = static_cast<float>(factor > 1 / floor_range ? factor : 0);
  multiply_by(sums_.sizes.row(row), narrow);
  multiply_by(sums_.squares.row(row), narrow * narrow);
}

// Four sigmas, or the cap, of the rounded probabilities, or of the PV sum and the denominator.
// That sum swings at least as far as o, and its widest segment is at least the average one.
void RowFloors::finish(std::int64_t row, std::int64_t steps, double scale, RowEstimates out) const {
  const std::int64_t whole_segments = steps / segment_length(steps);
  const double usual_share = arithmetic_.accumulator.bits() == 16 ? 0.5 : 1;
  const double roundings = floor_sigmas * std::sqrt(steps);
  const double of_sum = usual_share * arithmetic_.accumulator.unit_roundoff * roundings;
  write_floors({.scale = scale,
                .of_probabilities = arithmetic_.probabilities.relative,
                .of_magnitude = of_sum / static_cast<double>(2 * whole_segments + 2),
                .of_swing = of_sum,
                .of_denominator = arithmetic_.u() * roundings,
                .of_operands = arithmetic_.tf32 ? 0.66 * tf32_error : 0},
               sums_.sizes.row(row).data(), sums_.squares.row(row).data(), out);
}

}  // namespace ulpwise
