// What MIOpen, the BLAS libraries and a framework print when a call fails.
#pragma once

#include <string_view>

#include "bringup/triage/triage.hpp"

namespace ulpwise {

// One finding for each source, however many lines a failure takes.
class LibraryErrors {
 public:
  // False if the entry is none of theirs.
  bool read(std::string_view entry);
  const std::vector<TriageFinding>& findings() const { return findings_; }

 private:
  std::vector<TriageFinding> findings_;
  // Of the latest entries, which a compiler's own errors may follow.
  bool is_compiling_ = false;
};

}  // namespace ulpwise
