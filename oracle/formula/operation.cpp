#include "oracle/formula/operation.hpp"

#include <mutex>

#include "oracle/formula/choices.hpp"
#include "oracle/formula/convolutions.hpp"
#include "oracle/formula/directions.hpp"
#include "oracle/formula/idle_clauses.hpp"
#include "oracle/formula/judged_tile.hpp"
#include "oracle/parallel.hpp"

namespace ulpwise {
namespace engine {
namespace {

constexpr std::int64_t studied_together = 24;  // Rows.

std::vector<std::string> notes_on(Stages& stages) {
  std::vector<std::string> notes = notes_on_idle_clauses(stages);
  const Program& last = stages.last();
  if (last.samples() && last.arithmetic().compute.bits() == 64)
    notes.emplace_back("the fp64 reference's own error is estimated, and the budget allows for it");
  return notes;
}

// Tiles, each with the axes that nothing sums.
using Regions = std::vector<std::pair<Box, AxisSet>>;

Regions regions_for_directions(const Program& program, std::span<const Plan> plans) {
  Regions regions;
  for (const auto& [which, tile] : tiles_for_directions(program, plans))
    regions.emplace_back(program.box(plans[which], tile), unsummed_axes(program, plans[which]));
  return regions;
}

// Of a kept step's tile, the hull of what meets those along their axes.
Evaluator::Needed needed_for(Regions regions) {
  return [regions = std::move(regions)](const Box& tile) {
    std::optional<Box> hull;
    for (const auto& [box, axes] : regions) {
      Box part = tile;
      bool meets = true;
      for (int axis = 0; meets && axis < axis_ids; ++axis) {
        if ((axes & only(axis)) == 0) continue;
        const std::int64_t end =
            std::min(box.first[axis] + box.count[axis], tile.first[axis] + tile.count[axis]);
        part.first[axis] = std::max(box.first[axis], tile.first[axis]);
        part.count[axis] = end - part.first[axis];
        meets = part.count[axis] > 0;
      }
      if (!meets) continue;
      for (int axis = 0; hull && axis < axis_ids; ++axis) {
        const std::int64_t end =
            std::max(part.first[axis] + part.count[axis], hull->first[axis] + hull->count[axis]);
        part.first[axis] = std::min(part.first[axis], hull->first[axis]);
        part.count[axis] = end - part.first[axis];
      }
      hull = part;
    }
    return hull;
  };
}

// A block is one tile of one group.
class FormulaOperation final : public Operation {
 public:
  FormulaOperation(const Formula& formula, const Evaluation& evaluation)
      : formula_(formula),
        traits_(Access::traits(formula)),
        evaluation_(evaluation),
        stages_(formula, evaluation.contract),
        directions_(evaluation.budgets && program_.samples() ? add_directions(stages_)
                                                             : Directions{}),
        notes_(notes_on(stages_)),
        groups_(groups_of(program_)),
        evaluator_(evaluator()) {
    for (std::size_t i = 0; i < groups_.size(); ++i) {
      ResultGroup& group = groups_[i];
      group.plan = &evaluator_.plans()[i];
      group.can_branch = evaluation.budgets && can_branch(program_, *group.plan);
      if (is_screened(program_, group))
        group.schedule.emplace(program_, *group.plan, evaluator_.kept(), evaluation.budgets);
      add_tilings(group);
    }
  }

  bool saturates(std::string_view output) const override {
    return std::ranges::count(traits_.saturated, output) > 0;
  }

  std::vector<std::string> notes() const override { return notes_; }

  bool may_look_closer(std::string_view output) const override {
    const Result& result = program_.result(output);
    const auto is_its_own = [&](const ResultGroup& group) {
      return std::ranges::count(group.results, &result) > 0;
    };
    return !evaluation_.looks_closely &&
           (evaluator_.keeps_floors(*std::ranges::find_if(groups_, is_its_own)->plan) ||
            std::ranges::any_of(program_.cone(result.step), [&](int step) {
              return program_.may_look_closer(program_[step]);
            }));
  }

  // Errors that are listed are sampled for this alone.
  DirectionSample directions() const override {
    if (program_.samples()) return sample_along(directions_, program_, evaluator_);
    if (Access::is_catalogued(formula_)) return {};
    Stages stages(formula_, evaluation_.contract);
    const Directions directions = add_directions(stages);
    if (directions.names.empty()) return {};
    const Program& sampled = stages.last();
    std::vector<Plan> plans;
    for (const Result& result : sampled.results())
      plans.push_back(sampled.plan(result.step, result.axes));
    const Evaluator::Needed needed = needed_for(regions_for_directions(sampled, plans));
    return sample_along(directions, sampled,
                        Evaluator(sampled, Wanted::budgets, std::move(plans), needed));
  }

  std::int64_t block_count() const override {
    std::int64_t count = 0;
    for (const Tiling& tiling : tilings_) count += tiling.tiles.tile_count;
    return count;
  }

