#include "oracle/formula/evaluator.hpp"

#include <atomic>
#include <utility>

#include "oracle/formula/choices.hpp"
#include "oracle/formula/copies.hpp"
#include "oracle/formula/lanes.hpp"
#include "oracle/formula/masks.hpp"
#include "oracle/formula/residuals.hpp"
#include "oracle/formula/screening.hpp"
#include "oracle/parallel.hpp"

namespace ulpwise::engine {
namespace {

// In elements of the largest step that leads to a kept one.
constexpr std::int64_t most_kept_in_full = 1 << 18;

// A floor says nothing of a choice in doubt, or here of a scan.
bool is_worth_screening(const Program& program, int kept) {
  const std::vector<int> steps = program.cone(kept);
  const auto is_large = [&](int step) {
    return !program[step].is_exact && program.whole().size(program[step].axes) > most_kept_in_full;
  };
  return std::ranges::any_of(steps, is_large) && std::ranges::none_of(steps, [&](int step) {
           return is_choice(*program[step].node) || program[step].node->kind == Kind::scan;
         });
}

// Tiles have their own sources, so a kept step holds one for each origin, with the factors in it.
std::map<int, Source> by_origin(const Box& box, const Errors& errors) {
  std::map<int, Source> sources;
  for (const Share& share : errors) {
    if (share.source == known_source()) continue;
    const Source& old = *share.source;
    const Source first{.origin = old.origin,
                       .name = old.name,
                       .independent = old.independent,
                       .key_bits = old.key_bits,
                       .of_terms = old.of_terms ? old.of_terms : old.key};
    Source& source = sources.try_emplace(old.origin, first).first->second;
    source.independent &= old.independent;
    const Array size = box.magnitude(share.factor);
    for (const auto part : source_parts)
      source.*part = box.plus(source.*part, box.times(size, old.*part));
  }
  return sources;
}

Errors part_of_errors(const Box& box, const Errors& whole) {
  Errors errors;
  for (const Share& share : whole) {
    if (share.source == known_source()) {
      errors.push_back({share.source, box.part_of(share.factor)});
      continue;
    }
    Source source = *share.source;
    for (const auto part : source_parts) source.*part = box.part_of(source.*part);
    source.key = box.part_of(source.key);
    source.of_terms = box.part_of(source.of_terms);
    errors.push_back({std::make_shared<const Source>(std::move(source)), share.factor});
  }
  return errors;
}

// The spread, widened for its own uncertainty. The fp64 reference errs along the same lanes, by its
// share of the kernel's unit roundoff. With no key, the elements are one group: how far they share
// their errors is left to the tests along directions.
Share share_of_lanes(const Program& program, const Plan& plan, const Box& box, const Array& lanes) {
  const double sigmas = sigmas_for(program.whole().size(plan.axes));
  const double of_reference = 1 + fp64_roundoff / program.arithmetic().u();
  const double sigma = spreads_for(sigmas) / sigmas * of_reference;
  return {std::make_shared<const Source>(Source{.origin = origin_of_lanes,
                                                .name = "rounding in all steps",
                                                .sigma = scalar(sigma),
                                                .worst = scalar(most_sigmas * sigma)}),
          spread_of(box, lanes)};
}

// Then nothing needs its reach, for which each tile would read all of it.
bool is_only_gathered(const Program& program, const Plan& plan, int kept) {
  return std::ranges::all_of(plan.steps, [&](int index) {
    const Step& step = program[index];
    const int picked = step.node->kind == Kind::gather && step.operands[0] == kept ? 1 : 0;
    return std::ranges::count(step.operands, kept) == picked && !is_choice(*step.node) &&
           !step.compares_copies && program.softmax_of(index) == nullptr;
  });
}

std::vector<Plan> plans_of_results(const Program& program) {
  std::vector<Plan> plans;
  for (const Result& result : program.results())
    plans.push_back(program.plan(result.step, result.axes));
  return plans;
}

}  // namespace

Evaluator::Evaluator(const Program& program, Wanted wanted)
    : Evaluator(program, wanted, plans_of_results(program)) {}

Evaluator::Evaluator(const Program& program, Wanted wanted, std::vector<Plan> plans, Needed needed,
                     Kept kept)
    : program_(program), wanted_(wanted), plans_(std::move(plans)), needed_(std::move(needed)) {
  // All are planned first, so that what is too large is refused at once.
  std::vector<Plan> of_kept;
  for (const Plan& plan : plans_) {
    if (plan.tile_count > 0)
      std::ranges::move(plans_of_kept(plan, kept), std::back_inserter(of_kept));
  }
  if (wanted == Wanted::budgets && kept == Kept::without_errors) wanted_ = Wanted::fp32_values;
  for (const Plan& plan : of_kept) {
    if (is_screened_.at(plan.root)) {
      keep_screened(plan);
      continue;
    }
    Evaluated& whole = kept_[plan.root] = run_whole(plan);
    if (kept != Kept::floors_if_costly) continue;
    const Floor floor = floor_of(program.whole(), whole.errors);
    whole.spread = floor.spread;
    whole.cap = floor.cap;
  }
  wanted_ = wanted;
}

// Each comes after those that it needs. Steps that are screened share a plan if they have the same
// axes.
std::vector<Plan> Evaluator::plans_of_kept(const Plan& plan, Kept kept) {
  std::vector<Plan> plans;
  for (auto step = plan.kept.rbegin(); step != plan.kept.rend(); ++step) {
    if (is_screened_.contains(*step)) continue;
    const AxisSet axes = program_[*step].axes;
    const auto is_screened = [&](int other) {
      return kept == Kept::floors_if_costly && is_worth_screening(program_, other);
    };
    std::vector<int> roots{*step};
    for (const int other : plan.kept) {
      const bool shares =
          other != *step && !is_screened_.contains(other) && program_[other].axes == axes;
      if (shares && is_screened(*step) && is_screened(other) && program_.used_up(other) == 0 &&
          program_.used_up(*step) == 0)
        roots.push_back(other);
    }
    for (const int root : roots) is_screened_[root] = is_screened(root);
    Plan own =
        is_screened(*step) ? program_.screening_plan(roots, axes) : program_.plan(*step, axes);
    std::ranges::move(plans_of_kept(own, kept), std::back_inserter(plans));
    plans.push_back(std::move(own));
  }
  return plans;
}

bool Evaluator::keeps_floors(const Plan& plan) const {
  const std::vector<int> steps = program_.cone(plan.roots);
  return !plan.kept.empty() && std::ranges::any_of(is_screened_, [&](const auto& step) {
    return step.second && std::ranges::binary_search(steps, step.first);
  });
}

void Evaluator::keep_screened(const Plan& plan) {
  const bool budgets = wanted_ == Wanted::budgets;
  const Schedule schedule(program_, plan, kept_, budgets);
  const Numbers numbers = screening_numbers(program_, wanted_);
  const auto zeros = [&](bool is_wanted) {
    return is_wanted ? program_.whole().zeros(plan.axes) : Array{};
  };
  std::map<int, Evaluated> made;
  for (const int root : plan.roots) {
    made[root] = {.value = zeros(true),
                  .radius = zeros(numbers != Numbers::fp64),
                  .spread = zeros(budgets),
                  .cap = zeros(budgets)};
  }
  parallel_for(plan.tile_count, [&](std::int64_t index) {
    const Box box = program_.box(plan, index);
    if (box.size(plan.axes) == 0 || (needed_ && !needed_(box))) return;
    ScreenedTile tile(schedule, box, numbers);
    for (const auto& [root, whole] : made) {
      box.copy(tile.values.of(root), box.part_of(whole.value));
      if (whole.radius) box.copy(tile.values.radius[root], box.part_of(whole.radius));
      if (!budgets) continue;
      box.copy(tile.floors.of(root).spread, box.part_of(whole.spread));
      box.copy(tile.floors.of(root).cap, box.part_of(whole.cap));
    }
  });
  for (auto& [root, whole] : made) {
    const Source source{.origin = origin_of_floor(root),
                        .name = program_[root].label.c_str(),
                        .sigma = whole.spread,
                        .worst = whole.cap,
                        .varies = plan.axes,
                        .independent = plan.axes,
                        .key = whole.value,
                        .key_bits = key_bits_of(program_.arithmetic().compute)};
    if (budgets) whole.errors = {{std::make_shared<const Source>(source), scalar(1)}};
  }
  kept_.merge(made);
}

Numbers screening_numbers(const Program& program, Wanted wanted) {
  const bool is_far_finer = wanted == Wanted::budgets && program.arithmetic().compute.bits() < 64;
  return is_far_finer ? Numbers::fp64 : Numbers::fp64_with_rough_radii;
}

Evaluated Evaluator::run(const Plan& plan, const Box& box) const {
  return std::move(computed(plan, box, true).front());
}

std::vector<Evaluated> Evaluator::run_all(const Plan& plan, const Box& box,
                                          std::optional<std::uint64_t> outcome) const {
  return computed(plan, box, true, outcome);
}

std::vector<Evaluated> Evaluator::computed(const Plan& plan, const Box& tile, bool is_judged,
                                           std::optional<std::uint64_t> outcome,
                                           const Array& for_lanes) const {
  const bool refines = wanted_ == Wanted::residuals, budgets = wanted_ == Wanted::budgets;
  // A radius can only be added in size, and so says nothing of a deep formula.
  // Nor is one needed beside a softmax's budget, which is never zero by chance. And it would put in
  // doubt the tie of a value with its own copy, which the budget knows to be certain.
  const auto needs_none = [&](int step) {
    return program_.softmax_of(step) != nullptr || program_[step].compares_copies;
  };
  const bool is_far_finer =
      program_.arithmetic().compute.bits() < 64 && std::ranges::any_of(plan.steps, needs_none);
  const bool has_radii = !refines && !outcome && program_.views().empty() &&
                         !(budgets && (program_.samples() || is_far_finer));
  const Box box = trimmed(program_, tile, plan);
  TileValues values(program_, box,
                    wanted_ == Wanted::fp32_values ? Numbers::fp32
                    : has_radii                    ? Numbers::fp64_with_radii
                                                   : Numbers::fp64,
                    budgets ? Measures::for_budgets : Measures::none);
  TileResiduals residuals(values);
  TileErrors errors(values, without_last(program_[plan.root].axes));
  for (const int step : plan.kept) {
    const Evaluated& whole = kept_.at(step);
    values.value[step] = box.part_of(whole.value);
    values.radius[step] = box.part_of(whole.radius);
    values.switches[step] = box.part_of(whole.switches);
    residuals.residual[step] = box.part_of(whole.residual);
    if (budgets && program_.samples()) {
      errors.set(step, Sampled{{}, box.part_of(whole.lanes), box.part_of(whole.reach)});
    } else if (budgets && is_only_gathered(program_, plan, step)) {
      errors.set(step, part_of_errors(box, whole.errors), {});
    } else if (budgets) {
      errors.set(step, part_of_errors(box, whole.errors));
    }
  }
  for (const int step : plan.steps) {
    stop_if_asked();
    if (outcome && is_choice(*program_[step].node)) choose(values, step, errors, *outcome);
    if (budgets && plan.needs_errors[step])
      outcome ? errors.compute_as_chosen(step) : errors.compute(step);
    if (!refines || !plan.needs_value[step]) continue;
    values.compute(step);
    residuals.compute(step);
  }
  std::vector<Evaluated> all;
  for (const int root : plan.roots) {
    Evaluated& made = all.emplace_back(
        Evaluated{values.of(root), values.radius[root], {}, residuals.residual[root]});
    if (!budgets) continue;
    made.errors = errors.of(root);
    made.is_in_doubt = errors.is_in_doubt(root);
    if (!is_judged) made.switches = switches_of(values, root, errors.reaches());
    if (!program_.samples()) continue;
    // An output that may be on either side of a step must say so.
    std::erase_if(made.errors, [&](const Share& share) {
      return !is_judged || share.source->name != either_side_term;
    });
    const Sampled sampled =
        errors.condensed(root, program_[root].axes == plan.axes ? for_lanes : Array{});
    made.lanes = sampled.lanes;
    made.reach = sampled.reach;
    if (is_judged && made.lanes)
      made.errors.push_back(share_of_lanes(program_, plan, box, made.lanes));
  }
  return all;
}

Evaluated Evaluator::run_whole(const Plan& plan) const {
  struct Piece {
    Box box;
    Evaluated made;
    Array known;
    std::map<int, Source> sources;
  };
  Evaluated whole{program_.whole().zeros(plan.axes)};
  Array known;
  std::map<int, Source> sources;
  // Lanes are large, and are drawn where they are to stay.
  if (wanted_ == Wanted::budgets && program_.samples() && !program_[plan.root].is_exact) {
    const AxisSet axes = plan.axes | only(lane_axis);
    whole.lanes = needed_ ? program_.whole().zeros(axes) : program_.whole().make(axes);
  }
  std::atomic<bool> has_lanes = false;
  const auto run_tile = [&](std::int64_t tile) {
    const Box all = program_.box(plan, tile);
    const std::optional<Box> part = needed_ ? needed_(all) : all;
    const Box& box = part ? *part : all;
    const Array for_lanes = part ? box.part_of(whole.lanes) : Array{};
    Evaluated made = part && box.size(plan.axes) > 0
                         ? computed(plan, box, false, {}, for_lanes).front()
                         : Evaluated{};
    if (made.lanes) has_lanes = true;
    if (for_lanes && made.lanes.data != for_lanes.data) box.copy(made.lanes, for_lanes);
    made.lanes = {};
    const Errors errors = std::exchange(made.errors, {});
    return Piece{box, made, factor_of(errors, known_source()), by_origin(box, errors)};
  };
  map_then_fold(plan.tile_count, run_tile, [&](const Piece& piece) {
    const auto store = [&](const Array& part, Array& into) {
      if (!part) return;
      if (!into) into = program_.whole().zeros(plan.axes);
      piece.box.copy(part, piece.box.part_of(into));
    };
    for (const auto part : {&Evaluated::value, &Evaluated::radius, &Evaluated::residual,
                            &Evaluated::reach, &Evaluated::switches})
      store(piece.made.*part, whole.*part);
    store(piece.known, known);
    for (const auto& [origin, of_tile] : piece.sources) {
      const Source first{.origin = origin,
                         .name = of_tile.name,
                         .varies = plan.axes,
                         .independent = plan.axes,
                         .key = whole.value,
                         .key_bits = of_tile.key_bits};
      Source& source = sources.try_emplace(origin, first).first->second;
      source.independent &= of_tile.independent;
      for (const auto part : source_parts) store(of_tile.*part, source.*part);
      if (of_tile.independent != 0) store(of_tile.of_terms, source.of_terms);
    }
  });
  if (!has_lanes) whole.lanes = {};
  if (known) whole.errors.push_back({known_source(), known});
  for (auto& [origin, source] : sources)
    whole.errors.push_back({std::make_shared<const Source>(std::move(source)), scalar(1)});
  return whole;
}

}  // namespace ulpwise::engine
