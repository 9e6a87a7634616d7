#include "kernels/settings.hpp"

#include <algorithm>

#include "kernels/catalogue.hpp"
#include "oracle/problem/text.hpp"

namespace ulpwise {

std::string chosen(const Keys& settings, std::string_view name) {
  const auto choices = split(entry_named(schedule_settings(), name, "setting").choices, " ");
  const auto given = settings.find(name);
  if (given == settings.end()) return choices.front();
  std::string choice = normalised(given->second, '-');
  if (std::find(choices.begin(), choices.end(), choice) == choices.end()) {
    refuse_unknown(name, given->second, {choices.begin(), choices.end()});
  }
  return choice;
}

std::int64_t count_or(std::int64_t fallback, const Keys& settings, std::string_view name) {
  constexpr std::int64_t most = 1 << 20;
  const auto given = settings.find(name);
  if (given == settings.end()) return fallback;
  const std::int64_t count = parse_integer(given->second, name);
  if (count < 1 || count > most) refuse("{} must be from 1 to {}, not {}", name, most, count);
  return count;
}

void validate_settings(const Keys& settings) {
  for (const SettingEntry& entry : schedule_settings()) {
    if (entry.choices.empty()) {
      count_or(1, settings, entry.name);
    } else if (entry.name != "variant") {
      chosen(settings, entry.name);
    }
  }
}

bool reads_setting(std::string_view kernel, const Keys& settings, std::string_view name) {
  kernel = kernel_named(kernel).sound_name();
  if (kernel != "gemm") {
    return ((name == "math" || name == "variant") && kernel.ends_with("blaslt")) ||
           (name == "rescale" && kernel_named(kernel).op == "sdpa") ||
           (name == "workgroups" && kernel == "attention-persistent") ||
           (name == "splits" && kernel == "attention-decode");
  }
  const std::string schedule = chosen(settings, "schedule");
  const bool splits = schedule == "split-k", streams = schedule == "stream-k";
  if (name == "workgroups") return schedule != "data-parallel";
  if (name == "assignment") return streams || schedule == "persistent";
  if (name == "reduction") return streams || splits;
  if (name == "splits")
    return splits || (streams && chosen(settings, "assignment") == "work-queue");
  return name == "schedule" || name == "depth_u";
}

}  // namespace ulpwise
