#include "oracle/judge/patch_judge.hpp"

#include <utility>

#include "device/vectorised.hpp"
#include "oracle/gpu/jobs.hpp"
#include "oracle/numbers/load.hpp"
#include "oracle/numbers/scrambled.hpp"

namespace ulpwise {
namespace {

// With no more than one line in so many strained, their full budgets cost about as much as the
// estimates did.
constexpr std::size_t few_strained = 32;
// An element's floor costs about so many times as much alone as with all the others.
constexpr std::int64_t few_open = 6;
constexpr double gross_floors = 64;
// The share of a budget that the reference's radius may be. The element test allows for it in full.
// With residuals it is some ten times the real error, which is all that the other tests see:
// a seventh of a sigma, or 1% more rms.
constexpr double small_radius = 0x1p-10, small_refined_radius = 0x1p-2;
// The reference is a sound kernel in fp64, so it errs by 2^-29 of an fp32 kernel's budget, to first
// order. Where a radius is far wider than that, this share of the budget stands in for it.
constexpr double share_of_reference = 0x1p-20;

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
                       const JudgeOptions& options, Escalation& escalation,
                       std::vector<JudgedLine>* listed)
    : patch_(patch),
      output_(output),
      cast_(cast),
      options_(options),
      escalation_(escalation),
      listed_(listed),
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

// Most elements are the rounded value itself, so only the others get floors.
void PatchJudge::screen_with_floors(std::span<StrainedLine> lines) {
  if (lines.empty()) return;
  const std::int64_t columns = patch_.lines.front().count;
  std::int64_t open = 0;
  for (const StrainedLine& line : lines) open += columns - line.screened.passed;
  const bool are_few = open * few_open < columns * std::ssize(patch_.lines);
  std::vector<Cell> cells;
  for (const StrainedLine& line : lines.first(are_few ? lines.size() : 0)) {
    const auto is_open = [](double inner_error) { return inner_error != passes_screen; };
    auto next = line.inner_errors.begin();
    for (std::int64_t left = columns - line.screened.passed; left > 0; --left, ++next) {
      next = std::find_if(next, line.inner_errors.end(), is_open);
      cells.push_back({line.row, next - line.inner_errors.begin()});
    }
  }
  patch_.raise_floors(cells);
  std::span<const Cell> rest = cells;
  const SizeRule size_of(patch_.logarithm);
  for (StrainedLine& line : lines) {
    const auto screen_whole = [&] {
      line.screened = screen(line.got, estimates(), line.row, cast_, size_of, line.inner_errors);
    };
    if (const std::size_t count = columns - line.screened.passed; are_few) {
      screen_again(line.got, estimates(), rest.first(count), cast_, size_of, line.inner_errors,
                   line.screened);
      rest = rest.subspan(count);
    } else {
      screen_whole();
    }
    if (line.screened.passed < columns && refine(line)) screen_whole();
  }
}

std::int64_t PatchJudge::judge_into(Tally& tally, std::vector<ElementOff>& off, bool may_survey) {
  const std::int64_t columns = patch_.lines.front().count;
  std::vector<StrainedLine> in_full, strained;
  const auto count_screened = [&](const StrainedLine& line) {
    // A line must match one outcome of its choices as a whole.
    if (branches() && line.screened.passed < columns) return false;
    tally.add_screened(line.screened.passed, line.screened.max_error);
    if (line.screened.passed < columns) return false;
    tally.end_line(holding_of_screened(line), patch_.lines[line.row]);
    if (listed_ != nullptr) listed_->push_back(listing_of_screened(line));
    return true;
  };
  StrainedLine next;
  for (std::int64_t row = 0; row < std::ssize(patch_.lines); ++row) {
    const Line& line = patch_.lines[row];
    next.row = row;
    next.got.resize(columns);
    next.inner_errors.resize(columns);
    load(output_, line.first, line.step, next.got);
    next.screened = {};
    const bool is_unjudged = line.hidden == Hidden::unjudged;
    if (is_unjudged || line.care == Care::study || options_.precision == Precision::mpfr) {
      for (std::int64_t column = 0; column < columns; ++column)
        next.inner_errors[column] =
            is_unjudged && std::isfinite(next.got[column]) ? passes_screen : infinity;
      const std::int64_t passed = std::ranges::count(next.inner_errors, passes_screen);
      tally.add_screened(passed, 0);
      passed == columns ? judge_in_full(next, tally, off)
                        : in_full.push_back(std::exchange(next, {}));
      continue;
    }
    next.screened =
        screen(next.got, estimates(), row, cast_, SizeRule(patch_.logarithm), next.inner_errors);
    if (next.screened.passed < columns || !count_screened(next))
      strained.push_back(std::exchange(next, {}));
  }
  screen_with_floors(strained);
  std::erase_if(strained, count_screened);

  const auto lies_in_a_row = [&](const Line& line) {
    const std::int64_t length = output_.rank() > 0 ? output_.shape().back() : 0;
    return line.step == 1 && length > 0 && line.first % length + columns <= length;
  };
  // No budget spans a choice between a mask's infinity and a number.
  const bool surveys = may_survey && !(branches() && patch_.has_masks) &&
                       strained.size() * few_strained > patch_.lines.size() &&
                       std::ranges::all_of(patch_.lines, lies_in_a_row);
  const std::int64_t surveyed = surveys ? survey_into(strained, tally, off) : 0;
  for (StrainedLine& line : strained) {
    if (!branches()) break;
    line.screened = {};
    std::ranges::fill(line.inner_errors, infinity);
  }
  std::ranges::move(strained, std::back_inserter(in_full));
  std::ranges::sort(in_full, {}, &StrainedLine::row);
  std::vector<std::int64_t> rows;
  rows.reserve(in_full.size());
  for (const StrainedLine& line : in_full) rows.push_back(line.row);
  patch_.prepare(rows);
  // The budget that spans all outcomes will do for a first trial.
  if (branches() && (!options_.stops_early || patch_.has_masks))
    chosen_ = outcomes_chosen(patch_, rows, output_, cast_);
  for (const StrainedLine& line : in_full) judge_in_full(line, tally, off);
  return surveyed * columns;
}

JudgedLine PatchJudge::listing_of_screened(const StrainedLine& strained) {
  const Line& line = patch_.lines[strained.row];
  JudgedLine listing{line.output, line.first, line.key, line.care == Care::study};
  if (line.hidden != Hidden::no || chosen_.contains(strained.row)) listing.checksum = not_a_number;
  for (std::int64_t column = 0; strained.screened.passed > 0 && column < line.count; ++column) {
    if (strained.inner_errors[column] == passes_screen)
      listing.checksum += gpu::checksum_weight(column) * estimates().value(strained.row, column);
  }
  return listing;
}

// An element that passed the screen was held to its floor, however wide its budget is.
LineHolding PatchJudge::holding_of_screened(const StrainedLine& strained) {
  const Line& line = patch_.lines[strained.row];
  const Screened& screened = strained.screened;
  LineHolding holding(patch_.logarithm);
  const double mean = patch_.logarithm ? 0 : screened.sizes / static_cast<double>(line.count);
  if (screened.loosest <= plainly_wrong * mean || screened.passed == 0) {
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
  JudgedLine* listing =
      listed_ != nullptr ? &listed_->emplace_back(listing_of_screened(strained)) : nullptr;
  for (std::int64_t column = 0; column < line.count; ++column) {
    if (strained.inner_errors[column] == passes_screen) continue;
    const Comparison element = compare(strained.row, column, strained.got[column]);
    tally.add(element, studied);
    if (listing != nullptr) {
      listing->is_off = listing->is_off || element.off;
      listing->checksum += gpu::checksum_weight(column) * element.exact.high;
      listing->limits += element.limit;
      listing->widest_limit = std::max(listing->widest_limit, element.limit);
    }
    if (patch_.has_masks && std::isinf(element.exact.high)) {
      holding.add_held(1, 0);
    } else {
      holding.add({element.index, element.exact.high, element.limit, element.budget.largest_term(),
                   cast_.format.ulp(element.exact.high) * (cast_.may_truncate ? 1 : 0.5)});
    }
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
// the rest. The judge lets a survey stand only if some such element truly is off.
std::int64_t PatchJudge::survey_into(std::vector<StrainedLine>& lines, Tally& tally,
                                     std::vector<ElementOff>& off) {
  const Estimates& estimates = this->estimates();
  patch_.prepare({});
  for (const bool trusts_zeros : {true, false}) {
    std::set<std::int64_t> known;
    StrainedLine* worst_line = nullptr;
    Strain worst;
    for (StrainedLine& line : lines) {
      const Strain strain = strain_of(line, estimates, cast_.format, trusts_zeros);
      if (strain.has_unknowns) continue;
      known.insert(line.row);
      if (strain.floors <= worst.floors) continue;
      worst = strain;
      worst_line = &line;
    }
    if (worst_line == nullptr) return 0;
    const auto survey_by = [&](double multiple) {
      return static_cast<std::int64_t>(std::erase_if(lines, [&](const StrainedLine& line) {
        if (!known.contains(line.row)) return false;
        if (branches()) tally.add_screened(line.screened.passed, line.screened.max_error);
        survey(line, patch_.lines[line.row], estimates, multiple, tally);
        return true;
      }));
    };
    // Where one budget costs as much as the whole patch's screen, a gross failure has only some
    // checked.
    const bool is_gross = worst.floors > gross_floors && worst.floors < infinity;
    if (is_gross && patch_.lines.size() < few_strained / 2 &&
        scrambled(patch_.lines.front().key) % few_strained != 0)
      return survey_by(1 / floor_share);
    const Comparison element =
        compare(worst_line->row, worst.column, worst_line->got[worst.column]);
    const double floor = estimates.floor(worst_line->row, worst.column);
    if (trusts_zeros && floor == 0 && element.limit > 0 && std::isfinite(element.got)) continue;
    if (!element.off) return 0;

    tally.add(element, false);
    worst_line->inner_errors[worst.column] = passes_screen;
    off.push_back({std::string(patch_.output), element.index, patch_.lines[worst_line->row].key,
                   element.budget_used()});
    const double multiple = element.limit / floor;  // A floor of zero tells nothing.
    return survey_by(std::isfinite(multiple) ? multiple : 1);
  }
  return 0;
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
  const auto chosen = chosen_.find(row);
  const Expectation expected = chosen != chosen_.end() && chosen->second[column]
                                   ? *chosen->second[column]
                                   : patch_.expect(row, column);
  Comparison element{.index = line.index(column),
                     .got = got,
                     .exact = {expected.exact.value},
                     .budget = expected.budget,
                     .group = expected.group,
                     .limit = expected.budget.limit(sigmas_)};
  // A NaN has a budget only where sound kernels differ on it.
  if (std::isnan(expected.exact.value) && std::isinf(element.limit)) return element;
  double radius = expected.exact.safe_radius(), small = small_radius;
  if (patch_.is_far_finer && element.limit > 0 && std::isfinite(element.exact.high))
    radius =
        std::isfinite(element.limit) ? std::min(radius, share_of_reference * element.limit) : 0;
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
