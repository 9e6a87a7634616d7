// What changed between two runs of the same cases.
#pragma once

#include <array>
#include <functional>
#include <span>

#include "reports/curves.hpp"
#include "reports/standing.hpp"
#include "reports/summary.hpp"

namespace ulpwise {

// Cases of one kernel that changed in the same way.
struct Change {
  std::string kernel, how, which;
  std::int64_t cases = 0;
  std::string old_shares, new_shares;  // Of the budget.
  std::string replay;                  // Of the case that used most.
};

struct ChangeSection {
  std::string heading;
  std::vector<Change> changes;  // The commonest first.

  std::int64_t cases() const;
};

struct RunComparison {
  Standing standing;
  std::string verdict;
  std::int64_t shared = 0;  // Cases that both runs have.
  Table runs;               // A row for each.
  std::vector<ChangeSection> sections;
  std::vector<std::array<Curve, 2>> curves;  // Before and after; first those whose range changed.
};

// A regression is a new failure, a pass that became anything else or lost a part, or a pass that
// is missing. It fails. Otherwise `after` stands as any run does, where all that `before` had was
// expected.
RunComparison compare_runs(std::vector<Record> before, std::span<const Record> after);

std::string comparison_text(const RunComparison& comparison);
std::string comparison_html(const RunComparison& comparison);
// Markdown holds no drawing. `keep` is given each plot's SVG, and returns its address, or nothing
// to leave it out.
std::string comparison_markdown(const RunComparison& comparison,
                                const std::function<std::string(const std::string&)>& keep);

}  // namespace ulpwise
