#include "reports/checklist.hpp"

#include <fmt/ranges.h>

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

using Json = nlohmann::ordered_json;

Json json_of(const Checklist& checklist, const std::string& profile_json) {
  Json json{{"format", 1},
            {"device", checklist.device},
            {"index", checklist.index},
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
  return json;
}

std::string steps_in_markdown(const Checklist& checklist) {
  std::string text;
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

std::string steps_in_html(const Checklist& checklist) {
  std::string html;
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
  return html;
}

std::string devices_text(const std::vector<int>& indices) {
  return fmt::format("device{} {}", indices.size() > 1 ? "s" : "", fmt::join(indices, ", "));
}

// A check that a device did not reach is no difference.
void add_differences(std::span<const Checklist> node, std::vector<std::string>& lines) {
  std::map<std::pair<int, std::string>, std::map<std::string, std::vector<int>>> devices_by_check;
  for (const Checklist& checklist : node) {
    for (const Step& step : checklist.steps) {
      for (const Observation& each : step.observations)
        devices_by_check[{step.number, each.what}][each.seen].push_back(checklist.index);
    }
  }
  for (const auto& [check, by_seen] : devices_by_check) {
    const auto usual = std::ranges::max_element(by_seen, {}, [](const auto& each) {
      return std::pair(each.second.size(), -each.second[0]);
    });
    for (const auto& [seen, indices] : by_seen) {
      if (seen == usual->first) continue;
      lines.push_back(fmt::format("{} differ{} in {}: {}; on {}: {}", devices_text(indices),
                                  indices.size() > 1 ? "" : "s", check.second, seen,
                                  devices_text(usual->second), usual->first));
    }
  }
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
  const auto failed = std::ranges::find(steps, Status::fail, &Step::status);
  if (failed == steps.end())
    return fmt::format("Bring-up {} on {}", passed() ? "passed" : "failed", device);
  const auto check = std::ranges::find(failed->observations, Status::fail, &Observation::status);
  return fmt::format("Bring-up failed on {} at step {}, {}: {}", device, failed->number,
                     failed->name, check->what);
}

std::string describe(const Step& step) {
  std::string text = heading(step) + "\n";
  for (const Observation& each : step.observations) {
    text +=
        fmt::format("   {:<13}{}: {}{}\n", name_of(each.status), each.what, printable(each.seen),
                    each.status == Status::pass ? "" : " (expected " + each.expected + ")");
    if (each.status == Status::fail)
      text += fmt::format("{:16}next: {}\n", "", printable(each.advice));
  }
  return text;
}

std::vector<std::string> node_summary(std::span<const Checklist> node) {
  if (node.size() == 1) return {node[0].verdict()};
  std::vector<std::string> lines;
  std::vector<int> failed;
  for (const Checklist& checklist : node) {
    if (checklist.passed()) continue;
    failed.push_back(checklist.index);
    lines.push_back(fmt::format("device {}: {}", checklist.index, checklist.verdict()));
  }
  add_differences(node, lines);
  const auto step =
      std::ranges::find(node[telling_device(node)].steps, Status::fail, &Step::status);
  lines.insert(lines.begin(),
               failed.empty()
                   ? fmt::format("Bring-up passed on all {} devices, which {}", node.size(),
                                 lines.empty() ? "are alike" : "differ")
                   : fmt::format("Bring-up failed on {} of {} devices: device {} at step {}, {}",
                                 failed.size(), node.size(), failed[0], step->number, step->name));
  return lines;
}

std::size_t telling_device(std::span<const Checklist> node) {
  return std::ranges::min_element(node, {}, &Checklist::passed) - node.begin();
}

std::string checklist_json(std::span<const Checklist> node, std::span<const std::string> profiles) {
  Json json = json_of(node[telling_device(node)], profiles[telling_device(node)]);
  json["summary"] = node_summary(node);
  for (std::size_t i = 0; i < node.size() && node.size() > 1; ++i)
    json["devices"].push_back(json_of(node[i], profiles[i]));
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

std::string checklist_markdown(std::span<const Checklist> node) {
  std::string text;
  for (const std::string& line : node_summary(node))
    text += fmt::format("{} {}\n", text.empty() ? "#" : "\n-", markdown_escaped(line));
  for (const Checklist& checklist : node) {
    if (node.size() > 1)
      text += fmt::format("\n# Device {}: {}\n", checklist.index,
                          markdown_escaped(checklist.verdict()));
    text += steps_in_markdown(checklist);
  }
  return text;
}

std::string checklist_html(std::span<const Checklist> node) {
  const std::vector<std::string> summary = node_summary(node);
  const Checklist& telling = node[telling_device(node)];
  std::string html = fmt::format("<header class=\"{}\"><h1>{}</h1>",
                                 telling.passed() ? "good" : "bad", markup_escaped(summary[0]));
  for (const std::string& line : std::span(summary).subspan(1))
    html += fmt::format("<p>{}</p>", markup_escaped(line));
  html += "</header>\n";
  if (node.size() == 1) return html_page(summary[0], html + steps_in_html(telling));
  for (const Checklist& checklist : node) {
    html += fmt::format("<details{}><summary>Device {}: {}</summary>{}</details>\n",
                        &checklist == &telling ? " open" : "", checklist.index,
                        markup_escaped(checklist.verdict()), steps_in_html(checklist));
  }
  return html_page(summary[0], html);
}

}  // namespace ulpwise
