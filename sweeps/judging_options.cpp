#include "sweeps/judging_options.hpp"

#include "oracle/judge/tolerance.hpp"
#include "oracle/problem/text.hpp"
#include "sweeps/files.hpp"
#include "sweeps/gpus.hpp"
#include "sweeps/profile.hpp"

namespace ulpwise {
namespace {

std::string text_in(const Keys& options, std::string_view name, std::string_view fallback = {}) {
  const auto found = options.find(name);
  return found == options.end() ? std::string(fallback) : found->second;
}

std::size_t choice_in(const Keys& options, std::string_view name,
                      const std::vector<std::string_view>& choices, std::string_view fallback) {
  const std::string given = text_in(options, name, fallback);
  const auto found = std::find(choices.begin(), choices.end(), normalised(given));
  if (found == choices.end()) refuse_unknown(name, given, choices);
  return found - choices.begin();
}

}  // namespace

Precision precision_in(const Keys& options, std::string_view name) {
  return static_cast<Precision>(choice_in(options, name, {"fp32", "fp64", "mpfr"}, "fp64"));
}

CheckOptions check_options_in(const Keys& options, std::shared_ptr<Gpu> gpu) {
  const auto number = [&](std::string_view name, std::string_view fallback) {
    return parse_number(text_in(options, name, fallback), name);
  };
  CheckOptions check{.precision = precision_in(options, "precision"),
                     .diagnose = parse_flag(text_in(options, "diagnose", "true"), "diagnose"),
                     .sample = number("sample", "1")};
  if (!(check.sample > 0 && check.sample <= 1)) refuse("sample must be above 0 and at most 1");
  // `host` runs a GPU's code on the CPU, to test it.
  const std::size_t oracle = choice_in(options, "oracle", {"auto", "cpu", "gpu", "host"}, "auto");
  check.oracle = oracle == 0 ? Oracle::automatic : oracle == 1 ? Oracle::cpu : Oracle::gpu;
  if (check.oracle == Oracle::gpu)
    check.gpu = gpu ? std::move(gpu) : gpu_for(oracle == 2 ? "auto" : "host");
  if (options.contains("atol") || options.contains("rtol")) {
    check.tolerance = {number("atol", "0"), number("rtol", "0"),
                       precision_in(options, "tolerance_reference")};
    require_valid(*check.tolerance);
  }
  return check;
}

std::string gate_in(const Keys& options) {
  if (!options.contains("gate")) return "";
  const std::vector<std::string_view> gates{"budget", "tolerance", "both"};
  return std::string(gates[choice_in(options, "gate", gates, "")]);
}

Contract contract_in(const Keys& options) {
  Contract given(text_in(options, "contract"), text_in(options, "arch"));
  if (!options.contains("profile")) return given;
  if (options.contains("arch")) refuse("give either a profile or an arch");
  return given.with(read_profile(options.at("profile")).contract());
}

RunnerOptions runner_options_in(const Keys& options) {
  const auto flag = [&](std::string_view name) {
    return parse_flag(text_in(options, name, "false"), name);
  };
  RunnerOptions runner{.trial = {.contract = contract_in(options),
                                 .ignore_limits = flag("ignore_limits"),
                                 .check = check_options_in(options)},
                       .tolerance_reference = precision_in(options, "tolerance_reference"),
                       .gate = gate_in(options),
                       .shrink = flag("shrink"),
                       .invariant = normalised(text_in(options, "invariant")),
                       .seconds = parse_number(text_in(options, "seconds", "0"), "seconds"),
                       .finite = flag("finite")};
  runner.trial.repeats = parse_integer(text_in(options, "repeat", "0"), "repeat");
  if (!(runner.seconds >= 0) || std::isinf(runner.seconds) || runner.trial.repeats < 0)
    refuse("seconds and repeat must be finite, and 0 or more");
  // What a search finds may take long to find again.
  if (runner.seconds > 0)
    runner.save_failures = std::filesystem::path(text_in(options, "out")) / "ulpwise-failures";
  for (const char* name : {"arch", "precision", "oracle", "sample", "tolerance_reference", "gate",
                           "ignore_limits", "profile", "invariant", "repeat"}) {
    if (options.contains(name)) runner.replay_keys[name] = options.at(name);
  }
  if (options.contains("save_failures"))
    require_folder(runner.save_failures.emplace(options.at("save_failures")));
  return runner;
}

LedgerOptions ledger_options_in(const Keys& options) {
  LedgerOptions ledger{
      .resume = parse_flag(text_in(options, "resume", "false"), "resume"),
      .strict = parse_flag(text_in(options, "strict", "false"), "strict"),
      .shard = Shard::parse(text_in(options, "shard", "0/1"), text_in(options, "out")),
      .inputs = {text_in(options, "suite"), text_in(options, "profile")}};
  if (options.contains("out")) ledger.folder = options.at("out");
  for (const char* name : {"shared_baseline", "baseline"}) {
    if (!options.contains(name)) continue;
    ledger.baseline = std::make_shared<const BaselineResults>(options.at(name));
    ledger.baseline_is_shared = !options.contains("baseline");
  }
  return ledger;
}

}  // namespace ulpwise
