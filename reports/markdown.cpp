#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>

#include "oracle/problem/text.hpp"
#include "reports/curves.hpp"
#include "reports/formats.hpp"
#include "reports/outcomes.hpp"

namespace ulpwise {

std::string markdown_escaped(std::string_view text) {
  std::string result;
  for (const char letter : printable(text)) {
    const bool mark = std::string_view("\\`*_[]<>|&~#@!$").find(letter) != std::string_view::npos;
    result += mark ? fmt::format("&#{};", static_cast<int>(letter)) : std::string(1, letter);
  }
  return result;
}

// Inside <code>, nothing is a mention or a link either.
std::string markdown_text(std::string_view text) {
  const bool is_plain =
      !text.starts_with("ulpwise ") && text.find("www.") == text.npos &&
      std::ranges::all_of(text, [](unsigned char letter) {
        return std::isalnum(letter) != 0 ||
               std::string_view(" .,;:+-^()%='_[]").find(static_cast<char>(letter)) !=
                   std::string_view::npos;
      });
  return is_plain ? markdown_escaped(text) : fmt::format("<code>{}</code>", markdown_escaped(text));
}

std::string markdown_table(const Table& table) {
  constexpr std::size_t most_rows = 25;  // A comment on a pull request has a limit.
  if (table.rows.empty()) return "";
  std::string text = fmt::format("\n| {} |\n|", fmt::join(table.headings, " | "));
  for (std::size_t i = 0; i < table.headings.size(); ++i) text += "---|";
  for (const auto& cells : std::span(table.rows).first(std::min(table.rows.size(), most_rows))) {
    text += "\n|";
    for (const std::string& cell : cells) text += fmt::format(" {} |", markdown_text(cell));
  }
  if (table.rows.size() > most_rows)
    text += fmt::format("\n\nAnd {} more.", table.rows.size() - most_rows);
  return text + "\n";
}

std::string markdown_report(std::span<const Record> records) {
  const Headline headline = headline_of(records);
  std::string text =
      fmt::format("## ulpwise: {}\n\n{}\n\n{}\n\n", headline.verdict,
                  markdown_text(headline.counts), markdown_text(circumstances_of(records)));
  for (const std::string& reason : split(headline.standing.text(), "\n"))
    text += fmt::format("- {}\n", markdown_text(reason));
  for (const std::string& remark : headline.remarks)
    text += fmt::format("- {}\n", markdown_text(remark));

  std::map<std::string, OutcomeCounts> by_kernel;
  for (const Record& record : records) by_kernel[record.kernel].add(record);
  Table kernels{{"Kernel", "Outcomes"}}, curves{{"Kernel", "Sweep", "Range", "Growth"}};
  for (const auto& [kernel, counts] : by_kernel) kernels.rows.push_back({kernel, counts.summary()});
  for (const Curve& curve : curves_in(records))
    curves.rows.push_back({curve.kernel, curve.heading(), curve.ranges(), curve.growth()});
  return text + markdown_table(kernels) + markdown_table(failures_by_cause(records)) +
         markdown_table(curves);
}

}  // namespace ulpwise
