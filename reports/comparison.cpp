#include "reports/comparison.hpp"

#include <fmt/ranges.h>

#include <algorithm>

#include "reports/baseline.hpp"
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

// A variant that passed, or is new, and now fails. Its case may have failed before, by another.
const VariantResult* newly_wrong_variant(const Record& before, const Record& after) {
  std::set<std::string_view> wrong;
  for (const VariantResult& variant : before.variants) {
    if (went_wrong(variant.outcome)) wrong.insert(variant.name);
  }
  const auto found = std::ranges::find_if(after.variants, [&](const VariantResult& variant) {
    return went_wrong(variant.outcome) && !wrong.contains(variant.name);
  });
  return found == after.variants.end() || before.variants.empty() ? nullptr : &*found;
}

class Section {
 public:
  explicit Section(std::string heading) : heading_(std::move(heading)) {}

  // One of the two may be null.
  void add(const Record* before, const Record* after, const std::string& how) {
    Group& group = groups_[{(after != nullptr ? after : before)->kernel, how}];
    if (before != nullptr) group.before.push_back(before);
    if (after != nullptr) group.after.push_back(after);
  }
  bool is_empty() const { return groups_.empty(); }

  ChangeSection summed_up(std::span<const Record> old_run, std::span<const Record> new_run) const {
    ChangeSection section{heading_};
    for (const auto& [name, group] : groups_) {
      const Records& cases = group.after.empty() ? group.before : group.after;
      const Record* worst = *std::ranges::max_element(
          cases, {}, [](const Record* each) { return each->findings.budget_used; });
      section.changes.push_back(
          {.kernel = name.first,
           .how = name.second,
           .which = what_sets_apart(cases, group.after.empty() ? old_run : new_run),
           .cases = std::ssize(cases),
           .old_shares = shares_of(group.before),
           .new_shares = shares_of(group.after),
           .replay = worst->replay});
    }
    std::ranges::stable_sort(section.changes, std::greater(), &Change::cases);
    return section;
  }

 private:
  struct Group {
    Records before, after;
  };
  std::string heading_;
  std::map<std::pair<std::string, std::string>, Group> groups_;  // By kernel and change.
};

struct Sections {
  Section failures{"new failures"}, lost{"passes no longer judged"}, missing{"missing cases"},
      fixes{"fixes"}, remaining{"failures in both"}, grown{"errors that grew within budget"},
      shrunk{"errors that shrank"}, unjudged{"failures no longer judged"};

  void add(const Record& before, const Record& after) {
    const Outcome earlier = gated_outcome(before), outcome = gated_outcome(after);
    const auto with_cause = [](const Record& record) {
      const Outcome own = gated_outcome(record);
      return went_wrong(own) ? fmt::format("{} ({})", name_of(own), cause_of(record))
                             : std::string(name_of(own));
    };
    const std::string change = fmt::format("{} -> {}", with_cause(before), with_cause(after));
    if (went_wrong(outcome) && is_worse(after, before)) {
      failures.add(&before, &after, change);
    } else if (const VariantResult* variant = newly_wrong_variant(before, after)) {
      failures.add(&before, &after, variant->title() + " now fails too");
    } else if (earlier == Outcome::pass && outcome != Outcome::pass) {
      lost.add(&before, &after, change);
    } else if (const auto loss = part_lost(before, after); loss && earlier == Outcome::pass) {
      lost.add(&before, &after, "now " + *loss);
    } else if (earlier != Outcome::pass && outcome == Outcome::pass) {
      fixes.add(&before, &after, change);
    } else if (went_wrong(outcome)) {
      remaining.add(&before, &after, with_cause(after));
    } else if (went_wrong(earlier)) {
      unjudged.add(&before, &after, change);
    } else if (outcome == Outcome::pass) {
      // One figure, so that like changes are one group.
      const double growth = error_growth(before, after), factor = std::max(growth, 1 / growth);
      const std::string text =
          fmt::format(fmt::runtime(factor < 9.5 ? "{:.0f}" : "10 or more"), factor);
      // The budget's share is that of the worst element, and a budget changes with the contract.
      const double rise = after.findings.budget_used - before.findings.budget_used;
      if (growth > notable_growth)
        grown.add(&before, &after,
                  "rms error x " + text + (rise < 0 ? ", though less of the budget is used" : ""));
      if (growth > 0 && 1 / growth > notable_growth && rise <= 0)
        shrunk.add(&before, &after, "rms error / " + text);
    }
  }
};

