// The built-in kernels and their schedule settings. Listing them opens no device and needs no
// target.
#pragma once

#include <span>
#include <string_view>

namespace ulpwise {

struct KernelEntry {
  std::string_view name;
  std::string_view op;
  std::string_view description;
  // Calls a vendor's library, so only a GPU target that was built with it has this kernel.
  bool is_vendor = false;
  // For a planted fault, the causes that are true of it, separated by blanks.
  std::string_view expected_cause = {};

  bool is_fault() const { return name != sound_name(); }
  // For a vendor's kernel, the name of its library among a device's versions.
  std::string_view library() const { return name.substr(0, name.find('-')); }
  // For a vendor's kernel, the one target that it runs on.
  std::string_view target() const {
    return !is_vendor ? "" : name.starts_with("hip") ? "hip" : "cuda";
  }
  // For KERNEL+FAULT, the KERNEL; otherwise the name.
  std::string_view sound_name() const { return name.substr(0, name.find('+')); }
};

// The sound kernels, and then the planted faults.
std::span<const KernelEntry> kernel_catalogue();
bool is_builtin(std::string_view name);
// Throws BadInput.
const KernelEntry& kernel_named(std::string_view name);

// What Call::settings may hold for the built-in kernels.
struct SettingEntry {
  std::string_view name;
  std::string_view help;
  // Separated by blanks, the default first. Empty for a count.
  std::string_view choices = {};
};

std::span<const SettingEntry> schedule_settings();

}  // namespace ulpwise
