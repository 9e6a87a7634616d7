#include "reports/kernel_diagnosis.hpp"

#include <fmt/ranges.h>

#include <algorithm>

#include "reports/outcomes.hpp"
#include "reports/phrases.hpp"

namespace ulpwise {
namespace {

bool names(const Findings& findings, const std::string& cause) {
  return std::ranges::count(findings.causes, cause, &Cause::name) > 0;
}

}  // namespace

KernelDiagnosis diagnosis_from(std::span<const Findings> failures) {
  // A mechanism counts before a description, then the failures that it fits, then those it leads.
  std::map<std::string, std::tuple<bool, std::int64_t, std::int64_t>> votes;
  for (const Findings& failure : failures) {
    for (const Cause& cause : failure.causes) {
      auto& [explains, fits, leads] = votes[cause.name];
      explains = !cause.only_describes();
      ++fits;
      leads += &cause == failure.causes.data() ? 1 : 0;
    }
  }
  KernelDiagnosis diagnosis{.failures = std::ssize(failures)};
  if (votes.empty()) return diagnosis;
  const std::string best =
      std::ranges::max_element(votes, {}, [](const auto& vote) { return vote.second; })->first;
  std::erase_if(
      votes, [&](const auto& vote) { return vote.first == best || !std::get<bool>(vote.second); });
  for (const Findings& failure : failures) {
    if (!names(failure, best)) {
      if (!failure.causes.empty() && !failure.causes[0].only_describes())
        ++diagnosis.others[failure.causes[0].name];
      continue;
    }
    if (diagnosis.fitting++ == 0)
      diagnosis.cause = *std::ranges::find(failure.causes, best, &Cause::name);
    std::erase_if(votes, [&](const auto& vote) { return !names(failure, vote.first); });
  }
  for (const auto& [name, vote] : votes) diagnosis.alike.push_back(name);
  return diagnosis;
}

std::map<std::string, KernelDiagnosis> diagnoses_in(std::span<const Record> records) {
  std::map<std::string, std::vector<Findings>> failures;
  for (const Record& record : records) {
    if (is_alarm(record)) failures[record.kernel].push_back({.causes = record.findings.causes});
  }
  std::map<std::string, KernelDiagnosis> diagnoses;
  for (const auto& [kernel, all] : failures) diagnoses[kernel] = diagnosis_from(all);
  return diagnoses;
}

std::string describe(const KernelDiagnosis& diagnosis) {
  const std::string failures = counted(diagnosis.failures, "failure");
  if (!diagnosis.cause) return "no cause was found for its " + failures;
  std::string text = fmt::format("the cause {} fits {} of its {}", diagnosis.cause->name,
                                 diagnosis.fitting, failures);
  std::vector<std::string> others;
  if (!diagnosis.alike.empty()) others.push_back("so does " + listed(diagnosis.alike));
  for (const auto& [name, count] : diagnosis.others)
    others.push_back(fmt::format("{} fits {} more", name, count));
  if (!others.empty()) text += fmt::format(" ({})", fmt::join(others, "; "));
  return text + ": " + diagnosis.cause->evidence;
}

}  // namespace ulpwise
