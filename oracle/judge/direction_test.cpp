#include "oracle/judge/direction_test.hpp"

#include "oracle/numbers/row_math.hpp"

namespace ulpwise {
namespace {

// The lanes are of first order, and a sound kernel is also biased in second order: by the square of
// an error, where its sigma is the error itself. This admits a curved step whose argument is off by
// an eighth of the scale on which it bends.
constexpr double second_order_share = 1. / 16;

// Sums over the elements, each weighted by the inverse of its variance.
struct Projections {
  explicit Projections(std::int64_t directions, std::int64_t lanes)
      : of_errors(directions),
        of_roundings(directions),
        of_ulps(directions),
        of_lanes(directions, lanes, 0),
        of_directions(directions, directions, 0) {}

  double elements = 0, squared_errors = 0;
  std::vector<double> of_errors, of_roundings, of_ulps;
  Matrix of_lanes, of_directions;

  void add(const Tangents& part, const Tensor& got, const Format& format) {
    const std::int64_t count = std::ssize(part.indices), directions = part.along.columns();
    const Matrix weighted(directions, count, 0);
    for (std::int64_t i = 0; i < count; ++i) {
      const double exact = part.exact[i], error = got.at(part.indices[i]) - exact;
      const double ulp = format.ulp(exact), rounding = ulp * ulp / 12;
      const double variance =
          squared_norm(part.drawn.row(i)) / static_cast<double>(part.drawn.columns()) + rounding;
      const bool tells = std::isfinite(error * variance) && std::abs(exact) >= format.min_normal &&
                         std::abs(exact) < format.max_finite / 2 && variance > 0;
      if (!tells) continue;
      elements += 1;
      squared_errors += error * error / variance;
      for (std::int64_t j = 0; j < directions; ++j) {
        const double weight = weighted(j, i) = part.along(i, j) / variance;
        of_errors[j] += weight * error;
        of_roundings[j] += weight * weight * rounding;
        of_ulps[j] += std::abs(weight) * ulp;
      }
    }
    multiply(weighted, part.drawn, of_lanes, Product::add);
    multiply(weighted, part.along, of_directions, Product::add);
  }
};

}  // namespace

void test_directions(const DirectionSample& sample, const Tensor& got, const OutputCast& cast,
                     OutputFindings& findings) {
  // Narrower types round small values away, and so are biased along any direction.
  if (cast.format.is_integer() || cast.format.bits() < 16) return;
  std::optional<Projections> sums;
  for (const Tangents& part : sample.parts) {
    if (part.output != findings.name || part.indices.empty()) continue;
    if (!sums) sums.emplace(part.along.columns(), part.drawn.columns());
    sums->add(part, got, cast.format);
  }
  double most_explained = 0;
  for (std::int64_t j = 0; sums && j < std::ssize(sample.names); ++j) {
    const double length = sums->of_directions(j, j), error = sums->of_errors[j];
    if (!(length > 0) || std::isinf(length)) continue;
    const auto lanes = sums->of_lanes.row(j);
    const double spread =
        std::sqrt(squared_norm(lanes) / static_cast<double>(lanes.size()) + sums->of_roundings[j]);
    // A gain along any one direction shows along this one, as far as the two are parallel.
    double shown = length;
    for (std::int64_t other = 0; other < std::ssize(sample.names); ++other) {
      if (sample.may_be_scaled[other])
        shown = std::max(shown, std::abs(sums->of_directions(j, other)));
    }
    const double of_gain = sample.admitted_gain * shown;
    const double of_second_order = second_order_share * std::sqrt(length * sums->elements);
    const double limit = in_quadrature(sample.spreads * spread, of_gain) + of_second_order +
                         (cast.may_truncate ? sums->of_ulps[j] : 0);
    findings.direction_used = std::max(findings.direction_used, std::abs(error) / limit);
    const double explained = error * error / length;
    const bool leaves_rounding = sums->squared_errors - explained < sums->elements;
    if (std::abs(error) <= limit || explained <= most_explained || !leaves_rounding) continue;
    most_explained = explained;
    findings.direction = sample.names[j];
    findings.direction_gain = error / length;
  }
}

}  // namespace ulpwise
