#include "kernels/builtin.hpp"

#include "kernels/catalogue.hpp"
#include "kernels/faults/fault.hpp"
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
  if (name == "softmax-tile") return make_softmax(SoftmaxForm::tile, machine);
  if (name == "softmax") return make_softmax(SoftmaxForm::online, machine);
  if (name == "attention") return make_attention(AttentionForm::fused, machine);
  if (name == "attention-persistent") return make_attention(AttentionForm::persistent, machine);
  if (name == "attention-decode") return make_attention(AttentionForm::decode, machine);
  if (name == "gemm") return make_gemm(machine);
  refuse("kernel '{}' needs the target cuda, built with its vendor's library", name);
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
