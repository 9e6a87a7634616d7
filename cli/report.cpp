// The commands that read stored results: report and compare.
#include <array>

#include "cases/files/bytes.hpp"
#include "cli/commands.hpp"
#include "reports/comparison.hpp"
#include "reports/formats.hpp"
#include "reports/outcomes.hpp"
#include "reports/results_file.hpp"
#include "sweeps/files.hpp"

namespace ulpwise {
namespace {

struct ReportForm {
  std::string_view name, extension;
  std::string (*render)(std::span<const Record>);
};

constexpr std::array<ReportForm, 4> forms{{{"html", ".html", html_report},
                                           {"junit", ".xml", junit_report},
                                           {"csv", ".csv", csv_report},
                                           {"markdown", ".md", markdown_report}}};

StoredResults results_in(const std::string& path) {
  StoredResults stored = read_results(path);
  const auto tell = [&](std::int64_t count, std::string_view what) {
    if (count > 0)
      print(stderr, fmt::format("ulpwise: {}: {}: {}\n", printable(path), what, count));
  };
  tell(stored.torn, "half-written lines that were left out");
  tell(stored.doubled, "results that occur again, of which the worse counts");
  return stored;
}

const ReportForm& form_in(const Arguments& arguments) {
  if (arguments.has("format")) return entry_named(forms, arguments.text("format"), "format");
  for (const ReportForm& form : forms) {
    if (normalised(arguments.text("out", ".md")).ends_with(form.extension)) return form;
  }
  refuse("--out must end in .html, .xml, .csv or .md, unless --format is given");
}

int report(const Arguments& arguments) {
  if (arguments.operands.empty()) refuse("report needs result files, or their folder");
  const std::string out = arguments.text("out");
  std::vector<Record> records;
  for (const std::string& path : arguments.operands) {
    StoredResults stored = results_in(path);
    require_no_input(out, stored.files);
    std::move(stored.records.begin(), stored.records.end(), std::back_inserter(records));
  }
  const std::string text = form_in(arguments).render(records);
  if (out.empty()) {
    print(stdout, text);
  } else {
    write_text(out, text);
  }
  const std::vector<std::string> shortfalls = shortfalls_of(records);
  for (const std::string& shortfall : shortfalls)
    print(stderr, fmt::format("ulpwise: {}\n", shortfall));
  return shortfalls.empty() ? OutcomeCounts(records).exit_status(arguments.flag("strict")) : 1;
}

int compare(const Arguments& arguments) {
  if (arguments.operands.size() != 2) refuse("compare takes two result files or folders: OLD NEW");
  const StoredResults before = results_in(arguments.operands[0]);
  const StoredResults after = results_in(arguments.operands[1]);
  const RunComparison comparison = compare_runs(before.records, after.records);
  print(stdout, comparison.text);
  return comparison.regressed || comparison.incomplete ? 1 : comparison.shared > 0 ? 0 : 3;
}

}  // namespace

Command report_command() {
  return {
      "report",
      "Render stored results, and merge shards",
      "FILE",
      "Result files, or folders of them",
      {{"out", "Write here, in the format that the name's ending says", "FILE"},
       {"format", "html, junit, csv or markdown (markdown)", "NAME"},
       strict_option()},
      "The exit status is that of the results, and 1 if a shard is missing, doubled or unfinished.",
      report};
}

Command compare_command() {
  return {"compare",
          "Show what changed between two runs",
          "FILE",
          "OLD and NEW: result files, or folders of them",
          {},
          "Exits 1 on a new failure, on a pass that is now missing, declined or inconclusive, and "
          "if either run is incomplete.",
          compare};
}

}  // namespace ulpwise
