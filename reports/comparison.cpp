#include "reports/comparison.hpp"

#include "oracle/problem/text.hpp"
#include "reports/outcomes.hpp"
#include "reports/results_file.hpp"

namespace ulpwise {
namespace {

// Two sound orders of summation differ by less.
constexpr double notable_growth = 1.5;

using ByCase = std::map<std::pair<std::string, std::string>, const Record*>;

// Where a bisection lands depends on the results, so its points are no part of the set of cases.
ByCase by_case(std::span<const Record> records) {
  ByCase all;
  for (const Record& record : records) {
    if (record.sweep.bisected) continue;
    const Record*& kept = all[{record.kernel, record.id}];
    if (kept == nullptr || is_worse(record, *kept)) kept = &record;
  }
  return all;
}

double error_growth(const Record& before, const Record& after) {
  double most = 0;
  for (const OutputFindings& old : before.findings.outputs) {
    for (const OutputFindings& now : after.findings.outputs) {
      if (old.name == now.name && now.rms_error > 0)
        most = std::max(most, now.rms_error / old.rms_error);
    }
  }
  return most;
}

struct Section {
  std::string_view heading;
  std::string lines = {};
  std::int64_t count = 0;

  void add(const Record& record, const std::string& change) {
    ++count;
    lines += fmt::format("  {}: {}\n    {}\n", printable(title_of(record)), printable(change),
                         printable(record.replay));
  }
};

// With what the earlier run had too marked as known.
std::vector<Record> news_in(std::span<const Record> records, const ByCase& earlier) {
  std::vector<Record> news(records.begin(), records.end());
  for (Record& record : news) {
    const auto found = earlier.find({record.kernel, record.id});
    if (record.sweep.bisected ||
        (found != earlier.end() && gated_outcome(*found->second) == gated_outcome(record)))
      record.known_failure = "the earlier run had it too";
  }
  return news;
}

}  // namespace

RunComparison compare_runs(std::span<const Record> before, std::span<const Record> after) {
  Section failures{"new failures"}, lost{"passes no longer judged"}, missing{"missing cases"},
      fixes{"fixes"}, grown{"errors that grew within budget"};
  const ByCase old = by_case(before), now = by_case(after);
  RunComparison result{.standing = standing_of(news_in(after, old))};
  Standing& standing = result.standing;
  standing.shortfalls.clear();
  standing.failed = false;
  std::int64_t shared = 0;
  for (const auto& [name, record] : now) {
    const auto found = old.find(name);
    const Outcome outcome = gated_outcome(*record);
    const std::string cause =
        record->findings.causes.empty() ? "" : " (" + record->findings.causes[0].name + ")";
    if (found == old.end()) {
      if (is_alarm(*record))
        failures.add(*record, fmt::format("new case, {}{}", name_of(outcome), cause));
      continue;
    }
    ++shared;
    const Outcome earlier = gated_outcome(*found->second);
    const std::string change = fmt::format("{} -> {}{}", name_of(earlier), name_of(outcome), cause);
    if (went_wrong(outcome) && is_worse(*record, *found->second)) {
      failures.add(*record, change);
    } else if (earlier == Outcome::pass && outcome != Outcome::pass) {
      lost.add(*record, change);
    } else if (earlier != Outcome::pass && outcome == Outcome::pass) {
      fixes.add(*record, change);
    } else if (const double growth = error_growth(*found->second, *record);
               outcome == Outcome::pass && growth > notable_growth) {
      grown.add(*record, fmt::format("rms error x {:.3g}, now {:.2f} of budget", growth,
                                     record->findings.budget_used));
    }
  }
  for (const auto& [name, record] : old) {
    if (now.contains(name)) continue;
    missing.add(*record, fmt::format("was {}", name_of(gated_outcome(*record))));
    standing.failed = standing.failed || gated_outcome(*record) == Outcome::pass;
  }
  standing.failed = standing.failed || failures.count + lost.count > 0;
  for (const auto& [label, records] : {std::pair("OLD", before), std::pair("NEW", after)}) {
    for (const std::string& shortfall : shortfalls_of(records))
      standing.shortfalls.push_back(fmt::format("{} is incomplete: {}", label, shortfall));
  }
  if (shared == 0) standing.objections.emplace_back("the runs have no case in common");
  std::string counts = fmt::format("{} results in both", shared);
  for (const Section* section : {&failures, &lost, &missing, &fixes, &grown}) {
    if (section->count > 0) result.text += fmt::format("{}:\n{}", section->heading, section->lines);
    counts += fmt::format("; {}: {}", section->heading, section->count);
  }
  result.text += standing.text() + counts + (standing.shortfalls.empty() ? "\n" : "; INCOMPLETE\n");
  return result;
}

}  // namespace ulpwise
