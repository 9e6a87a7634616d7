#include "oracle/judge/screen.hpp"

#include "oracle/vectorised.hpp"

namespace ulpwise {

ULPWISE_VECTORISED Screened screen(std::span<const double> got, const Estimates& estimates,
                                   std::int64_t row, const OutputCast& cast, SizeRule size_of,
                                   std::span<double> inner_errors) {
  const double* value = estimates.value.row(row).data();
  const double* radius = estimates.radius.row(row).data();
  const double* floor = estimates.floor.row(row).data();
  const double lowest = cast.format.min_normal, highest = cast.format.max_finite;
  const double u = cast.format.unit_roundoff, toward_zero = cast.may_truncate ? 2 * u : u;
  double passed = 0, max_error = 0, sizes = 0, loosest = 0;
#pragma omp simd reduction(+ : passed, sizes) reduction(max : max_error, loosest)
  for (std::size_t j = 0; j < got.size(); ++j) {
    const double error = std::abs(got[j] - value[j]);
    const double nearest_zero = std::abs(value[j]) - radius[j];
    const bool is_smaller = std::abs(got[j]) < nearest_zero;
    double size = is_smaller ? std::abs(got[j]) : nearest_zero;
    size = size > lowest ? size : lowest;
    size = size < highest ? size : highest;
    const double of_cast = binade(size) * (is_smaller ? toward_zero : u);
    const bool within = error + 1.001 * radius[j] < (of_cast + floor[j]) * (1 - 0x1p-30);
    const double beyond = error > of_cast ? error - of_cast : 0;
    inner_errors[j] = within ? passes_screen : error < infinity ? beyond : infinity;
    passed += within ? 1.0 : 0.0;
    const double counted = within ? error : 0;
    max_error = counted > max_error ? counted : max_error;
    const double own = size_of(value[j]);
    const double loose = (within & (floor[j] > plainly_wrong * own)) ? floor[j] : 0;
    sizes += within ? own : 0;
    loosest = loose > loosest ? loose : loosest;
  }
  return {static_cast<std::int64_t>(passed), max_error, sizes, loosest};
}

}  // namespace ulpwise
