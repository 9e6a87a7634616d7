#include <fmt/format.h>

#include <algorithm>

#include "reports/formats.hpp"
#include "reports/kernel_diagnosis.hpp"
#include "reports/outcomes.hpp"

namespace ulpwise {
namespace {

std::string advice_on_alarms(std::span<const Record> records) {
  const std::map<std::string, KernelDiagnosis> diagnoses = diagnoses_in(records);
  if (diagnoses.empty())
    return "A planted fault passed at every point. Widen the sweep to where it does harm.";
  const KernelDiagnosis& widest = std::ranges::max_element(diagnoses, {}, [](const auto& each) {
                                    return each.second.fitting;
                                  })->second;
  if (!widest.cause)
    return "No cause was found. Run the replay line of the first failure with --shrink, to get a "
           "small case.";
  return fmt::format(
      "Start with the cause {}, which fits {} of the {} failures. Its replay line reruns one case.",
      widest.cause->name, widest.fitting, std::ranges::count_if(records, is_alarm));
}

}  // namespace

Headline headline_of(std::span<const Record> records) {
  const OutcomeCounts counts(records);
  Headline headline{
      .standing = standing_of(records), .counts = counts.summary(), .remarks = remarks_on(records)};
  const Standing& standing = headline.standing;
  if (standing.is_green()) {
    headline.verdict = counts.is_mostly_unjudged() ? "Passed, but mostly not judged" : "Passed";
    headline.next_step = counts.has_blanks()
                             ? "Some things were not checked: see whether you rely on them."
                             : "Nothing needs doing.";
  } else if (standing.failed) {
    headline.verdict = "Failed";
    headline.next_step = advice_on_alarms(records);
  } else if (!standing.shortfalls.empty()) {
    headline.verdict = "Incomplete";
    headline.next_step = "Run what is missing, with --resume, and give each file once.";
  } else {
    headline.verdict = standing.any_passed ? "Not everything was judged" : "Nothing was judged";
    headline.next_step =
        "Read the reasons above. Fix the suite or the kernel, or allow such cases with --expect.";
  }
  return headline;
}

}  // namespace ulpwise
