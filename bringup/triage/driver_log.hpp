// What the amdgpu driver writes to the kernel's log.
#pragma once

#include <optional>
#include <set>

#include "bringup/triage/allocations.hpp"

namespace ulpwise {

class DriverLog {
 public:
  // False if the entry is about no page fault and no reset.
  bool read(std::string_view entry);
  // A bad kernel faults on thousands of pages, so all the page faults are one finding.
  std::vector<TriageFinding> findings(const Allocations& allocations) const;

 private:
  void read_detail(std::string_view entry);

  std::int64_t faults_ = 0;
  std::optional<std::uint64_t> first_page_;
  std::uint64_t lowest_page_ = UINT64_MAX, highest_page_ = 0;
  std::set<std::string> details_, resets_;
};

}  // namespace ulpwise
