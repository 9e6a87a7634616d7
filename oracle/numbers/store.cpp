#include "oracle/numbers/store.hpp"

#include <cstring>
#include <numeric>

#include "device/vectorised.hpp"
#include "oracle/numbers/format.hpp"

namespace ulpwise {
namespace {

// Of no finite number in a format of up to 32 bits.
constexpr std::uint64_t no_code = 0xffffffff;

ULPWISE_VECTORISED void encode_certain(const Format& type, std::span<const double> values,
                                       const double* radii, std::uint64_t* codes) {
  const Format format = type;
  const std::uint64_t dropped = 52 - format.fraction_bits, sign_place = format.bits() - 1;
  const auto least_normal = std::bit_cast<std::uint64_t>(format.min_normal);
  const std::uint64_t implicit_one = std::uint64_t{1} << format.fraction_bits;
  const std::uint64_t padding = format.padding_bits;
  // Where the code of -0 is NaN, what rounds to zero is left open.
  const double below_least = format.specials == Specials::nan_for_minus_0 ? 0 : -1;
  // Adding 2^52 steps leaves fp64 no finer digit than the step.
  const auto round = [&](double size) {
    const double held = binade(size > format.min_normal ? size : format.min_normal);
    const double shift = held * (0x1p53 * format.unit_roundoff);
    return (size + shift) - shift;
  };
#pragma omp simd
  for (std::size_t j = 0; j < values.size(); ++j) {
    const double size = std::abs(values[j]);
    const double reach = radii[j] == 0 ? 0 : radii[j] * (1 + 0x1p-20) + size * 0x1p-51;
    const double rounded = round(size + reach);
    const bool certain = (round(size - reach) == rounded) & (size > reach) &
                         (rounded <= format.max_finite) & (rounded > below_least);
    const bool is_subnormal = rounded < format.min_normal;
    const auto bits =
        std::bit_cast<std::uint64_t>(rounded + (is_subnormal ? format.min_normal : 0));
    const std::uint64_t magnitude =
        ((bits - least_normal) >> dropped) + (is_subnormal ? 0 : implicit_one);
    const std::uint64_t sign = std::bit_cast<std::uint64_t>(values[j]) >> 63 << sign_place;
    const bool is_zero = (size == 0) & (radii[j] == 0);
    codes[j] = certain ? (sign | magnitude) << padding : is_zero ? 0 : no_code;
  }
}

template <typename Code>
void write_codes(std::span<const std::uint64_t> codes, std::byte* start, std::int64_t stride,
                 std::vector<std::int64_t>& open) {
  for (std::int64_t j = 0; j < std::ssize(codes); ++j) {
    const auto code = static_cast<Code>(codes[j]);
    std::memcpy(start + j * stride * std::int64_t{sizeof code}, &code, sizeof code);
    if (codes[j] == no_code) open.push_back(j);
  }
}

}  // namespace

std::vector<std::int64_t> store_certain(const Tensor& tensor, std::int64_t offset,
                                        std::int64_t stride, std::span<const double> values,
                                        std::span<const double> radii) {
  std::vector<std::int64_t> open;
  const auto bytes = static_cast<std::int64_t>(bytes_per_element(tensor.type()));
  if (!is_floating(tensor.type()) || bytes > 4 || format_of(tensor.type()).exponent_only) {
    open.resize(values.size());
    std::iota(open.begin(), open.end(), 0);
    return open;
  }
  std::vector<std::uint64_t> codes(values.size());
  encode_certain(format_of(tensor.type()), values, radii.data(), codes.data());
  const auto write = bytes == 4   ? write_codes<std::uint32_t>
                     : bytes == 2 ? write_codes<std::uint16_t>
                                  : write_codes<std::uint8_t>;
  write(codes, tensor.data() + offset * bytes, stride, open);
  return open;
}

}  // namespace ulpwise
