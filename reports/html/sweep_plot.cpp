#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "reports/formats.hpp"
#include "reports/html/figures.hpp"

namespace ulpwise {
namespace {

constexpr double width = 760, left = 70, right = width - 20, top = 36, bottom = 290;
constexpr double strip_height = 34;

// Okabe and Ito's palette.
constexpr std::array colours{"#0072b2", "#009e73", "#d55e00", "#cc79a7", "#e69f00", "#56b4e9"};
constexpr std::array dashes{"none", "7 3", "2 2", "9 3 2 3", "1 4", "12 4"};

// Logarithmic, unless a value is not positive.
class Axis {
 public:
  Axis(std::vector<double> values, double from, double to) : from_(from), to_(to) {
    if (values.empty()) values = {1e-3};
    const auto [low, high] = std::minmax_element(values.begin(), values.end());
    logarithmic_ = *low > 0;
    low_ = warped(*low);
    high_ = warped(*high);
    const double margin = high_ > low_ ? (high_ - low_) / 40 : 0.5;
    low_ -= margin;
    high_ += margin;
  }

  double at(double value) const {
    return from_ + (to_ - from_) * (warped(value) - low_) / (high_ - low_);
  }

  std::vector<double> ticks() const {
    std::vector<double> all;
    const double span = high_ - low_;
    if (logarithmic_ && span > 1.5) {
      const double step = std::ceil(span / 9);
      for (int i = 0; (std::ceil(low_ / step) + i) * step <= high_; ++i) {
        all.push_back(std::pow(10, (std::ceil(low_ / step) + i) * step));
      }
      return all;
    }
    for (int i = 0; i < 5; ++i) {
      const double place = low_ + span * (i + 0.5) / 5;
      all.push_back(logarithmic_ ? std::pow(10, place) : place);
    }
    return all;
  }

 private:
  double warped(double value) const { return logarithmic_ ? std::log10(value) : value; }

  double from_, to_, low_ = 0, high_ = 1;
  bool logarithmic_ = true;
};

bool is_drawable(double figure) { return figure > 0 && std::isfinite(figure); }

std::string marker(Outcome outcome, double x, double y, std::string_view colour) {
  if (outcome == Outcome::pass)
    return fmt::format(R"(<circle cx="{:.1f}" cy="{:.1f}" r="2.5" fill="{}"/>)", x, y, colour);
  if (went_wrong(outcome)) {
    return fmt::format(R"(<path d="M{:.1f} {:.1f}l8 8m0-8l-8 8" stroke="{}" stroke-width="2"/>)",
                       x - 4, y - 4, colour);
  }
  return fmt::format(
      R"(<rect x="{:.1f}" y="{:.1f}" width="6" height="6" fill="none" stroke="{}"/>)", x - 3, y - 3,
      colour);
}

std::string line_through(const Curve& curve, double CurvePoint::*figure, const Axis& x,
                         const Axis& y, std::string_view style) {
  std::string path;
  bool joined = false;
  for (const CurvePoint& point : curve.points) {
    if (is_drawable(point.*figure))
      path += fmt::format("{}{:.1f} {:.1f}", joined ? 'L' : 'M', x.at(point.value),
                          y.at(point.*figure));
    joined = is_drawable(point.*figure);
  }
  return fmt::format(R"(<path d="{}" fill="none" {}/>)", path, style);
}

std::string label(double x, double y, std::string_view anchor, std::string_view text) {
  return fmt::format(R"(<text x="{:.1f}" y="{:.1f}" text-anchor="{}">{}</text>)", x, y, anchor,
                     markup_escaped(text));
}

std::string grid(const Axis& x, const Axis& y, const Curve& first) {
  std::string svg;
  for (const double tick : x.ticks()) {
    svg += fmt::format(R"(<path d="M{:.1f} {}V{}" stroke="#ddd"/>)", x.at(tick), top, bottom);
    svg += label(x.at(tick), bottom + 15, "middle", fmt::format("{:.3g}", tick));
  }
  for (const double tick : y.ticks()) {
    svg += fmt::format(R"(<path d="M{} {:.1f}H{}" stroke="#ddd"/>)", left, y.at(tick), right);
    svg += label(left - 6, y.at(tick) + 4, "end", fmt::format("{:.2g}", tick));
  }
  svg += fmt::format(R"(<path d="M{} {}V{}H{}" fill="none" stroke="#444"/>)", left, top, bottom,
                     right);
  return svg + label((left + right) / 2, bottom + 31, "middle", first.key) +
         label(left, 14, "start", "Relative rms error, " + first.series) +
         label(
             left, 29, "start",
             "thick grey: budget    \u25cf pass    \u2715 fail    \u25a1 declined or inconclusive");
}

}  // namespace

std::string sweep_plot(std::span<const Curve> curves) {
  std::vector<double> values, figures;
  for (const Curve& curve : curves) {
    for (const CurvePoint& point : curve.points) {
      values.push_back(point.value);
      for (const double figure : {point.error, point.budget}) {
        if (is_drawable(figure)) figures.push_back(figure);
      }
    }
  }
  const Axis x(values, left, right), y(figures, bottom, top);
  std::string svg = grid(x, y, curves.front());
  for (const Curve& curve : curves)
    svg += line_through(curve, &CurvePoint::budget, x, y, R"(stroke="#aaa" stroke-width="5")");

  // Under the plot, each kernel has a strip with its verdict at every point, drawable or not.
  double strip = bottom + 50;
  for (std::size_t i = 0; i < curves.size(); ++i, strip += strip_height) {
    const char* colour = colours[i % colours.size()];
    const std::string style = fmt::format(R"(stroke="{}" stroke-width="1.6" stroke-dasharray="{}")",
                                          colour, dashes[i % dashes.size()]);
    svg += line_through(curves[i], &CurvePoint::error, x, y, style);
    svg += fmt::format(R"(<path d="M{} {}h40" {}/>)", left, strip - 4, style) +
           label(left + 46, strip, "start", curves[i].kernel);
    for (const CurvePoint& point : curves[i].points) {
      if (point.bisected) continue;
      if (is_drawable(point.error))
        svg += marker(point.outcome, x.at(point.value), y.at(point.error), colour);
      svg += marker(point.outcome, x.at(point.value), strip + 11, colour);
    }
  }
  return fmt::format(
      R"(<svg xmlns="http://www.w3.org/2000/svg" class="plot" role="img" viewBox="0 0 {} {}" font-family="sans-serif" font-size="12">)"
      R"(<title>Error against {}</title><rect width="100%" height="100%" fill="#fff"/>{}</svg>)",
      width, strip - 8, markup_escaped(curves.front().key), svg);
}

}  // namespace ulpwise
