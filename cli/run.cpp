// The commands that run kernels: run, sweep and scorecard.
#include "cli/commands.hpp"
#include "cli/run_options.hpp"
#include "kernels/catalogue.hpp"
#include "oracle/problem/text.hpp"
#include "reports/outcomes.hpp"
#include "reports/progress.hpp"
#include "sweeps/judging_options.hpp"
#include "sweeps/runs/case_tests.hpp"
#include "sweeps/scorecard/scorecard.hpp"

namespace ulpwise {
namespace {

std::vector<Option> shared_options() {
  return joined(
      {{kernel_option(),
        {.name = "plugin",
         .help = "Your own kernel, as a shared library",
         .value_name = "FILE",
         .gathers = true},
        {"out", "Keep results.jsonl and index.html in this folder", "DIR"},
        {"resume", "Go on with the run that is in --out", ""},
        {"baseline", "Earlier results: what passed there fails unless it is judged", "RESULTS"},
        {"expect",
         "The kernel runs each case, or has declined it; or a case may be inconclusive, or "
         "anything",
         "NAME"},
        {"shard", "Run only part I of N, counted from 0; auto asks Slurm or MPI", "I/N"},
        {.name = "only",
         .help = "Run only the suite's groups of these names",
         .value_name = "NAME",
         .gathers = true},
        {"ignore_limits", "Run a kernel even outside its stated range", ""},
        {"verbose", "Print passes too", ""},
        {"op", "Run only the suite's cases of this operation", "NAME"}},
       result_options(),
       target_options(),
       judging_options(),
       case_options()});
}

void print_notes(std::FILE* to, const RunPlan& plan) {
  for (const std::string& note : plan.suite.notes)
    print(to, fmt::format("note: {}\n", printable(note)));
}

// `run_all` takes the runner and the ledger.
Standing run_plan(const Arguments& arguments, const RunPlan& plan, const auto& run_all) {
  LedgerOptions keeping = ledger_options_in(arguments.options);
  const WorkerOptions worker = worker_in(arguments, plan.subjects, keeping.shard);
  WorkerBench bench(worker);
  Runner runner(bench, runner_options_in(arguments, worker));

  const bool json = arguments.flag("json"),
             verbose = arguments.flag("verbose") || arguments.has("test") || plan.jobs.size() == 1;
  std::FILE* remarks = json ? stderr : stdout;
  print_notes(remarks, plan);
  Progress progress;
  keeping.watch = [&](const Record& record, std::int64_t done, std::int64_t planned) {
    const Outcome outcome = gated_outcome(record);
    const bool news =
        record.sweep.key.empty() && (outcome == Outcome::inconclusive || objection_to(record) ||
                                     (outcome == Outcome::pass && !record.known_failure.empty()));
    progress.clear();
    if (json) {
      print(stdout, json_line(record) + "\n");
    } else if (verbose || news || (is_alarm(record) && record.sweep.key.empty())) {
      print(stdout, describe(record));
    }
    progress.show(done, planned);
  };
  for (const std::string& file : arguments.all("plugin")) keeping.inputs.emplace_back(file);
  keeping.inputs.insert(keeping.inputs.end(), arguments.operands.begin(), arguments.operands.end());
  Ledger ledger(keeping);
  run_all(runner, ledger);
  progress.clear();
  for (const Record& record : ledger.records()) {
    if (record.run.configuration.empty())
      print(stdout, json ? json_line(record) + "\n" : describe(record));
  }
  print(remarks, summary_of(plan, runner, ledger));
  return ledger.standing();
}

// For ulpwise_add_suite: "--test list" gives each test's id and name, and "--test ID" runs one.
int run_as_test(const Arguments& arguments) {
  constexpr int exit_skipped = 77;
  const std::string id = arguments.text("test");
  CaseTests tests(plan_in(arguments));
  for (const Job* job : tests.jobs()) {
    if (id == "list") {
      print(stdout, fmt::format("{} {}\n", stable_id(job->identity()), printable(test_name(*job))));
    } else if (id == stable_id(job->identity())) {
      const Standing standing =
          run_plan(arguments, tests.plan(),
                   [&](Runner& runner, Ledger& ledger) { tests.run(*job, runner, ledger); });
      return standing.is_green() && !standing.any_passed ? exit_skipped : standing.exit_status();
    }
  }
  if (id != "list") refuse("the suite has no case {}", in_quotes(id));
  return 0;
}

int run(const Arguments& arguments) {
  if (arguments.has("test")) return run_as_test(arguments);
  const RunPlan plan = plan_in(arguments);
  if (!arguments.flag("list"))
    return run_plan(arguments, plan, std::bind_front(run_suite, std::cref(plan))).exit_status();
  print_notes(stderr, plan);
  for (const auto& [subject, job] : plan.tasks())
    print(stdout, fmt::format("{} {}\n", short_name(*job), keys_text(job->identity())));
  return 0;
}

int sweep(const Arguments& arguments) {
  const RunPlan plan = plan_in(arguments);
  if (plan.suite.swept_key.empty())
    refuse("name a sweep, or a key with --over; 'ulpwise list sweeps' shows them");
  return run_plan(arguments, plan, std::bind_front(run_sweep, std::cref(plan))).exit_status();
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
  return {"run",
          "Run a kernel on a suite, or on one case given by flags",
          "SUITE",
          "smoke, standard, full, a suite file, a TensileLite test, or a hipblaslt-bench, "
          "MIOpenDriver or tile_example_fmha line in quotes",
          joined({shared_options(),
                  {{"save_failures", "Write each failing case here as a capture", "DIR"},
                   {"list", "Print the name and keys of each case, and run none", ""},
                   {"case", "Run only the case of this name or id", "NAME"},
                   {"test", "", "ID", ""},
                   {"shrink", "Reduce each failing case to a small one that still fails", ""}}}),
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
                   {"oracle", "What screens the elements: auto, cpu or gpu (auto)", "NAME"},
                   {"quick", "Leave out the comparison with the usual rules", ""},
                   {"json", "Print one JSON object", ""}},
                  target_options()}),
          "",
          scorecard};
}

}  // namespace ulpwise