  std::vector<Patch> evaluate(std::int64_t block) const override {
    const Tiling* tiling = tilings_.data();
    for (; block >= tiling->tiles.tile_count; ++tiling) block -= tiling->tiles.tile_count;
    const ResultGroup* group = tiling->group;
    // Under a causal mask the last rows cost most, so they go first.
    if (group->plan->along.visible >= 0) block = tiling->tiles.tile_count - 1 - block;
    const Box box = program_.box(tiling->tiles, block);
    if (box.size(group->plan->axes) == 0) return {};
    auto lines = lines_of_tile(program_, *group, box, evaluation_, traits_.lines_may_cancel);
    const auto is_left_out = [&](const Line& line) {
      return line.care == Care::skip || line.care == tiling->left_out;
    };
    std::vector<std::int64_t> rows;  // Of the tile, for each line that is judged.
    for (std::int64_t row = 0; row < std::ssize(lines[0]); ++row) {
      if (!is_left_out(lines[0][row])) rows.push_back(row);
    }
    if (rows.empty()) return {};
    for (std::vector<Line>& own : lines) std::erase_if(own, is_left_out);
    const auto tile = std::make_shared<JudgedTile>(program_, evaluator_, *group, box, rows,
                                                   screening_numbers(program_, wanted()));
    mark_hidden(*tile, *group, lines);

    std::vector<Patch> patches;
    for (std::size_t which = 0; which < lines.size(); ++which) {
      const Result& result = *group->results[which];
      // A result with no columns goes with the first of the others'.
      if (which > 0 && result.axes == group->row_axes() &&
          box.first[std::bit_width(group->results[0]->axes) - 1] > 0)
        continue;
      patches.push_back(
          {.output = result.name,
           .lines = std::move(lines[which]),
           .expect = std::bind_front(&FormulaOperation::expect, this, tile, which),
           .estimate = std::bind_front(&JudgedTile::estimates, tile, which),
           .raise_floors = std::bind_front(&JudgedTile::raise_floors, tile, which),
           .prepare = std::bind_front(&JudgedTile::prepare, tile),
           .shed = std::bind_front(&JudgedTile::shed, tile),
           .is_far_finer = program_.arithmetic().compute.bits() < 64,
           .logarithm = result.is_logarithm,
           .has_masks = !Access::is_catalogued(formula_) && has_masks(program_, result)});
      if (group->can_branch)
        patches.back().branches = std::bind_front(&JudgedTile::branches, tile, which, block);
    }
    return patches;
  }

 private:
  // A group's tiles, for its lines but those of one kind.
  struct Tiling {
    const ResultGroup* group;
    Plan tiles;
    Care left_out = Care::skip;
  };

  // A product reads its other operand once for all the rows of a batch. So where a tile has only a
  // few rows to study, those of several tiles go together.
  void add_tilings(const ResultGroup& group) {
    const Plan& plan = *group.plan;
    const int rows = static_cast<int>(std::bit_width(group.row_axes())) - 1;
    const auto is_dot = [&](int step) { return program_[step].node->kind == Kind::dot; };
    const auto sums_rows = [&](int step) {
      return (program_.used_up(step) & group.row_axes()) != 0;
    };
    std::int64_t span = 1;
    if (group.schedule && rows >= 0 && plan.tile_count > 1 &&
        std::ranges::any_of(plan.steps, is_dot) && std::ranges::none_of(plan.steps, sums_rows)) {
      const Box first = program_.box(plan, 0);
      const std::vector<Line> lines =
          lines_of_tile(program_, group, first, evaluation_, false).front();
      if (std::ssize(lines) == plan.tile[rows])
        span = studied_together / (std::ranges::count(lines, Care::study, &Line::care) + 1);
    }
    if (span < 2 || plan.tile[rows] >= program_.whole().count[rows])
      return tilings_.push_back({&group, plan});
    Plan larger = plan;
    const std::int64_t tiles = ceil_div(program_.whole().count[rows], plan.tile[rows]);
    larger.tile[rows] *= span;
    larger.tile_count = plan.tile_count / tiles * ceil_div(tiles, span);
    tilings_.push_back({&group, larger, Care::screen});
    tilings_.push_back({&group, plan, Care::study});
  }

  Expectation expect(const std::shared_ptr<JudgedTile>& tile, std::size_t result, std::int64_t row,
                     std::int64_t column) const {
    Expectation expected = tile->expect(result, row, column);
    if (!std::isnan(expected.exact.value)) return expected;
    std::call_once(filters_are_read_, [&] {
      for (const Program* stage : programs_) is_nan_open_ |= pads_infinite_filter(*stage);
    });
    if (is_nan_open_) expected.budget.add(at_most("padding", infinity));
    return expected;
  }

  Wanted wanted() const { return evaluation_.budgets ? Wanted::budgets : Wanted::enclosures; }

