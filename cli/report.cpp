// The commands that read stored results: report and compare.
#include <array>

#include "cases/files/bytes.hpp"
#include "cli/commands.hpp"
#include "reports/comparison.hpp"
#include "reports/formats.hpp"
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

StoredResults results_in(const std::string& path, bool of_last_run = true) {
  StoredResults stored = read_results(path, of_last_run);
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

bool is_of_a_shard(const std::filesystem::path& file) {
  return file.filename().string().find("-of-") != std::string::npos;
}

int report(const Arguments& arguments) {
  if (arguments.operands.empty()) refuse("report needs result files, or their folder");
  const std::string out = arguments.text("out");
  std::vector<Record> records;
  for (const std::string& path : arguments.operands) {
    StoredResults stored = results_in(path);
    require_no_input(out, stored.files);
    // A run that died in its first case. Shards know of each other, and an idle one is empty too.
    if (stored.records.empty() && arguments.operands.size() > 1 && !is_of_a_shard(stored.files[0]))
      stored.records.push_back({.kernel = path, .omissions = {path + " holds no result"}});
    std::move(stored.records.begin(), stored.records.end(), std::back_inserter(records));
  }
  for (Record& record : records) record.strict |= arguments.flag("strict");
  const std::string text = form_in(arguments).render(records);
  if (out.empty()) {
    print(stdout, text);
  } else {
    write_text(out, text);
  }
  const Standing standing = standing_of(records);
  print(stderr, standing.text());
  return standing.exit_status();
}

int compare(const Arguments& arguments) {
  if (arguments.operands.size() != 2) refuse("compare takes two result files or folders: OLD NEW");
  const StoredResults before = results_in(arguments.operands[0], /*of_last_run=*/false);
  const StoredResults after = results_in(arguments.operands[1]);
  const RunComparison comparison = compare_runs(before.records, after.records);
  print(stdout, comparison.text);
  return comparison.standing.exit_status();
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
          "if either run is incomplete. Exits 3 if NEW leaves unjudged what OLD does not excuse.",
          compare};
}

}  // namespace ulpwise
