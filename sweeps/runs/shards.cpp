#include "sweeps/runs/shards.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <numeric>
#include <set>

#include "oracle/problem/text.hpp"
#include "sweeps/files.hpp"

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

// A job's place in its array, from 0. Slurm tells of a list such as 1,3,7,8 only its ends and its
// length, so the jobs between those each claim a place with a link in the folder of results.
std::int64_t place_in_array(std::int64_t job, std::int64_t jobs,
                            const std::filesystem::path& folder) {
  const std::int64_t step =
      std::max<std::int64_t>(variable("SLURM_ARRAY_TASK_STEP").value_or(1), 1);
  const std::int64_t first = variable("SLURM_ARRAY_TASK_MIN").value_or(0);
  const std::int64_t last = variable("SLURM_ARRAY_TASK_MAX").value_or(first + step * (jobs - 1));
  if (job == first || last - first == step * (jobs - 1)) return (job - first) / step;
  if (job == last) return jobs - 1;
  if (jobs == 3) return 1;
  if (folder.empty())
    refuse("--shard auto in an unevenly spaced Slurm array needs an --out that its jobs share");
  require_folder(folder);
  for (std::int64_t place = 1; place + 1 < jobs; ++place) {
    const std::filesystem::path claim =
        folder / fmt::format(".array-{}-{}", variable("SLURM_ARRAY_JOB_ID").value_or(0), place);
    std::error_code taken;
    std::filesystem::create_symlink(std::to_string(job), claim, taken);
    if (std::filesystem::read_symlink(claim, taken) == std::to_string(job)) return place;
  }
  refuse("job {} of the Slurm array could claim no shard in {}", job, printable(folder.string()));
}

// The tasks of each job of an array split that job's share again.
Shard from_launcher(const std::filesystem::path& folder) {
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
    if (!shard) shard = Shard{};
    shard->index += place_in_array(*job, *jobs, folder) * shard->count;
    shard->count *= *jobs;
  }
  if (!shard)
    refuse("--shard auto needs mpirun, srun or a Slurm array, and finds the variables of none");
  return *shard;
}

}  // namespace

Shard Shard::parse(std::string_view text, const std::filesystem::path& folder) {
  const std::vector<std::string> parts = split(text, "/");
  const bool automatic = normalised(text) == "auto";
  if (!automatic && parts.size() != 2) refuse("shard must be I/N or auto, not {}", in_quotes(text));
  const Shard shard =
      automatic ? from_launcher(folder)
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
