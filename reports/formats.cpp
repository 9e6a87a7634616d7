#include "reports/formats.hpp"

#include <fmt/ranges.h>

#include <cmath>
#include <nlohmann/json.hpp>

#include "oracle/problem/text.hpp"
#include "reports/outcomes.hpp"

namespace ulpwise {
namespace {

std::string value_or_blank(const Keys& keys, const std::string& key) {
  return keys.contains(key) ? keys.at(key) : "";
}

std::string first_cause(const Record& record) {
  const auto& causes = record.findings.causes;
  if (causes.empty() && record.findings.outcome() == Outcome::pass &&
      gated_outcome(record) == Outcome::fail)
    return "it is outside the tolerance";
  return causes.empty() ? reason_of(record) : causes[0].name + ": " + causes[0].evidence;
}

// A spreadsheet would run a cell that starts like a formula.
std::string csv_cell(std::string_view text) {
  std::string cell = "\"";
  const std::string shown = printable(text);
  const std::size_t first = shown.find_first_not_of(' ');
  if (first != std::string::npos &&
      std::string_view("=+-@").find(shown[first]) != std::string_view::npos)
    cell += '\'';
  for (const char letter : shown) cell.append(letter == '"' ? 2 : 1, letter);
  return cell + '"';
}

// A runner's record that has no `test` is told from its group's others by all its keys.
std::string junit_name(const Record& record) {
  if (!record.test.empty()) return record.test;
  std::string name = record.name;
  for (const auto& [key, value] : record.problem) {
    if (key != "op" && key != "formula" && (record.name.empty() || !record.target.empty()))
      name += fmt::format("{}{}={}", name.empty() ? "" : "-", key, value);
  }
  return name.empty() ? record.kernel : name;
}

std::string junit_case(const Record& record, const std::string& name) {
  const Outcome outcome = gated_outcome(record);
  std::string inner;
  if (is_alarm(record)) {
    inner = fmt::format("<{0} message=\"{1}\">{2}</{0}>",
                        outcome == Outcome::crashed ? "error" : "failure",
                        markup_escaped(first_cause(record)), markup_escaped(describe(record)));
  } else if (const auto objection = objection_to(record)) {
    inner = fmt::format("<failure message=\"{}\">{}</failure>", markup_escaped(*objection),
                        markup_escaped(describe(record)));
  } else if (outcome != Outcome::pass) {
    const std::string why =
        !record.known_failure.empty() ? "known: " + record.known_failure : first_cause(record);
    inner = fmt::format("<skipped message=\"{}: {}\"/>", name_of(outcome), markup_escaped(why));
  }
  std::string remarks;
  for (const std::string& gap : record.findings.gaps) remarks += fmt::format("gap: {}\n", gap);
  for (const std::string& warning : record.warnings)
    remarks += fmt::format("warning: {}\n", warning);
  if (!remarks.empty())
    inner += fmt::format("<system-out>{}</system-out>", markup_escaped(remarks));
  return fmt::format("<testcase classname=\"{}\" name=\"{}\">{}</testcase>\n",
                     markup_escaped(record.kernel), markup_escaped(name), inner);
}

}  // namespace

std::string markup_escaped(std::string_view text) {
  using nlohmann::json;
  const std::string valid =
      json::parse(json(text).dump(-1, ' ', false, json::error_handler_t::replace));
  std::string result;
  for (const char letter : valid) {
    if (std::string_view("&<>\"'").find(letter) != std::string_view::npos) {
      result += fmt::format("&#{};", static_cast<int>(letter));
    } else {
      result += letter == '\n' ? "\n" : printable({&letter, 1});
    }
  }
  return result;
}

std::string junit_report(std::span<const Record> records) {
  std::string cases;
  std::int64_t skipped = 0, unaccepted = 0;
  std::map<CaseName, int> uses;  // CI takes two cases of one name for one.
  for (const Record& record : records) {
    const std::string name = junit_name(record);
    const int use = ++uses[{record.kernel, name}];
    cases += junit_case(record, use == 1 ? name : fmt::format("{} ({})", name, use));
    if (objection_to(record)) {
      ++unaccepted;
    } else if (!is_alarm(record) && gated_outcome(record) != Outcome::pass) {
      ++skipped;
    }
  }
  // What is wrong with the run as a whole must show in CI too.
  const OutcomeCounts counts(records);
  const Headline headline = headline_of(records);
  std::vector<std::string> errors = headline.standing.shortfalls;
  if (!headline.standing.objections.empty() || !counts.missed_faults().empty()) {
    errors.push_back(fmt::format("{}: {}", headline.verdict, headline.counts));
    for (const std::string& objection : headline.standing.objections)
      errors.back() += "; " + objection;
  }
  for (const std::string& error : errors) {
    cases += fmt::format(
        "<testcase classname=\"ulpwise\" name=\"{0}\"><error message=\"{0}\"/></testcase>\n",
        markup_escaped(error));
  }
  return fmt::format(
      "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n"
      "<testsuite name=\"ulpwise\" tests=\"{}\" failures=\"{}\" errors=\"{}\" "
      "skipped=\"{}\">\n{}</testsuite>\n</testsuites>\n",
      records.size() + errors.size(), counts.count(Outcome::fail) + unaccepted,
      counts.count(Outcome::crashed) + errors.size(), skipped, cases);
}

std::string csv_report(std::span<const Record> records) {
  std::string text =
      "id,kernel,name,op,dtype,outcome,budget_used,tolerance_outcome,max_error,rms_error,rms_"
      "budget,"
      "swept_key,swept_value,cause,target,device,replay,held_share,held_to,gaps,warnings\r\n";
  for (const Record& record : records) {
    const Findings& findings = record.findings;
    const auto figure = [&](double OutputFindings::*member) {
      const OutputFindings* output = telling_output(record);
      return output == nullptr ? "" : number_text(output->*member);
    };
    double least_share = NAN, loosest = NAN;
    for (const OutputFindings& output : findings.outputs) {
      least_share = std::fmin(least_share, output.held_share);
      loosest = std::fmax(loosest, output.held_to);
    }
    const std::vector<std::string> cells{
        csv_cell(record.id),
        csv_cell(record.kernel),
        csv_cell(record.name),
        csv_cell(value_or_blank(record.problem, "op")),
        csv_cell(value_or_blank(record.problem, "dtype")),
        std::string(name_of(findings.outcome())),
        number_text(findings.budget_used),
        std::string(findings.tolerance ? name_of(findings.tolerance->outcome) : ""),
        figure(&OutputFindings::max_error),
        figure(&OutputFindings::rms_error),
        figure(&OutputFindings::rms_budget),
        csv_cell(record.sweep.key),
        record.sweep.key.empty() ? "" : number_text(record.sweep.value),
        csv_cell(first_cause(record)),
        csv_cell(record.target),
        csv_cell(record.device),
        csv_cell(record.replay),
        std::isnan(least_share) ? "" : number_text(least_share),
        std::isnan(loosest) ? "" : number_text(loosest),
        csv_cell(fmt::format("{}", fmt::join(findings.gaps, "; "))),
        csv_cell(fmt::format("{}", fmt::join(record.warnings, "; ")))};
    text += fmt::format("{}\r\n", fmt::join(cells, ","));
  }
  return text;
}

}  // namespace ulpwise
