// The commands for new hardware: bringup and triage.
#include <fmt/ranges.h>

#include <cstring>

#include "bringup/checklist.hpp"
#include "bringup/triage/triage.hpp"
#include "cases/files/bytes.hpp"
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

int bringup(const Arguments& arguments) {
  std::set<std::string> accepted;
  for (const std::string& name : split(arguments.text("accept"), ", "))
    accepted.emplace(entry_named(known_deviations(), name, "deviation").name);
  const std::string target = normalised(arguments.text("target", "auto"));
  const std::filesystem::path folder = arguments.text("out");
  // Outside a GPU's own failure to open, a wrong option is bad usage and no finding.
  std::optional<WorkerOptions> ready;
  if (target != "auto" && target != "hip" && target != "cuda") ready = worker_in(arguments);
  if (!ready && models_a_device(arguments))
    refuse("the options of a modelled device need --target host");
  if (!folder.empty()) require_folder(folder);

  const bool json = arguments.flag("json");
  const Bringup result = bring_up(
      [&] {
        return ready ? *ready : target == "auto" ? gpu_worker(arguments) : worker_in(arguments);
      },
      accepted, [&](const Step& step) { print(stdout, json ? "" : describe(step)); });
  const Checklist& checklist = result.checklist;
  print(stdout,
        (json ? checklist_json(checklist, result.profile.json()) : printable(checklist.verdict())) +
            "\n");
  if (!folder.empty()) {
    write_text(folder / "bringup.md", checklist_markdown(checklist));
    write_text(folder / "index.html", checklist_html(checklist));
    if (!result.profile.device.empty()) write_text(folder / "profile.json", result.profile.json());
  }
  return checklist.passed() ? 0 : 1;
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
                    .help = "Deviations that the device is meant to have",
                    .value_name = "NAME",
                    .gathers = true}},
                  target_options()}),
          "It runs on host only when asked, with --target host.",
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
