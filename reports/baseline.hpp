// Earlier results that pin each kernel's range: what passed there must be judged now.
#pragma once

#include <set>

#include "reports/results_file.hpp"

namespace ulpwise {

inline constexpr const char* no_longer_judged = "no-longer-judged";  // A cause.

// What `before` judged and `after` does not, as in "has no 'lse'": an output, or a variant that
// passed.
std::optional<std::string> part_lost(const Record& before, const Record& after);

class BaselineResults {
 public:
  // A file of results, or a folder of them. Throws BadInput.
  explicit BaselineResults(const std::filesystem::path& path);

  const std::vector<std::filesystem::path>& files() const { return files_; }
  // Makes the record a failure if it, or a part of it, passed there and is not judged, or if it
  // passed on a GPU and has not run on one.
  void hold(Record& record) const;
  // A failure for each pass that is neither planned nor done. Only the kernels of the plan count,
  // unless it is empty.
  std::vector<Record> missing_from(const std::set<CaseName>& planned,
                                   std::span<const Record> done) const;
  // Whether it has a result for any of the cases of this kernel.
  bool knows(const std::string& kernel, const std::set<CaseName>& cases) const;

 private:
  std::vector<std::filesystem::path> files_;
  std::map<CaseName, Record> results_;
};

}  // namespace ulpwise
