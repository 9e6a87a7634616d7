#include "oracle/judge/survey.hpp"

#include "device/vectorised.hpp"

namespace ulpwise {
namespace {

// A NaN is beyond even a floor that is infinite.
double in_floors(double inner_error, double floor) {
  return inner_error < infinity ? inner_error / floor : infinity;
}

struct SurveyedRun {
  const double *got, *inner_errors, *value, *floor;
  std::int64_t count;
};

// Also writes the share of its budget that each element uses.
ULPWISE_VECTORISED Tally::Surveyed summary_of(SurveyedRun run, double multiple, double* shares) {
  double elements = 0, off = 0, zeros_off = 0, wrong_class = 0, max_error = 0;
#pragma omp simd reduction(+ : elements, off, zeros_off, wrong_class) reduction(max : max_error)
  for (std::int64_t j = 0; j < run.count; ++j) {
    const double inner = run.inner_errors[j];
    const double used = inner > 0 ? in_floors(inner, run.floor[j]) / multiple : 0;
    const double is_off = used > 1 ? 1 : 0;
    const double error = std::abs(run.got[j] - run.value[j]);
    const double counted = inner > 0 && inner < infinity ? error : 0;
    elements += inner != passes_screen ? 1.0 : 0.0;
    off += is_off;
    zeros_off += run.got[j] == 0 ? is_off : 0;
    wrong_class += inner == infinity ? is_off : 0;
    shares[j] = used;
    max_error = counted > max_error ? counted : max_error;
  }
  return {.elements = static_cast<std::int64_t>(elements),
          .off = static_cast<std::int64_t>(off),
          .zeros_off = static_cast<std::int64_t>(zeros_off),
          .wrong_class = static_cast<std::int64_t>(wrong_class),
          .max_error = max_error};
}

}  // namespace

ULPWISE_VECTORISED Strain strain_of(const StrainedLine& line, const Estimates& estimates,
                                    const Format& format, bool trusts_zeros) {
  const double* inner = line.inner_errors.data();
  const double* value = estimates.value.row(line.row).data();
  const double* radius = estimates.radius.row(line.row).data();
  const double* floor = estimates.floor.row(line.row).data();
  const double* got = line.got.data();
  // Some formats overflow to NaN.
  const double most_without_nan = std::isnan(format.round(infinity)) ? 0 : infinity;
  const double unknown_floor = trusts_zeros ? -1 : 0;
  const double far_from_overflow = format.max_finite / 2;
  const std::int64_t count = std::ssize(line.got);
  double most = -1, unknowns = 0;
#pragma omp simd reduction(max : most) reduction(+ : unknowns)
  for (std::int64_t j = 0; j < count; ++j) {
    const double size = std::abs(value[j]) + floor[j];
    const bool is_close =
        ((radius[j] < floor[j] / 16) |
         (is_plainly_off(inner[j], radius[j], floor[j]) & (floor[j] > unknown_floor))) &
        (size < far_from_overflow);
    const bool is_wrong_nan =
        (got[j] != got[j]) & (std::abs(value[j]) + radius[j] < most_without_nan);
    const double known = (is_close | is_wrong_nan) ? 1 : 0;
    const double floors = inner[j] != passes_screen ? in_floors(inner[j], floor[j]) : -1;
    unknowns += inner[j] != passes_screen ? 1 - known : 0;
    most = floors > most ? floors : most;
  }
  if (unknowns > 0) return {.has_unknowns = true};
  std::int64_t column = 0;
  while (inner[column] == passes_screen || in_floors(inner[column], floor[column]) != most)
    ++column;
  return {column, most};
}

void survey(const StrainedLine& strained, const Line& line, const Estimates& estimates,
            double multiple, Tally& tally) {
  const SurveyedRun whole{strained.got.data(), strained.inner_errors.data(),
                          estimates.value.row(strained.row).data(),
                          estimates.floor.row(strained.row).data(), line.count};
  std::vector<double> shares(line.count);
  tally.add_surveyed(line.first, summary_of(whole, multiple, shares.data()), shares);
}

}  // namespace ulpwise
