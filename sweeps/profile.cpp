#include "sweeps/profile.hpp"

#include <array>
#include <cmath>
#include <nlohmann/json.hpp>

#include "cases/files/bytes.hpp"
#include "oracle/budget/chip.hpp"

namespace ulpwise {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(MatrixUnitFacts, products_per_block, fraction_bits,
                                                rounding, addend_rounded_down, keeps_subnormals,
                                                exact_on_integers)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(DeviceProfile, device, target, arch, fp8, versions, matrix_units,
                                   worst_ulps, deviations, accepted)

// A unit that rounds its blocks to nearest loses one-sidedly only what it aligns more coarsely than
// fp32 does. None is taken to be better than the best that is published. An inexact one also loses
// the unit of its alignment, which is taken as one for each block.
double MatrixUnitFacts::worst_loss() const {
  const double of_alignment = std::ldexp(1.0, 24 - fraction_bits);
  if (rounding != "nearest") return of_alignment + 2.0 / products_per_block;
  return (fraction_bits < 23 ? of_alignment : 0.25) +
         (exact_on_integers ? 0 : 1.0 / products_per_block);
}

bool MatrixUnitFacts::is_short_accumulator(Type type) const {
  return bytes_per_element(type) == 1 && fraction_bits >= short_accumulator_bits &&
         fraction_bits < 23;
}

std::span<const Deviation> known_deviations() {
  static constexpr std::array<Deviation, 9> table{{
      {"flush-subnormals", "flush-subnormals"},
      {"truncating-conversion", "truncated-output,truncated-probabilities"},
      {"coarse-matrix-unit", ""},
      {"inexact-matrix-unit", "inexact-matrix-unit"},
      {"short-fp8-accumulator", "hopper-fp8-accumulator"},
      // No budget has a term for these, so kernels that they spoil still fail.
      {"poor-exp2", ""},
      {"poor-log2", ""},
      {"poor-reciprocal", ""},
      {"poor-tanh", ""},
  }};
  return table;
}

Contract DeviceProfile::contract() const {
  const auto counts = [&](const std::string& name) {
    return deviations.contains(name) && accepted.contains(name);
  };
  double loss = matrix_units.empty() ? default_truncation_loss : 0;
  for (const auto& [name, unit] : matrix_units) {
    // Budgets add their own terms for these two.
    const Type type = type_named(name);
    if (!unit.is_short_accumulator(type))
      loss = std::max(loss, unit.worst_loss() - (type == Type::tf32 ? extra_tf32_loss : 0));
  }
  if (!counts("coarse-matrix-unit")) loss = std::min(loss, chip_named(arch).admitted_loss());
  Contract made("", measured_chip_name(arch, loss));
  for (const Deviation& deviation : known_deviations()) {
    if (counts(std::string(deviation.name))) made = made.with(Contract(deviation.clauses));
  }
  return made;
}

std::string DeviceProfile::json() const {
  nlohmann::json all = *this;
  all["format"] = profile_format;
  return all.dump(2, ' ', false, nlohmann::json::error_handler_t::replace) + "\n";
}

DeviceProfile read_profile(const std::filesystem::path& path) {
  return naming_file(path, [&] {
    const Bytes file = map_file(path);
    if (file.data.size() > 1 << 16) refuse("it is over the limit of 64 KiB for a device profile");
    try {
      const nlohmann::json json = nlohmann::json::parse(file.data);
      if (json.at("format") != profile_format)
        refuse("this version reads device profiles of format {}", profile_format);
      for (const nlohmann::json& unit : json.value("matrix_units", nlohmann::json::object())) {
        if (unit.at("products_per_block").is_number_float() ||
            unit.at("fraction_bits").is_number_float())
          refuse("the figures of a matrix unit must be whole numbers");
      }
      auto profile = json.get<DeviceProfile>();
      for (const std::string& name : profile.accepted)
        entry_named(known_deviations(), name, "deviation");
      for (const auto& [type, unit] : profile.matrix_units) {
        if (unit.products_per_block < 1 || unit.fraction_bits < 1)
          refuse("the figures of its {} unit must be positive", in_quotes(type));
      }
      profile.contract();
      return profile;
    } catch (const nlohmann::json::exception& error) {
      refuse("it is not a device profile: {}", printable(error.what()));
    }
  });
}

}  // namespace ulpwise
