// A planted fault is a sound kernel that is launched with a defect at one of its hooks, or with
// arguments that are not quite the caller's. Either way the real computation goes wrong; nothing
// touches a finished output.
#pragma once

#include <ulpwise/kernel.hpp>

#include <string_view>
#include <vector>

#include "kernels/catalogue.hpp"
#include "kernels/hooks.hpp"

namespace ulpwise {

// One launch, for a fault to spoil.
struct FaultyLaunch {
  Problem problem;
  const Keys& settings;
  // What the same instance last ran, as a cache would remember it; `problem` itself at first.
  // Its tensors' memory may be gone.
  const Problem& previous;
  Defect defect;

  Type type_of(std::string_view tensor) const { return problem.tensor(tensor).type(); }
  bool repeats_shape_of(std::string_view tensor) const {
    return problem.tensor(tensor).shape() == previous.tensor(tensor).shape();
  }

  void skip(Hook site) { defect = {.site = site}; }
  void replace(Hook site, float value) { defect = {site, Defect::Effect::replace, value}; }
  void round(Hook site, Type type, float factor = 1) {
    defect = {site, Defect::Effect::round, factor, type};
  }
  // To fp16 if the kernel's first input is, and otherwise to bf16.
  void round_to_16_bits(Hook site);
  void truncate(Hook site, Type type) { defect = {site, Defect::Effect::truncate, 1, type}; }

  void swap(const std::string& tensor, const std::string& other);
  void reinterpret(const std::string& tensor, Type type);
  void confuse_fp8_flavour(const std::string& tensor);
  void assume_packed(const std::string& tensor);
};

struct Fault {
  std::string_view name;   // KERNEL+FAULT
  std::string_view cause;  // Those that are true of it, separated by blanks.
  std::string_view description;
  void (*plant)(FaultyLaunch&);
};

std::vector<Fault> joined(std::initializer_list<std::vector<Fault>> groups);

// What a folder adds to the catalogue.
struct Listing {
  std::vector<KernelEntry> kernels;
  std::vector<Fault> faults;
};

const std::vector<Fault>& all_faults();

}  // namespace ulpwise
