#include "kernels/builtin.hpp"

#include "kernels/catalogue.hpp"
#include "kernels/folders.hpp"
#include "kernels/probes/probe.hpp"
#include "oracle/problem/text.hpp"

namespace ulpwise {
namespace {

// Claims all that the sound kernel claims.
class PlantedKernel final : public Kernel {
 public:
  PlantedKernel(std::unique_ptr<Builtin> sound, const Fault& fault)
      : sound_(std::move(sound)), fault_(fault) {}

  std::optional<std::string> declines(const Call& call) const override {
    return sound_->declines(call);
  }
  Promises promises(const Call& call) const override { return sound_->promises(call); }
  Workspace workspace(const Call& call) const override { return sound_->workspace(call); }

  void launch(const Call& call, void* workspace, void* stream) override {
    FaultyLaunch launch{call.problem, call.settings, previous_ ? *previous_ : call.problem, {}};
    fault_.plant(launch);
    sound_->launch_with({launch.problem, call.settings}, workspace, stream, launch.defect);
    previous_ = std::move(launch.problem);
  }

 private:
  std::unique_ptr<Builtin> sound_;
  const Fault& fault_;
  std::optional<Problem> previous_;
};

std::unique_ptr<Builtin> make_sound(std::string_view name, const device::Machine& machine) {
  const auto listings = folder_listings();
  for (std::size_t folder = 0; folder < listings.size(); ++folder) {
    for (const KernelEntry& entry : listings[folder]().kernels) {
      if (entry.name == name) return folder_makers()[folder](entry.name, machine);
    }
  }
  refuse("kernel '{}' needs the target {}, and its vendor's library both in the build and here",
         name, kernel_named(name).target());
}

}  // namespace

std::unique_ptr<Kernel> make_builtin(std::string_view name, const device::Machine& machine) {
  if (name == probe_name) return make_probe(machine);
  const KernelEntry& entry = kernel_named(name);
  auto sound = make_sound(entry.sound_name(), machine);
  if (!entry.is_fault()) return sound;
  return std::make_unique<PlantedKernel>(std::move(sound),
                                         entry_named(all_faults(), entry.name, "fault"));
}

}  // namespace ulpwise
