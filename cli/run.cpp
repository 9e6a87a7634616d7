// The commands that run kernels: run, sweep and scorecard.
#include <cstdlib>
#include <cstring>
#include <fstream>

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
        {"resume", "Continue the interrupted run in --out", ""},
        {"baseline", "Earlier results: a case that passed there fails if it is no longer judged",
         "RESULTS"},
        {"expect", "What each case must do: runs, declined, inconclusive (it may be) or anything",
         "NAME"},
        {"shard", "Run only part I of N, counted from 0; auto asks Slurm or MPI", "I/N"},
        {.name = "only",
         .help = "Run only the suite's groups of these names",
         .value_name = "NAME",
         .gathers = true},
        {"ignore_limits", "Run a kernel even outside its stated range", ""},
        {"verbose", "Print passes too, and every curve of a sweep", ""},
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

// A worker and its runner, for one run or for many tests.
class Session {
 public:
  Session(const Arguments& arguments, const RunPlan& plan)
      : arguments_(arguments),
        plan_(plan),
        keeping_(ledger_options_in(arguments.options)),
        worker_(worker_in(arguments, plan.subjects, keeping_.shard)),
        bench_(worker_),
        runner_(bench_, runner_options_in(arguments, worker_)) {
    for (const std::string& file : arguments.all("plugin")) keeping_.inputs.emplace_back(file);
    keeping_.inputs.insert(keeping_.inputs.end(), arguments.operands.begin(),
                           arguments.operands.end());
  }

  // `run_all` takes the runner and the ledger.
  Standing run(const auto& run_all, std::FILE* out = stdout) {
    const bool json = arguments_.flag("json"), verbose = arguments_.flag("verbose") ||
                                                         arguments_.has("test") ||
                                                         plan_.jobs.size() == 1;
    std::FILE* remarks = json && out == stdout ? stderr : out;
    print_notes(remarks, plan_);
    Progress progress;
    Detail detail = arguments_.flag("verbose") ? Detail::full : Detail::usual;
    bool has_shown = false;
    LedgerOptions keeping = keeping_;
    keeping.watch = [&](const Record& record, std::int64_t done, std::int64_t planned) {
      const Outcome outcome = gated_outcome(record);
      const bool news =
          record.sweep.key.empty() && (outcome == Outcome::inconclusive || objection_to(record) ||
                                       (outcome == Outcome::pass && !record.known_failure.empty()));
      progress.clear();
      if (json) {
        print(out, json_line(record) + "\n");
      } else if (verbose || news || (is_alarm(record) && record.sweep.key.empty())) {
        print(out, describe(record));
        has_shown = true;
      }
      if (out == stdout) progress.show(done, planned);
    };
    Ledger ledger(keeping);
    run_all(runner_, ledger);
    progress.clear();
    for (const Record& record : ledger.records()) {
      if (record.run.configuration.empty())
        print(out, json ? json_line(record) + "\n" : describe(record));
    }
    if (has_shown && ledger.records().size() == 1) detail = Detail::beside_result;
    print(remarks, summary_of(plan_, runner_, ledger, detail));
    return ledger.standing();
  }

 private:
  const Arguments& arguments_;
  const RunPlan& plan_;
  LedgerOptions keeping_;
  WorkerOptions worker_;
  WorkerBench bench_;
  Runner runner_;
};

// ctest gives a test its GPU as CTEST_RESOURCE_GROUP_0=gpus and
// CTEST_RESOURCE_GROUP_0_GPUS=id:3,slots:1.
Arguments on_allotted_gpu(Arguments arguments) {
  const char* type = std::getenv("CTEST_RESOURCE_GROUP_0");
  std::string name = fmt::format("CTEST_RESOURCE_GROUP_0_{}", type != nullptr ? type : "");
  for (char& letter : name) letter = static_cast<char>(std::toupper(letter));
  const char* allotted = std::getenv(name.c_str());
  if (const auto words = split(allotted != nullptr ? allotted : "", ":,"); words.size() > 1)
    arguments.options.emplace(
        "device", std::to_string(parse_integer(words[1], "a GPU's id in ctest's resource file")));
  return arguments;
}

