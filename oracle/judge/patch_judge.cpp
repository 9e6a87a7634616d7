#include "oracle/judge/patch_judge.hpp"

#include "oracle/numbers/load.hpp"
#include "oracle/vectorised.hpp"

namespace ulpwise {
namespace {

// Once this many in a patch are off even by their close budgets, no other can change the verdict.
constexpr int max_close_failures = 4;

struct Screened {
  double passed = 0;
  double max_error = 0;
};

// Sets `passes` to 1 where the error is surely under half an ulp plus the floor of the budget.
ULPWISE_VECTORISED Screened screen(const double* got, const double* value, const double* radius,
                                   const double* floor, const Format& format,
                                   std::span<double> passes) {
  const double lowest = format.min_normal, highest = format.max_finite, u = format.unit_roundoff;
  double passed = 0, max_error = 0;
#pragma omp simd reduction(+ : passed) reduction(max : max_error)
  for (std::size_t j = 0; j < passes.size(); ++j) {
    const double error = std::abs(got[j] - value[j]);
    const double nearest_zero = std::abs(value[j]) - radius[j];
    double size = std::abs(got[j]) < nearest_zero ? std::abs(got[j]) : nearest_zero;
    size = size > lowest ? size : lowest;
    size = size < highest ? size : highest;
    const auto binade = std::bit_cast<double>(std::bit_cast<std::uint64_t>(size) & 0x7ffULL << 52);
    const bool within = error + 1.001 * radius[j] < (binade * u + floor[j]) * (1 - 0x1p-30);
    passed += passes[j] = within ? 1.0 : 0.0;
    const double counted = within ? error : 0;
    max_error = counted > max_error ? counted : max_error;
  }
  return {passed, max_error};
}

}  // namespace

PatchJudge::PatchJudge(const Patch& patch, const Tensor& output, const OutputCast& cast,
                       const JudgeOptions& options, Escalation& escalation)
    : patch_(patch),
      output_(output),
      cast_(cast),
      options_(options),
      escalation_(escalation),
      sigmas_(sigmas_for(output.size())) {}

void PatchJudge::judge_into(Tally& tally, std::vector<ElementOff>& off) {
  const std::int64_t columns = patch_.lines.front().count;
  const std::vector<double> zeros(columns);
  std::vector<double> got(columns), passes(columns);
  for (std::int64_t row = 0; row < std::ssize(patch_.lines); ++row) {
    const Line& line = patch_.lines[row];
    load(output_, line.first, line.step, got);
    const bool screens =
        line.care == Care::screen && patch_.estimate && options_.precision != Precision::mpfr;
    if (screens) {
      const Estimates& estimates = patch_.estimate();
      const double* floor = estimates.floor.size() > 0 ? &estimates.floor(row, 0) : zeros.data();
      const Screened result = screen(got.data(), &estimates.value(row, 0),
                                     &estimates.radius(row, 0), floor, cast_.format, passes);
      tally.add_screened(static_cast<std::int64_t>(result.passed), result.max_error);
      if (result.passed == static_cast<double>(columns)) continue;
    }
    const std::size_t earlier = off.size();
    for (std::int64_t column = 0; column < columns; ++column) {
      if (screens && passes[column] != 0) continue;
      const Comparison element = compare(row, column, got[column]);
      tally.add(element, line.care == Care::study);
      if (!element.off) continue;
      const ElementOff entry{patch_.output, element.index, line.key, element.budget_used()};
      if (options_.only_lines != nullptr || off.size() == earlier) {
        off.push_back(entry);
      } else if (entry.budget_used > off.back().budget_used) {
        off.back() = entry;
      }
    }
    tally.end_line();
  }
}

// Whether fp64's own error could change the element test, or is not small beside the budget.
bool PatchJudge::is_open(const Comparison& element, double radius) const {
  if (options_.precision != Precision::fp64) return options_.precision == Precision::mpfr;
  if (radius == 0) return false;
  if (!std::isfinite(radius)) return true;
  if (radius < element.limit / 1024) {
    return element.inner_error + radius > element.limit &&
           element.inner_error - radius <= element.limit;
  }
  const double above = cast_.inner_error(element.got, {element.exact.high, radius});
  const double below = cast_.inner_error(element.got, {element.exact.high, -radius});
  const bool plainly_off = std::min(above, below) > 1024 * (radius + element.limit);
  return (above > 0 || below > 0) && !plainly_off;
}

Comparison PatchJudge::compare(std::int64_t row, std::int64_t column, double got) {
  const Line& line = patch_.lines[row];
  const Expectation expected = patch_.expect(row, column);
  Comparison element{.index = line.index(column),
                     .got = got,
                     .exact = {expected.exact.value},
                     .budget = expected.budget,
                     .group = expected.group,
                     .limit = expected.budget.limit(sigmas_)};
  element.inner_error = cast_.inner_error(got, element.exact);
  const double usual_limit = element.budget.limit(line.care == Care::study ? 1 : 3);
  if (patch_.close_budget && close_failures_ < max_close_failures &&
      element.inner_error > usual_limit) {
    element.budget = patch_.close_budget(row, column);
    element.limit = element.budget.limit(sigmas_);
    close_failures_ += element.inner_error > element.limit + expected.exact.radius ? 1 : 0;
  }
  if (is_open(element, expected.exact.safe_radius())) {
    const double tolerance = std::isfinite(element.limit) ? element.limit * 0x1p-40 : 0;
    element.exact = escalation_.settle(patch_.output, element.index, tolerance);
    element.inner_error = cast_.inner_error(got, element.exact);
    element.settled_by_mpfr = true;
  }
  // Where the arithmetic is exact, ties too must go the right way.
  const bool bit_for_bit = element.limit == 0 && expected.exact.radius == 0;
  element.off = bit_for_bit
                    ? !cast_.gives(got, element.exact.high)
                    : std::isinf(element.inner_error) || !(element.inner_error <= element.limit);
  return element;
}

}  // namespace ulpwise
