#include "oracle/formula/operation.hpp"

#include <cstring>
#include <utility>

#include "oracle/formula/evaluator.hpp"
#include "oracle/formula/tile_budgets.hpp"
#include "oracle/parallel.hpp"

namespace ulpwise {
namespace engine {
namespace {

// A tile of a result, as lines along its last axis.
std::vector<Line> lines_of_tile(const Program& program, const Result& result, const Box& box,
                                const Evaluation& evaluation) {
  if (box.size(result.axes) == 0) return {};
  Order outer = order_of(result.axes);
  const std::int64_t count = outer.empty() ? 1 : box.count[outer.back()];
  const std::int64_t step = outer.empty() ? 1 : result.strides[outer.back()];
  if (!outer.empty()) outer.pop_back();
  const std::int64_t row_stride =
      outer.empty() ? 1 : std::max<std::int64_t>(result.strides[outer.back()], 1);
  const std::int64_t rows = outer.empty() ? 1 : program.whole().count[outer.back()];
  std::vector<Line> lines;
  const auto add_line = [&](std::int64_t first) {
    const bool is_edge = is_tile_edge(first / row_stride % rows, rows);
    lines.push_back(evaluation.line(first, step, count, is_edge, result.name));
  };
  box.for_each_offset(outer, result.strides, add_line, program.index_of(result, box.first));
  return lines;
}

struct JudgedTile {
  Estimates estimates;
  TileBudgets budgets;
  bool has_floors = false;
};

// A block is one tile of one output.
class FormulaOperation final : public Operation {
 public:
  FormulaOperation(const Formula& formula, const Evaluation& evaluation)
      : program_(formula, evaluation.contract),
        evaluation_(evaluation),
        evaluator_(program_, evaluation.budgets ? Wanted::budgets : Wanted::enclosures) {}

  std::int64_t block_count() const override {
    std::int64_t count = 0;
    for (const Plan& plan : evaluator_.plans()) count += plan.tile_count;
    return count;
  }

  std::vector<Patch> evaluate(std::int64_t block) const override {
    std::size_t which = 0;
    for (; block >= evaluator_.plans()[which].tile_count; ++which)
      block -= evaluator_.plans()[which].tile_count;
    const Plan& plan = evaluator_.plans()[which];
    const Result& result = program_.results()[which];
    const Box box = program_.box(plan, block);
    std::vector<Line> lines = lines_of_tile(program_, result, box, evaluation_);
    std::vector<std::int64_t> rows;  // Of the tile, for each line that is not skipped.
    for (std::int64_t row = 0; row < std::ssize(lines); ++row) {
      if (lines[row].care != Care::skip) rows.push_back(row);
    }
    if (rows.empty()) return {};
    std::erase_if(lines, [](const Line& line) { return line.care == Care::skip; });

    Evaluated made = evaluator_.run(plan, box);
    const auto tile = std::make_shared<JudgedTile>(
        JudgedTile{{}, TileBudgets(box, result.axes, std::move(made.errors))});
    const std::int64_t columns = lines.front().count, all_rows = box.size(result.axes) / columns;
    const auto pick_rows = [rows, columns](const double* all, Matrix& picked) {
      for (std::int64_t i = 0; i < std::ssize(rows); ++i)
        std::memmove(&picked(i, 0), all + rows[i] * columns, columns * sizeof(double));
      picked.resize(std::ssize(rows), columns);
    };
    tile->estimates.resize(all_rows, columns);
    pick_rows(box.dense(made.value, result.axes).data, tile->estimates.value);
    pick_rows(box.dense(made.radius, result.axes).data, tile->estimates.radius);

    const auto expect = [tile, rows](std::int64_t i, std::int64_t j) {
      Expectation expected{{tile->estimates.value(i, j), tile->estimates.radius(i, j)}};
      if (std::isfinite(expected.exact.value)) tile->budgets.fill(expected, rows[i], j);
      return expected;
    };
    const auto estimate = [tile, pick_rows]() -> const Estimates& {
      if (!std::exchange(tile->has_floors, true)) {
        tile->budgets.write_floors(tile->estimates.floor);
        pick_rows(tile->estimates.floor.data(), tile->estimates.floor);
      }
      return tile->estimates;
    };
    return {{.output = result.name,
             .lines = std::move(lines),
             .expect = expect,
             .estimate = estimate,
             .floors_track_budgets = true,
             .logarithm = result.is_logarithm}};
  }

 private:
  Program program_;
  Evaluation evaluation_;
  Evaluator evaluator_;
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
  const Program program(formula, {});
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
