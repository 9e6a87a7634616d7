#include "oracle/judge/patch_judge.hpp"

#include <utility>

#include "oracle/numbers/load.hpp"
#include "oracle/vectorised.hpp"

namespace ulpwise {
namespace {

// Once this many in a patch are off even by their close budgets, no other can change the verdict.
constexpr int max_close_failures = 4;
// With no more than one line in so many strained, their full budgets cost about as much as the
// estimates did.
constexpr std::size_t few_strained = 32;
// The share of a budget that the reference's radius may be. The element test allows for it in full.
// With residuals it is some ten times the real error, which is all that the other tests see.
constexpr double small_radius = 0x1p-10, small_refined_radius = 0x1p-5;

ULPWISE_VECTORISED void take_closer(std::span<const Refined> line, RowEstimates row) {
#pragma omp simd
  for (std::size_t j = 0; j < line.size(); ++j) {
    const double radius = line[j].radius + std::abs(line[j].exact.low), value = line[j].exact.high;
    const double plain_radius = row.radius[j], plain_value = row.value[j];
    row.value[j] = radius < plain_radius ? value : plain_value;
    row.radius[j] = radius < plain_radius ? radius : plain_radius;
  }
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

const Estimates& PatchJudge::estimates() { return refined_ ? *refined_ : patch_.estimate(); }

// False where the output is not fp64, or the plain estimates already say all.
bool PatchJudge::refine(const StrainedLine& strained) {
  if (!escalation_.refines(cast_) || !strain_of(strained, estimates(), cast_.format).has_unknowns)
    return false;
  if (!refined_) {
    const Estimates& plain = patch_.estimate();
    refined_ = {plain.value.copy(), plain.radius.copy(), plain.floor.copy()};
  }
  take_closer(escalation_.refined(strained.row), refined_->row(strained.row));
  return true;
}

std::int64_t PatchJudge::judge_into(Tally& tally, std::vector<ElementOff>& off, bool may_survey) {
  const std::int64_t columns = patch_.lines.front().count;
  std::vector<StrainedLine> strained;
  StrainedLine next;
  for (std::int64_t row = 0; row < std::ssize(patch_.lines); ++row) {
    const Line& line = patch_.lines[row];
    next.row = row;
    next.got.resize(columns);
    next.inner_errors.resize(columns);
    load(output_, line.first, line.step, next.got);
    next.screened = {};
    if (line.hidden == Hidden::unjudged) {
      for (std::int64_t column = 0; column < columns; ++column)
        next.inner_errors[column] = std::isfinite(next.got[column]) ? passes_screen : infinity;
      tally.add_screened(std::ranges::count(next.inner_errors, passes_screen), 0);
      judge_in_full(next, tally, off);
      continue;
    }
    if (line.care == Care::study || !patch_.estimate || options_.precision == Precision::mpfr) {
      std::fill(next.inner_errors.begin(), next.inner_errors.end(), infinity);
      judge_in_full(next, tally, off);
      continue;
    }
    const auto screened = [&] {
      return screen(next.got, estimates(), row, cast_, SizeRule(patch_.logarithm),
                    next.inner_errors);
    };
    next.screened = screened();
    if (next.screened.passed < columns && patch_.raise_floors && patch_.raise_floors(row))
      next.screened = screened();
    if (next.screened.passed < columns && refine(next)) next.screened = screened();
    tally.add_screened(next.screened.passed, next.screened.max_error);
    if (next.screened.passed < columns) {
      strained.push_back(std::exchange(next, {}));
    } else {
      tally.end_line(holding_of_screened(next), line);
    }
  }

  const auto lies_in_a_row = [&](const Line& line) {
    const std::int64_t length = output_.rank() > 0 ? output_.shape().back() : 0;
    return line.step == 1 && length > 0 && line.first % length + columns <= length;
  };
  if (may_survey && patch_.floors_track_budgets &&
      strained.size() * few_strained > patch_.lines.size() &&
      std::ranges::all_of(patch_.lines, lies_in_a_row)) {
    return survey_into(strained, tally, off) * columns;
  }
  for (const StrainedLine& line : strained) judge_in_full(line, tally, off);
  return 0;
}

// An element that passed the screen was held to its floor, however wide its budget is.
LineHolding PatchJudge::holding_of_screened(const StrainedLine& strained) {
  const Line& line = patch_.lines[strained.row];
  const Screened& screened = strained.screened;
  LineHolding holding(patch_.logarithm);
  const double mean = patch_.logarithm ? 0 : screened.sizes / static_cast<double>(line.count);
  if (screened.loosest <= plainly_wrong * mean) {
    holding.add_held(screened.passed, screened.sizes);
    return holding;
  }
  const Estimates& estimates = this->estimates();
  for (std::int64_t column = 0; column < line.count; ++column) {
    if (strained.inner_errors[column] != passes_screen) continue;
    holding.add({line.index(column), estimates.value(strained.row, column),
                 estimates.floor(strained.row, column)});
  }
  return holding;
}

void PatchJudge::judge_in_full(const StrainedLine& strained, Tally& tally,
                               std::vector<ElementOff>& off) {
  const Line& line = patch_.lines[strained.row];
  const std::size_t earlier = off.size();
  const bool studied = line.care == Care::study && line.hidden != Hidden::unjudged;
  LineHolding holding = holding_of_screened(strained);
  for (std::int64_t column = 0; column < line.count; ++column) {
    if (strained.inner_errors[column] == passes_screen) continue;
    const Comparison element = compare(strained.row, column, strained.got[column]);
    tally.add(element, studied);
    holding.add({element.index, element.exact.high, element.limit, element.budget.largest_term(),
                 cast_.format.ulp(element.exact.high) * (cast_.may_truncate ? 1 : 0.5)});
    if (!element.off) continue;
    const ElementOff entry{std::string(patch_.output), element.index, line.key,
                           element.budget_used()};
    if (options_.only_lines != nullptr || off.size() == earlier) {
      off.push_back(entry);
    } else if (entry.budget_used > off.back().budget_used) {
      off.back() = entry;
    }
    if (options_.stops_early) break;
  }
  tally.end_line(holding, line);
}

// The element that is farthest beyond its floor gets its full budget, which sets the multiple for
// the rest. So nothing is counted as off unless that one truly is.
std::int64_t PatchJudge::survey_into(std::span<StrainedLine> lines, Tally& tally,
                                     std::vector<ElementOff>& off) {
  const Estimates& estimates = this->estimates();
  std::vector<const StrainedLine*> known;
  StrainedLine* worst_line = nullptr;
  Strain worst;
  for (StrainedLine& line : lines) {
    const Strain strain = strain_of(line, estimates, cast_.format, patch_.budgets_are_cheap);
    if (strain.has_unknowns) {
      judge_in_full(line, tally, off);
      continue;
    }
    known.push_back(&line);
    if (strain.floors <= worst.floors) continue;
    worst = strain;
    worst_line = &line;
  }
  if (worst_line == nullptr) return 0;

  const Comparison element = compare(worst_line->row, worst.column, worst_line->got[worst.column]);
  const double floor = estimates.floor(worst_line->row, worst.column);
  if (patch_.budgets_are_cheap && (!element.off || (floor == 0 && element.limit > 0))) {
    for (const StrainedLine* line : known) judge_in_full(*line, tally, off);
    return 0;
  }
  tally.add(element, false);
  worst_line->inner_errors[worst.column] = passes_screen;
  if (element.off) {
    off.push_back({std::string(patch_.output), element.index, patch_.lines[worst_line->row].key,
                   element.budget_used()});
  }
  double multiple = element.limit / floor;
  if (!std::isfinite(multiple)) multiple = 1;  // Its floor is zero, and tells nothing.
  if (!element.off) multiple = std::max(multiple, 1.001 * worst.floors);
  for (const StrainedLine* line : known)
    survey(*line, patch_.lines[line->row], estimates, multiple, tally);
  return std::ssize(known);
}

// Whether fp64's own error could change the element test, or is not small beside the budget.
bool PatchJudge::is_open(const Comparison& element, double radius, double small) const {
  if (options_.precision != Precision::fp64) return options_.precision == Precision::mpfr;
  if (radius == 0) return false;
  if (!std::isfinite(radius)) return true;
  if (radius < small * element.limit) {
    return element.inner_error + radius > element.limit &&
           element.inner_error - radius <= element.limit;
  }
  const double above =
      cast_.inner_error(element.got, {element.exact.high, element.exact.low + radius});
  const double below =
      cast_.inner_error(element.got, {element.exact.high, element.exact.low - radius});
  return (above > 0 || below > 0) && !is_plainly_off(std::min(above, below), radius, element.limit);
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
  double radius = expected.exact.safe_radius(), small = small_radius;
  if (radius > small * element.limit && escalation_.refines(cast_) &&
      !is_plainly_off(std::abs(got - element.exact.high), radius, element.limit)) {
    if (const Refined& refined = escalation_.refined(row)[column]; refined.radius < radius) {
      element.exact = refined.exact;
      radius = refined.radius;
      small = small_refined_radius;
    }
  }
  element.inner_error = cast_.inner_error(got, element.exact);
  if (const double known = expected.known_error;
      known != 0 &&
      cast_.inner_error(got, {element.exact.high, element.exact.low + known}) <= element.limit) {
    element.limit = element.budget.add(at_most("order of summing", std::abs(known))).limit(sigmas_);
  }
  const double usual_limit = element.budget.limit(line.care == Care::study ? 1 : 3);
  if (patch_.close_budget && close_failures_ < max_close_failures &&
      element.inner_error > usual_limit) {
    element.budget = patch_.close_budget(row, column);
    element.limit = element.budget.limit(sigmas_);
    close_failures_ += element.inner_error > element.limit + radius ? 1 : 0;
  }
  if (is_open(element, radius, small)) {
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
