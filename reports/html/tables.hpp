// Tables of text, and those that give the first view of a run.
#pragma once

#include <span>

#include "reports/summary.hpp"

namespace ulpwise {

// Each part stops at its own size, so that the page stays under 5 MB however many cases there are.
constexpr std::size_t part_bytes = 600'000;

std::string row(const std::vector<std::string>& cells, std::string_view tag = "td");
std::string table(const std::vector<std::string>& headings, const std::vector<std::string>& rows);
std::string table(const Table& plain);
// Empty where the record's problem lacks it.
std::string key_of(const Record& record, const std::string& key);

// Operation by type, with the worst share of a budget, and the failures by cause.
std::string overview(std::span<const Record> records);
// Kernel and feature by type.
std::string outcome_grid(std::span<const Record> records);

}  // namespace ulpwise
