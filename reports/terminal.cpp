#include <fmt/ranges.h>

#include <cmath>

#include "oracle/problem/shape.hpp"
#include "oracle/problem/text.hpp"
#include "reports/outcomes.hpp"

namespace ulpwise {
namespace {

std::string line(std::string_view label, std::string_view text) {
  return fmt::format("  {:<8} {}\n", label, printable(text));
}

// Hex too, since the last bits are the subject.
std::string value_text(double value) {
  return std::isfinite(value) ? fmt::format("{:<24} {:a}", value, value) : number_text(value);
}

std::string region_text(const OutputFindings& output) {
  std::vector<std::string> ranges;
  for (std::size_t axis = 0; axis < output.first_off.size(); ++axis) {
    const std::int64_t first = output.first_off[axis];
    const std::int64_t last = output.last_off[axis];
    ranges.push_back(first == last ? std::to_string(first) : fmt::format("{}..{}", first, last));
  }
  return fmt::format("[{}]", fmt::join(ranges, ", "));
}

std::string worst_lines(const OutputFindings& output, const WorstElement& worst) {
  std::string error = "of another class than the exact value, which no budget admits";
  if (std::isfinite(worst.error_ulps)) {
    error = fmt::format("{:.3g} ulps of {}, ", worst.error_ulps, name_of(output.type));
    error += worst.budget > 0 ? fmt::format("{:.3g} x budget (largest term: {})", worst.budget_used,
                                            worst.largest_term)
                              : "where the arithmetic is exact and the budget is zero";
  }
  return line("worst", output.name + shape_text(worst.position)) +
         line("got", value_text(worst.got)) + line("exact", value_text(worst.exact)) +
         line("error", error);
}

std::string output_lines(const OutputFindings& output) {
  const std::string label = output.name + ":";
  if (!output.failed()) return line(label, "within budget");
  std::string count = fmt::format("{} of {} elements off", output.elements_off, output.elements);
  if (output.elements_off > 0) count += ", within " + region_text(output);
  if (output.wrong_class > 0) {
    count += fmt::format("; {} are NaN or infinite on one side only", output.wrong_class);
  }
  std::string text = line(label, count);
  if (output.worst) text += worst_lines(output, *output.worst);
  if (output.aggregate_used > 1) {
    text += line("rms", fmt::format("errors taken together are {:.3g} x their limit",
                                    output.aggregate_used));
  }
  if (output.gain_used > 1) {
    text +=
        line("gain", fmt::format("magnitudes run {:.3g} unit roundoffs too {}, {:.3g} x the limit",
                                 std::abs(output.gain), output.gain < 0 ? "low" : "high",
                                 output.gain_used));
  }
  if (output.direction_used > 1) {
    text += line("trend", fmt::format("errors follow a scaling of one step, by {:.3g} x the limit",
                                      output.direction_used));
  }
  return text;
}

// What a pass is worth.
std::string hold_text(const OutputFindings& output) {
  if (std::isnan(output.held_share)) return "";
  std::string share =
      fmt::format("; {} of {} held", percent_text(output.held_share), printable(output.name));
  if (output.held_share == 0 || std::isnan(output.held_to)) return share;
  return share +
         (output.held_to == 0 ? " exactly" : fmt::format(" to {:.2g} of its size", output.held_to));
}

}  // namespace

std::string describe(const Record& record) {
  const Findings& findings = record.findings;
  // The heading never says less than what counts.
  const Outcome worst = Conclusion(findings.outcome()).add(gated_outcome(record)).outcome();
  std::string outcome(name_of(worst));
  for (char& letter : outcome) letter += 'A' - 'a';
  std::string text = fmt::format("{} {}", outcome, printable(title_of(record)));
  if (went_wrong(worst) && !went_wrong(findings.outcome())) {
    text += ": outside the tolerance";
  } else if (!(went_wrong(worst) ? findings.reason() : reason_of(record)).empty()) {
    text += ": " + printable(reason_of(record));
  } else if (std::isfinite(findings.budget_used)) {
    text += fmt::format(": {:.2f} of budget", findings.budget_used);
  }
  for (const OutputFindings& output : findings.outputs) {
    if (worst == Outcome::pass) text += hold_text(output);
  }
  text += "\n";

  const bool failed = went_wrong(findings.outcome());
  if (failed) {
    for (const OutputFindings& output : findings.outputs) text += output_lines(output);
    for (const Cause& cause : findings.causes) {
      text += line("cause", fmt::format("{}: {}", cause.name, cause.evidence));
    }
    if (!findings.passes_under.empty()) {
      text += line("passes",
                   fmt::format("under the clause {}; declare it if the kernel means to work so",
                               fmt::join(findings.passes_under, ", or ")));
    }
    const std::string& arch = findings.contract.arch();
    text += line("contract", findings.contract.name() + (arch.empty() ? "" : " on " + arch));
  }
  for (const std::string& omission : record.omissions) {
    if (went_wrong(worst) || omission != reason_of(record)) text += line("omitted", omission);
  }
  for (const std::string& gap : findings.gaps) text += line("gap", gap);
  for (const std::string& note : findings.notes) text += line("note", note);
  if (const auto& plain = findings.tolerance) {
    text += line("allclose", fmt::format("{}: {:.3g} of atol={:g}, rtol={:g} against {}",
                                         name_of(plain->outcome), plain->used, plain->atol,
                                         plain->rtol, plain->reference));
  }
  if (!record.known_failure.empty()) {
    text +=
        line("known",
             (gated_outcome(record) == Outcome::pass ? "listed as failing, but it passes: " : "") +
                 record.known_failure);
  }
  if ((failed || went_wrong(gated_outcome(record))) && !record.replay.empty())
    text += line("replay", record.replay);
  return text;
}

}  // namespace ulpwise
