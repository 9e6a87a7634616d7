#include <gtest/gtest.h>

#include "oracle/numbers/format.hpp"
#include "oracle/numbers/load.hpp"
#include "tests/support/plain_oracle.hpp"
#include "tests/support/tensors.hpp"

namespace ulpwise {
namespace {

using enum Type;

double expected(Type type, double x, Conversion conversion) {
  const double rounded = plain::rounded(x, type, conversion.rounding);
  if (std::isfinite(rounded)) return rounded;
  const Specials specials = format_of(type).specials;
  const bool clamps = conversion.saturate || specials == Specials::none ||
                      conversion.rounding == Rounding::toward_zero;
  return clamps                       ? std::copysign(plain::largest_of(type), x)
         : specials == Specials::ieee ? rounded
                                      : not_a_number;
}

void expect_same_rounding(Type type, double x) {
  for (const Rounding rounding : {Rounding::nearest_even, Rounding::toward_zero}) {
    for (const bool saturate : {false, true}) {
      const double got = decode(type, encode(type, x, {rounding, saturate})),
                   wanted = expected(type, x, {rounding, saturate});
      if (got != wanted && !(std::isnan(got) && std::isnan(wanted)))
        FAIL() << name_of(type) << " " << x << " " << got << " " << wanted;
    }
  }
}

// Every value, every tie, and the doubles on either side of both, where rounding twice would show.
TEST(Formats, EveryCodeAndTieOfTheNarrowOnesRoundsAsMpfrDoes) {
  plain::Big::bits = 64;
  for (const Type type : {fp16, bf16, e4m3, e5m2, e4m3fnuz, e5m2fnuz, e2m3, e3m2, e2m1, e8m0}) {
    const Format& format = format_of(type);
    EXPECT_EQ(format.max_finite, plain::largest_of(type));
    for (std::uint64_t code = 0; code < 1U << format.bits(); ++code) {
      const double value = decode(type, code);
      if (std::isnan(value)) continue;
      ASSERT_EQ(encode(type, value), code);
      if (std::isinf(value)) continue;
      for (const double x : {value, value + std::copysign(format.ulp(value) / 2, value)}) {
        for (const double toward : {x, infinity, -infinity}) {
          if (type != e8m0 || code > 0) expect_same_rounding(type, std::nextafter(x, toward));
        }
      }
    }
  }
  plain::Big::bits = 1024;
}

TEST(Formats, TheWideOnesRoundAsMpfrDoesOnRandomValues) {
  Random random(0);
  for (int i = 0; i < 20000; ++i) {
    const double x =
        std::ldexp(std::round(random.normal() * random.among({0x1p11, 0x1p24, 0x1p50})),
                   random.below(340) - 200);
    for (const Type type : {fp32, tf32, fp64}) expect_same_rounding(type, x);
  }
}

TEST(Formats, TheVectorisedLoadAgreesOnEveryCode) {
  for (int each = 0; each <= static_cast<int>(uint4); ++each) {
    const auto type = static_cast<Type>(each);
    if (bytes_per_element(type) > 2) continue;
    const Tensor codes(type, {std::int64_t{1} << (8 * bytes_per_element(type))});
    for (int code = 0; code < codes.size(); ++code) codes.set_code(code, code);
    std::vector<double> values(codes.size());
    load(codes, 0, 1, values);
    for (int code = 0; code < codes.size(); ++code) {
      const double got = values[code], exact = decode(type, code);
      ASSERT_TRUE(std::isnan(exact) ? std::isnan(got)
                                    : got == exact && std::signbit(got) == std::signbit(exact))
          << name_of(type) << " " << code;
    }
  }
}

}  // namespace
}  // namespace ulpwise
