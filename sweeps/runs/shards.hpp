// Splits a run among processes that do not talk to each other.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

namespace ulpwise {

struct Shard {
  std::int64_t index = 0, count = 1;
  std::optional<int> local_rank;  // Among the processes of one machine, where a launcher says.

  // "I/N" with I from 0, or "auto" to ask Slurm or MPI. `folder` is that of the results, or empty.
  // Throws BadInput.
  static Shard parse(std::string_view text, const std::filesystem::path& folder);
  // Whether each piece of work is this shard's. The costliest goes to the least loaded shard, so
  // only the last shards can be left without any.
  std::vector<bool> share_of(std::span<const double> costs) const;
};

}  // namespace ulpwise
