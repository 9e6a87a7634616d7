#include "oracle/formula/split.hpp"

#include "oracle/numbers/correct_rounding.hpp"

namespace ulpwise::engine {
namespace {

using MaybeTail = std::optional<Tail>;

// Well within MPFR's range, and far below what any number of bits could add to a head.
constexpr double deep = -1e6;

Split unsettled(const Split& like) { return {Interval::everything(like.head.bits())}; }
bool is_finite(const Split& x) {
  return x.head.is_finite() && (!x.tail || x.tail->size.is_finite());
}
bool has_sign(const Interval& x) { return x.is_positive() || x.is_negative(); }
bool is_lost(const Interval& x) { return !x.is_finite() && !x.is_point() && !x.is_nan(); }

MaybeTail unless_zero(Tail tail) { return tail.size.is(0) ? MaybeTail() : std::move(tail); }

MaybeTail scaled(const MaybeTail& x, const Interval& factor) {
  return x ? unless_zero({x->size * factor, x->depth}) : x;
}

MaybeTail added(const MaybeTail& x, const MaybeTail& y) {
  if (!x || !y) return x ? x : y;
  if (!x->depth || !y->depth) return unless_zero({x->value() + y->value()});
  if (mpfr_less_p(x->depth->low, y->depth->low) != 0) return added(y, x);
  return unless_zero({x->size + y->size * exp(*y->depth - *x->depth), x->depth});
}

Split negated(const Split& x) { return {-x.head, scaled(x.tail, x.head.constant(-1))}; }

Split divided(const Split& x, const Split& y) {
  const Interval divisor = y.value();
  if (divisor.is(0)) return x * Split{divisor.constant(infinity)};
  if (!divisor.is_nan() && (is_lost(divisor) || !has_sign(divisor))) return unsettled(x);
  if (!is_finite(x) || !is_finite(y)) return {x.value() / divisor};
  const auto over_divisor = [&](const MaybeTail& tail) {
    return tail ? MaybeTail({tail->size / divisor, tail->depth}) : tail;
  };
  if (!has_sign(y.head)) return {x.head / divisor, over_divisor(x.tail)};
  const Interval head = x.head / y.head;
  return {head, over_divisor(added(x.tail, scaled(y.tail, -head)))};
}

Split exponential(const Interval& x) {
  if (x.is(0) || !x.is_finite()) return {exp(x)};
  const bool is_deep = mpfr_cmp_d(x.high, deep) < 0;
  return {x.constant(0), is_deep ? Tail{x.constant(1), x} : Tail{exp(x)}};
}

// For log and sqrt.
bool is_in_domain_or_not(const Interval& x) { return x.is_nan() || x.is(0) || has_sign(x); }

Split logarithm(const Split& x) {
  const Interval value = x.value();
  if (!is_in_domain_or_not(value)) return unsettled(x);
  if (!x.tail || !x.head.is_positive() || !value.is_positive()) return {log(value)};
  const Interval rest = log1p(x.tail->value() / x.head);
  return rest.is_nan() ? unsettled(x) : Split{log(x.head), Tail{rest}};
}

// For f with f(-x) = ends - f(x) that falls to 0: `small` is f(|x|), and so the tail.
Split mirrored(bool is_falling_side, double ends, const Split& small) {
  return is_falling_side ? small : Split{small.head.constant(ends)} + negated(small);
}

Split logistic(const Interval& x) {
  const bool is_negative = x.is_negative();
  const Split small = exponential(is_negative ? x : -x);
  return mirrored(is_negative, 1, divided(small, small + Split{x.constant(1)}));
}

Split complementary_erf(const Interval& x) {
  if (x.is(0) || !x.is_finite()) return {erfc(x)};
  return mirrored(!x.is_negative(), 2, {x.constant(0), Tail{erfc(x.is_negative() ? -x : x)}});
}

// Their slopes are at most 1.
Split wave(int (*function)(mpfr_ptr, mpfr_srcptr, mpfr_rnd_t), const Interval& x) {
  Interval result = x;
  function(result.low, x.low, MPFR_RNDD);
  function(result.high, x.low, MPFR_RNDU);
  if (!x.is_finite()) return {result};
  mpfr_sub_d(result.low, result.low, x.width(), MPFR_RNDD);
  mpfr_add_d(result.high, result.high, x.width(), MPFR_RNDU);
  return {result};
}

// The sign of x - y, for numbers that are not NaN. What the most bits cannot part is equal.
std::optional<int> order_between(const Split& x, const Split& y) {
  if (!x.tail && !y.tail && mpfr_equal_p(x.head.low, y.head.high) != 0 && x.head.is_point() &&
      y.head.is_point()) {
    return 0;
  }
  const Interval difference = (x + negated(y)).value();
  if (has_sign(difference)) return difference.is_positive() ? 1 : -1;
  if (difference.is(0) || difference.bits() >= max_precision_bits) return 0;
  return std::nullopt;
}

Split compared(int wanted, const Split& x, const Split& y) {
  if (x.head.is_nan() || y.head.is_nan()) return {x.head.constant(0)};
  const std::optional<int> order = order_between(x, y);
  return order ? Split{x.head.constant(*order == wanted ? 1 : 0)} : unsettled(x);
}

// For a function that rises, and that MPFR rounds correctly.
Split rising(int (*function)(mpfr_ptr, mpfr_srcptr, mpfr_rnd_t), const Interval& x) {
  Interval result = x;
  function(result.low, x.low, MPFR_RNDD);
  function(result.high, x.high, MPFR_RNDU);
  return {result};
}

// What the most bits cannot part from a step is on it.
Split to_integer(bool is_floor, const Interval& x) {
  Split ends = rising(is_floor ? mpfr_rint_floor : mpfr_rint_roundeven, x);
  if (ends.head.is_point() || x.is_nan()) return ends;
  if (x.bits() < max_precision_bits) return unsettled(ends);
  const double above = mpfr_get_d(ends.head.high, MPFR_RNDN);
  return {x.constant(is_floor ? above : std::nearbyint(above - 0.5))};
}

// Away from the negative axis, an angle's extremes over a box are at its corners.
Split angle(const Interval& y, const Interval& x) {
  if (!y.is_point() && !has_sign(y) && !x.is_positive()) return unsettled({y});
  Interval result = y, corner = y;
  for (const bool is_high : {false, true}) {
    mpfr_ptr end = is_high ? result.high : result.low;
    for (int i = 0; i < 4; ++i) {
      mpfr_atan2(corner.low, i < 2 ? y.low : y.high, i % 2 == 0 ? x.low : x.high,
                 is_high ? MPFR_RNDU : MPFR_RNDD);
      if (i == 0 || (mpfr_less_p(corner.low, end) != 0) != is_high)
        mpfr_set(end, corner.low, MPFR_RNDN);
    }
  }
  return {result};
}

// Of numbers that doubles hold.
Split in_fp64(Function function, Type type, const Split& x, const Split& y) {
  if (!x.head.is_nan() && (!x.value().is_point() || !y.value().is_point())) return unsettled(x);
  const double a = mpfr_get_d(x.value().low, MPFR_RNDN), b = mpfr_get_d(y.value().low, MPFR_RNDN);
  double result = 0;
  compute({function, type, 1, {&a, &b, &a}, &result});
  return {x.head.constant(result)};
}

}  // namespace

Split operator+(const Split& x, const Split& y) {
  if (is_finite(x) && is_finite(y)) return {x.head + y.head, added(x.tail, y.tail)};
  const Interval left = x.value(), right = y.value();
  if (left.is_nan() || right.is_nan()) return {left.constant(not_a_number)};
  return is_lost(left) || is_lost(right) ? unsettled(x) : Split{left + right};
}

Split operator*(const Split& x, const Split& y) {
  if (!is_finite(x) || !is_finite(y)) return {x.value() * y.value()};
  return {x.head * y.head,
          added(x.tail ? scaled(x.tail, y.value()) : x.tail, scaled(y.tail, x.head))};
}

Split larger(const Split& x, const Split& y) {
  if (x.head.is_nan() || y.head.is_nan()) return {x.head.constant(not_a_number)};
  const std::optional<int> order = order_between(x, y);
  return !order ? Split{max(x.value(), y.value())} : *order > 0 ? x : y;
}

Split apply(Function function, Type type, const Split& x, const Split& y) {
  const Split one{x.head.constant(1)};
  if (is_lost(x.head) && !y.head.is_nan()) return unsettled(x);
  switch (function) {
    case Function::round: {
      const Precise precise{x.head, x.tail ? x.tail->value() : x.head.constant(0)};
      const std::optional<double> rounded = correctly_rounded(precise, format_of(type), false);
      return rounded ? Split{x.head.constant(*rounded)} : unsettled(x);
    }
    case Function::negate: return negated(x);
    case Function::add: return x + y;
    case Function::subtract: return x + negated(y);
    case Function::multiply: return x * y;
    case Function::divide: return divided(x, y);
    case Function::sqrt:
      return is_in_domain_or_not(x.value()) ? Split{sqrt(x.value())} : unsettled(x);
    case Function::rsqrt: return divided(one, apply(Function::sqrt, type, x, x));
    case Function::exp: return exponential(x.value());
    case Function::log: return logarithm(x);
    case Function::tanh: {
      // Near zero, 2 sigmoid(2 x) - 1 would cancel.
      const Interval value = x.value();
      if (mpfr_cmp_d(value.low, 1) < 0 && mpfr_cmp_d(value.high, -1) > 0) return {tanh(value)};
      return logistic(value * 2) * (one + one) + negated(one);
    }
    case Function::sigmoid: return logistic(x.value());
    case Function::erfc: return complementary_erf(x.value());
    case Function::sin: return wave(mpfr_sin, x.value());
    case Function::cos: return wave(mpfr_cos, x.value());
    case Function::exp2: return rising(mpfr_exp2, x.value());
    case Function::log2:
      return is_in_domain_or_not(x.value()) ? rising(mpfr_log2, x.value()) : unsettled(x);
    case Function::log1p:
      return is_in_domain_or_not((x + one).value()) ? rising(mpfr_log1p, x.value()) : unsettled(x);
    case Function::expm1: return rising(mpfr_expm1, x.value());
    case Function::floor:
    case Function::nearest: return to_integer(function == Function::floor, x.value());
    case Function::maximum: return larger(x, y);
    case Function::less: return compared(-1, x, y);
    case Function::equal: return compared(0, x, y);
    case Function::atan2: return angle(x.value(), y.value());
    case Function::code: {
      const Split rounded = apply(Function::round, type, x, x);
      return in_fp64(function, type, rounded, rounded);
    }
    case Function::decoded:
    case Function::bit_and:
    case Function::quotient: return in_fp64(function, type, x, y);
    default: return x;
  }
}

}  // namespace ulpwise::engine
