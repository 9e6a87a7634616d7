#include "oracle/formula/evaluator.hpp"

#include "oracle/formula/errors.hpp"
#include "oracle/formula/residuals.hpp"
#include "oracle/parallel.hpp"

namespace ulpwise::engine {
namespace {

// Tiles have their own sources, so a kept step holds one for each origin, with the factors in it.
std::map<int, Source> by_origin(const Box& box, const Errors& errors) {
  std::map<int, Source> sources;
  for (const Share& share : errors) {
    if (share.source == known_source()) continue;
    const Source& old = *share.source;
    const Source first{old.origin, old.name, {}, {}, {}, {}, 0, old.independent, {}, old.key_bits};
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
    errors.push_back({std::make_shared<const Source>(std::move(source)), share.factor});
  }
  return errors;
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
                     bool with_kept_errors)
    : program_(program), wanted_(wanted), plans_(std::move(plans)), needed_(std::move(needed)) {
  // All are planned first, so that what is too large is refused at once.
  std::map<int, Plan> kept;
  for (const Plan& plan : plans_) {
    if (plan.tile_count > 0) plan_kept(plan, kept);
  }
  if (wanted == Wanted::budgets && !with_kept_errors) wanted_ = Wanted::fp32_values;
  for (const auto& [step, plan] : kept) kept_[step] = run_whole(plan);
  wanted_ = wanted;
}

void Evaluator::plan_kept(const Plan& plan, std::map<int, Plan>& plans) const {
  for (const int step : plan.kept) {
    if (!plans.contains(step))
      plan_kept(plans[step] = program_.plan(step, program_[step].axes), plans);
  }
}

Evaluated Evaluator::run(const Plan& plan, const Box& box) const {
  const bool refines = wanted_ == Wanted::residuals;
  TileValues values(program_, box,
                    wanted_ == Wanted::fp32_values ? Numbers::fp32
                    : refines                      ? Numbers::fp64
                                                   : Numbers::fp64_with_radii);
  TileResiduals residuals(values);
  TileErrors errors(values);
  const bool budgets = wanted_ == Wanted::budgets;
  for (const int step : plan.kept) {
    const Evaluated& whole = kept_.at(step);
    values.value[step] = box.part_of(whole.value);
    values.radius[step] = box.part_of(whole.radius);
    residuals.residual[step] = box.part_of(whole.residual);
    if (budgets) errors.set(step, part_of_errors(box, whole.errors));
  }
  for (const int step : plan.steps) {
    values.compute(step);
    if (budgets) errors.compute(step);
    if (refines) residuals.compute(step);
  }
  return {values.value[plan.root], values.radius[plan.root],
          budgets ? errors.of(plan.root) : Errors{}, residuals.residual[plan.root]};
}

Evaluated Evaluator::run_whole(const Plan& plan) const {
  struct Piece {
    Box box;
    Array value, radius, residual, known;
    std::map<int, Source> sources;
  };
  Evaluated whole{program_.whole().zeros(plan.axes)};
  Array known;
  std::map<int, Source> sources;
  const auto run_tile = [&](std::int64_t tile) {
    const Box all = program_.box(plan, tile);
    const std::optional<Box> part = needed_ ? needed_(all) : all;
    const Box& box = part ? *part : all;
    const Evaluated made = part && box.size(plan.axes) > 0 ? run(plan, box) : Evaluated{};
    const auto known = std::ranges::find(made.errors, known_source(), &Share::source);
    return Piece{box,
                 made.value,
                 made.radius,
                 made.residual,
                 known == made.errors.end() ? Array{} : known->factor,
                 by_origin(box, made.errors)};
  };
  map_then_fold(plan.tile_count, run_tile, [&](const Piece& piece) {
    const auto store = [&](const Array& part, Array& into) {
      if (!part) return;
      if (!into) into = program_.whole().zeros(plan.axes);
      piece.box.copy(part, piece.box.part_of(into));
    };
    store(piece.value, whole.value);
    store(piece.radius, whole.radius);
    store(piece.residual, whole.residual);
    store(piece.known, known);
    for (const auto& [origin, of_tile] : piece.sources) {
      const Source first{origin, of_tile.name, {},        {},          {},
                         {},     plan.axes,    plan.axes, whole.value, of_tile.key_bits};
      Source& source = sources.try_emplace(origin, first).first->second;
      source.independent &= of_tile.independent;
      for (const auto part : source_parts) store(of_tile.*part, source.*part);
    }
  });
  if (known) whole.errors.push_back({known_source(), known});
  for (auto& [origin, source] : sources)
    whole.errors.push_back({std::make_shared<const Source>(std::move(source)), scalar(1)});
  return whole;
}

}  // namespace ulpwise::engine
