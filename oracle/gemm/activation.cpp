#include "oracle/gemm/activation.hpp"

#include <numbers>

#include "oracle/numbers/row_math.hpp"
#include "oracle/problem/text.hpp"
#include "oracle/problem/vocabulary.hpp"
#include "oracle/vectorised.hpp"

namespace ulpwise {
namespace {

constexpr double root_two_over_pi = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
constexpr double tanh_cubic = 0.044715;
// Every activation's slope is below this.
constexpr double steepest = 1.13;

// The tanh form is x (1 + tanh z) / 2 = x sigmoid(2 z), for this z.
double tanh_argument(double x) { return root_two_over_pi * x * (1 + tanh_cubic * x * x); }
double tanh_argument_slope(double x) { return root_two_over_pi * (1 + 3 * tanh_cubic * x * x); }

// `roundings` of the argument y move the result by that many times |y|, relatively, at most.
Bounded sigmoid(double y, double roundings) {
  const Bounded result =
      with_roundings(1 / (1 + std::exp(-y)), 12 + roundings * std::clamp(-y, 1., 800.));
  return {result.value, result.radius + (y < -700 ? 0x1p-1000 : 0)};
}

}  // namespace

Activation::Activation(const Problem& problem)
    : keeps_nan_(problem.text("activation_nan") == "keep") {
  const auto names =
      split(entry_named(vocabulary_of("gemm").keys, "activation", "key").choices, " ");
  kind_ = static_cast<Kind>(std::find(names.begin(), names.end(), problem.text("activation")) -
                            names.begin());
  if (kind_ == Kind::relu) low_ = 0;
  if (kind_ != Kind::clamp) return;
  if (problem.has("clamp_min")) low_ = problem.number("clamp_min");
  if (problem.has("clamp_max")) high_ = problem.number("clamp_max");
  if (!(low_ <= high_)) refuse("clamp_min={} is not below clamp_max={}", low_, high_);
}

Bounded Activation::gate(double x) const {
  if (is_tanh_form()) return sigmoid(2 * tanh_argument(x), 10);
  if (kind_ == Kind::silu || kind_ == Kind::sigmoid) return sigmoid(x, 0);
  const double below = std::clamp(-x, 0., 40.);
  return with_roundings(std::erfc(-x / std::numbers::sqrt2) / 2, 16 + 3 * below * below);
}

Bounded Activation::gradient_slope(double e) const {
  if (kind_ == Kind::drelu) return {e > 0 ? 1. : 0.};
  if (std::abs(e) > 1e3) return {e > 0 ? 1. : 0., fp64_underflow};
  const Bounded density =
      is_tanh_form() ? gate(e) * gate(-e) * with_roundings(2 * tanh_argument_slope(e), 10)
                     : with_roundings(std::exp(-e * e / 2) * root_two_over_pi / 2, 16 + e * e);
  return gate(e) + Bounded{e} * density;
}

Bounded Activation::value(Bounded t, double e) const {
  if (kind_ == Kind::none) return t;
  if (is_gradient()) return kind_ == Kind::drelu && !(e > 0) ? Bounded{} : t * gradient_slope(e);
  if (std::isinf(t.radius)) return t;
  if (kind_ == Kind::relu || kind_ == Kind::clamp) {
    if (std::isnan(t.value)) return {keeps_nan_ ? t.value : low_};
    const bool beyond = t.value + 2 * t.radius < low_ || t.value - 2 * t.radius > high_;
    return {std::clamp(t.value, low_, high_), beyond ? 0 : t.radius};
  }
  if (!std::isfinite(t.value)) {
    // As the formulas give it: -inf times a gate of 0 is NaN.
    return {(kind_ == Kind::sigmoid ? 1 : t.value) * gate(t.value).value};
  }
  Bounded result = kind_ == Kind::sigmoid ? gate(t.value) : Bounded{t.value} * gate(t.value);
  if (t.radius > 0) result.radius += t.radius * steepest_slope(t.value, t.radius) + fp64_underflow;
  return result;
}

int Activation::sign(Bounded t) const {
  if (!std::isfinite(t.value) || !(t.value < -2 * t.radius)) return 0;
  if (kind_ == Kind::sigmoid) return 1;
  return kind_ == Kind::gelu_tanh || kind_ == Kind::gelu_erf || kind_ == Kind::silu ? -1 : 0;
}

// Below -3 the slopes fall with x, and stay under (1 + |x|)^3 times the gate.
double Activation::steepest_slope(double t, double reach) const {
  const double nearest = t + reach;
  if (kind_ == Kind::sigmoid) return std::min(0.25, std::exp(reach - std::abs(t)));
  if (!(nearest < -3)) return steepest;
  const double size = 1 - std::max(nearest, -1e3);
  return std::min(steepest, gate(nearest).value * size * size * size);
}

// Kernels form the gate as (1 + tanh z) / 2 or (1 + erf z) / 2, so its error is absolute. A sigmoid
// may be taken through tanh too, or through exp2 and a reciprocal.
double Activation::own_error(double t, const Arithmetic& arithmetic) const {
  const double u = arithmetic.u();
  const bool erf_form = kind_ == Kind::gelu_erf;
  const double z = is_tanh_form() ? tanh_argument(t) : t / 2;
  const double of_gate = (erf_form ? 8 * u : arithmetic.tanh_error(z) / 2) + 8 * u;
  return kind_ == Kind::sigmoid ? of_gate : std::abs(t) * of_gate + arithmetic.compute.min_positive;
}

Budget Activation::budget(const Budget& of_t, double t, double e,
                          const Arithmetic& arithmetic) const {
  if (kind_ == Kind::none || !std::isfinite(t)) return of_t;
  const double reach = of_t.limit(most_sigmas);
  if (kind_ == Kind::drelu) return e > 0 ? of_t : Budget{};
  if (is_gradient()) {
    // sech^2 z = 1 - tanh^2 z doubles tanh's error. Libraries give the constants to six digits.
    const double z = tanh_argument(e);
    const double through_density = std::abs(z) < 10 ? std::abs(e) * tanh_argument_slope(e) : 0;
    const double of_tanh = is_tanh_form() ? arithmetic.tanh_error(z) * (0.5 + through_density) : 0;
    return of_t.scaled(gradient_slope(e).value)
        .add(at_most("activation", (std::abs(t) + reach) * (of_tanh + 32 * arithmetic.u())));
  }
  if (kind_ == Kind::relu || kind_ == Kind::clamp) {
    Budget result = t + reach < low_ || t - reach > high_ ? Budget{} : of_t;
    for (const double bound : {low_, high_}) {
      const double moved = std::abs(arithmetic.compute.round(bound) - bound);
      const bool reached = std::abs(std::clamp(t, low_, high_) - bound) <= reach + moved;
      if (std::isfinite(moved) && reached) result.add(at_most("activation", moved));
    }
    return result;
  }
  if (t == 0 && reach == 0 && kind_ != Kind::sigmoid) return {};
  return of_t.scaled(steepest_slope(t, reach)).add(at_most("activation", own_error(t, arithmetic)));
}

ULPWISE_VECTORISED void Activation::estimate_clamp(RowEstimates row) const {
  const double low = low_, high = high_;
#pragma omp simd
  for (std::size_t j = 0; j < row.value.size(); ++j) {
    const double t = row.value[j], radius = row.radius[j];
    const double clamped = t < low ? low : t > high ? high : t;
    row.value[j] = clamped;
    row.radius[j] = std::abs(t - clamped) > 2 * radius ? 0 : radius;
    row.floor[j] = t == clamped ? row.floor[j] : 0;
  }
}

// For the gated forms. A sigmoid's budget passes on at least 0.13 of t's while |t| is under 2.
ULPWISE_VECTORISED void Activation::estimate_floors(RowEstimates row,
                                                    const Arithmetic& arithmetic) const {
  const Activation self = *this;
  const Arithmetic own = arithmetic;
  const bool alone = kind_ == Kind::sigmoid;
  const double slope = alone ? 0.13 : steepest, low = alone ? -2 : -3, high = alone ? 2 : infinity;
#pragma omp simd
  for (std::size_t j = 0; j < row.value.size(); ++j) {
    const double t = row.value[j];
    const double carried = ((t > low) & (t < high)) ? slope * row.floor[j] : 0;
    row.floor[j] = carried + (t != 0 ? 0.66 * self.own_error(t, own) : 0);
  }
}

// As value() does it, with the slope bounded from the gate at t itself. While the radius times
// (1 + |t|)^2 is small, the gate changes by far less than the factor of 2.
ULPWISE_VECTORISED void Activation::estimate_sigmoid(RowEstimates row) const {
  const double linear = is_tanh_form() ? 2 * root_two_over_pi : 1;
  const double cubic = is_tanh_form() ? tanh_cubic : 0;
  const double of_t = kind_ == Kind::sigmoid ? 0 : 1;
  const auto argument = [=](double t) { return std::abs(linear * t * (1 + cubic * t * t)); };
  std::vector<double> tails(row.value.size());
#pragma omp simd
  for (std::size_t j = 0; j < tails.size(); ++j) tails[j] = -argument(row.value[j]);
  exponentiate(tails, 0);
#pragma omp simd
  for (std::size_t j = 0; j < tails.size(); ++j) {
    const double t = row.value[j], size = 1 + std::abs(t), y = argument(t);
    const double gate = (t < 0 ? tails[j] : 1) / (1 + tails[j]);
    const double most = gate + 0x1p-900;
    const double factor = of_t * t + (1 - of_t);
    const double in_tail = 2 * size * size * size * most;
    const bool is_far_down = (t < -4) & (row.radius[j] * size * size < 0.01) & (in_tail < steepest);
    const double roundings = 30 + (t < 0 ? 10 * (y < 800 ? y : 800) : 0);
    row.value[j] = factor * gate;
    row.radius[j] = row.radius[j] * (is_far_down ? in_tail : steepest) +
                    (std::abs(factor) * most * roundings * fp64_roundoff + 0x1p-1000 * size);
  }
}

void Activation::estimate(RowEstimates row, std::span<const double> e,
                          const Arithmetic& arithmetic) const {
  if (kind_ == Kind::none) return;
  if (kind_ == Kind::relu || kind_ == Kind::clamp) return estimate_clamp(row);
  if (!is_gradient()) estimate_floors(row, arithmetic);
  if (!is_gradient() && kind_ != Kind::gelu_erf) return estimate_sigmoid(row);
  for (std::size_t j = 0; j < row.value.size(); ++j) {
    const double t = row.value[j];
    const Bounded result = value({t, row.radius[j]}, e[j]);
    if (is_gradient()) row.floor[j] *= t != 0 ? 0.99 * std::abs(result.value / t) : 0;
    row.value[j] = result.value;
    row.radius[j] = result.radius;
  }
}

}  // namespace ulpwise
