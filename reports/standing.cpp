#include "reports/standing.hpp"

#include <algorithm>

#include "oracle/problem/text.hpp"
#include "reports/outcomes.hpp"
#include "reports/results_file.hpp"

namespace ulpwise {
namespace {

std::vector<std::string> objections_to_cases(std::span<const Record> records) {
  std::map<std::string, std::int64_t> counts;
  for (const Record& record : records) {
    if (const auto objection = objection_to(record)) ++counts[*objection];
  }
  std::vector<std::string> all;
  all.reserve(counts.size());
  for (const auto& [objection, count] : counts)
    all.push_back(count == 1 ? objection : fmt::format("{} ({} cases)", objection, count));
  return all;
}

// A shard has too few cases of each request to speak for it.
std::vector<std::string> objections_to_kernels(std::span<const Record> records, Extent extent) {
  std::map<std::string, std::map<std::string, bool>> judged;  // By kernel, and then by request.
  for (const Record& record : records) {
    if (record.named == "nothing" || !record.omissions.empty()) continue;
    std::map<std::string, bool>& by_request = judged[record.kernel];
    by_request[""] |= is_judged(gated_outcome(record));
    for (const std::string& request : record.requests) {
      if (extent == Extent::whole) by_request[request] |= is_judged(gated_outcome(record));
    }
  }
  std::vector<std::string> all;
  for (const auto& [kernel, by_request] : judged) {
    for (const auto& [request, is_met] : by_request) {
      if (!is_met && (request.empty() || by_request.at("")))
        all.push_back(never_judged(kernel, request));
    }
  }
  return all;
}

}  // namespace

std::string never_judged(std::string_view kernel, std::string_view request) {
  return fmt::format("{} was judged on no case{}{}", kernel, request.empty() ? "" : " with ",
                     request);
}

std::optional<std::string> objection_to(const Record& record) {
  if (is_alarm(record)) return std::nullopt;
  if (!record.omissions.empty()) return record.omissions.front();
  if (record.strict && !record.findings.gaps.empty()) return "a strict run accepts no gap";
  const Outcome outcome = gated_outcome(record);
  if (is_judged(outcome) || record.expect == name_of(outcome) || !record.known_failure.empty())
    return std::nullopt;
  if (record.strict) return fmt::format("a strict run accepts no {} case", name_of(outcome));
  if (record.named != "case" || record.expect == "anything") return std::nullopt;
  return fmt::format("a case that you named is {0}; to allow that, give expect={0}",
                     name_of(outcome));
}

Standing standing_of(std::span<const Record> records, Extent extent) {
  const OutcomeCounts counts(records);
  Standing standing{
      .failed = std::ranges::any_of(records, is_alarm) || !counts.missed_faults().empty(),
      .any_passed = counts.count(Outcome::pass) > 0,
      .objections = objections_to_cases(records)};
  std::vector<std::string>& objections = standing.objections;
  if (!counts.warnings().empty()) objections.emplace_back("the run has a warning");
  if (extent == Extent::whole) standing.shortfalls = shortfalls_of(records);
  if (extent != Extent::test) {
    std::ranges::move(objections_to_kernels(records, extent), std::back_inserter(objections));
    if (standing.is_green() && !standing.any_passed) objections.emplace_back("nothing passed");
  }
  constexpr std::size_t most_objections = 20;
  if (const std::size_t count = objections.size(); count > most_objections) {
    objections.resize(most_objections);
    objections.push_back(fmt::format("and {} more", count - most_objections));
  }
  return standing;
}

std::string Standing::text() const {
  std::string lines;
  for (const auto* reasons : {&shortfalls, &objections}) {
    for (const std::string& reason : *reasons)
      lines += fmt::format("not green: {}\n", printable(reason));
  }
  return lines;
}

}  // namespace ulpwise
