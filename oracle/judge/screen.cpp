#include "oracle/judge/screen.hpp"

#include "oracle/vectorised.hpp"

namespace ulpwise {
namespace {

// The test of one element of a row.
class ElementScreen {
 public:
  struct Result {
    bool passes;
    double error, inner_error, size, loose_floor;
  };

  ElementScreen(const Estimates& estimates, std::int64_t row, const OutputCast& cast,
                SizeRule size_of)
      : value_(estimates.value.row(row).data()),
        radius_(estimates.radius.row(row).data()),
        floor_(estimates.floor.row(row).data()),
        lowest_(cast.format.min_normal),
        highest_(cast.format.max_finite),
        u_(cast.format.unit_roundoff),
        toward_zero_(cast.may_truncate ? 2 * u_ : u_),
        size_of_(size_of) {}

  Result operator()(double got, std::int64_t j) const {
    const double error = std::abs(got - value_[j]);
    const double nearest_zero = std::abs(value_[j]) - radius_[j];
    const bool is_smaller = std::abs(got) < nearest_zero;
    double size = is_smaller ? std::abs(got) : nearest_zero;
    size = size > lowest_ ? size : lowest_;
    size = size < highest_ ? size : highest_;
    const double of_cast = binade(size) * (is_smaller ? toward_zero_ : u_);
    const bool passes = error + 1.001 * radius_[j] < (of_cast + floor_[j]) * (1 - 0x1p-30);
    const double beyond = error > of_cast ? error - of_cast : 0, own = size_of_(value_[j]);
    return {.passes = passes,
            .error = passes ? error : 0,
            .inner_error = passes             ? passes_screen
                           : error < infinity ? beyond
                                              : infinity,
            .size = passes ? own : 0,
            .loose_floor = (passes & (floor_[j] > plainly_wrong * own)) ? floor_[j] : 0};
  }

 private:
  const double *value_, *radius_, *floor_;
  double lowest_, highest_, u_, toward_zero_;
  SizeRule size_of_;
};

}  // namespace

ULPWISE_VECTORISED Screened screen(std::span<const double> got, const Estimates& estimates,
                                   std::int64_t row, const OutputCast& cast, SizeRule size_of,
                                   std::span<double> inner_errors) {
  const ElementScreen test(estimates, row, cast, size_of);
  double passed = 0, max_error = 0, sizes = 0, loosest = 0;
  // A function of its own, because OpenMP would keep a loop's local structs in memory.
  const auto add = [=](std::int64_t j, double& count, double& most, double& sum, double& widest) {
    const ElementScreen::Result result = test(got[j], j);
    inner_errors[j] = result.inner_error;
    count += result.passes ? 1.0 : 0.0;
    most = result.error > most ? result.error : most;
    sum += result.size;
    widest = result.loose_floor > widest ? result.loose_floor : widest;
  };
#pragma omp simd reduction(+ : passed, sizes) reduction(max : max_error, loosest)
  for (std::int64_t j = 0; j < std::ssize(got); ++j) add(j, passed, max_error, sizes, loosest);
  return {static_cast<std::int64_t>(passed), max_error, sizes, loosest};
}

void screen_again(std::span<const double> got, const Estimates& estimates,
                  std::span<const Cell> cells, const OutputCast& cast, SizeRule size_of,
                  std::span<double> inner_errors, Screened& screened) {
  const ElementScreen test(estimates, cells.front().row, cast, size_of);
  for (const Cell& cell : cells) {
    const ElementScreen::Result result = test(got[cell.column], cell.column);
    inner_errors[cell.column] = result.inner_error;
    screened = {screened.passed + (result.passes ? 1 : 0),
                std::max(screened.max_error, result.error), screened.sizes + result.size,
                std::max(screened.loosest, result.loose_floor)};
  }
}

}  // namespace ulpwise
