// What every form of summary says of many records at once.
#pragma once

#include <span>

#include "reports/record.hpp"

namespace ulpwise {

// Of plain text, for any form.
struct Table {
  std::vector<std::string> headings;
  std::vector<std::vector<std::string>> rows;
};

using Records = std::vector<const Record*>;

// The target, the device, the date, and how much of the budget was used.
std::string circumstances_of(std::span<const Record> records);
// What sets these cases apart in their run, as in "bf16; scale 0.25 to 16".
std::string what_sets_apart(const Records& cases, std::span<const Record> run);
// Such as "1.3 to 40".
std::string shares_of(const Records& cases);
// The name of the likeliest cause of a failure.
std::string cause_of(const Record& record);
// A row for the alarms of each kernel and cause, the commonest first.
Table failures_by_cause(std::span<const Record> records);

}  // namespace ulpwise
