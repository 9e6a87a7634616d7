// Every inner loop runs along a row of 16 and has no branch, so that it becomes vector code.
#include "device/host/matrix_unit.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>

#include "device/vectorised.hpp"

namespace ulpwise::device::host {
namespace {

constexpr int n = tile_size;
template <typename T>
using Row = std::array<T, n>;

// Low enough that a zero never sets the alignment, and high enough for a double's exponent.
constexpr int exponent_of_zero = -400;

float two_to(int exponent) { return std::bit_cast<float>(std::max(exponent + 127, 0) << 23); }

double wide_two_to(int exponent) {
  return std::bit_cast<double>(std::int64_t{exponent + 1023} << 52);
}

int exponent_field(float x) { return (std::bit_cast<int>(x) >> 23 & 0xff) - 127; }

// x = significand * 2^exponent. A subnormal keeps its type's lowest exponent, as it does in the
// hardware. Infinities and NaNs count as zero here, and keep_non_finite() restores them.
struct Unpacked {
  Matrix significand;
  std::array<Row<int>, n> exponent;
  int non_finite = 0;

  Unpacked(const Matrix& x, int min_exponent) {
    for (int i = 0; i < n; ++i) {
      for (int j = 0; j < n; ++j) {
        const int e = std::max(exponent_field(x[i][j]), min_exponent);
        const float scaled = x[i][j] * two_to(1 - e) * 0.5F;
        non_finite += e == 128;
        significand[i][j] = e == 128 ? 0 : scaled;
        exponent[i][j] = x[i][j] == 0 ? exponent_of_zero : e;
      }
    }
  }
};

// The sum of products `first` to `first + count` of row i, each cut toward zero to a multiple of
// 2^(top - bits), in those units. `top` is first raised to the largest exponent of a product.
// Each is below 4 * 2^25, so 16 of them fit an int.
Row<int> aligned_sum(const Unpacked& a, const Unpacked& b, int i, int first, int count, int bits,
                     Row<int>& top) {
  for (int k = first; k < first + count; ++k) {
    ULPWISE_ALONG_ROW
    for (int j = 0; j < n; ++j) top[j] = std::max(top[j], a.exponent[i][k] + b.exponent[k][j]);
  }
  Row<int> sum{};
  for (int k = first; k < first + count; ++k) {
    ULPWISE_ALONG_ROW
    for (int j = 0; j < n; ++j) {
      const int shift = std::max(a.exponent[i][k] + b.exponent[k][j] - top[j] + bits, -2);
      sum[j] += static_cast<int>(a.significand[i][k] * b.significand[k][j] * two_to(shift));
    }
  }
  return sum;
}

float toward_zero(double x) {
  const auto nearest = static_cast<float>(x);
  const double magnitude = std::abs(x);
  const int too_large = (std::abs(nearest) > magnitude) & (magnitude < 0x1p128);
  return std::bit_cast<float>(std::bit_cast<int>(nearest) - too_large);
}

// Sixteen products and the addend are aligned together, keeping 25 fraction bits, and their sum is
// cut toward zero.
ULPWISE_VECTORISED void hopper(Matrix& d, const Matrix& a, const Matrix& b, int min_exponent) {
  constexpr int bits = 25;
  const Matrix c = d;
  const Unpacked a_parts(a, min_exponent);
  const Unpacked b_parts(b, min_exponent);
  const Unpacked c_parts(c, -126);
  for (int i = 0; i < n; ++i) {
    Row<int> top = c_parts.exponent[i];
    const Row<int> products = aligned_sum(a_parts, b_parts, i, 0, n, bits, top);
    ULPWISE_ALONG_ROW
    for (int j = 0; j < n; ++j) {
      const float addend =
          c_parts.significand[i][j] * two_to(std::max(c_parts.exponent[i][j] - top[j] + bits, -2));
      const double units = static_cast<double>(products[j]) + static_cast<int>(addend);
      d[i][j] = toward_zero(units * wide_two_to(top[j] - bits));
    }
  }
  if (a_parts.non_finite + b_parts.non_finite + c_parts.non_finite > 0) keep_non_finite(d, a, b, c);
}

double round_down_to(double x, int exponent) {
  return std::floor(x * wide_two_to(-exponent)) * wide_two_to(exponent);
}

// Eight products are aligned, keeping 24 fraction bits. Their sum and the addend are then aligned
// by rounding down, to 31 and 24 bits, and the total is rounded to nearest even.
ULPWISE_VECTORISED void cdna3(Matrix& d, const Matrix& a, const Matrix& b, int min_exponent) {
  constexpr int bits = 24;
  constexpr int block = 8;
  const Matrix c = d;
  const Unpacked a_parts(a, min_exponent);
  const Unpacked b_parts(b, min_exponent);
  for (int i = 0; i < n; ++i) {
    for (int first = 0; first < n; first += block) {
      Row<int> top;
      top.fill(exponent_of_zero);
      const Row<int> products = aligned_sum(a_parts, b_parts, i, first, block, bits, top);
      ULPWISE_ALONG_ROW
      for (int j = 0; j < n; ++j) {
        const int overall = std::max(top[j], std::max(exponent_field(d[i][j]), -126));
        const double sum = products[j] * wide_two_to(top[j] - bits);
        d[i][j] = static_cast<float>(round_down_to(sum, overall - 31) +
                                     round_down_to(d[i][j], overall - bits));
      }
    }
  }
  if (a_parts.non_finite + b_parts.non_finite > 0) keep_non_finite(d, a, b, c);
}

float flushed(float x, float smallest = 0x1p-126F) {
  return std::abs(x) < smallest ? std::copysign(0.0F, x) : x;
}

// Four products are added pairwise in fp32, and then to the addend. Subnormals become zero on the
// way in and after every step.
ULPWISE_VECTORISED void cdna2(Matrix& d, const Matrix& a, const Matrix& b, int min_exponent) {
  const float smallest = two_to(min_exponent);
  for (int i = 0; i < n; ++i) {
    Row<float> sum = d[i];
    for (int first = 0; first < n; first += 4) {
      ULPWISE_ALONG_ROW
      for (int j = 0; j < n; ++j) {
        const auto product = [&](int k) {
          return flushed(flushed(a[i][k], smallest) * flushed(b[k][j], smallest));
        };
        const auto pair = [&](int k) { return flushed(product(k) + product(k + 1)); };
        sum[j] = flushed(flushed(sum[j]) + flushed(pair(first) + pair(first + 2)));
      }
    }
    d[i] = sum;
  }
}

}  // namespace

void keep_non_finite(Matrix& d, const Matrix& a, const Matrix& b, const Matrix& c) {
  for (int i = 0; i < n; ++i) {
    for (int j = 0; j < n; ++j) {
      double sum = c[i][j];
      for (int k = 0; k < n; ++k) sum += static_cast<double>(a[i][k]) * b[k][j];
      if (!std::isfinite(sum)) d[i][j] = static_cast<float>(sum);
    }
  }
}

float DotModel::operator()(std::span<const float> a, std::span<const float> b, float addend) const {
  for (int first = 0; first < depth; first += block) {
    int top = exponent_field(addend);
    for (int k = first; k < first + block; ++k) {
      if (a[k] != 0 && b[k] != 0) top = std::max(top, exponent_field(a[k]) + exponent_field(b[k]));
    }
    const auto cut = [&](double x, int exponent) {
      return std::ldexp(std::trunc(std::ldexp(x, fraction_bits - exponent)),
                        exponent - fraction_bits);
    };
    double sum = cut(addend, top);
    for (int k = first; k < first + block; ++k) sum += cut(static_cast<double>(a[k]) * b[k], top);
    addend =
        to_nearest || sum == 0 ? static_cast<float>(sum) : toward_zero(cut(sum, std::ilogb(sum)));
  }
  return addend;
}

const std::array<MatrixUnit, 5>& matrix_units() {
  using enum LaneLayout;
  static const std::array<MatrixUnit, 5> units{{
      {"hopper", "sm_90", Fp8::ocp, hopper, mma, {32, 32, 13}, {8, 8, 25}},
      {"cdna2", "gfx90a", Fp8::none, cdna2},
      {"cdna3", "gfx942", Fp8::fnuz, cdna3, mma, {32, 16, 24, true}, {8, 4, 24, true}},
      {"rdna3", "gfx1100", Fp8::none, rdna3, wmma_gfx11},
      {"rdna4", "gfx1201", Fp8::ocp, rdna4, wmma_gfx12, {16, 8, 24, true}},
  }};
  return units;
}

ULPWISE_VECTORISED void chain_fmas(Matrix& d, const Matrix& a, const Matrix& b) {
  Matrix sum = d;
  for (int k = 0; k < n; ++k) {
    for (int i = 0; i < n; ++i) {
      ULPWISE_ALONG_ROW
      for (int j = 0; j < n; ++j) sum[i][j] = std::fma(a[i][k], b[k][j], sum[i][j]);
    }
  }
  d = sum;
}

}  // namespace ulpwise::device::host
