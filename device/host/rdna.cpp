// WMMA on RDNA3 and RDNA4, as AMD's emulator rocjitsu describes it from a gfx1100 and a gfx1201.
// fp64 holds every product, and every sum of aligned terms, exactly.
#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>

#include "device/host/matrix_unit.hpp"
#include "device/vectorised.hpp"

namespace ulpwise::device::host {
namespace {

constexpr int side = tile_size;
// Below every product's unit, and far above the least double.
constexpr double finest_unit = 0x1p-400;

// The greatest power of two that is not above |x|.
double leading_bit(double x) {
  return std::bit_cast<double>(std::bit_cast<std::uint64_t>(x) & std::uint64_t{0x7ff} << 52);
}

double larger(double x, double y) { return x > y ? x : y; }

// 1 / x, for a power of two.
double inverse(double x) {
  return std::bit_cast<double>((std::uint64_t{2046} << 52) - std::bit_cast<std::uint64_t>(x));
}

// Infinities and NaNs count as zero here, and keep_non_finite() restores them.
struct Factors {
  std::array<std::array<double, side>, side> value, weight;  // 2^exponent, as the field gives it.
  int non_finite = 0;

  Factors(const Matrix& x, int min_exponent) {
    const double smallest = std::ldexp(1.0, min_exponent);
    for (int i = 0; i < side; ++i) {
      for (int j = 0; j < side; ++j) {
        const bool finite = std::isfinite(x[i][j]);
        non_finite += finite ? 0 : 1;
        value[i][j] = finite ? x[i][j] : 0;
        weight[i][j] = value[i][j] == 0 ? 0 : larger(leading_bit(value[i][j]), smallest);
      }
    }
  }
};

// Two products, which are aligned to 24 fraction bits below the larger of their exponents.
struct Pair {
  double first, second, unit;

  Pair(const Factors& a, const Factors& b, int i, int j, int k)
      : first(a.value[i][k] * b.value[k][j]),
        second(a.value[i][k + 1] * b.value[k + 1][j]),
        unit(larger(0x1p-24 * larger(a.weight[i][k] * b.weight[k][j],
                                     a.weight[i][k + 1] * b.weight[k + 1][j]),
                    finest_unit)) {}

  double sum_rounded_down() const {
    return (std::floor(first * inverse(unit)) + std::floor(second * inverse(unit))) * unit;
  }
};

Matrix without_subnormals(Matrix x) {
  for (auto& row : x) {
    for (float& each : row) each *= std::abs(each) < 0x1p-126F ? 0.0F : 1.0F;
  }
  return x;
}

// Two products and the addend are cut to one grid, which is also at least 26 fraction bits below
// the addend. A term whose sign is not the addend's, even a zero, is then complemented and not
// negated, and so is one unit too large. Sums are rounded to nearest even, and then flushed.
ULPWISE_VECTORISED void add_pairs(Matrix& d, const Factors& a, const Factors& b) {
  for (int i = 0; i < side; ++i) {
    for (int k = 0; k < side; k += 2) {
      ULPWISE_ALONG_ROW
      for (int j = 0; j < side; ++j) {
        const double addend = d[i][j], sign = std::copysign(1.0, addend);
        const Pair pair(a, b, i, j, k);
        const double unit = larger(pair.unit, 0x1p-26 * leading_bit(addend));
        const auto units = [&](double term) {
          const double x = sign * term * inverse(unit);
          return std::trunc(x) + 0.5 * (std::copysign(1.0, x) - 1);
        };
        const auto total =
            static_cast<float>(units(addend) + units(pair.first) + units(pair.second));
        const double sum = sign * total * unit;
        const double kept = std::abs(sum) < 0x1p-126 ? 0 : sum;
        d[i][j] = static_cast<float>(std::abs(addend) < 0x1p128 ? kept : addend);
      }
    }
  }
}

// Each of two pairs is rounded down on its own grid. Their sums and the addend are rounded down
// on the coarsest, or 26 fraction bits below the addend, and the total to nearest even.
ULPWISE_VECTORISED void add_fours(Matrix& d, const Factors& a, const Factors& b) {
  for (int i = 0; i < side; ++i) {
    for (int k = 0; k < side; k += 4) {
      ULPWISE_ALONG_ROW
      for (int j = 0; j < side; ++j) {
        const double addend = d[i][j];
        const Pair one(a, b, i, j, k), other(a, b, i, j, k + 2);
        const double unit =
            larger(larger(one.unit, other.unit), 0x1p-26 * larger(leading_bit(addend), 0x1p-126));
        const auto units = [&](double term) { return std::floor(term * inverse(unit)); };
        // An addend that is wholly below the grid is dropped, unless the grid is that fine.
        const double kept = std::abs(addend) < (unit > 0x1p-126 ? unit : 0) ? 0 : addend;
        const double sum =
            (units(kept) + units(one.sum_rounded_down()) + units(other.sum_rounded_down())) * unit;
        d[i][j] = static_cast<float>(std::abs(addend) < 0x1p128 ? sum : addend) + 0.0F;
      }
    }
  }
}

void multiply_add_by(decltype(add_pairs) add, Matrix& d, const Matrix& a, const Matrix& b,
                     int min_exponent) {
  const Matrix c = d;
  const Factors a_factors(a, min_exponent), b_factors(b, min_exponent);
  add(d, a_factors, b_factors);
  if (a_factors.non_finite + b_factors.non_finite > 0) keep_non_finite(d, a, b, c);
}

}  // namespace

// No fp16 value is subnormal in fp32, so of the operands only bf16's are flushed.
void rdna3(Matrix& d, const Matrix& a, const Matrix& b, int min_exponent) {
  d = without_subnormals(d);
  multiply_add_by(add_pairs, d, without_subnormals(a), without_subnormals(b), min_exponent);
}

void rdna4(Matrix& d, const Matrix& a, const Matrix& b, int min_exponent) {
  multiply_add_by(add_fours, d, a, b, min_exponent);
}

}  // namespace ulpwise::device::host
