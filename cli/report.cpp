// The commands that read stored results: report and compare.
#include <array>

#include "cases/files/bytes.hpp"
#include "cli/commands.hpp"
#include "reports/comparison.hpp"
#include "reports/formats.hpp"
#include "reports/outcomes.hpp"
#include "reports/results_file.hpp"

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

void add_records(const std::string& path, std::vector<Record>& records) {
  StoredResults stored = read_results(path);
  if (stored.cut_short)
    print(stderr,
          fmt::format("ulpwise: {}: a half-written last line was left out\n", printable(path)));
  std::move(stored.records.begin(), stored.records.end(), std::back_inserter(records));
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
  const ReportForm& form = form_in(arguments);
  const std::string out = arguments.text("out");
  std::vector<Record> records;
  for (const std::string& path : arguments.operands) {
    std::error_code absent;
    if (std::filesystem::equivalent(path, out, absent))
      refuse("--out names {}, whose results would be lost", printable(path));
    add_records(path, records);
  }
  const std::string text = form.render(records);
  if (out.empty()) {
    print(stdout, text);
  } else {
    write_text(out, text);
  }
  const std::vector<std::string> gaps = gaps_in(records);
  for (const std::string& gap : gaps) print(stderr, fmt::format("ulpwise: {}\n", gap));
  return gaps.empty() ? OutcomeCounts(records).exit_status(arguments.flag("strict")) : 1;
}

int compare(const Arguments& arguments) {
  if (arguments.operands.size() != 2) refuse("compare takes two result files or folders: OLD NEW");
  std::vector<Record> before, after;
  add_records(arguments.operands[0], before);
  add_records(arguments.operands[1], after);
  const RunComparison comparison = compare_runs(before, after);
  print(stdout, comparison.text);
  return comparison.regressed ? 1 : comparison.shared > 0 ? 0 : 3;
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
       {"strict", "Exit 3 if anything was declined or inconclusive", ""}},
      "The exit status is that of the results, and 1 if a shard is missing, doubled or unfinished.",
      report};
}

Command compare_command() {
  return {"compare",
          "Show what changed between two runs",
          "FILE",
          "OLD and NEW: result files, or folders of them",
          {},
          "Exits 1 on a new failure, and on a pass that is now missing, declined or inconclusive.",
          compare};
}

}  // namespace ulpwise
