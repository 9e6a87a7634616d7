// The host side of the project's own kernels, which is the same on every target.
#pragma once

#include <ulpwise/kernel.hpp>

#include <memory>

#include "device/machine.hpp"
#include "kernels/hooks.hpp"

namespace ulpwise {

class Builtin : public Kernel {
 public:
  void launch(const Call& call, void* workspace, void* stream) final {
    launch_with(call, workspace, stream, {});
  }
  virtual void launch_with(const Call& call, void* workspace, void* stream,
                           const Defect& defect) const = 0;
};

// Makes the sound kernel of a name in its folder's listing.
using Maker = std::unique_ptr<Builtin>(std::string_view name, const device::Machine& machine);

std::unique_ptr<Kernel> make_probe(const device::Machine& machine);

// The probe, or any kernel of the catalogue but the vendors'. Throws BadInput.
std::unique_ptr<Kernel> make_builtin(std::string_view name, const device::Machine& machine);

}  // namespace ulpwise
