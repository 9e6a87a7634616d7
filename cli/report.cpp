// The commands that read stored results: report and compare.
#include <array>
#include <set>

#include "cases/files/bytes.hpp"
#include "cli/commands.hpp"
#include "oracle/problem/text.hpp"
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
  tell(stored.doubled, "results that occur twice, of which the worse counts");
  return stored;
}

void deliver(const std::string& out, const std::string& text) {
  if (out.empty()) return print(stdout, text);
  write_text(out, text);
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

// Where two operands give one case different results, they are runs and not the parts of one. Their
// kernels then take their names.
void tell_runs_apart(std::span<Record> records, std::span<const std::string> sources) {
  std::map<CaseName, std::size_t> firsts;
  std::set<std::string> runs;
  for (std::size_t i = 0; i < records.size(); ++i) {
    const Record& record = records[i];
    const std::size_t first = firsts.try_emplace({record.kernel, record.id}, i).first->second;
    const Record& other = records[first];
    if (sources[first] != sources[i] &&
        (other.run.content != record.run.content || other.outputs_digest != record.outputs_digest ||
         other.findings.outcome() != record.findings.outcome()))
      runs.insert({sources[first], sources[i]});
  }
  if (!runs.empty())
    print(stderr, "ulpwise: these are different runs; 'ulpwise compare' shows what changed\n");
  for (std::size_t i = 0; i < records.size(); ++i) {
    if (!runs.contains(sources[i])) continue;
    records[i].kernel += fmt::format(" ({})", sources[i]);
    if (!records[i].run.configuration.empty()) records[i].run.configuration += sources[i];
  }
}

int report(const Arguments& arguments) {
  if (arguments.operands.empty()) refuse("report needs result files, or their folder");
  const std::string out = arguments.text("out");
  std::vector<Record> records;
  std::vector<std::string> sources;
  for (const std::string& path : arguments.operands) {
    StoredResults stored = results_in(path);
    require_no_input(out, stored.files);
    // A run that died in its first case. Shards know of each other, and an idle one is empty too.
    if (stored.records.empty() && arguments.operands.size() > 1 && !is_of_a_shard(stored.files[0]))
      stored.records.push_back({.kernel = path, .omissions = {path + " holds no result"}});
    std::move(stored.records.begin(), stored.records.end(), std::back_inserter(records));
    sources.resize(records.size(), path);
  }
  tell_runs_apart(records, sources);
  for (Record& record : records) record.strict |= arguments.flag("strict");
  deliver(out, form_in(arguments).render(records));
  const Standing standing = standing_of(records);
  print(stderr, standing.text());
  return standing.exit_status();
}

int compare(const Arguments& arguments) {
  if (arguments.operands.size() != 2) refuse("compare takes two result files or folders: OLD NEW");
  const StoredResults before = results_in(arguments.operands[0], /*of_last_run=*/false);
  const StoredResults after = results_in(arguments.operands[1]);
  const std::filesystem::path out = arguments.text("out");
  const std::string form =
      arguments.has("out") || arguments.has("format") ? std::string(form_in(arguments).name) : "";
  if (form == "junit" || form == "csv") refuse("compare writes Markdown (.md) or HTML (.html)");
  require_no_input(out, before.files);
  require_no_input(out, after.files);
  const RunComparison comparison = compare_runs(before.records, after.records);
  int plots = 0;
  const auto keep_beside = [&](const std::string& svg) -> std::string {
    if (out.empty()) return "";
    std::string name = fmt::format("{}-{}.svg", out.stem().string(), ++plots);
    write_text(out.parent_path() / name, svg);
    return name;
  };
  if (!form.empty())
    deliver(out, form == "html" ? comparison_html(comparison)
                                : comparison_markdown(comparison, keep_beside));
  if (form.empty() || !out.empty()) print(stdout, comparison_text(comparison));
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
          {{"out", "Also write it for a pull request, as .md with its plots beside it, or as .html",
            "FILE"},
           {"format", "markdown or html, where --out does not say", "NAME"}},
          "Exits 1 on a new failure, on a pass that is now missing, declined or inconclusive, and "
          "if either run is incomplete. Exits 3 if NEW leaves unjudged what OLD does not excuse.",
          compare};
}

}  // namespace ulpwise
