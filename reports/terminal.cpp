// One result as text. A failure reads from the top: what is wrong, why, where, and what to do.
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "oracle/numbers/format.hpp"
#include "oracle/problem/shape.hpp"
#include "oracle/problem/text.hpp"
#include "reports/outcomes.hpp"
#include "reports/phrases.hpp"

namespace ulpwise {
namespace {

std::string line(std::string_view label, std::string_view text) {
  return fmt::format("  {:<8} {}\n", label, printable(text));
}

// Hex too, since the last bits are the subject.
std::string value_text(double value, bool is_whole) {
  return std::isfinite(value) && !is_whole ? fmt::format("{:<24} {:a}", value, value)
                                           : number_text(value);
}

// With enough digits to show that it is over 1.
std::string times_text(double multiple) {
  if (multiple >= 999 && multiple < 1e6) return fmt::format("{:.0f} times", multiple);
  return fmt::format("{:.{}g} times", multiple, multiple < 1.01 ? 6 : 3);
}

// So many ulps, or any of an exact zero, say less than the distance does.
std::string distance_text(const OutputFindings& output, const WorstElement& worst) {
  const double distance = std::abs(worst.got - worst.exact), ulps = worst.error_ulps;
  if (is_whole_valued(output)) return fmt::format("{:g}", distance);
  if (worst.exact == 0 || ulps >= 1e6) return fmt::format("{:.3g}", distance);
  return fmt::format("{} ulps of {}",
                     ulps < 999 ? fmt::format("{:.3g}", ulps) : fmt::format("{:.0f}", ulps),
                     name_of(output.type));
}

std::string where_text(const OutputFindings& output) {
  std::vector<std::string> ranges;
  for (std::size_t axis = 0; axis < output.first_off.size(); ++axis) {
    const std::int64_t first = output.first_off[axis];
    const std::int64_t last = output.last_off[axis];
    ranges.push_back(first == last ? std::to_string(first) : fmt::format("{}..{}", first, last));
  }
  std::string text = fmt::format("{} of {} of {}", output.elements_off,
                                 counted(output.elements, "element"), output.name);
  if (output.elements_off > 1) text += fmt::format(", within [{}]", fmt::join(ranges, ", "));
  if (output.wrong_class > 0)
    text += fmt::format("; {} with a wrong or missing NaN or infinity", output.wrong_class);
  return text;
}

std::string worst_lines(const OutputFindings& output, const WorstElement& worst) {
  const bool is_whole = is_whole_valued(output), is_finite = std::isfinite(worst.error_ulps);
  std::string place = output.name + shape_text(worst.position);
  if (is_finite) place += " is off by " + distance_text(output, worst);
  std::string text = line("worst", place) + line("got", value_text(worst.got, is_whole)) +
                     line("exact", value_text(worst.exact, is_whole));
  if (!is_finite) return text;
  return text +
         line("budget", worst.budget > 0
                            ? fmt::format("{:.2g} plus the final rounding (largest term: {})",
                                          worst.budget, worst.largest_term)
                            : "none, since this value can be computed exactly");
}

std::string output_lines(const OutputFindings& output) {
  if (!output.failed()) return "";
  std::string text;
  if (output.elements_off > 0) {
    text += line("where", where_text(output));
    if (output.worst) text += worst_lines(output, *output.worst);
  } else if (output.aggregate_used > 1) {
    text +=
        line("rms", fmt::format("each element of {} is within budget, but their rms error is {} "
                                "what rounding explains",
                                output.name, times_text(output.aggregate_used)));
  }
  if (output.gain_used > 1) {
    const double percent = 100 * std::abs(output.gain) * format_of(output.type).unit_roundoff;
    const std::string shown = percent < 99 || percent >= 1e6 ? fmt::format("{:.2g}", percent)
                                                             : fmt::format("{:.0f}", percent);
    text += line("bias", fmt::format("{} is on average {}% too {}, {} what rounding explains",
                                     output.name, shown, output.gain < 0 ? "small" : "large",
                                     times_text(output.gain_used)));
  }
  if (output.direction_used > 1) {
    text += line("trend", fmt::format("the errors of {} look as if one step were scaled, by {} "
                                      "what rounding explains",
                                      output.name, times_text(output.direction_used)));
  }
  return text;
}

std::string what_is_wrong(const Findings& findings) {
  std::vector<std::string> wrong, right;
  for (const OutputFindings& output : findings.outputs)
    (output.failed() ? wrong : right).push_back(output.name);
  if (wrong.empty()) return right.empty() ? "" : "its values are within budget, but it has a fault";
  const auto subject = [](const std::vector<std::string>& names) {
    return listed(names) + (names.size() == 1 ? " is" : " are");
  };
  std::string text = subject(wrong) + " wrong";
  if (std::isfinite(findings.budget_used) && findings.budget_used > 1) {
    text = fmt::format("{} off by up to {} the error budget", subject(wrong),
                       times_text(findings.budget_used));
  }
  return right.empty() ? text : fmt::format("{}; {} within budget", text, subject(right));
}

std::string what_was_checked(const Findings& findings) {
  std::vector<std::string> outputs, parts;
  for (const OutputFindings& output : findings.outputs) {
    if (std::isnan(output.held_share)) continue;
    std::string text = output.name;
    if (output.held_share < 1) text.insert(0, percent_text(output.held_share) + " of ");
    if (outputs.empty()) text += " was checked";
    if (output.held_share > 0 && !std::isnan(output.held_to))
      text += " " + tightness_text(tightness_of(output));
    outputs.push_back(text);
  }
  if (!outputs.empty()) parts.push_back(fmt::format("{}", fmt::join(outputs, ", ")));
  if (findings.budget_used > 0 && std::isfinite(findings.budget_used))
    parts.push_back(used_text(findings.budget_used) + " of the error budget was used");
  return fmt::format("{}", fmt::join(parts, "; "));
}

// It never says less than what counts.
std::string heading_line(const Record& record, Outcome worst) {
  const Findings& findings = record.findings;
  std::string outcome(name_of(worst));
  for (char& letter : outcome) letter += 'A' - 'a';
  std::string gist = went_wrong(worst) ? findings.reason() : reason_of(record);
  if (went_wrong(worst) && !went_wrong(findings.outcome())) {
    gist = "outside the tolerance";
  } else if (std::ranges::count(findings.causes, gist, &Cause::evidence) > 0 && !gist.empty()) {
    gist.clear();  // The next line says it.
  } else if (gist.empty()) {
    gist = went_wrong(worst) ? what_is_wrong(findings) : what_was_checked(findings);
  }
  return printable(outcome + " " + title_of(record) + (gist.empty() ? "" : ": " + gist)) + "\n";
}

std::string next_step_lines(const Findings& findings) {
  const std::string& arch = findings.contract.arch();
  std::string text =
      findings.outputs.empty()
          ? ""
          : line("contract", findings.contract.name() + (arch.empty() ? "" : " on " + arch));
  if (findings.passes_under.empty()) return text;
  return text + line("next", fmt::format("fix the kernel; or, if it is meant to work this way, add "
                                         "{} to its contract and it passes",
                                         fmt::join(findings.passes_under, " or ")));
}

}  // namespace

std::string describe(const Record& record) {
  const Findings& findings = record.findings;
  const Outcome worst = Conclusion(findings.outcome()).add(gated_outcome(record)).outcome();
  const bool failed = went_wrong(findings.outcome());
  std::string text = heading_line(record, worst);
  if (failed) {
    for (const Cause& cause : findings.causes)
      text += line("cause", fmt::format("{}: {}", cause.name, cause.evidence));
    for (const OutputFindings& output : findings.outputs) text += output_lines(output);
  }
  for (const std::string& omission : record.omissions) {
    if (went_wrong(worst) || omission != reason_of(record)) text += line("omitted", omission);
  }
  for (const std::string& gap : findings.gaps) text += line("gap", gap);
  for (const std::string& note : findings.notes) text += line("note", note);
  if (const auto& plain = findings.tolerance) {
    text += line("allclose", fmt::format("{}: the worst error is {:.3g} times what atol={:g}, "
                                         "rtol={:g} allow against {}",
                                         name_of(plain->outcome), plain->used, plain->atol,
                                         plain->rtol, plain->reference));
  }
  if (!record.known_failure.empty()) {
    text +=
        line("known",
             (gated_outcome(record) == Outcome::pass ? "listed as failing, but it passes: " : "") +
                 record.known_failure);
  }
  if (failed) text += next_step_lines(findings);
  if (went_wrong(worst) && !record.replay.empty()) text += line("replay", record.replay);
  return text;
}

}  // namespace ulpwise
