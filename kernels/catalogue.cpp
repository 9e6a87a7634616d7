#include "kernels/catalogue.hpp"

#include <algorithm>
#include <array>
#include <vector>

#include "kernels/folders.hpp"
#include "oracle/problem/text.hpp"

namespace ulpwise {
namespace {

constexpr std::array<KernelEntry, 3> vendor_kernels{{
    {"cublaslt", "gemm", "cuBLASLt with its epilogues", true},
    {"cudnn-softmax", "softmax", "cuDNN's softmax", true},
    {"hipblaslt", "gemm", "hipBLASLt with its epilogues", true},
}};

}  // namespace

std::span<const KernelEntry> kernel_catalogue() {
  static const std::vector<KernelEntry> catalogue = [] {
    std::vector<KernelEntry> entries;
    for (const auto listing : folder_listings()) {
      const std::vector<KernelEntry> sound = listing().kernels;
      entries.insert(entries.end(), sound.begin(), sound.end());
    }
    entries.insert(entries.end(), vendor_kernels.begin(), vendor_kernels.end());
    for (const Fault& fault : all_faults()) {
      KernelEntry entry{fault.name, {}, fault.description, false, fault.cause};
      entry.op = entry_named(entries, entry.sound_name(), "kernel").op;
      entries.push_back(entry);
    }
    return entries;
  }();
  return catalogue;
}

bool is_builtin(std::string_view name) {
  const auto all = kernel_catalogue();
  return std::any_of(all.begin(), all.end(),
                     [&](const KernelEntry& entry) { return entry.name == name; });
}

const KernelEntry& kernel_named(std::string_view name) {
  return entry_named(kernel_catalogue(), name, "kernel");
}

std::span<const SettingEntry> schedule_settings() {
  static constexpr std::array<SettingEntry, 9> settings{{
      {"schedule", "How a GEMM's tiles are dealt out", "data-parallel persistent split-k stream-k"},
      {"assignment", "How a persistent or Stream-K workgroup finds its work",
       "static work-queue hybrid"},
      {"reduction", "How the parts of a shared tile are summed", "linear tree atomic parallel"},
      {"workgroups", "Size of a persistent, split-K or Stream-K grid"},
      {"splits", "Parts into which K, or the keys, are cut"},
      {"depth_u", "Elements of K in one iteration of a GEMM"},
      {"rescale", "Whether attention rescales at every new maximum, or only past 2^8",
       "eager lazy"},
      {"math", "Whether a vendor's GEMM may take fp32 operands as tf32", "default tf32"},
      {"variant", "Which of a vendor's algorithms or solutions runs", "all KEY:VALUE"},
  }};
  return settings;
}

}  // namespace ulpwise
