// The commands that run kernels: run, sweep and scorecard.
#include "cli/commands.hpp"
#include "cli/run_options.hpp"
#include "kernels/catalogue.hpp"
#include "oracle/problem/text.hpp"
#include "reports/outcomes.hpp"
#include "reports/progress.hpp"
#include "sweeps/scorecard/scorecard.hpp"

namespace ulpwise {
namespace {

std::vector<Option> shared_options() {
  return joined({{kernel_option(),
                  {"plugin", "Your own kernel, as a shared library", "FILE"},
                  {"out", "Keep results.jsonl and index.html in this folder", "DIR"},
                  {"resume", "Go on with the run that is in --out", ""},
                  {"shard", "Run only part I of N, counted from 0; auto asks Slurm or MPI", "I/N"},
                  {.name = "only",
                   .help = "Run only the suite's groups of these names",
                   .value_name = "NAME",
                   .gathers = true},
                  {"ignore_limits", "Run a kernel even outside its stated range", ""},
                  {"verbose", "Print passes too", ""},
                  {"op", "", "NAME", ""}},
                 result_options(),
                 target_options(),
                 judging_options(),
                 case_options()});
}

void print_notes(std::FILE* to, const RunPlan& plan) {
  for (const std::string& note : plan.suite.notes)
    print(to, fmt::format("note: {}\n", printable(note)));
}

int run_plan(const Arguments& arguments, const RunPlan& plan, decltype(run_suite) run_all) {
  const Shard shard = Shard::parse(arguments.text("shard", "0/1"));
  const WorkerOptions worker = worker_in(arguments, plan.subjects, shard);
  WorkerBench bench(worker);
  Runner runner(bench, runner_options_in(arguments, worker));

  const bool json = arguments.flag("json"),
             verbose = arguments.flag("verbose") || plan.jobs.size() == 1;
  std::FILE* remarks = json ? stderr : stdout;
  print_notes(remarks, plan);
  Progress progress;
  const auto watch = [&](const Record& record, std::int64_t done, std::int64_t planned) {
    const Outcome outcome = gated_outcome(record);
    const bool news =
        record.sweep.key.empty() && (outcome == Outcome::inconclusive ||
                                     (outcome == Outcome::pass && !record.known_failure.empty()));
    progress.clear();
    if (json) {
      print(stdout, json_line(record) + "\n");
    } else if (verbose || news || (is_alarm(record) && record.sweep.key.empty())) {
      print(stdout, describe(record));
    }
    progress.show(done, planned);
  };
  LedgerOptions keeping{.resume = arguments.flag("resume"), .shard = shard, .watch = watch};
  if (arguments.has("out")) keeping.folder = arguments.text("out");
  keeping.one_of_many = arguments.flag("one_of_many");
  keeping.inputs = {arguments.text("plugin"), arguments.text("profile")};
  keeping.inputs.insert(keeping.inputs.end(), arguments.operands.begin(), arguments.operands.end());
  Ledger ledger(keeping);
  run_all(plan, runner, ledger);
  progress.clear();
  for (const Record& record : ledger.records()) {
    if (record.run.configuration.empty())
      print(stdout, json ? json_line(record) + "\n" : describe(record));
  }
  print(remarks, finish_run(plan, runner, ledger));
  return exit_status_of(ledger, arguments.flag("strict"));
}

int run(const Arguments& arguments) {
  const RunPlan plan = plan_in(arguments);
  if (!arguments.flag("list")) return run_plan(arguments, plan, run_suite);
  print_notes(stderr, plan);
  for (const auto& [subject, job] : plan.tasks())
    print(stdout, fmt::format("{} {}\n", test_name(*job), keys_text(job->identity())));
  return 0;
}

int sweep(const Arguments& arguments) {
  const RunPlan plan = plan_in(arguments);
  if (plan.suite.swept_key.empty())
    refuse("name a sweep, or a key with --over; 'ulpwise list sweeps' shows them");
  return run_plan(arguments, plan, run_sweep);
}

int scorecard(Arguments arguments) {
  ScorecardOptions options{
      .worker = worker_in(arguments),
      .first_seed = parse_integer(arguments.text("first_seed", "0"), "first_seed"),
      .seeds = parse_integer(arguments.text("seeds", "1"), "seeds"),
      .compares_rules = !arguments.flag("quick")};
  if (options.seeds < 1 || options.seeds > 10000) refuse("seeds must be from 1 to 10,000");
  options.runner = runner_options_in(arguments, options.worker);
  if (arguments.operands.empty()) arguments.operands = {"standard"};
  if (!arguments.has("kernel")) {
    const Keys libraries = WorkerBench(options.worker).info().versions;
    for (const KernelEntry& entry : kernel_catalogue()) {
      if (entry.is_vendor && !libraries.contains(entry.library())) continue;
      arguments.options["kernel"] += std::string(entry.name) + ",";
    }
  }
  const Scorecard card = score(plan_in(arguments), options);
  print(stdout, arguments.flag("json") ? card.json() + "\n" : card.text());
  return card.is_clean() ? 0 : 1;
}

constexpr const char* list_help =
    "A case's key takes a list or a range too: bf16,fp16 or 1..8 or 2^-4..2^4.";

}  // namespace

Command run_command() {
  return {
      "run",
      "Run a kernel on a suite, or on one case given by flags",
      "SUITE",
      "smoke, standard, full, a suite file, a TensileLite test, or a hipblaslt-bench, "
      "MIOpenDriver or tile_example_fmha line in quotes",
      joined({shared_options(),
              {{"save_failures", "Write each failing case here as a capture", "DIR"},
               {"list", "Print the name and keys of each case, and run none", ""},
               {"case", "Run only the case of this name or id", "NAME"},
               {"one_of_many", "", "", ""},
               {"shrink", "Reduce each failing case to a small one that still fails", ""},
               {"expect", "The kernel must have declined the case, or runs it: declined or runs",
                "NAME"}}}),
      list_help,
      run};
}

Command sweep_command() {
  return {"sweep",
          "Find how error grows with one key, and where each kernel passes",
          "SWEEP",
          "A built-in sweep, such as softmax-scale, or a file",
          joined({{{"over", "The key to sweep; give its values by its own flag", "KEY"}},
                  shared_options()}),
          list_help,
          sweep};
}

Command scorecard_command() {
  return {"scorecard",
          "Count the planted faults that are caught, and the false alarms",
          "SUITE",
          "standard if unset",
          joined({{kernel_option(),
                   {"seeds", "Run the sound kernels on so many seeds (1)", "NUMBER"},
                   {"first_seed", "Starting from this one (0)", "NUMBER"},
                   {"quick", "Leave out the comparison with the usual rules", ""},
                   {"json", "Print one JSON object", ""}},
                  target_options()}),
          "",
          scorecard};
}

}  // namespace ulpwise
