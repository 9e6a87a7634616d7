#include "reports/html/tables.hpp"

#include <fmt/ranges.h>

#include <set>

#include "reports/formats.hpp"
#include "reports/outcomes.hpp"

namespace ulpwise {
namespace {

struct Cell {
  std::map<Outcome, std::int64_t> counts;
  double worst_share = 0;
};

std::string grid_cell(const Cell& cell) {
  std::vector<std::string> parts;
  const char* look = cell.counts.contains(Outcome::pass) || cell.counts.empty() ? "" : "open";
  for (const auto& [outcome, count] : cell.counts) {
    if (went_wrong(outcome)) look = "bad";
    const char* mark = outcome == Outcome::pass ? "\u2713"
                       : went_wrong(outcome)    ? "\u2715"
                                                : "\u25a1";
    parts.push_back(fmt::format("{}&nbsp;{}&nbsp;{}", mark, count, name_of(outcome)));
  }
  if (cell.worst_share > 0)
    parts.push_back(fmt::format("<small>worst&nbsp;{:.3g}</small>", cell.worst_share));
  return fmt::format("<td class=\"{}\">{}</td>", look, fmt::join(parts, "<br>"));
}

// A column for each type, and a row for each list of labels.
std::string grid_by_type(std::span<const Record> records, std::vector<std::string> headings,
                         std::vector<std::string> (*labels_of)(const Record&)) {
  std::set<std::string> types;
  std::map<std::vector<std::string>, std::map<std::string, Cell>> cells;
  for (const Record& record : records) {
    Cell& cell = cells[labels_of(record)][*types.insert(key_of(record, "dtype")).first];
    ++cell.counts[gated_outcome(record)];
    cell.worst_share = std::max(cell.worst_share, record.findings.budget_used);
  }
  headings.insert(headings.end(), types.begin(), types.end());
  std::vector<std::string> rows;
  for (auto& [labels, by_type] : cells) {
    std::string html = "<tr>";
    for (const std::string& label : labels)
      html += fmt::format("<td>{}</td>", markup_escaped(label));
    for (const std::string& type : types) html += grid_cell(by_type[type]);
    rows.push_back(html + "</tr>\n");
  }
  return table(headings, rows);
}

// A browser would break a line inside --head-dim, or an arrow.
std::string with_flags_whole(std::string html) {
  for (std::size_t at = html.find(" -"); at != html.npos; at = html.find(" -", at + 1)) {
    html.insert(std::min(html.find(' ', at + 1), html.size()), "</span>").insert(at + 1, "<span>");
  }
  return html;
}

}  // namespace

std::string row(const std::vector<std::string>& cells, std::string_view tag) {
  std::string html = "<tr>";
  for (const std::string& cell : cells)
    html += fmt::format("<{0}>{1}</{0}>", tag, with_flags_whole(markup_escaped(cell)));
  return html + "</tr>\n";
}

std::string table(const std::vector<std::string>& headings, const std::vector<std::string>& rows) {
  std::string html = "<table>" + row(headings, "th");
  std::size_t shown = 0;
  while (shown < rows.size() && html.size() < part_bytes) html += rows[shown++];
  html += "</table>\n";
  if (shown < rows.size())
    html += fmt::format("<p>{} more rows are in the results file.</p>\n", rows.size() - shown);
  return html;
}

std::string table(const Table& plain) {
  std::vector<std::string> rows;
  rows.reserve(plain.rows.size());
  for (const std::vector<std::string>& cells : plain.rows) rows.push_back(row(cells));
  return rows.empty() ? "" : table(plain.headings, rows);
}

std::string key_of(const Record& record, const std::string& key) {
  return record.problem.contains(key) ? record.problem.at(key) : "";
}

std::string overview(std::span<const Record> records) {
  const auto operation = [](const Record& record) { return std::vector{key_of(record, "op")}; };
  return "<h2>Overview</h2>\n<p>\"Worst\" is the largest share of a budget that a case used. Past "
         "1 "
         "it fails.</p>\n" +
         grid_by_type(records, {"Operation"}, operation) + table(failures_by_cause(records));
}

std::string outcome_grid(std::span<const Record> records) {
  return "<h2>Outcomes</h2>\n" +
         grid_by_type(records, {"Kernel", "Feature"}, [](const Record& record) {
           return std::vector{record.kernel,
                              record.name.empty() ? key_of(record, "op") : record.name};
         });
}

}  // namespace ulpwise
