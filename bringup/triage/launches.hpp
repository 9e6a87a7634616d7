// The kernel launches of a log: those that may still be running, and those that MIOpen cached.
#pragma once

#include <optional>
#include <string_view>

#include "bringup/triage/allocations.hpp"

namespace ulpwise {

class Launches {
 public:
  void read_miopen(std::string_view entry);
  // A finding, if the message ends a launch whose pointers do not fit their buffers.
  std::optional<TriageFinding> read_runtime(std::string_view message, std::uint64_t thread,
                                            Allocations& allocations);
  void note_call(std::uint64_t thread, std::optional<std::uint64_t> stream);
  // Of one stream, or of all.
  void finish(std::optional<std::uint64_t> stream);
  // `is_named` if the log says which kernel was at fault.
  void list_unfinished(TriageFinding& finding, bool is_named) const;

 private:
  struct Argument {
    std::string text;
    std::uint64_t buffer_bytes = 0;  // Where it points at the start of a buffer.
  };
  struct Logged {
    std::string name, scratch;
    std::vector<Argument> arguments;
    std::optional<std::uint64_t> stream;
    std::uint64_t thread = 0;
  };
  std::optional<TriageFinding> match_cache_key(const Logged& launch);

  std::map<std::uint64_t, Logged> building_;  // By thread.
  std::deque<Logged> unfinished_;
  std::int64_t dropped_ = 0;
  std::string key_;  // MIOpen's, for the next launch.
  std::map<std::string, std::int64_t> launches_by_key_;
};

}  // namespace ulpwise
