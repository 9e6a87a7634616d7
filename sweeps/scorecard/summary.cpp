#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "sweeps/scorecard/scorecard.hpp"

namespace ulpwise {
namespace {

struct Totals {
  std::int64_t caught = 0, named = 0, misnamed = 0, runs = 0, false_alarms = 0;
  std::array<std::int64_t, usual_rules.size()> caught_by = {}, rejected_by = {};

  explicit Totals(const Scorecard& card) {
    for (const FaultScore& fault : card.faults) {
      caught += fault.caught ? 1 : 0;
      named += fault.is_named() ? 1 : 0;
      misnamed += !fault.is_named() && !fault.cause.empty() ? 1 : 0;
      for (std::size_t rule = 0; rule < usual_rules.size(); ++rule)
        caught_by[rule] += fault.caught_by[rule] ? 1 : 0;
    }
    for (const SoundScore& kernel : card.sound) {
      runs += kernel.runs;
      false_alarms += std::ssize(kernel.false_alarms);
      for (std::size_t rule = 0; rule < usual_rules.size(); ++rule)
        rejected_by[rule] += kernel.rejected_by[rule];
    }
  }
};

std::string table_of(const std::vector<Sensitivity>& rows) {
  if (rows.empty()) return "";
  std::string text =
      "\nThe smallest errors that are caught and the errors that are made, against the output's "
      "rms:\n\n| Output | Type | Contract | Uniform: caught | made | ratio | One element: caught | "
      "made | ratio | Made by |\n|---|---|---|---|---|---|---|---|---|---|\n";
  for (const Sensitivity& row : rows) {
    text += fmt::format("| {} {} | {} | {} |", row.op, row.output, row.type, row.clause);
    for (const ErrorSize& size : {row.uniform, row.one_element})
      text += fmt::format(" {:.1e} | {:.1e} | {:.1f} |", size.caught, size.made, size.ratio());
    const bool stands_in = row.clause != "default" && !row.needs_clause;
    text += fmt::format(" {}{} |\n", row.kernel, stands_in ? " *" : "");
  }
  return text +
         "\n* This kernel does not need the clause, so the ratio is what declaring it costs.\n";
}

nlohmann::ordered_json json_of(const ErrorSize& size) {
  const auto number = [](double x) {
    return std::isfinite(x) ? nlohmann::ordered_json(x) : nlohmann::ordered_json("inf");
  };
  return {{"caught", number(size.caught)}, {"made", size.made}, {"ratio", number(size.ratio())}};
}

}  // namespace

bool Scorecard::is_clean() const {
  const Totals totals(*this);
  return totals.runs > 0 && totals.false_alarms == 0 && totals.caught == std::ssize(faults);
}

std::string Scorecard::text() const {
  const Totals totals(*this);
  std::string text;
  for (const FaultScore& fault : faults) {
    std::string cause = fault.cause.empty() ? "no cause named" : fault.cause;
    if (!fault.is_named()) cause += fmt::format(" (expected {})", fault.expected_cause);
    text += fmt::format("{:<7}{:<48}{}\n", fault.caught ? "caught" : "MISSED", fault.name,
                        fault.caught ? cause : "");
  }
  for (const SoundScore& kernel : sound) {
    for (const Record& record : kernel.false_alarms) text += describe(record);
    text += fmt::format(
        "sound  {:<48}{} runs, {} false alarms, at most {:.2f} of budget; {} inconclusive, {} "
        "known to fail\n",
        kernel.name, kernel.runs, kernel.false_alarms.size(), kernel.most_budget_used,
        kernel.inconclusive, kernel.known_failures);
  }
  text += fmt::format(
      "\nOn {}, {}:\n\n| Rule | Faults caught, of {} | False alarms, of {} sound runs "
      "|\n|---|---|---|\n"
      "| ulpwise | {} | {} |\n",
      device.target, device.name, faults.size(), totals.runs, totals.caught, totals.false_alarms);
  for (std::size_t rule = 0; compares_rules && rule < usual_rules.size(); ++rule) {
    text += fmt::format("| {} | {} | {} |\n", usual_rules[rule], totals.caught_by[rule],
                        totals.rejected_by[rule]);
  }
  return text +
         fmt::format("\nThe right cause came first for {} of the {} faults, and another for {}.\n",
                     totals.named, faults.size(), totals.misnamed) +
         table_of(sensitivities);
}

std::string Scorecard::json() const {
  const Totals totals(*this);
  nlohmann::ordered_json json{{"faults", faults.size()},
                              {"caught", totals.caught},
                              {"sound_runs", totals.runs},
                              {"false_alarms", totals.false_alarms},
                              {"right_cause_first", totals.named},
                              {"faults_with_a_cause", faults.size()},
                              {"wrong_cause_first", totals.misnamed},
                              {"target", device.target},
                              {"device", device.name}};
  for (std::size_t rule = 0; compares_rules && rule < usual_rules.size(); ++rule) {
    json["rules"].push_back({{"name", usual_rules[rule]},
                             {"caught", totals.caught_by[rule]},
                             {"false_alarms", totals.rejected_by[rule]}});
  }
  for (const FaultScore& fault : faults) {
    json["by_fault"].push_back({{"name", fault.name},
                                {"caught", fault.caught},
                                {"cause", fault.cause},
                                {"expected_cause", fault.expected_cause},
                                {"replay", fault.replay}});
  }
  for (const SoundScore& kernel : sound) {
    std::vector<std::string> replays;
    replays.reserve(kernel.false_alarms.size());
    for (const Record& record : kernel.false_alarms) replays.push_back(record.replay);
    json["by_kernel"].push_back({{"name", kernel.name},
                                 {"runs", kernel.runs},
                                 {"inconclusive", kernel.inconclusive},
                                 {"known_failures", kernel.known_failures},
                                 {"most_budget_used", kernel.most_budget_used},
                                 {"false_alarms", replays}});
  }
  for (const Sensitivity& row : sensitivities) {
    json["sensitivity"].push_back({{"op", row.op},
                                   {"type", row.type},
                                   {"clause", row.clause},
                                   {"output", row.output},
                                   {"kernel", row.kernel},
                                   {"needs_clause", row.needs_clause},
                                   {"uniform", json_of(row.uniform)},
                                   {"one_element", json_of(row.one_element)}});
  }
  return json.dump();
}

}  // namespace ulpwise
