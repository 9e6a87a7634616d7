#include "oracle/judge/screen.hpp"

#include "device/vectorised.hpp"

namespace ulpwise {
namespace {

class RowScreen {
 public:
  RowScreen(const Estimates& estimates, std::int64_t row, const OutputCast& cast, SizeRule size_of)
      : value_(estimates.value.row(row).data()),
        radius_(estimates.radius.row(row).data()),
        floor_(estimates.floor.row(row).data()),
        test_(cast.format, cast.may_truncate, size_of) {}

  ElementScreen::Result operator()(double got, std::int64_t j) const {
    return test_(got, value_[j], radius_[j], floor_[j]);
  }

 private:
  const double *value_, *radius_, *floor_;
  ElementScreen test_;
};

}  // namespace

ULPWISE_VECTORISED Screened screen(std::span<const double> got, const Estimates& estimates,
                                   std::int64_t row, const OutputCast& cast, SizeRule size_of,
                                   std::span<double> inner_errors) {
  const RowScreen test(estimates, row, cast, size_of);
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
  const RowScreen test(estimates, cells.front().row, cast, size_of);
  for (const Cell& cell : cells) {
    const ElementScreen::Result result = test(got[cell.column], cell.column);
    inner_errors[cell.column] = result.inner_error;
    screened = {screened.passed + (result.passes ? 1 : 0),
                std::max(screened.max_error, result.error), screened.sizes + result.size,
                std::max(screened.loosest, result.loose_floor)};
  }
}

}  // namespace ulpwise
