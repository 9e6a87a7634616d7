#include "sweeps/bench/local_bench.hpp"

#include <algorithm>

#include "cases/keys.hpp"
#include "kernels/plugin.hpp"
#include "kernels/probes/probe.hpp"
#include "oracle/problem/vocabulary.hpp"
#include "sweeps/bench/guarded_tensor.hpp"

namespace ulpwise {
namespace {

// The call as the kernel may see it before a launch: with its strides, and no memory.
Call outline_of(const Launch& launch) {
  Call call = launch.call;
  for (const auto& [name, tensor] : launch.call.problem.tensors()) {
    const Shape& strides = launch.placements.at(name).strides;
    call.problem.set(name, Tensor::view(tensor.type(), tensor.shape(), nullptr, strides));
  }
  return call;
}

// A fault's message starts with its kind.
Cause cause_of(const DeviceFault& fault) {
  const std::string message = fault.what();
  for (const std::string kind : {cause::hang, cause::memory_fault, cause::aborted}) {
    if (message.starts_with(kind + ": ")) return {kind, message.substr(kind.size() + 2)};
  }
  return {cause::aborted, message};
}

// A kernel may ignore keys that it does not know, and pass in its usual way. It shows that it knows
// these by listing them, or by declining a key that no kernel knows.
bool knows_variant(const Kernel& kernel, Call call, const std::string& variant) {
  const Keys named = keys_of_variant(variant);
  for (const std::string& each : kernel.variants(call)) {
    if (std::ranges::includes(keys_of_variant(each), named)) return true;
  }
  call.settings["no_such_key"] = "1";
  return kernel.declines(call).has_value();
}

}  // namespace

LocalBench::LocalBench(std::unique_ptr<Target> target, Hooks hooks)
    : target_(std::move(target)), hooks_(std::move(hooks)) {}

void LocalBench::load(const std::string& kernel) {
  workspaces_.clear();
  kernel_.reset();
  is_builtin_ = !hooks_.make_kernel && !is_plugin_address(kernel);
  target_->restart_order();
  kernel_ = hooks_.make_kernel          ? hooks_.make_kernel(kernel)
            : is_plugin_address(kernel) ? make_plugin_kernel(kernel, info().index)
                                        : target_->make_kernel(kernel);
}

Offer LocalBench::ask(const Launch& launch) {
  const Call call = outline_of(launch);
  if (auto reason = kernel_->declines(call)) return {.declined = std::move(reason)};
  Offer offer{.promises = kernel_->promises(call), .workspace = kernel_->workspace(call)};
  const auto variant = call.settings.find("variant");
  if (variant == call.settings.end()) return offer;
  if (variant->second == every_variant) {
    offer.variants = kernel_->variants(call);
  } else if (is_builtin_ || knows_variant(*kernel_, call, variant->second)) {
    offer.variants = {variant->second};
  }
  return offer;
}

RoundResult LocalBench::run(const Round& round) {
  try {
    return launch_and_collect(round);
  } catch (const DeviceFault& fault) {
    throw Crash(cause_of(fault));
  }
}

void LocalBench::prepare_workspaces(const Round& round) {
  const std::size_t kept = round.reuse_workspace && !workspaces_.empty() ? 1 : 0;
  while (workspaces_.size() > kept) workspaces_.pop_back();
  for (std::size_t i = kept; i < round.launches.size(); ++i) {
    const Workspace wanted = kernel_->workspace(outline_of(round.launches[i]));
    const std::uint8_t poison = poison_byte(round.guarding, Type::fp32);
    const GuardedSpan& span =
        workspaces_.emplace_back(*target_, "workspace", wanted.bytes, round.guarding, poison);
    const std::size_t zeroed = std::min(wanted.zeroed_bytes, wanted.bytes);
    if (zeroed > 0) target_->fill(span.data(), 0, zeroed);
    if (zeroed < wanted.bytes) target_->fill(span.data() + zeroed, poison, wanted.bytes - zeroed);
  }
}

RoundResult LocalBench::launch_and_collect(const Round& round) {
  prepare_workspaces(round);
  std::vector<Call> calls;
  std::vector<std::vector<GuardedTensor>> tensors;
  std::vector<Region> regions;
  for (const Launch& launch : round.launches) {
    const std::vector<std::string> outputs = launch.call.problem.op() == probe_name
                                                 ? std::vector<std::string>{"out"}
                                                 : output_names(launch.call.problem);
    Call& call = calls.emplace_back(launch.call);
    std::vector<GuardedTensor>& placed = tensors.emplace_back();
    for (const auto& [name, values] : launch.call.problem.tensors()) {
      const bool is_output = std::find(outputs.begin(), outputs.end(), name) != outputs.end();
      const auto replaces_it = [&, &name = name](const std::string& output) {
        return launch.placements.at(output).replaces == name;
      };
      if (std::ranges::any_of(outputs, replaces_it)) continue;
      const Placement& placement = launch.placements.at(name);
      const std::string& replaced = placement.replaces;
      const std::string& source = replaced.empty() ? name : replaced;
      GuardedTensor& tensor =
          placed.emplace_back(*target_, name, values, placement, round.guarding, is_output);
      if (is_output && replaced.empty()) {
        tensor.poison();
      } else {
        tensor.put(launch.call.problem.tensor(source), launch.placements.at(source).generator,
                   hooks_.generate);
      }
      call.problem.set(name, tensor.on_target());
      if (!replaced.empty()) call.problem.set(replaced, tensor.on_target());
      regions.push_back(tensor.region());
    }
  }
  for (const GuardedSpan& workspace : workspaces_) regions.push_back(workspace.region());
  if (hooks_.placed) hooks_.placed(regions);

  std::optional<LateRefusal> refusal;
  try {
    for (int i = 0; i < std::ssize(calls); ++i) {
      kernel_->launch(calls[i], workspaces_[i].data(), target_->stream(i));
    }
  } catch (const LateRefusal& late) {
    refusal = late;
  }
  target_->synchronize();

  RoundResult result;
  for (std::vector<GuardedTensor>& placed : tensors) {
    for (GuardedTensor& tensor : placed) {
      tensor.inspect(result.trespasses);
      if (tensor.is_output() && &placed == &tensors.back())
        result.outputs.emplace(tensor.region().name, tensor.elements());
    }
  }
  for (const GuardedSpan& workspace : workspaces_) workspace.inspect(result.trespasses);
  if (!refusal) return result;
  refusal->trespasses = std::move(result.trespasses);
  throw LateRefusal(*refusal);
}

}  // namespace ulpwise
