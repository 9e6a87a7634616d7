#include "bringup/triage/driver_log.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "bringup/triage/scanning.hpp"

namespace ulpwise {
namespace {

void keep_some(std::string line, std::set<std::string>& lines) {
  constexpr std::size_t most_lines = 10;
  if (lines.size() < most_lines) lines.insert(std::move(line));
}

}  // namespace

bool DriverLog::read(std::string_view entry) {
  if (!contains(entry, "amdgpu")) return false;
  if (contains(entry, "GPU reset") || (contains(entry, "ring ") && contains(entry, " timeout"))) {
    keep_some(quote_of(entry.substr(entry.rfind("amdgpu"))), resets_);
    return true;
  }
  if (contains(entry, "page fault (")) {
    ++faults_;
    if (const std::string_view device = up_to(after(entry, "amdgpu "), " "); device.size() > 1)
      keep_some(fmt::format("on the GPU at {}", device.substr(0, device.size() - 1)), details_);
  } else if (faults_ == 0 ||
             std::ranges::none_of(std::array{"rocess ", "in page starting", "_FAULT", "client ID",
                                             "_ERROR: 0x", "RW: 0x"},
                                  [&](const char* mark) { return contains(entry, mark); })) {
    return false;
  }
  read_detail(entry);
  return true;
}

void DriverLog::read_detail(std::string_view entry) {
  if (const std::string_view process = up_to(after(entry, "rocess "), " "); !process.empty())
    keep_some(fmt::format("in the process {}", process), details_);
  // An address that nothing follows may have been cut short.
  if (const auto page = number_after(entry, "starting at address");
      page && contains(entry, " from")) {
    if (!first_page_) first_page_ = page;
    lowest_page_ = std::min(lowest_page_, *page);
    highest_page_ = std::max(highest_page_, *page);
  }
  if (const std::string_view unit = up_to(after(entry, "client ID: "), " ");
      unit == "TCP" || unit.starts_with("SDMA")) {
    keep_some(unit == "TCP" ? "by a kernel's load or store (TCP)" : "by a copy engine (SDMA)",
              details_);
  }
  // The status has a bit for a write, which the driver prints as RW. It is 0 once it has been read.
  constexpr int write_bit = 18;
  if (const auto status = number_after(entry, "PROTECTION_FAULT_STATUS:"); status && *status != 0)
    keep_some((*status >> write_bit & 1) != 0 ? "on a write" : "on a read", details_);
}

std::vector<TriageFinding> DriverLog::findings(const Allocations& allocations) const {
  std::vector<TriageFinding> all;
  if (faults_ > 0) {
    TriageFinding& fault = all.emplace_back(TriageFinding{"page-fault"});
    std::string count =
        fmt::format("the driver logged {} page fault{}", faults_, faults_ > 1 ? "s" : "");
    if (first_page_) count += fmt::format(", first at {:#x}", *first_page_);
    if (lowest_page_ < highest_page_)
      count += fmt::format(", from {:#x} to {:#x}", lowest_page_, highest_page_);
    fault.seen.push_back(count);
    fault.seen.insert(fault.seen.end(), details_.begin(), details_.end());
    if (first_page_) allocations.explain(*first_page_, fault);
  }
  if (!resets_.empty()) {
    all.push_back(
        {"gpu-reset",
         {resets_.begin(), resets_.end()},
         {"work on the GPU did not end, and the results of every process on it are in doubt"}});
  }
  return all;
}

}  // namespace ulpwise
