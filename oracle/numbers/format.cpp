#include "oracle/numbers/format.hpp"

#include <array>
#include <bit>

#include "oracle/problem/text.hpp"

namespace ulpwise {
namespace {

constexpr Format integers_of(int bits, Integers kind) {
  const int fraction_bits = bits - (kind == Integers::with_sign ? 2 : 1);
  return {1, fraction_bits, 1 - fraction_bits, Specials::none, 0, kind, false};
}

// In the order of Type.
constexpr std::array formats{
    Format{11, 52, 1023, Specials::ieee},
    Format{8, 23, 127, Specials::ieee},
    Format{8, 10, 127, Specials::ieee, 13},
    Format{5, 10, 15, Specials::ieee},
    Format{8, 7, 127, Specials::ieee},
    Format{4, 3, 7, Specials::nan_at_top},
    Format{5, 2, 15, Specials::ieee},
    Format{4, 3, 8, Specials::nan_for_minus_0},
    Format{5, 2, 16, Specials::nan_for_minus_0},
    Format{2, 3, 1, Specials::none},
    Format{3, 2, 3, Specials::none},
    Format{2, 1, 1, Specials::none},
    Format{8, 0, 127, Specials::nan_at_top},
    integers_of(1, Integers::without_sign),
    integers_of(32, Integers::with_sign),
    integers_of(64, Integers::with_sign),
    integers_of(8, Integers::without_sign),
    integers_of(8, Integers::with_sign),
    integers_of(4, Integers::with_sign),
    integers_of(4, Integers::without_sign),
};

constexpr std::uint64_t ones(int count) { return (std::uint64_t{1} << count) - 1; }

double decode_floating(const Format& format, std::uint64_t code) {
  code >>= format.padding_bits;
  const int magnitude_bits = format.exponent_bits + format.fraction_bits;
  const bool negative = !format.exponent_only && (code >> magnitude_bits & 1) != 0;
  const std::uint64_t magnitude = code & ones(magnitude_bits);
  const std::uint64_t fraction = magnitude & ones(format.fraction_bits);
  const int exponent = static_cast<int>(magnitude >> format.fraction_bits);

  if (format.specials == Specials::ieee && exponent == ones(format.exponent_bits)) {
    if (fraction != 0) return not_a_number;
    return negative ? -infinity : infinity;
  }
  if (format.specials == Specials::nan_at_top && magnitude == ones(magnitude_bits)) {
    return not_a_number;
  }
  if (format.specials == Specials::nan_for_minus_0 && negative && magnitude == 0) {
    return not_a_number;
  }
  const std::uint64_t as_fp64 = static_cast<std::uint64_t>(exponent - format.bias + 1023) << 52 |
                                fraction << (52 - format.fraction_bits);
  const bool subnormal = exponent == 0 && !format.exponent_only;
  const double value = subnormal ? fraction * format.min_positive : std::bit_cast<double>(as_fp64);
  return negative ? -value : value;
}

// Requires a value that the format holds.
std::uint64_t encode_floating(const Format& format, double value) {
  const int magnitude_bits = format.exponent_bits + format.fraction_bits;
  const std::uint64_t sign_bit = std::uint64_t{1} << magnitude_bits;
  const std::uint64_t top_exponent = ones(format.exponent_bits) << format.fraction_bits;
  if (std::isnan(value)) {
    if (format.specials == Specials::nan_for_minus_0) return sign_bit;
    if (format.specials == Specials::nan_at_top) return ones(magnitude_bits);
    return top_exponent | std::uint64_t{1} << (format.fraction_bits - 1);
  }
  const std::uint64_t sign = std::signbit(value) ? sign_bit : 0;
  if (std::isinf(value)) return sign | top_exponent;
  const double size = std::abs(value);
  if (size < format.min_normal)
    return sign | static_cast<std::uint64_t>(size / format.min_positive);
  const std::uint64_t rebiased =
      std::bit_cast<std::uint64_t>(size) - (static_cast<std::uint64_t>(1023 - format.bias) << 52);
  return sign | rebiased >> (52 - format.fraction_bits);
}

std::uint64_t encode_whole(Type type, double value, double lowest, double past_highest) {
  if (value != std::trunc(value) || value < lowest || value >= past_highest) {
    refuse("{} does not fit in {}", value, name_of(type));
  }
  return static_cast<std::uint64_t>(static_cast<std::int64_t>(value));
}

}  // namespace

const Format& format_of(Type type) { return formats.at(static_cast<std::size_t>(type)); }

bool is_floating(Type type) { return !format_of(type).is_integer(); }

double decode(Type type, std::uint64_t code) {
  switch (type) {
    case Type::fp64: return std::bit_cast<double>(code);
    case Type::fp32: return std::bit_cast<float>(static_cast<std::uint32_t>(code));
    case Type::boolean: return (code & 0xff) != 0 ? 1 : 0;
    case Type::uint8: return static_cast<std::uint8_t>(code);
    case Type::int8: return static_cast<std::int8_t>(code);
    case Type::int4: return static_cast<int>((code & 0xf) ^ 8) - 8;
    case Type::uint4: return static_cast<double>(code & 0xf);
    case Type::int32: return static_cast<std::int32_t>(code);
    case Type::int64: return static_cast<double>(static_cast<std::int64_t>(code));
    default: return decode_floating(format_of(type), code);
  }
}

std::uint64_t encode(Type type, double value, Conversion conversion) {
  switch (type) {
    case Type::boolean: return value != 0 ? 1 : 0;
    case Type::uint8: return encode_whole(type, value, 0, 0x1p8);
    case Type::int8: return encode_whole(type, value, -0x1p7, 0x1p7) & ones(8);
    case Type::int4: return encode_whole(type, value, -8, 8) & ones(4);
    case Type::uint4: return encode_whole(type, value, 0, 16);
    case Type::int32: return encode_whole(type, value, -0x1p31, 0x1p31) & ones(32);
    case Type::int64: return encode_whole(type, value, -0x1p63, 0x1p63);
    default: break;
  }
  const Format& format = format_of(type);
  return encode_floating(format, format.round(value, conversion)) << format.padding_bits;
}

double round_to(Type type, double value, Conversion conversion) {
  if (is_floating(type)) return format_of(type).round(value, conversion);
  return decode(type, encode(type, value));
}

}  // namespace ulpwise
