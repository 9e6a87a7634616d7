#include "sweeps/runs/shards.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <numeric>
#include <set>

#include "oracle/problem/text.hpp"

namespace ulpwise {
namespace {

struct Launcher {
  const char *rank, *size, *local_rank;
};

// MPI first, since mpirun inside an allocation inherits Slurm's variables.
constexpr std::array<Launcher, 3> launchers{{
    {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_RANK"},
    {"PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID"},
    {"SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_LOCALID"},
}};

std::optional<std::int64_t> variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? std::nullopt : std::optional(parse_integer(value, name));
}

// The tasks of each job of an array split that job's share again.
Shard from_launcher() {
  std::optional<Shard> shard;
  for (const Launcher& launcher : launchers) {
    const auto rank = variable(launcher.rank), size = variable(launcher.size);
    if (shard || !rank || !size) continue;
    shard = Shard{
        *rank, *size,
        variable(launcher.local_rank) ? variable(launcher.local_rank) : variable("SLURM_LOCALID")};
  }
  const auto job = variable("SLURM_ARRAY_TASK_ID"), jobs = variable("SLURM_ARRAY_TASK_COUNT");
  if (job && jobs) {
    const std::int64_t step =
        std::max<std::int64_t>(variable("SLURM_ARRAY_TASK_STEP").value_or(1), 1);
    if (!shard) shard = Shard{};
    shard->index += (*job - variable("SLURM_ARRAY_TASK_MIN").value_or(0)) / step * shard->count;
    shard->count *= *jobs;
  }
  if (!shard)
    refuse("--shard auto needs mpirun, srun or a Slurm array, and finds the variables of none");
  return *shard;
}

}  // namespace

Shard Shard::parse(std::string_view text) {
  const std::vector<std::string> parts = split(text, "/");
  const bool automatic = normalised(text) == "auto";
  if (!automatic && parts.size() != 2) refuse("shard must be I/N or auto, not {}", in_quotes(text));
  const Shard shard =
      automatic ? from_launcher()
                : Shard{parse_integer(parts[0], "shard"), parse_integer(parts[1], "shard")};
  if (shard.index < 0 || shard.index >= shard.count || shard.count > 100000) {
    refuse("shard {}/{} does not exist: I runs from 0 to N - 1, and N up to 100,000", shard.index,
           shard.count);
  }
  return shard;
}

std::vector<bool> Shard::share_of(std::span<const double> costs) const {
  std::vector<std::size_t> order(costs.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(),
                   [&](auto left, auto right) { return costs[left] > costs[right]; });
  std::set<std::pair<double, std::int64_t>> loads;
  for (std::int64_t shard = 0; shard < count; ++shard) loads.emplace(0, shard);
  std::vector<bool> mine(costs.size());
  for (const std::size_t piece : order) {
    const auto [load, shard] = loads.extract(loads.begin()).value();
    mine[piece] = shard == index;
    loads.emplace(load + costs[piece], shard);
  }
  return mine;
}

}  // namespace ulpwise
