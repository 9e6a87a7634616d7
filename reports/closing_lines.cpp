#include "reports/closing_lines.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "reports/curves.hpp"
#include "reports/formats.hpp"
#include "reports/kernel_diagnosis.hpp"
#include "reports/outcomes.hpp"
#include "reports/phrases.hpp"
#include "reports/variants.hpp"

namespace ulpwise {
namespace {

using Curves = std::vector<Curve>;

std::string swept_span(const Curves& curves) {
  double least = NAN, most = NAN;
  for (const Curve& curve : curves) {
    least = std::fmin(least, curve.points.front().value);
    most = std::fmax(most, curve.points.back().value);
  }
  return least == most ? "at " + swept_value_text(least)
                       : "from " + swept_value_text(least) + " to " + swept_value_text(most);
}

// The points of the sweep's own grid that went wrong, and then all that did not pass.
std::pair<int, int> trouble_in(const Curve& curve) {
  std::pair<int, int> counts;
  for (const CurvePoint& point : curve.points) {
    counts.first += went_wrong(point.outcome) && !point.bisected ? 1 : 0;
    counts.second += point.outcome != Outcome::pass ? 1 : 0;
  }
  return counts;
}

bool is_untroubled(const Curve& curve) { return trouble_in(curve).second == 0; }

// Its worst curves, a count of the others, and the cause.
void add_troubled_kernel(Curves curves, std::span<const Record> records,
                         std::vector<std::string>& lines) {
  constexpr std::size_t most_curves = 2;
  const std::string kernel = curves[0].kernel;
  std::vector<Findings> failures;
  bool is_planted = false;
  for (const Record& record : records) {
    if (record.kernel != kernel) continue;
    is_planted = record.planted;
    if (went_wrong(gated_outcome(record))) failures.push_back({.causes = record.findings.causes});
  }
  lines.push_back(kernel + (is_planted ? " (a planted fault):" : ":"));
  // A setting that the kernel declines throughout tells least.
  std::ranges::stable_sort(curves, std::greater(), [](const Curve& curve) {
    const auto [wrong, not_passed] = trouble_in(curve);
    return std::tuple(wrong, not_passed < std::ssize(curve.points), not_passed);
  });
  const std::size_t shown = std::min(curves.size(), most_curves);
  // A group's name says nothing where all of the kernel's curves have it.
  std::string group = curves[0].title.substr(0, curves[0].title.find(", in ")) + ", ";
  const auto has_group = [&](const Curve& curve) { return curve.title.starts_with(group); };
  if (!std::ranges::all_of(curves, has_group)) group.clear();
  for (const Curve& curve : std::span(curves).first(shown))
    lines.push_back(fmt::format("  {}: {}", curve.title.substr(group.size()), curve.ranges(3)));
  if (const auto rest = std::span(curves).subspan(shown); !rest.empty()) {
    const auto fails = [](const Curve& curve) { return trouble_in(curve).first > 0; };
    lines.push_back(fmt::format("  it fails in {} of {}", std::ranges::count_if(rest, fails),
                                counted(std::ssize(rest), "other combination")));
  }
  if (!failures.empty()) lines.push_back("  " + describe(diagnosis_from(failures)));
}

std::vector<std::string> sweep_story(const Curves& curves, std::span<const Record> records) {
  std::map<std::string, Curves> by_kernel;
  for (const Curve& curve : curves) by_kernel[curve.kernel].push_back(curve);
  std::map<std::string, std::pair<std::vector<std::string>, double>> sound;  // By their span.
  std::vector<std::string> lines{fmt::format("swept {} {}", curves[0].key, swept_span(curves))};
  std::vector<std::string> troubled;
  for (const auto& [kernel, own] : by_kernel) {
    if (!std::ranges::all_of(own, is_untroubled)) {
      add_troubled_kernel(own, records, troubled);
      continue;
    }
    auto& [kernels, most_used] = sound[swept_span(own)];
    kernels.push_back(kernel);
    for (const Curve& curve : own) {
      for (const CurvePoint& point : curve.points)
        most_used = std::fmax(most_used, point.budget_used);
    }
  }
  for (const auto& [span, group] : sound) {
    lines.push_back(fmt::format("{} {} {}, using at most {} of the error budget",
                                listed(group.first), group.first.size() == 1 ? "passes" : "pass",
                                span, used_text(group.second)));
  }
  lines.insert(lines.end(), troubled.begin(), troubled.end());
  return lines;
}

}  // namespace

std::vector<std::string> closing_lines(std::span<const Record> records, Detail detail) {
  if (detail == Detail::beside_result && records[0].warnings.empty())
    return remarks_on_variants(records);
  const Curves curves = curves_in(records);
  std::vector<std::string> lines;
  if (!curves.empty() && detail == Detail::usual) {
    lines = sweep_story(curves, records);
    std::ranges::move(remarks_on_unchecked(records, 1), std::back_inserter(lines));
    return lines;
  }
  for (const Curve& curve : curves) {
    lines.insert(lines.end(),
                 {fmt::format("{}, {}, over {}:", curve.kernel, curve.title, curve.key),
                  "  " + curve.ranges(), "  " + curve.growth()});
  }
  std::ranges::move(remarks_on(records), std::back_inserter(lines));
  for (const std::vector<std::string>& row : failures_by_cause(records).rows) {
    if (row[2] == "1") continue;
    const std::string size = row[4] == "none" ? "" : ", at " + row[4] + " times the budget";
    lines.push_back(
        fmt::format("{}: {} failures ({}) with {}{}", row[0], row[2], row[1], row[3], size));
  }
  return lines;
}

}  // namespace ulpwise
