#include "kernels/builtin.hpp"
#include "kernels/probes/arguments.hpp"
#include "kernels/views.hpp"

namespace ulpwise {
namespace {

class ProbeKernel final : public Kernel {
 public:
  explicit ProbeKernel(const device::Machine& machine) : machine_(machine) {}

  std::optional<std::string> declines(const Call& /*call*/) const override { return std::nullopt; }

  Workspace workspace(const Call& call) const override {
    const device::ProbeArguments a = arguments(call, nullptr);
    return {(a.zeroed_words() + a.rows * a.columns) * sizeof(unsigned),
            a.zeroed_words() * sizeof(unsigned)};
  }

  void launch(const Call& call, void* workspace, void* stream) override {
    device::launch_probe(arguments(call, workspace), machine_, stream);
  }

 private:
  device::ProbeArguments arguments(const Call& call, void* workspace) const {
    const Shape& shape = call.problem.tensor("in").shape();
    return {static_cast<Probe>(std::stoi(call.settings.at("probe"))),
            view_of(call.problem, "in", {-2, -1}),
            view_of(call.problem, "out", {-2, -1}),
            shape[0],
            shape[1],
            static_cast<unsigned*>(workspace),
            machine_.stalled};
  }

  device::Machine machine_;
};

}  // namespace

std::unique_ptr<Kernel> make_probe(const device::Machine& machine) {
  return std::make_unique<ProbeKernel>(machine);
}

}  // namespace ulpwise
