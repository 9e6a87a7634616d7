// Stored results in the forms that people and CI systems read. Users' text stays text in each.
#pragma once

#include <span>

#include "reports/standing.hpp"
#include "reports/summary.hpp"

namespace ulpwise {

std::string html_report(std::span<const Record> records);
// For a notebook: one verdict in full, or the first view of several.
std::string html_fragment(std::span<const Record> records);
std::string junit_report(std::span<const Record> records);
std::string csv_report(std::span<const Record> records);
std::string markdown_report(std::span<const Record> records);

// Valid in HTML and XML, both as content and in a quoted attribute.
std::string markup_escaped(std::string_view text);

// Each mark as an entity, so that nothing is Markdown.
std::string markdown_escaped(std::string_view text);
// That, as code unless it is plain words.
std::string markdown_text(std::string_view text);
std::string markdown_table(const Table& table);

// The verdict on a whole run, and what to do next.
struct Headline {
  Standing standing;
  std::string verdict, counts, next_step;
  std::vector<std::string> remarks;
};
Headline headline_of(std::span<const Record> records);

// A line each: the warnings, and the commonest reasons for gaps and for cases that were not judged.
std::vector<std::string> remarks_on_unchecked(std::span<const Record> records,
                                              std::size_t most_reasons);
// Those, how tightly the passes were checked, and each failing kernel's diagnosis.
std::vector<std::string> remarks_on(std::span<const Record> records);

}  // namespace ulpwise
