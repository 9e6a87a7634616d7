#include "reports/variants.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "reports/outcomes.hpp"

namespace ulpwise {

VariantResult result_of_variant(std::string name, const Record& record) {
  const Findings& findings = record.findings;
  return {.name = std::move(name),
          .outcome = gated_outcome(record),
          .budget_used = std::fmax(findings.budget_used, 0),
          .cause = findings.causes.empty() ? "" : findings.causes[0].name};
}

std::vector<VariantTally> variants_in(std::span<const Record> records) {
  std::map<std::pair<std::string, std::string>, VariantTally> by_name;
  for (const Record& record : records) {
    for (const VariantResult& result : record.variants) {
      VariantTally& tally = by_name
                                .try_emplace({record.kernel, result.name},
                                             VariantTally{record.kernel, result.title()})
                                .first->second;
      ++(went_wrong(result.outcome)        ? tally.failed
         : result.outcome == Outcome::pass ? tally.passed
                                           : tally.unjudged);
      tally.worst_share = std::fmax(tally.worst_share, result.budget_used);
      if (!result.cause.empty()) tally.causes.insert(result.cause);
    }
  }
  std::vector<VariantTally> all;
  all.reserve(by_name.size());
  for (auto& [name, tally] : by_name) all.push_back(std::move(tally));
  std::ranges::stable_sort(all, std::greater(), [](const VariantTally& each) {
    return std::pair(each.failed, each.worst_share);
  });
  return all;
}

std::vector<std::string> remarks_on_variants(std::span<const Record> records) {
  constexpr std::int64_t most_named = 20;
  std::map<std::string, std::vector<VariantTally>> by_kernel;
  for (VariantTally& tally : variants_in(records))
    by_kernel[tally.kernel].push_back(std::move(tally));
  std::vector<std::string> lines;
  for (const auto& [kernel, tallies] : by_kernel) {
    std::int64_t sound = 0, failing = 0, trials = 0;
    for (const VariantTally& tally : tallies) {
      sound += tally.failed == 0 && tally.passed > 0 ? 1 : 0;
      trials += tally.passed + tally.failed;
      if (tally.failed == 0 || ++failing > most_named) continue;
      lines.push_back(fmt::format("{} of {} fails {} of its {} cases: {}", tally.name, kernel,
                                  tally.failed, tally.failed + tally.passed,
                                  tally.causes.empty()
                                      ? "no known cause"
                                      : fmt::format("{}", fmt::join(tally.causes, ", "))));
    }
    const std::int64_t unjudged = std::ssize(tallies) - sound - failing;
    lines.push_back(
        fmt::format("variants of {}: {} passed, {} failed{}, in {} trials", kernel, sound, failing,
                    unjudged > 0 ? fmt::format(", {} never judged", unjudged) : "", trials));
  }
  return lines;
}

}  // namespace ulpwise
