#include "reports/summary.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <cmath>

#include "oracle/problem/text.hpp"
#include "reports/curves.hpp"
#include "reports/outcomes.hpp"
#include "reports/phrases.hpp"

namespace ulpwise {
namespace {

using ValuesByKey = std::map<std::string, std::set<std::string>>;

std::string values_text(const std::set<std::string>& values) {
  constexpr std::size_t most_listed = 3;
  std::set<double> numbers;
  for (const std::string& value : values) {
    double number = 0;
    const char* end = value.data() + value.size();
    if (std::from_chars(value.data(), end, number).ptr == end && !std::isnan(number))
      numbers.insert(number);
  }
  if (numbers.size() < values.size())
    return values.size() > most_listed ? "" : fmt::format("{}", fmt::join(values, ", "));
  if (numbers.size() > most_listed)
    return fmt::format("{} to {}", swept_value_text(*numbers.begin(), 3),
                       swept_value_text(*numbers.rbegin(), 3));
  std::string text;
  for (const double number : numbers)
    text += (text.empty() ? "" : ", ") + swept_value_text(number, 3);
  return text;
}

}  // namespace

std::string circumstances_of(std::span<const Record> records) {
  std::set<std::string> places, dates;
  double of_passes = NAN, of_failures = NAN;
  for (const Record& record : records) {
    if (!record.target.empty() && !record.device.empty())
      places.insert(fmt::format("{} ({})", record.target, record.device));
    if (!record.run.date.empty()) dates.insert(record.run.date);
    const Outcome outcome = gated_outcome(record);
    double& most = outcome == Outcome::pass ? of_passes : of_failures;
    if (outcome == Outcome::pass || record.findings.budget_used > 1)
      most = std::fmax(most, record.findings.budget_used);
  }
  std::vector<std::string> parts;
  if (!places.empty()) parts.push_back(fmt::format("target {}", fmt::join(places, ", ")));
  if (!dates.empty())
    parts.push_back(*dates.begin() + (dates.size() > 1 ? " to " + *dates.rbegin() : ""));
  if (!std::isnan(of_passes))
    parts.push_back("passes used at most " + used_text(of_passes) + " of the error budget");
  if (std::isfinite(of_failures))
    parts.push_back(fmt::format("failures are off by up to {:.3g} times the budget", of_failures));
  if (std::isinf(of_failures)) parts.emplace_back("some failures are beyond any budget");
  return fmt::format("{}", fmt::join(parts, "; "));
}

std::string what_sets_apart(const Records& cases, std::span<const Record> run) {
  constexpr std::size_t most_keys = 5;
  ValuesByKey own;
  for (const Record* record : cases) {
    for (const auto& [key, value] : record->problem) own[key].insert(value);
  }
  // A key tells more, the more cases of the run have none of these values.
  std::multimap<std::int64_t, std::string, std::greater<>> telling;
  for (const auto& [key, values] : own) {
    const auto has_key = [&key = key](const Record* record) {
      return record->problem.contains(key);
    };
    const std::int64_t others =
        std::ranges::count_if(run, [&, &key = key, &values = values](const Record& record) {
          return record.kernel == cases[0]->kernel &&
                 !(has_key(&record) && values.contains(record.problem.at(key)));
        });
    const std::string text = values_text(values);
    if ((others > 0 || key == "dtype") && !text.empty() && std::ranges::all_of(cases, has_key))
      telling.emplace(key == "dtype" ? INT64_MAX : others,
                      key == "dtype" ? text : fmt::format("{} {}", key, text));
  }
  std::vector<std::string> parts;
  const auto best = telling.upper_bound(INT64_MAX);
  for (const auto& [others, text] : telling) {
    if (parts.size() < most_keys && (best == telling.end() || others > best->first / 2))
      parts.push_back(text);
  }
  return parts.empty() ? "all kinds of case" : fmt::format("{}", fmt::join(parts, "; "));
}

std::string shares_of(const Records& cases) {
  double least = NAN, most = NAN;
  for (const Record* record : cases) {
    if (record->findings.outputs.empty()) continue;
    least = std::fmin(least, record->findings.budget_used);
    most = std::fmax(most, record->findings.budget_used);
  }
  if (std::isnan(least)) return "none";
  const auto text = [](double share) {
    // Rounded down, as used_text() has it.
    return share < 1 ? fmt::format("{:.2f}", std::floor(100 * share) / 100)
                     : fmt::format("{:.3g}", share);
  };
  return text(least) == text(most) ? text(most) : fmt::format("{} to {}", text(least), text(most));
}

std::string cause_of(const Record& record) {
  if (!record.findings.causes.empty()) return record.findings.causes[0].name;
  return went_wrong(record.findings.outcome()) ? "no known cause" : "outside the tolerance";
}

Table failures_by_cause(std::span<const Record> records) {
  constexpr std::size_t most_groups = 100;
  std::map<std::pair<std::string, std::string>, Records> by_cause;
  for (const Record& record : records) {
    if (is_alarm(record)) by_cause[{record.kernel, cause_of(record)}].push_back(&record);
  }
  std::multimap<std::size_t, Records, std::greater<>> by_count;
  for (const auto& [name, cases] : by_cause) by_count.emplace(cases.size(), cases);
  Table table{
      {"Kernel", "Cause", "Failures", "Which cases", "Times the budget", "What happens", "Replay"}};
  for (const auto& [count, cases] : by_count) {
    const Record& first = *cases[0];
    if (table.rows.size() == most_groups) break;
    table.rows.push_back(
        {first.kernel, cause_of(first), std::to_string(count), what_sets_apart(cases, records),
         shares_of(cases),
         first.findings.causes.empty() ? reason_of(first) : first.findings.causes[0].evidence,
         first.replay});
  }
  return table;
}

}  // namespace ulpwise
