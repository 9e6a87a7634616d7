#include <fmt/format.h>

#include <algorithm>

#include "reports/formats.hpp"
#include "reports/kernel_diagnosis.hpp"
#include "reports/outcomes.hpp"
#include "reports/results_file.hpp"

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
    return "No known explanation fits. Run the replay line of the first failure, with --shrink.";
  return fmt::format(
      "Start with the cause {}, which fits {} of the {} failures. Its replay line reruns one case.",
      widest.cause->name, widest.fitting, std::ranges::count_if(records, is_alarm));
}

}  // namespace

Headline headline_of(std::span<const Record> records) {
  const OutcomeCounts counts(records);
  Headline headline{.counts = counts.summary(),
                    .shortfalls = shortfalls_of(records),
                    .remarks = remarks_on(records)};
  const int status = counts.exit_status(false);
  if (status == 1) {
    headline.verdict = "Failed";
    headline.next_step = advice_on_alarms(records);
  } else if (status == 3) {
    headline.verdict = "Nothing was judged";
    headline.next_step =
        "No case passed or failed. Read the reasons, and choose cases that the kernel takes.";
  } else if (!headline.shortfalls.empty()) {
    headline.verdict = "Incomplete";
    headline.next_step = "Run what is missing, with --resume, and give each file once.";
  } else if (counts.is_mostly_unjudged()) {
    headline.verdict = "Mostly not judged";
    headline.next_step = "Read why, and choose cases that the kernel takes or let it take more.";
  } else {
    headline.good = true;
    headline.verdict = "Passed";
    headline.next_step =
        counts.exit_status(true) == 0
            ? "Nothing needs doing."
            : "Read the warnings, and check that you do not need what was left unchecked.";
  }
  return headline;
}

}  // namespace ulpwise
