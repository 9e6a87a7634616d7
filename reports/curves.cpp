#include "reports/curves.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "oracle/problem/text.hpp"
#include "reports/outcomes.hpp"
#include "reports/phrases.hpp"

namespace ulpwise {
namespace {

std::string_view verb_for(Outcome outcome) {
  switch (outcome) {
    case Outcome::pass: return "passes";
    case Outcome::fail: return "fails";
    case Outcome::inconclusive: return "is inconclusive";
    case Outcome::declined: return "declines";
    case Outcome::crashed: break;
  }
  return "crashes";
}

// The least-squares slope on log-log axes over the upper half of the points, where the final
// rounding hides least.
std::string slope_text(const std::vector<CurvePoint>& points, double CurvePoint::*figure) {
  std::vector<std::pair<double, double>> logs;
  for (const CurvePoint& point : points) {
    const double x = std::log(point.value), y = std::log(point.*figure);
    if (!point.bisected && point.outcome != Outcome::inconclusive && std::isfinite(x + y))
      logs.emplace_back(x, y);
  }
  if (logs.size() < 2) return "not measured";
  logs.erase(logs.begin(), logs.end() - std::max<std::ptrdiff_t>(std::ssize(logs) / 2, 2));
  double mean = 0, covariance = 0, variance = 0;
  for (const auto& [x, y] : logs) mean += x / static_cast<double>(logs.size());
  for (const auto& [x, y] : logs) {
    covariance += (x - mean) * y;
    variance += (x - mean) * (x - mean);
  }
  const double slope = covariance / variance;
  const char* name = slope < -0.25  ? "falling"
                     : slope < 0.25 ? "flat"
                     : slope < 0.75 ? "square root"
                     : slope < 1.25 ? "linear"
                                    : "faster than linear";
  return fmt::format("{} (slope {:.2f})", name, slope);
}

// A series is "GROUP, KEY=VALUE KEY=VALUE", with or without its group.
std::pair<std::string, Keys> parts_of(const std::string& series) {
  const std::size_t comma = series.rfind(", ", series.find('='));
  Keys keys;
  for (const std::string& pair : split(series.substr(comma == series.npos ? 0 : comma + 1), " "))
    keys[pair.substr(0, pair.find('='))] = pair.substr(pair.find('=') + 1);
  return {comma == series.npos ? "" : series.substr(0, comma), keys};
}

// Only what tells a series from the others of its group.
void give_titles(std::vector<Curve>& curves) {
  std::map<std::string, std::set<std::string>> series_by_group;
  std::map<std::vector<std::string>, std::set<std::string>> series_by_value;
  for (const Curve& curve : curves) {
    const auto [group, keys] = parts_of(curve.series);
    series_by_group[group].insert(curve.series);
    for (const auto& [key, value] : keys) series_by_value[{group, key, value}].insert(curve.series);
  }
  for (Curve& curve : curves) {
    auto [group, keys] = parts_of(curve.series);
    std::vector<std::string> words;
    if (!group.empty()) words.push_back(normalised(group, ' '));
    if (const auto type = keys.extract("dtype")) words.push_back("in " + type.mapped());
    for (const auto& [key, value] : keys) {
      if (series_by_value[{group, key, value}].size() < series_by_group[group].size())
        words.push_back(fmt::format("{} {}", normalised(key, ' '), value));
    }
    curve.title = fmt::format("{}", fmt::join(words, ", "));
  }
}

}  // namespace

std::string swept_value_text(double value, int digits) {
  int exponent = 0;
  const bool is_power = std::frexp(value, &exponent) == 0.5;
  if (is_power && (value < 0.125 || value > 65536)) return fmt::format("2^{}", exponent - 1);
  return value == std::trunc(value) && std::abs(value) < 1e5
             ? fmt::format("{}", value)
             : fmt::format("{:.{}g}", value, digits);
}

std::string Curve::heading() const {
  return fmt::format("Error against {}{}{}", normalised(key, ' '),
                     title.starts_with("in ") ? " " : ": ", title);
}

std::string Curve::ranges(int digits) const {
  std::vector<std::string> parts;
  for (auto first = points.begin(); first != points.end();) {
    std::vector<std::string> lone_passes;
    auto last = first;
    for (auto next = last + 1; next != points.end(); ++next) {
      if (next->outcome == first->outcome) {
        last = next;
      } else if (went_wrong(first->outcome) && next->outcome == Outcome::pass &&
                 next + 1 != points.end() && next[1].outcome == first->outcome) {
        lone_passes.push_back(swept_value_text(next->value, digits));
      } else {
        break;
      }
    }
    const std::string from = swept_value_text(first->value, digits);
    std::string part = fmt::format("{} at {}", verb_for(first->outcome), from);
    if (last != first) {
      part = fmt::format("{} from {} to {}", verb_for(first->outcome), from,
                         swept_value_text(last->value, digits));
    }
    parts.push_back(lone_passes.empty() ? part : part + ", except at " + listed(lone_passes));
    first = last + 1;
  }
  return fmt::format("{}", fmt::join(parts, "; "));
}

std::string Curve::growth() const {
  return fmt::format("error growth: {}; budget growth: {}", slope_text(points, &CurvePoint::error),
                     slope_text(points, &CurvePoint::budget));
}

std::vector<Curve> curves_in(std::span<const Record> records) {
  std::map<std::tuple<std::string, std::string, std::string>, std::vector<CurvePoint>> by_curve;
  for (const Record& record : records) {
    if (record.sweep.key.empty() || !std::isfinite(record.sweep.value)) continue;
    const OutputFindings* output = telling_output(record);
    const double size = output == nullptr || output->rms_exact == 0 ? NAN : output->rms_exact;
    by_curve[{record.sweep.key, record.sweep.series, record.kernel}].push_back(
        {record.sweep.value, gated_outcome(record),
         output == nullptr ? NAN : output->rms_error / size,
         output == nullptr ? NAN : output->rms_budget / size, record.sweep.bisected,
         record.findings.budget_used});
  }
  std::vector<Curve> curves;
  for (auto& [name, points] : by_curve) {
    std::stable_sort(points.begin(), points.end(),
                     [](auto& left, auto& right) { return left.value < right.value; });
    curves.push_back({std::get<0>(name), std::get<1>(name), std::get<2>(name), std::move(points)});
  }
  give_titles(curves);
  return curves;
}

}  // namespace ulpwise
