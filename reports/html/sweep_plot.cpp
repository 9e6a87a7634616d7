#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <set>
#include <utility>

#include "oracle/numbers/format.hpp"
#include "oracle/problem/text.hpp"
#include "reports/formats.hpp"
#include "reports/html/figures.hpp"

namespace ulpwise {
namespace {

constexpr double width = 760, left = 70, right = width - 20;
constexpr double share_top = 40, share_bottom = 240, error_top = 290, error_bottom = 420;
constexpr double strip_height = 34, label_width = 58;
constexpr double least_share = 1e-3, most_share = 1e4;  // Shares beyond are drawn at the edge.

// Okabe and Ito's palette.
constexpr std::array colours{"#0072b2", "#009e73", "#d55e00", "#cc79a7", "#e69f00", "#56b4e9"};
constexpr std::array dashes{"none", "7 3", "2 2", "9 3 2 3", "1 4", "12 4"};

// Logarithmic, unless a value is not positive. A sweep takes long strides where little happens, so
// no gap is drawn wider than two of the shorter ones, and the labels stand at the points.
class ValueAxis {
 public:
  explicit ValueAxis(const std::set<double>& values) : logarithmic_(*values.begin() > 0) {
    std::vector<double> gaps;
    for (auto value = std::next(values.begin()); value != values.end(); ++value)
      gaps.push_back(warped(*value) - warped(*std::prev(value)));
    std::vector<double> sorted = gaps;
    std::ranges::sort(sorted);
    double place = 0;
    for (const double value : values) {
      if (!places_.empty())
        place += std::min(gaps[places_.size() - 1], 2 * sorted[sorted.size() / 3]);
      places_[value] = place;
    }
    for (auto& [value, at] : places_)
      at = left + 12 + (right - left - 24) * (place > 0 ? at / place : 0.5);
  }

  double at(double value) const {
    const auto next = places_.lower_bound(value);
    if (next == places_.end()) return places_.rbegin()->second;
    if (next == places_.begin()) return next->second;
    const auto previous = std::prev(next);
    const double from = warped(previous->first);
    return std::lerp(previous->second, next->second,
                     (warped(value) - from) / (warped(next->first) - from));
  }

  std::vector<double> ticks() const {
    std::vector<double> all;
    for (const auto& [value, place] : places_) {
      if (all.empty() || place - at(all.back()) >= label_width) all.push_back(value);
    }
    return all;
  }

 private:
  double warped(double value) const { return logarithmic_ ? std::log10(value) : value; }

  bool logarithmic_;
  std::map<double, double> places_;
};

// Whole decades, from one below the least figure or at it to one above the greatest.
struct DecadeAxis {
  double top, bottom;
  double low = infinity, high = -infinity;

