#include <fmt/ranges.h>

#include <set>

#include "reports/formats.hpp"
#include "reports/html/figures.hpp"
#include "reports/html/page.hpp"
#include "reports/html/tables.hpp"
#include "reports/outcomes.hpp"
#include "reports/summary.hpp"
#include "reports/variants.hpp"

namespace ulpwise {
namespace {

constexpr std::size_t detail_bytes = 1'500'000;

std::string header(std::span<const Record> records, const Headline& headline) {
  std::string html = fmt::format("<header class=\"{}\"><h1>{} {}</h1><p>{}</p>",
                                 headline.standing.is_green() ? "good" : "bad",
                                 headline.standing.is_green() ? "\u2713" : "\u2715",
                                 headline.verdict, markup_escaped(headline.counts));
  html += fmt::format("<p>{}</p>", markup_escaped(circumstances_of(records)));
  for (const std::string& reason : split(headline.standing.text(), "\n"))
    html += fmt::format("<p><strong>{}</strong></p>", markup_escaped(reason));
  html += fmt::format("<p><strong>Next:</strong> {}</p>", markup_escaped(headline.next_step));
  // Many would push the overview off the first screen.
  constexpr std::size_t most_remarks_shown = 6;
  if (!headline.remarks.empty()) {
    html += fmt::format("<details{}><summary>What was checked, left out and diagnosed</summary>",
                        headline.remarks.size() <= most_remarks_shown ? " open" : "");
    for (const std::string& remark : headline.remarks)
      html += fmt::format("<p>{}</p>", markup_escaped(remark));
    html += "</details>";
  }
  html += "</header>\n";

  std::map<std::vector<std::string>, std::set<std::string>> seeds_by_machine;
  for (const Record& record : records) {
    std::vector<std::string> versions;
    for (const auto& [name, version] : record.versions)
      versions.push_back(fmt::format("{} {}", name, version));
    const std::string target = record.target == "host" ? "host (a model, not hardware)"
                               : record.target.empty() ? "a capture"
                                                       : record.target;
    auto& seeds =
        seeds_by_machine[{target, record.device, fmt::format("{}", fmt::join(versions, ", "))}];
    if (seeds.size() <= 10) seeds.insert(seeds.size() == 10 ? "more" : key_of(record, "seed"));
  }
  std::vector<std::string> rows;
  rows.reserve(seeds_by_machine.size());
  for (const auto& [machine, seeds] : seeds_by_machine) {
    rows.push_back(
        row({machine[0], machine[1], machine[2], fmt::format("{}", fmt::join(seeds, ", "))}));
  }
  return html + table({"Target", "Device", "Versions", "Seeds"}, rows);
}

std::string sweeps(std::span<const Record> records) {
  const std::vector<Curve> curves = curves_in(records);
  std::string html;
  for (auto first = curves.begin(), past = first; first != curves.end(); first = past) {
    std::vector<std::string> rows;
    for (; past != curves.end() && past->key == first->key && past->series == first->series;
         ++past) {
      rows.push_back(row({past->kernel, past->ranges(), past->growth()}));
    }
    const std::string plot = sweep_plot({first, past});
    if (html.size() + plot.size() > 2 * part_bytes)
      return html + "<p>More curves are in the results file.</p>";
    html += fmt::format("<h2>{}</h2>\n{}\n{}", markup_escaped(first->heading()), plot,
                        table({"Kernel", "Range", "Growth"}, rows));
  }
  return html;
}

std::string variants(std::span<const Record> records) {
  std::vector<std::string> rows;
  for (const VariantTally& tally : variants_in(records)) {
    rows.push_back(
        row({tally.kernel, tally.name, std::to_string(tally.passed), std::to_string(tally.failed),
             std::to_string(tally.unjudged), fmt::format("{:.3g}", tally.worst_share),
             fmt::format("{}", fmt::join(tally.causes, ", "))}));
  }
  if (rows.empty()) return "";
  return "<h2>Variants</h2>\n" + table({"Kernel", "Variant", "Passed", "Failed", "Not judged",
                                        "Most budget used", "Causes"},
                                       rows);
}

std::string tolerances(std::span<const Record> records) {
  std::map<std::vector<std::string>, std::pair<double, double>> justified;
  std::vector<std::string> disagreements, rows;
  for (const Record& record : records) {
    const Findings& findings = record.findings;
    if (!findings.tolerance) continue;
    for (const OutputFindings& output : findings.outputs) {
      if (findings.outcome() == Outcome::inconclusive) break;
      auto& [atol, rtol] =
          justified[{record.kernel, record.name, output.name, std::string(name_of(output.type))}];
      atol = std::max(atol, output.justified_atol);
      rtol = std::max(rtol, output.justified_rtol);
    }
    if (went_wrong(findings.tolerance->outcome) == went_wrong(findings.outcome())) continue;
    disagreements.push_back(row(
        {title_of(record),
         fmt::format("{} ({:.3g})", name_of(findings.outcome()), findings.budget_used),
         fmt::format("{} ({:.3g})", name_of(findings.tolerance->outcome), findings.tolerance->used),
         record.replay}));
  }
  if (justified.empty() && disagreements.empty()) return "";
  rows.reserve(justified.size());
  for (const auto& [name, pair] : justified) {
    rows.push_back(row({name[0], name[1], name[2], name[3], fmt::format("{:.3g}", pair.first),
                        fmt::format("{:.3g}", pair.second)}));
  }
  return "<h2>Budget and tolerance</h2><p>The smallest tolerance that accepts every result that "
         "the "
         "error budget accepts on these cases:</p>\n" +
         table({"Kernel", "Feature", "Output", "Type", "atol", "rtol"}, rows) +
         fmt::format("<p>The two verdicts disagree on {} cases.</p>\n", disagreements.size()) +
         (disagreements.empty() ? ""
                                : table({"Case", "Budget", "Tolerance", "Replay"}, disagreements));
}

std::string failure(const Record& record) {
  const auto& causes = record.findings.causes;
  std::string html = fmt::format("<article><h3>\u2715 {}{}: {}</h3><pre>{}</pre>",
                                 markup_escaped(title_of(record)),
                                 is_alarm(record) ? ""
                                 : record.planted ? " (planted)"
                                                  : " (known)",
                                 markup_escaped(causes.empty() ? "no known cause" : causes[0].name),
                                 markup_escaped(describe(record)));
  for (const OutputFindings& output : record.findings.outputs) {
    if (output.budget_used() > 1) html += heat_map(output) + ulp_histogram(output);
  }
  return html + "</article>\n";
}

// The first of each kernel and cause is shown, alarms first, and the rest are folded away.
std::string failures(std::span<const Record> records) {
  std::map<std::string, std::int64_t> earlier;
  std::multimap<std::pair<bool, std::int64_t>, const Record*> ordered;
  for (const Record& record : records) {
    if (!went_wrong(gated_outcome(record)) || (record.sweep.bisected && !is_alarm(record)))
      continue;
    const auto& causes = record.findings.causes;
    ordered.emplace(std::pair(!is_alarm(record),
                              earlier[record.kernel + (causes.empty() ? "" : causes[0].name)]++),
                    &record);
  }
  if (ordered.empty()) return "";
  std::string html = "<h2>Failures</h2>\n", alike;
  std::vector<std::string> rest;
  for (const auto& [rank, record] : ordered) {
    const auto& causes = record->findings.causes;
    if (html.size() + alike.size() < detail_bytes) {
      (rank.second == 0 ? html : alike) += failure(*record);
    } else {
      rest.push_back(
          row({title_of(*record), causes.empty() ? "" : causes[0].name, record->replay}));
    }
  }
  if (!alike.empty())
    html += "<details><summary>More failures with those causes</summary>" + alike + "</details>";
  return rest.empty()
             ? html
             : html + "<h3>Further failures</h3>" + table({"Case", "Cause", "Replay"}, rest);
}

std::string unjudged(std::span<const Record> records) {
  std::map<std::vector<std::string>, std::int64_t> counts;
  for (const Record& record : records) {
    const Outcome outcome = gated_outcome(record);
    if (outcome == Outcome::pass && !record.known_failure.empty()) {
      ++counts[{record.kernel, "pass", "listed as failing: " + record.known_failure}];
    } else if (outcome != Outcome::pass && !went_wrong(outcome)) {
      ++counts[{record.kernel, std::string(name_of(outcome)), reason_of(record)}];
    }
  }
  std::vector<std::string> rows;
  rows.reserve(counts.size());
  for (const auto& [name, count] : counts)
    rows.push_back(row({name[0], name[1], std::to_string(count), name[2]}));
  return rows.empty() ? ""
                      : "<h2>Cases not judged, and known failures that pass</h2>\n" +
                            table({"Kernel", "Outcome", "Cases", "Reason"}, rows);
}

}  // namespace

std::string html_report(std::span<const Record> records) {
  const Headline headline = headline_of(records);
  return html_page("ulpwise: " + headline.verdict, header(records, headline) + overview(records) +
                                                       sweeps(records) + failures(records) +
                                                       outcome_grid(records) + tolerances(records) +
                                                       unjudged(records) + variants(records));
}

std::string html_fragment(std::span<const Record> records) {
  if (records.size() != 1)
    return html_styled(header(records, headline_of(records)) + overview(records) + sweeps(records));
  return html_styled(went_wrong(gated_outcome(records[0]))
                         ? failure(records[0])
                         : fmt::format("<pre>{}</pre>", markup_escaped(describe(records[0]))));
}

}  // namespace ulpwise
