// What bring-up measured of a device, from which budgets can be derived.
#pragma once

#include <ulpwise/contract.hpp>
#include <ulpwise/type.hpp>

#include <filesystem>
#include <map>
#include <set>
#include <span>

namespace ulpwise {

constexpr int profile_format = 1;

struct MatrixUnitFacts {
  int products_per_block = 0, fraction_bits = 0;
  std::string rounding;  // Of a block's sum: nearest, toward-zero, downward or upward.
  bool addend_rounded_down = false;
  bool keeps_subnormals = true;
  bool exact_on_integers = true;

  // Per product, in unit roundoffs of the partial sum.
  double worst_loss() const;
  // Whether it is an fp8 unit that keeps fewer bits than fp32 has, and no fewer than Hopper's.
  bool is_short_accumulator(Type type) const;
};

// A way in which a device is worse than the default contract, and what is published of its chip.
struct Deviation {
  std::string_view name;
  std::string_view clauses;  // What accepting it adds to every contract.
};
std::span<const Deviation> known_deviations();

struct DeviceProfile {
  std::string device, target, arch, fp8;
  std::map<std::string, std::string> versions;
  std::map<std::string, MatrixUnitFacts> matrix_units;  // By input type.
  std::map<std::string, double> worst_ulps;             // By function.
  std::set<std::string> deviations, accepted;

  // Only the deviations that were both seen and accepted loosen it.
  Contract contract() const;
  std::string json() const;
};

// Throws BadInput.
DeviceProfile read_profile(const std::filesystem::path& path);

}  // namespace ulpwise
