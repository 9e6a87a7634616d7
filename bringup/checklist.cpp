#include "bringup/checklist.hpp"

#include <fmt/ranges.h>

#include <array>
#include <cstring>

#include "bringup/examiner.hpp"
#include "oracle/problem/shape.hpp"
#include "oracle/problem/text.hpp"

namespace ulpwise {
namespace {

struct StepEntry {
  const char* name;
  void (*examine)(const Examiner&);
  int needs;  // The first so many steps must not have failed.
};

constexpr std::array<StepEntry, 6> steps{{{"Runtime", examine_runtime, 0},
                                          {"Memory and launch", examine_memory, 1},
                                          {"Conversions", examine_conversions, 2},
                                          {"Scalar arithmetic", examine_arithmetic, 2},
                                          {"Matrix unit", examine_matrix_unit, 4},
                                          {"Kernels", examine_kernels, 5}}};

}  // namespace

Words Examiner::probe(Probe which, Words in, std::int64_t columns, std::int64_t row_stride) const {
  const std::size_t count = in.size();
  const Shape shape{ceil_div(std::ssize(in), columns), columns};
  in.resize(shape[0] * columns);
  const Problem problem(
      std::string(probe_name),
      {{"in", Tensor::view(Type::int32, shape, in.data())}, {"out", Tensor(Type::int32, shape)}});
  const Placement placement{{row_stride > 0 ? row_stride : columns, 1}};
  bench.load(std::string(probe_name));
  const RoundResult result =
      bench.run({{{{problem, {{"probe", std::to_string(static_cast<int>(which))}}},
                   {{"in", placement}, {"out", placement}}}}});
  if (!result.trespasses.empty()) throw Crash(result.trespasses[0]);
  Words out(count);
  std::memcpy(out.data(), result.outputs.at("out").data(), count * sizeof out[0]);
  return out;
}

int Examiner::fact(Fact which) const {
  constexpr auto count = static_cast<int>(Fact::count);
  return static_cast<int>(probe(Probe::facts, Words(count), count)[static_cast<int>(which)]);
}

void Examiner::observe(std::string what, std::string expected, std::string seen, bool sound,
                       std::string advice) const {
  step.observations.push_back({std::move(what), std::move(expected), std::move(seen),
                               sound ? Status::pass : Status::fail, std::move(advice)});
}

void Examiner::deviate(std::string what, std::string expected, std::string seen,
                       const std::string& deviation) const {
  profile.deviations.insert(deviation);
  step.observations.push_back(
      {std::move(what), std::move(expected), std::move(seen),
       profile.accepted.contains(deviation) ? Status::accepted : Status::fail,
       fmt::format("Check the compiler's floating-point flags and modes. If the device is meant to "
                   "be so, rerun with --accept {}",
                   deviation)});
}

void Examiner::skip(std::string what, std::string expected, std::string why) const {
  step.observations.push_back(
      {std::move(what), std::move(expected), std::move(why), Status::not_measured});
}

void examine_runtime(const Examiner& examiner) {
  const DeviceInfo info = examiner.bench.info();
  examiner.profile.device = info.name;
  examiner.profile.target = info.target;
  examiner.profile.arch = info.arch;
  std::vector<std::string> versions;
  for (const auto& [name, version] : info.versions) {
    examiner.profile.versions[name] = version;
    versions.push_back(fmt::format("{} {}", name, version));
  }
  examiner.observe("device", "a device that opens",
                   fmt::format("{} ({}) on {}; {}", info.name, info.arch, info.target,
                               fmt::join(versions, ", ")),
                   true, "");
  const std::string rebuild = fmt::format(
      "Rebuild with {} in CMAKE_HIP_ARCHITECTURES or CMAKE_CUDA_ARCHITECTURES", info.arch);
  try {
    const int lanes = examiner.fact(Fact::wave_size);
    examiner.observe("code for this chip", "a kernel that launches", "it launches", true, "");
    examiner.observe("wave size", fmt::format("{}, as the runtime says", info.wave_size),
                     fmt::format("{} in the kernels", lanes), lanes == info.wave_size,
                     rebuild + ", and without a flag that changes the wave size");
  } catch (const Crash& crash) {
    examiner.observe("code for this chip", "a kernel that launches", crash.what(), false, rebuild);
  } catch (const BadInput& error) {
    examiner.observe("code for this chip", "a kernel that launches", error.what(), false, rebuild);
  }
  if (!info.unguarded.empty())
    examiner.skip("guard pages", "unmapped addresses around each tensor", info.unguarded);
}

Bringup bring_up(const std::function<WorkerOptions()>& open, const std::set<std::string>& accepted,
                 const std::function<void(const Step&)>& watch) {
  Bringup result{.checklist = {.device = "no device"}, .profile = {.accepted = accepted}};
  std::optional<WorkerBench> bench;
  for (const StepEntry& entry : steps) {
    std::vector<Step>& done = result.checklist.steps;
    Step step{.number = static_cast<int>(done.size()) + 1, .name = entry.name};
    for (int earlier = entry.needs; earlier-- > 0;) {
      if (done[earlier].status() == Status::fail)
        step.blocked_by = fmt::format("step {}", earlier + 1);
    }
    try {
      if (step.number == 1) result.devices = bench.emplace(open()).info().count;
      if (step.blocked_by.empty()) entry.examine({bench.value(), result.profile, step});
    } catch (const BadInput& error) {
      step.observations.push_back(
          {"device", "a device that opens", error.what(), Status::fail,
           "Check the driver with rocminfo or nvidia-smi, and that this build found a GPU "
           "compiler. To try the checklist without a GPU, give --target host"});
    } catch (const std::runtime_error& error) {
      step.observations.push_back({"the next probe", "an end", error.what(), Status::fail,
                                   "Look in the kernel log for a reset. On AMD, rerun with "
                                   "AMD_LOG_LEVEL=4 and give the log to ulpwise triage"});
    }
    watch(done.emplace_back(std::move(step)));
  }
  const DeviceProfile& profile = result.profile;
  if (!profile.device.empty())
    result.checklist.device = fmt::format("{} ({})", profile.device, profile.target);
  return result;
}

}  // namespace ulpwise