int status_of_test(CaseTests& tests, const Job& job, Session& session, std::FILE* out) {
  constexpr int exit_skipped = 77;
  const Standing standing =
      session.run([&](Runner& runner, Ledger& ledger) { tests.run(job, runner, ledger); }, out);
  return standing.is_green() && !standing.any_passed ? exit_skipped : standing.exit_status();
}

// Every Nth test from the Ith, in one worker. Each leaves its output in the file ANSWERS-ID, and
// then its exit status in ANSWERS-ID.status.
void answer_tests(const Arguments& arguments, CaseTests& tests) {
  const Shard part = Shard::parse(arguments.text("test"), {});
  Session session(arguments, tests.plan());
  for (std::size_t i = part.index; i < tests.jobs().size(); i += part.count) {
    const Job& job = *tests.jobs()[i];
    const std::string file = fmt::format("{}-{}", arguments.text("answers"), id_of(job));
    const std::unique_ptr<std::FILE, int (*)(std::FILE*)> out(std::fopen(file.c_str(), "w"),
                                                              std::fclose);
    if (!out) refuse("{}: cannot write it: {}", printable(file), std::strerror(errno));
    const int status = status_of_test(tests, job, session, out.get());
    std::ofstream(file + ".status") << status << "\n";
  }
}

// For ulpwise_add_suite: "--test list" gives each test's id and name, "--test ID" runs one, and
// "--test I/N --answers ANSWERS" runs a part of them.
int run_as_test(const Arguments& arguments) {
  const std::string id = arguments.text("test");
  CaseTests tests(plan_in(arguments));
  if (arguments.has("answers")) {
    answer_tests(arguments, tests);
    return 0;
  }
  for (const Job* job : tests.jobs()) {
    if (id == "list") {
      print(stdout, fmt::format("{} {}\n", id_of(*job), printable(test_name(*job))));
    } else if (id == id_of(*job)) {
      Session session(arguments, tests.plan());
      return status_of_test(tests, *job, session, stdout);
    }
  }
  if (id != "list") refuse("the suite has no case {}", in_quotes(id));
  return 0;
}

int run(const Arguments& arguments) {
  if (arguments.has("test")) return run_as_test(on_allotted_gpu(arguments));
  const RunPlan plan = plan_in(arguments);
  if (!arguments.flag("list"))
    return Session(arguments, plan).run(std::bind_front(run_suite, std::cref(plan))).exit_status();
  print_notes(stderr, plan);
  for (const auto& [subject, job] : plan.tasks())
    print(stdout, fmt::format("{} {}\n", short_name(*job), keys_text(job->identity())));
  return 0;
}

int sweep(const Arguments& arguments) {
  const RunPlan plan = plan_in(arguments);
  if (plan.suite.swept_key.empty())
    refuse("name a sweep, or a key with --over; 'ulpwise list sweeps' shows them");
  return Session(arguments, plan).run(std::bind_front(run_sweep, std::cref(plan))).exit_status();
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
               {"test", "", "ID", ""},
               {"answers", "", "PATH", ""},
               {"seconds", "After the suite, spend this long searching for a case that fails",
                "NUMBER"},
               {"finite", "Keep NaN and infinity out of the search's inputs", ""},
               {"invariant",
                "Check batch invariance: a row's bits must not depend on this size, such as rows",
                "KEY"},
               {"repeat", "Launch each case this many more times, and compare the bits", "NUMBER"},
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
                   {"seeds", "Run the correct kernels on this many seeds (1)", "NUMBER"},
                   {"first_seed", "The first of those seeds (0)", "NUMBER"},
                   {"oracle", "Where the reference is computed: auto, cpu or gpu (auto)", "NAME"},
                   {"quick", "Skip the comparison with fixed tolerances", ""},
                   {"json", "Print one JSON object", ""}},
                  target_options()}),
          "",
          scorecard};
}

}  // namespace ulpwise
