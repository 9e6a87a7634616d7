// What the steps of a bring-up share.
#pragma once

#include <bit>

#include "kernels/probes/probe.hpp"
#include "reports/checklist.hpp"
#include "sweeps/bench/bench.hpp"
#include "sweeps/profile.hpp"

namespace ulpwise {

using Words = std::vector<std::uint32_t>;

inline std::uint32_t word_of(double value) {
  return std::bit_cast<std::uint32_t>(static_cast<float>(value));
}
inline double number_in(std::uint32_t word) { return std::bit_cast<float>(word); }

struct Examiner {
  Bench& bench;
  DeviceProfile& profile;
  Step& step;

  // `in` is cut into rows of `columns`, and padded with zeros. Throws Crash.
  Words probe(Probe which, Words in, std::int64_t columns = 4096,
              std::int64_t row_stride = 0) const;
  int fact(Fact which) const;
  void observe(std::string what, std::string expected, std::string seen, bool sound,
               std::string advice) const;
  // Fails until the user has accepted the deviation by name.
  void deviate(std::string what, std::string expected, std::string seen,
               const std::string& deviation) const;
  void skip(std::string what, std::string expected, std::string why) const;
};

void examine_runtime(const Examiner& examiner);
void examine_memory(const Examiner& examiner);
void examine_conversions(const Examiner& examiner);
void examine_arithmetic(const Examiner& examiner);
void examine_matrix_unit(const Examiner& examiner);
void examine_kernels(const Examiner& examiner);

}  // namespace ulpwise
