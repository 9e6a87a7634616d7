#include "oracle/numbers/correct_rounding.hpp"

#include "oracle/numbers/interval.hpp"

namespace ulpwise {
namespace {

bool same_bits(double left, double right) {
  return std::bit_cast<std::uint64_t>(left) == std::bit_cast<std::uint64_t>(right);
}

// log2 of the format's spacing at x, as if it had no largest value.
mpfr_exp_t step_exponent(const Real& x, const Format& format) {
  const mpfr_exp_t binade = mpfr_cmp_d(x, 0) == 0 ? format.min_exponent : mpfr_get_exp(x) - 1;
  return std::max<mpfr_exp_t>(binade, format.min_exponent) - format.fraction_bits;
}

Real nearest(Real x, const Format& format) {
  if (mpfr_cmp_d(x, 0) == 0) mpfr_set_zero(x, 1);
  const mpfr_exp_t step = step_exponent(x, format);
  mpfr_div_2si(x, x, step, MPFR_RNDN);
  mpfr_rint(x, x, MPFR_RNDN);
  mpfr_mul_2si(x, x, step, MPFR_RNDN);
  return x;
}

// The point at which rounding changes from `below` to `above`, if there is only one.
std::optional<Interval> boundary_between(const Real& below, const Real& above,
                                         const Format& format) {
  Interval span(0, mpfr_get_prec(below));
  span.low = below;
  span.high = above;
  Interval middle = span;
  mpfr_add(middle.low, below, above, MPFR_RNDN);
  mpfr_div_2si(middle.low, middle.low, 1, MPFR_RNDN);
  middle.high = middle.low;
  mpfr_sub(span.high, above, below, MPFR_RNDU);
  const bool two_zeros = mpfr_equal_p(below, above) != 0;
  if (two_zeros || mpfr_cmp_si_2exp(span.high, 1, step_exponent(middle.low, format)) == 0)
    return middle;
  return std::nullopt;
}

}  // namespace

std::optional<double> correctly_rounded(Bounded x, const Format& format, bool saturate) {
  const auto round = [&](double value) { return format.round(value, {.saturate = saturate}); };
  if (x.radius == 0) return round(x.value == 0 ? 0 : x.value);
  if (!std::isfinite(x.value) || !std::isfinite(x.radius)) return std::nullopt;
  // Nearly always, the value is plainly nearer to its rounding than to a tie.
  const double rounded = round(x.value);
  const double half_step = format.ulp(x.value) / 2;
  if (rounded != 0 && std::abs(rounded - x.value) + 4 * x.radius < half_step * (1 - 0x1p-20))
    return rounded;

  const double low = std::nextafter(x.value - x.safe_radius(), -infinity);
  const double high = std::nextafter(x.value + x.safe_radius(), infinity);
  // A format without infinities overflows to the same NaN at both ends.
  if (std::isnan(round(low)) && low < 0 && high > 0) return std::nullopt;
  return same_bits(round(low), round(high)) ? std::optional(round(low)) : std::nullopt;
}

std::optional<double> correctly_rounded(const Precise& x, const Format& format, bool saturate) {
  const auto finish = [&](const Real& value) {
    return format.round(mpfr_get_d(value, MPFR_RNDN), {.saturate = saturate});
  };
  const Interval value = x.value();
  const bool last_try = value.bits() >= max_precision_bits;
  if (value.is_nan()) return format.round(not_a_number);
  if (!value.is_finite()) {
    return value.is_point() ? std::optional(finish(value.low)) : std::nullopt;
  }
  const Real below = nearest(value.low, format);
  const Real above = nearest(value.high, format);
  if (same_bits(mpfr_get_d(below, MPFR_RNDN), mpfr_get_d(above, MPFR_RNDN))) return finish(below);

  const std::optional<Interval> boundary = boundary_between(below, above, format);
  if (!boundary) return std::nullopt;
  const Interval beyond = (x.head - *boundary) + x.tail;
  if (beyond.is_positive()) return finish(above);
  if (beyond.is_negative()) return finish(below);
  if (beyond.is(0) || last_try) return finish(nearest(boundary->low, format));
  return std::nullopt;
}

std::optional<Settled> settled(const Precise& x, double tolerance) {
  Interval value = x.value();
  if (value.is_nan()) return Settled{not_a_number};
  const double high = mpfr_get_d(value.low, MPFR_RNDN);
  if (!std::isfinite(high)) {
    return high == mpfr_get_d(value.high, MPFR_RNDN) ? std::optional(Settled{high}) : std::nullopt;
  }
  if (value.width() > std::max({tolerance, std::abs(high) * 0x1p-100, 0x1p-1074}))
    return std::nullopt;
  mpfr_sub_d(value.low, value.low, high, MPFR_RNDN);
  return Settled{high, mpfr_get_d(value.low, MPFR_RNDN)};
}

}  // namespace ulpwise
