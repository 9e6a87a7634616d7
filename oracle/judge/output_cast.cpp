#include "oracle/judge/output_cast.hpp"

namespace ulpwise {

bool OutputCast::gives(double got, double exact) const {
  // Conversions give 0 for NaN, and clamps before them either end of the range.
  if (format.is_integer() && std::isnan(exact))
    return got == 0 || got == format.lowest() || got == format.max_finite;
  const auto matches = [&](Rounding rounding) {
    const double wanted = format.round(exact, {rounding, saturates});
    return got == wanted || (std::isnan(got) && std::isnan(wanted));
  };
  // Either side of a tie is half an ulp off, so this matters only where the arithmetic is exact.
  if (may_round_ties_away && std::abs(got) > std::abs(exact) &&
      std::abs(got - exact) == format.ulp(exact) / 2)
    return true;
  return matches(Rounding::nearest_even) || (may_truncate && matches(Rounding::toward_zero)) ||
         (may_flush && !format.is_integer() && got == 0 && std::abs(exact) < format.min_normal);
}

double OutputCast::inner_error(double got, Settled exact) const {
  if (!std::isfinite(exact.high)) return gives(got, exact.high) ? 0 : infinity;
  if (format.is_integer()) {
    const double above = (exact.high - got) + exact.low;
    if (got == (above > 0 ? format.max_finite : format.lowest())) return 0;
    const bool may_be_cut = may_truncate && above * got >= 0;
    return std::max(0.0, std::abs(above) - (may_be_cut ? 1 : 0.5));
  }

  // Some formats overflow to NaN, and neither that nor zero says on which side the value was.
  const bool unsigned_result = got == 0 || std::isnan(got);
  const double sign = std::copysign(1.0, unsigned_result ? exact.high : got);
  const double size = std::isfinite(got) ? std::abs(got) : format.max_finite;
  const double excess = (sign * exact.high - size) + sign * exact.low;
  const double gap_above = format.ulp(size);

  if (!std::isfinite(got)) {
    const double overflow = format.round(infinity, {.saturate = saturates});
    const bool is_overflow = std::isnan(got) ? std::isnan(overflow) : std::isinf(overflow);
    return is_overflow ? std::max(0.0, gap_above / 2 - excess) : infinity;
  }
  if (excess < 0) return std::max(0.0, -excess - format.ulp(size * (1 - 0x1p-53)) / 2);
  if (size == format.max_finite &&
      (saturates || may_truncate || format.specials == Specials::none)) {
    return 0;
  }
  if (size == 0 && may_flush) return std::max(0.0, excess - format.min_normal);
  return std::max(0.0, excess - (may_truncate ? gap_above : gap_above / 2));
}

}  // namespace ulpwise