  Evaluator evaluator() {
    if (evaluation_.looks_closely) stages_.programs().back()->look_closely();
    stages_.compute_stores(wanted());
    std::vector<Plan> plans;
    plans.reserve(groups_.size());
    for (ResultGroup& group : groups_)
      group.studied =
          StudiedLines(program_, plans.emplace_back(plan_of(program_, group)), group.row_axes());
    const bool keeps =
        std::ranges::any_of(plans, [](const Plan& plan) { return !plan.kept.empty(); });
    const Evaluator::Needed needed =
        keeps && evaluation_.skips_lines ? needed_for(regions_judged(plans)) : nullptr;
    const bool is_thorough = evaluation_.looks_closely || program_.samples();
    return {program_, wanted(), std::move(plans), needed,
            is_thorough ? Kept::in_full : Kept::floors_if_costly};
  }

  Regions regions_judged(const std::vector<Plan>& plans) const {
    Regions judged =
        directions_.names.empty() ? Regions() : regions_for_directions(program_, plans);
    for (std::size_t i = 0; i < plans.size(); ++i) {
      const AxisSet unsummed = unsummed_axes(program_, plans[i]);
      const auto box_if_judged = [&](std::int64_t tile) -> std::unique_ptr<Box> {
        const Box box = program_.box(plans[i], tile);
        if (box.size(plans[i].axes) == 0) return nullptr;
        const auto lines = lines_of_tile(program_, groups_[i], box, evaluation_, false).front();
        return std::ranges::count(lines, Care::skip, &Line::care) < std::ssize(lines)
                   ? std::make_unique<Box>(box)
                   : nullptr;
      };
      map_then_fold(plans[i].kept.empty() ? 0 : plans[i].tile_count, box_if_judged,
                    [&](const std::unique_ptr<Box>& box) {
                      if (box) judged.emplace_back(*box, unsummed);
                    });
    }
    return judged;
  }

  void mark_hidden(JudgedTile& tile, const ResultGroup& group,
                   std::vector<std::vector<Line>>& lines) const {
    const int step = program_.hidden_step();
    if (step < 0 || (program_[step].axes & ~group.row_axes()) != 0) return;
    const bool screens =
        !evaluation_.budgets || std::ranges::count(lines[0], Care::screen, &Line::care) > 0;
    const std::vector<double> hidden = tile.by_row(step, screens);
    for (std::vector<Line>& own : lines) {
      for (std::size_t i = 0; i < own.size(); ++i)
        own[i].hidden = static_cast<Hidden>(static_cast<int>(hidden[i]));
    }
  }

  Formula formula_;
  Traits traits_;
  Evaluation evaluation_;
  Stages stages_;
  const Program& program_ = stages_.last();
  std::vector<Program*> programs_ = stages_.programs();
  Directions directions_;
  std::vector<std::string> notes_;
  std::vector<ResultGroup> groups_;
  Evaluator evaluator_;
  std::vector<Tiling> tilings_;
  mutable std::once_flag filters_are_read_;
  mutable bool is_nan_open_ = false;
};

}  // namespace
}  // namespace engine

std::unique_ptr<Operation> make_formula_operation(const Formula& formula,
                                                  const Evaluation& evaluation) {
  return std::make_unique<engine::FormulaOperation>(formula, evaluation);
}

Tensors outputs_in_fp32(Formula formula, const std::map<std::string, Type>& stored) {
  using namespace engine;
  for (const auto& [name, type] : stored) {
    if (std::ranges::count(names_in(formula), name) == 0) continue;
    formula =
        formula.edited(name, [type = type](const Value& value) { return value.rounded_to(type); });
  }
  Stages stages(formula, {});
  const Program& program = stages.last();
  stages.compute_stores(Wanted::fp32_values);
  const Evaluator evaluator(program, Wanted::fp32_values);
  Tensors outputs;
  for (std::size_t which = 0; which < program.results().size(); ++which) {
    const Result& result = program.results()[which];
    const Plan& plan = evaluator.plans()[which];
    const Tensor output(Type::fp64, formula.problem().tensor(result.name).shape());
    parallel_for(plan.tile_count, [&](std::int64_t tile) {
      const Box box = program.box(plan, tile);
      if (box.size(result.axes) == 0) return;
      double* corner =
          reinterpret_cast<double*>(output.data()) + program.index_of(result, box.first);
      box.copy(evaluator.run(plan, box).value, {result.axes, result.strides, corner, nullptr});
    });
    outputs.emplace(result.name, output);
  }
  return outputs;
}

std::vector<std::pair<std::string, Shape>> output_shapes(const Formula& formula) {
  std::vector<std::pair<std::string, Shape>> shapes;
  for (const auto& output : engine::Access::outputs(formula))
    shapes.emplace_back(output.name,
                        engine::shape_of(engine::Access::stored_axes(formula, output)));
  return shapes;
}

}  // namespace ulpwise
