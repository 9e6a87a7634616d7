// The one interface behind which every kernel under test stands.
#pragma once

#include <ulpwise/contract.hpp>
#include <ulpwise/problem.hpp>

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

namespace ulpwise {

struct Call {
  // Resolved, with its outputs. In launch() the tensors are in the target's memory; before that,
  // only their types, shapes and strides may be read.
  Problem problem;
  // Schedule settings, such as workgroups=3, and the keys of the case's variant. A kernel ignores
  // settings that are not its own.
  Keys settings;
  // Run even outside the range in which the kernel claims to be accurate.
  bool ignore_limits = false;
};

struct Promises {
  Contract contract;
  // The same bits on every launch, whether or not the optional outputs are asked for.
  bool deterministic = true;
};

struct Workspace {
  std::size_t bytes = 0;
  // This many at the start are zero before the first launch, and each launch leaves them fit for
  // the next. The rest holds anything.
  std::size_t zeroed_bytes = 0;
};

class Kernel {
 public:
  virtual ~Kernel() = default;

  // Why the kernel does not support the call, if it does not.
  virtual std::optional<std::string> declines(const Call& call) const = 0;
  virtual Promises promises(const Call& /*call*/) const { return {}; }
  virtual Workspace workspace(const Call& /*call*/) const { return {}; }
  // Each way in which it can run the call, such as "tile:64+stages:3". Those keys come back in
  // Call::settings.
  virtual std::vector<std::string> variants(const Call& /*call*/) const { return {}; }
  // Queues the work on `stream`. Throws std::exception if it cannot.
  virtual void launch(const Call& call, void* workspace, void* stream) = 0;
};

}  // namespace ulpwise
