// The commands for new hardware: bringup and triage.
#include <fmt/ranges.h>

#include <cstring>

#include "bringup/checklist.hpp"
#include "bringup/triage/triage.hpp"
#include "cases/files/bytes.hpp"
#include "cases/suites/values.hpp"
#include "cli/commands.hpp"
#include "cli/run_options.hpp"

namespace ulpwise {
namespace {

// Never `host`, unless it is asked for by name.
WorkerOptions gpu_worker(Arguments arguments) {
  std::vector<std::string> reasons;
  for (const char* target : {"hip", "cuda"}) {
    try {
      arguments.options["target"] = target;
      return worker_in(arguments);
    } catch (const BadInput& error) {
      reasons.emplace_back(error.what());
    }
  }
  refuse("{}", fmt::join(reasons, "; "));
}

// A modelled defect may be for one device, as in poor-exp2:1.
Arguments for_device(Arguments arguments, int index) {
  arguments.options["device"] = std::to_string(index);
  const std::vector<std::string> defect = split(arguments.text("device_defect"), ":");
  if (defect.size() == 2)
    arguments.options["device_defect"] =
        parse_integer(defect[1], "device_defect") == index ? defect[0] : "";
  return arguments;
}

Bringup bring_up_one(const Arguments& arguments, const std::set<std::string>& accepted) {
  const std::string target = normalised(arguments.text("target", "auto"));
  // Outside a GPU's own failure to open, a wrong option is bad usage and no finding.
  std::optional<WorkerOptions> ready;
  if (target != "auto" && target != "hip" && target != "cuda") ready = worker_in(arguments);
  if (!ready && models_a_device(arguments))
    refuse("the options of a modelled device need --target host");
  return bring_up(
      [&] {
        return ready ? *ready : target == "auto" ? gpu_worker(arguments) : worker_in(arguments);
      },
      accepted,
      [&](const Step& step) { print(stdout, arguments.flag("json") ? "" : describe(step)); });
}

int bringup(const Arguments& arguments) {
  constexpr std::int64_t most_devices = 1 << 20;
  std::set<std::string> accepted;
  for (const std::string& name : split(arguments.text("accept"), ", "))
    accepted.emplace(entry_named(known_deviations(), name, "deviation").name);
  const std::filesystem::path folder = arguments.text("out");
  if (!folder.empty()) require_folder(folder);
  std::vector<int> indices;
  for (const std::string& text : values_in_flag(arguments.text("device", "0"), "device"))
    indices.push_back(static_cast<int>(
        std::clamp<std::int64_t>(parse_integer(text, "device"), -1, most_devices)));

  const bool json = arguments.flag("json");
  std::vector<Checklist> node;
  std::vector<std::string> profiles;
  for (std::size_t i = 0; i < indices.size(); ++i) {
    const int index = indices[i];
    if (indices.size() > 1 && !json) print(stdout, fmt::format("Device {}\n", index));
    Bringup result = bring_up_one(for_device(arguments, index), accepted);
    result.checklist.index = index;
    node.push_back(result.checklist);
    profiles.push_back(result.profile.json());
    while (!arguments.has("device") && std::ssize(indices) < result.devices)
      indices.push_back(static_cast<int>(indices.size()));
    if (folder.empty() || result.profile.device.empty()) continue;
    if (i == 0) write_text(folder / "profile.json", profiles.back());
    if (indices.size() > 1)
      write_text(folder / fmt::format("profile-{}.json", index), profiles.back());
  }
  if (json) print(stdout, checklist_json(node, profiles) + "\n");
  for (const std::string& line : node_summary(node))
    print(stdout, json ? "" : printable(line) + "\n");
  if (!folder.empty()) {
    write_text(folder / "bringup.md", checklist_markdown(node));
    write_text(folder / "index.html", checklist_html(node));
  }
  return node[telling_device(node)].passed() ? 0 : 1;
}

int triage_log(const Arguments& arguments) {
  if (arguments.operands.size() != 1) refuse("triage takes one log, or - for standard input");
  const std::string& path = arguments.operands[0];
  const std::vector<TriageFinding> findings = naming_file(path, [&] {
    const std::unique_ptr<std::FILE, int (*)(std::FILE*)> log(
        path == "-" ? stdin : std::fopen(path.c_str(), "rb"), std::fclose);
    if (!log) refuse("cannot read it: {}", std::strerror(errno));
    return triage(log.get());
  });
  print(stdout, arguments.flag("json") ? triage_json(findings) + "\n" : describe(findings));
  return findings.empty() ? 0 : 1;
}

}  // namespace

Command bringup_command() {
  return {"bringup",
          "Check and measure a new GPU, driver or compiler, from the ground up",
          "",
          "",
          joined({{{"out", "Write bringup.md, index.html and profile.json here", "DIR"},
                   {"json", "Print one JSON object", ""},
                   {.name = "accept",
                    .help = "Deviations to accept, such as one that an earlier bring-up named",
                    .value_name = "NAME",
                    .gathers = true}},
                  target_options()}),
          "It takes every GPU of the machine, unless --device lists some. It runs on host only "
          "when asked, with --target host.",
          bringup};
}

Command triage_command() {
  return {"triage",
          "Read the log of a crash: AMD_LOG_LEVEL's, MIOpen's, dmesg or a framework's error",
          "LOG",
          "The log, or - for standard input",
          {{"json", "Print one JSON object", ""}},
          "Exits 1 with findings, 0 for a clean log, and 2 for a file that is no such log.",
          triage_log};
}

}  // namespace ulpwise
