// A comparison as terminal text, and as what goes on a pull request.
#include <fmt/ranges.h>

#include "oracle/problem/text.hpp"
#include "reports/comparison.hpp"
#include "reports/formats.hpp"
#include "reports/html/figures.hpp"
#include "reports/html/page.hpp"
#include "reports/html/tables.hpp"

namespace ulpwise {
namespace {

std::string counts_of(const RunComparison& comparison, bool with_zeros) {
  std::string counts = fmt::format("{} results in both", comparison.shared);
  for (const ChangeSection& section : comparison.sections) {
    if (with_zeros || section.cases() > 0)
      counts += fmt::format("; {}: {}", section.heading, section.cases());
  }
  return counts;
}

std::string heading_of(const ChangeSection& section) {
  std::string heading = section.heading;
  heading[0] += 'A' - 'a';
  return heading;
}

Table table_of(const ChangeSection& section) {
  Table table{{"Kernel", "Change", "Cases", "Which", "Budget used before", "Budget used after",
               "Replay of the worst"}};
  for (const Change& each : section.changes)
    table.rows.push_back({each.kernel, each.how, std::to_string(each.cases), each.which,
                          each.old_shares, each.new_shares, each.replay});
  return table;
}

Table table_of(const std::array<Curve, 2>& pair) {
  return {{"Run", "Range", "Growth"},
          {{"before", pair[0].ranges(), pair[0].growth()},
           {"after", pair[1].ranges(), pair[1].growth()}}};
}

std::string heading_of(const std::array<Curve, 2>& pair) {
  return fmt::format("{} ({})", pair[1].heading(), pair[1].kernel);
}

std::string plot_of(std::array<Curve, 2> pair) {
  pair[0].kernel = "before";
  pair[1].kernel = "after";
  return sweep_plot(pair);
}

}  // namespace

std::string comparison_text(const RunComparison& comparison) {
  std::vector<std::string> lines;
  for (const std::vector<std::string>& run : comparison.runs.rows)
    lines.push_back(fmt::format("{}: {}: {}; {}", run[0], run[1], run[2], run[3]));
  for (const ChangeSection& section : comparison.sections) {
    if (section.cases() > 0) lines.push_back(section.heading + ":");
    for (const Change& each : section.changes) {
      lines.push_back(fmt::format("  {}: {}, in {} {} ({})", each.kernel, each.how, each.cases,
                                  each.cases == 1 ? "case" : "cases", each.which));
      lines.push_back(
          fmt::format("    budget used: {} before, {} after", each.old_shares, each.new_shares));
      if (!each.replay.empty()) lines.push_back("    " + each.replay);
    }
  }
  for (const auto& pair : comparison.curves) {
    if (pair[0].ranges() != pair[1].ranges())
      lines.insert(lines.end(), {heading_of(pair) + ":", "  before: " + pair[0].ranges(),
                                 "  after:  " + pair[1].ranges()});
  }
  std::string text;
  for (const std::string& line : lines) text += printable(line) + "\n";
  return fmt::format("{}{}{}: {}\n", text, comparison.standing.text(), comparison.verdict,
                     counts_of(comparison, true));
}

std::string comparison_html(const RunComparison& comparison) {
  const bool is_green = comparison.standing.is_green();
  std::string html =
      fmt::format("<header class=\"{}\"><h1>{} {}</h1><p>{}</p>", is_green ? "good" : "bad",
                  is_green ? "\u2713" : "\u2715", comparison.verdict, counts_of(comparison, false));
  for (const std::string& reason : split(comparison.standing.text(), "\n"))
    html += fmt::format("<p><strong>{}</strong></p>", markup_escaped(reason));
  html += "</header>\n" + table(comparison.runs);
  for (const ChangeSection& section : comparison.sections) {
    if (section.cases() > 0)
      html += fmt::format("<h2>{}</h2>\n{}", heading_of(section), table(table_of(section)));
  }
  for (const auto& pair : comparison.curves) {
    if (html.size() > 6 * part_bytes) {
      html += "<p>More curves are in the results files.</p>";
      break;
    }
    html += fmt::format("<h2>{}</h2>\n{}\n{}", markup_escaped(heading_of(pair)), plot_of(pair),
                        table(table_of(pair)));
  }
  return html_page("ulpwise: " + comparison.verdict, html);
}

std::string comparison_markdown(const RunComparison& comparison,
                                const std::function<std::string(const std::string&)>& keep) {
  constexpr std::size_t most_curves = 12;
  std::string text =
      fmt::format("## ulpwise: {}\n\n{}\n", comparison.verdict, counts_of(comparison, false));
  for (const std::string& reason : split(comparison.standing.text(), "\n"))
    text += fmt::format("\n- {}\n", markdown_text(reason));
  text += markdown_table(comparison.runs);
  for (const ChangeSection& section : comparison.sections) {
    if (section.cases() > 0)
      text += fmt::format("\n### {}\n{}", heading_of(section), markdown_table(table_of(section)));
  }
  const std::size_t shown = std::min(comparison.curves.size(), most_curves);
  for (const auto& pair : std::span(comparison.curves).first(shown)) {
    text += fmt::format("\n### {}\n", markdown_text(heading_of(pair)));
    const std::string plot = plot_of(pair), address = plot.empty() ? "" : keep(plot);
    if (!address.empty()) text += fmt::format("\n![Before and after](<{}>)\n", address);
    text += markdown_table(table_of(pair));
  }
  if (shown < comparison.curves.size())
    text += fmt::format("\nAnd {} more curves.\n", comparison.curves.size() - shown);
  return text;
}

}  // namespace ulpwise