  void include(double figure) {
    low = std::min(low, std::floor(std::log10(figure)));
    high = std::max({high, std::ceil(std::log10(figure)), low + 1});
  }
  double at(double figure) const {
    return std::lerp(bottom, top, (std::log10(figure) - low) / (high - low));
  }
};

bool is_drawable(double figure) { return figure > 0 && std::isfinite(figure); }

// Only what fails is above 1, also where it fails for what it did and not for its errors' size.
double drawn_share(const CurvePoint& point) {
  if (went_wrong(point.outcome))
    return point.budget_used > 1 ? std::min(point.budget_used, most_share) : most_share;
  return point.outcome == Outcome::pass ? std::clamp(point.budget_used, least_share, most_share)
                                        : not_a_number;
}

double drawn_error(const CurvePoint& point) { return point.error; }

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

using Figure = double (*)(const CurvePoint&);

std::string drawn(const Curve& curve, Figure figure, const ValueAxis& x, const DecadeAxis& y,
                  std::string_view style, std::string_view colour) {
  std::string path, markers;
  bool joined = false;
  for (const CurvePoint& point : curve.points) {
    const bool was_joined = std::exchange(joined, is_drawable(figure(point)));
    if (!joined) continue;
    const double across = x.at(point.value), up = y.at(figure(point));
    path += fmt::format("{}{:.1f} {:.1f}", was_joined ? 'L' : 'M', across, up);
    if (!point.bisected) markers += marker(point.outcome, across, up, colour);
  }
  return fmt::format(R"(<path d="{}" fill="none" {}/>{})", path, style, markers);
}

std::string label(double x, double y, std::string_view anchor, std::string_view text) {
  return fmt::format(R"(<text x="{:.1f}" y="{:.1f}" text-anchor="{}">{}</text>)", x, y, anchor,
                     markup_escaped(text));
}

std::string grid(const ValueAxis& x, const DecadeAxis& y, std::string_view title) {
  std::string svg = label(left, y.top - 8, "start", title);
  for (const double tick : x.ticks()) {
    svg += fmt::format(R"(<path d="M{:.1f} {}V{}" stroke="#ddd"/>)", x.at(tick), y.top, y.bottom);
    svg += label(x.at(tick), y.bottom + 15, "middle", swept_value_text(tick, 3));
  }
  const int decades = static_cast<int>(y.high - y.low);
  for (int decade = 0; decade <= decades; decade += decades / 8 + 1) {
    const double tick = std::pow(10, y.low + decade);
    svg += fmt::format(R"(<path d="M{} {:.1f}H{}" stroke="#ddd"/>)", left, y.at(tick), right);
    svg += label(left - 6, y.at(tick) + 4, "end", fmt::format("{:g}", tick));
  }
  return svg + fmt::format(R"(<path d="M{} {}V{}H{}" fill="none" stroke="#444"/>)", left, y.top,
                           y.bottom, right);
}

}  // namespace

std::string sweep_plot(std::span<const Curve> curves) {
  std::set<double> values;
  bool has_share = false;
  DecadeAxis shares{share_top, share_bottom}, errors{error_top, error_bottom};
  for (const double share : {0.1, 10.0}) shares.include(share);
  for (const Curve& curve : curves) {
    for (const CurvePoint& point : curve.points) {
      if (!point.bisected || values.empty()) values.insert(point.value);
      if (is_drawable(drawn_share(point))) shares.include(drawn_share(point));
      has_share |= is_drawable(drawn_share(point));
      if (is_drawable(point.error)) errors.include(point.error);
    }
  }
  if (!has_share) return "";
  if (errors.low > errors.high) errors.include(1e-3);
  const ValueAxis x(values);
  const Curve& first = curves.front();
  std::string svg =
      fmt::format(R"(<rect x="{}" y="{}" width="{}" height="{:.1f}" fill="#fbd9bf"/>)", left,
                  share_top, right - left, shares.at(1) - share_top);
  svg += grid(x, shares, "Share of the budget used, " + first.title) +
         grid(x, errors, "Relative rms error");
  svg += fmt::format(R"(<path d="M{} {:.1f}H{}" stroke="#000" stroke-width="2"/>)", left,
                     shares.at(1), right);
  svg += label(left + 6, shares.at(1) - 6, "start", "budget: above this line, a case fails") +
         label((left + right) / 2, error_bottom + 31, "middle", normalised(first.key, ' ')) +
         label(right, 14, "end",
               "\u25cf pass \u2003 \u2715 fail \u2003 \u25a1 declined or inconclusive");

  // Under the plot, each kernel has a strip with its verdict at every point, drawable or not.
  double strip = error_bottom + 50;
  for (std::size_t i = 0; i < curves.size(); ++i, strip += strip_height) {
    const char* colour = colours[i % colours.size()];
    const std::string style = fmt::format(R"(stroke="{}" stroke-width="1.6" stroke-dasharray="{}")",
                                          colour, dashes[i % dashes.size()]);
    svg += drawn(curves[i], drawn_share, x, shares, style, colour);
    svg += drawn(curves[i], drawn_error, x, errors, style, colour);
    svg += fmt::format(R"(<path d="M{} {}h40" {}/>)", left, strip - 4, style) +
           label(left + 46, strip, "start", curves[i].kernel);
    for (const CurvePoint& point : curves[i].points) {
      if (!point.bisected) svg += marker(point.outcome, x.at(point.value), strip + 11, colour);
    }
  }
  return fmt::format(
      R"(<svg xmlns="http://www.w3.org/2000/svg" class="plot" role="img" viewBox="0 0 {} {}" font-family="sans-serif" font-size="12">)"
      R"(<title>Error against {}</title><rect width="100%" height="100%" fill="#fff"/>{}</svg>)",
      width, strip - 8, markup_escaped(curves.front().key), svg);
}

}  // namespace ulpwise