// A kernel with a planted fault, or a second build of a plug-in, is NAME+SOMETHING.
void match_lone_kernels(std::span<Record> before, std::span<const Record> after) {
  const auto lone_stem = [](std::span<const Record> run) -> std::optional<std::string> {
    if (run.empty() || std::ranges::count(run, run[0].kernel, &Record::kernel) < std::ssize(run))
      return std::nullopt;
    return run[0].kernel.substr(0, run[0].kernel.find('+'));
  };
  if (!lone_stem(before) || lone_stem(before) != lone_stem(after)) return;
  for (Record& record : before) record.kernel = after[0].kernel;
}

std::vector<std::string> row_of_run(const char* label, std::span<const Record> records) {
  std::set<std::string> kernels;
  for (const Record& record : records) kernels.insert(record.kernel);
  return {label, fmt::format("{}", fmt::join(kernels, ", ")), OutcomeCounts(records).summary(),
          circumstances_of(records)};
}

std::vector<std::array<Curve, 2>> paired_curves(std::span<const Record> before,
                                                std::span<const Record> after) {
  std::vector<std::array<Curve, 2>> pairs;
  const std::vector<Curve> old = curves_in(before);
  for (const Curve& now : curves_in(after)) {
    for (const Curve& then : old) {
      if (std::tie(then.key, then.series, then.kernel) == std::tie(now.key, now.series, now.kernel))
        pairs.push_back({then, now});
    }
  }
  std::ranges::stable_sort(pairs, {},
                           [](const auto& pair) { return pair[0].ranges() == pair[1].ranges(); });
  return pairs;
}

std::string verdict_on(const Standing& standing, const Sections& sections) {
  if (standing.failed) return "Got worse";
  if (!standing.shortfalls.empty()) return "Incomplete";
  if (!standing.is_green()) return "Not everything was judged";
  const bool none_is_left = sections.remaining.is_empty() && sections.unjudged.is_empty();
  if (sections.fixes.is_empty())
    return none_is_left ? "No regression" : "No regression, and no fix";
  return none_is_left ? "Fixed, with no regression" : "Partly fixed, with no regression";
}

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

std::int64_t ChangeSection::cases() const {
  std::int64_t count = 0;
  for (const Change& change : changes) count += change.cases;
  return count;
}

RunComparison compare_runs(std::vector<Record> before, std::span<const Record> after) {
  RunComparison result{.runs = {{"Run", "Kernel", "Outcomes", "Circumstances"},
                                {row_of_run("before", before), row_of_run("after", after)}}};
  match_lone_kernels(before, after);
  const ByCase old = by_case(before), now = by_case(after);
  Sections sections;
  for (const auto& [name, record] : now) {
    if (const auto found = old.find(name); found != old.end()) {
      ++result.shared;
      sections.add(*found->second, *record);
    } else if (is_alarm(*record)) {
      sections.failures.add(
          nullptr, record,
          fmt::format("new case, {} ({})", name_of(gated_outcome(*record)), cause_of(*record)));
    }
  }
  Standing& standing = result.standing = standing_of(news_in(after, old));
  standing.shortfalls.clear();
  standing.failed = !sections.failures.is_empty() || !sections.lost.is_empty();
  for (const auto& [name, record] : old) {
    if (now.contains(name)) continue;
    const Outcome outcome = gated_outcome(*record);
    (went_wrong(outcome) ? sections.unjudged : sections.missing)
        .add(record, nullptr, fmt::format("{} -> missing", name_of(outcome)));
    standing.failed = standing.failed || outcome == Outcome::pass;
  }
  for (const auto& [label, records] :
       {std::pair("OLD", std::span<const Record>(before)), std::pair("NEW", after)}) {
    for (const std::string& shortfall : shortfalls_of(records))
      standing.shortfalls.push_back(fmt::format("{} is incomplete: {}", label, shortfall));
  }
  if (result.shared == 0) standing.objections.emplace_back("the runs have no case in common");
  result.verdict = verdict_on(standing, sections);
  for (const Section* section :
       {&sections.failures, &sections.lost, &sections.missing, &sections.fixes, &sections.remaining,
        &sections.unjudged, &sections.grown, &sections.shrunk})
    result.sections.push_back(section->summed_up(before, after));
  result.curves = paired_curves(before, after);
  return result;
}

}  // namespace ulpwise
