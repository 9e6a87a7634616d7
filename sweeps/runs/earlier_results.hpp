// What a run finds in its folder, which must not pass for its own if it is refused.
#pragma once

#include <ulpwise/problem.hpp>

#include <filesystem>

namespace ulpwise {

class EarlierResults {
 public:
  // Before the run. It reads the options `out`, `shard` and `test`, which is the id of one case.
  explicit EarlierResults(const Keys& options);

  // Once the run has let go of the folder: notes the refusal beside each file that it would have
  // replaced. They stay for a baseline or a resumed run. A folder that takes no note is left alone.
  void disown(std::string_view reason) const;

 private:
  std::map<std::filesystem::path, std::filesystem::file_time_type> files_;
};

}  // namespace ulpwise
