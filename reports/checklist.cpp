#include "reports/checklist.hpp"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "oracle/problem/text.hpp"
#include "reports/formats.hpp"
#include "reports/html/page.hpp"

namespace ulpwise {
namespace {

std::string_view name_of(Status status) {
  constexpr std::array<std::string_view, 5> names{"pass", "accepted", "not measured", "fail",
                                                  "blocked"};
  return names.at(static_cast<std::size_t>(status));
}

std::string heading(const Step& step) {
  return fmt::format("{}. {}: {}{}", step.number, step.name, name_of(step.status()),
                     step.blocked_by.empty() ? "" : " by " + step.blocked_by);
}

std::string next_step(const Observation& seen) {
  return seen.status == Status::fail ? seen.advice : "";
}

}  // namespace

Status Step::status() const {
  const auto count = [&](Status wanted) {
    return std::count_if(observations.begin(), observations.end(),
                         [&](auto& each) { return each.status == wanted; });
  };
  if (!blocked_by.empty()) return Status::blocked;
  if (count(Status::fail) > 0) return Status::fail;
  if (count(Status::accepted) > 0) return Status::accepted;
  return count(Status::pass) > 0 ? Status::pass : Status::not_measured;
}

bool Checklist::passed() const {
  return std::all_of(steps.begin(), steps.end(),
                     [](const Step& step) { return step.status() < Status::fail; });
}

std::string Checklist::verdict() const {
  return fmt::format("Bring-up {} on {}", passed() ? "passed" : "failed", device);
}

std::string describe(const Step& step) {
  std::string text = heading(step) + "\n";
  for (const Observation& each : step.observations) {
    text += fmt::format("   {:<13}{}: {} (expected {})\n", name_of(each.status), each.what,
                        printable(each.seen), each.expected);
    if (each.status == Status::fail)
      text += fmt::format("{:16}next: {}\n", "", printable(each.advice));
  }
  return text;
}

std::string checklist_json(const Checklist& checklist, const std::string& profile_json) {
  using Json = nlohmann::ordered_json;
  Json json{{"format", 1},
            {"device", checklist.device},
            {"outcome", checklist.passed() ? "pass" : "fail"}};
  for (const Step& step : checklist.steps) {
    Json checks = Json::array();
    for (const Observation& each : step.observations) {
      checks.push_back({{"name", each.what},
                        {"outcome", name_of(each.status)},
                        {"expected", each.expected},
                        {"seen", each.seen},
                        {"next", next_step(each)}});
    }
    json["steps"].push_back({{"step", step.number},
                             {"name", step.name},
                             {"outcome", name_of(step.status())},
                             {"blocked_by", step.blocked_by},
                             {"checks", checks}});
  }
  json["profile"] = Json::parse(profile_json);
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

std::string checklist_markdown(const Checklist& checklist) {
  std::string text = fmt::format("# {}\n", markdown_escaped(checklist.verdict()));
  for (const Step& step : checklist.steps) {
    text += fmt::format("\n## {}\n", heading(step));
    if (!step.observations.empty())
      text += "\n| Check | Outcome | Expected | Seen | Next |\n|---|---|---|---|---|\n";
    for (const Observation& each : step.observations) {
      text += fmt::format("| {} | {} | {} | {} | {} |\n", each.what, name_of(each.status),
                          each.expected, markdown_escaped(each.seen),
                          markdown_escaped(next_step(each)));
    }
  }
  return text;
}

std::string checklist_html(const Checklist& checklist) {
  std::string html =
      fmt::format("<header class=\"{}\"><h1>{}</h1></header>\n",
                  checklist.passed() ? "good" : "bad", markup_escaped(checklist.verdict()));
  for (const Step& step : checklist.steps) {
    html += fmt::format("<h2>{}</h2>\n", heading(step));
    if (step.observations.empty()) continue;
    html +=
        "<table><tr><th>Check</th><th>Outcome</th><th>Expected</th><th>Seen</th><th>Next</th></"
        "tr>\n";
    for (const Observation& each : step.observations) {
      html += fmt::format(
          "<tr><td>{}</td><td class=\"{}\">{}</td><td>{}</td><td>{}</td><td>{}</td></tr>\n",
          each.what, each.status == Status::fail ? "bad" : "", name_of(each.status),
          markup_escaped(each.expected), markup_escaped(each.seen),
          markup_escaped(next_step(each)));
    }
    html += "</table>\n";
  }
  return html_page(checklist.verdict(), html);
}

}  // namespace ulpwise
