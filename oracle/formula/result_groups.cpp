#include "oracle/formula/result_groups.hpp"

namespace ulpwise::engine {
namespace {

bool share_rows_and_products(const Program& program, const ResultGroup& group,
                             const Result& other) {
  const Result& first = *group.results.front();
  const AxisSet rows = group.row_axes(), columns = other.axes & ~rows;
  if (rows == 0 || (other.axes & rows) != rows ||
      (columns != 0 && columns != std::bit_floor(other.axes)) ||
      program.whole().size(first.axes | other.axes) == 0)
    return false;
  const std::vector<int> steps = program.cone(first.step);
  return std::ranges::any_of(program.cone(other.step), [&](int step) {
    return program[step].node->kind == Kind::dot && std::ranges::binary_search(steps, step);
  });
}

}  // namespace

std::vector<ResultGroup> groups_of(const Program& program) {
  std::vector<ResultGroup> groups;
  for (const Result& result : program.results()) {
    const auto group = std::ranges::find_if(groups, [&](const ResultGroup& each) {
      return !program.samples() && share_rows_and_products(program, each, result);
    });
    (group == groups.end() ? groups.emplace_back() : *group).results.push_back(&result);
  }
  return groups;
}

// A screen has no lanes. A result with one axis is a few lines, all of which are studied.
bool is_screened(const Program& program, const ResultGroup& group) {
  const auto is_dot = [&](int step) { return program[step].node->kind == Kind::dot; };
  return !program.samples() &&
         (group.row_axes() != 0 ||
          std::ranges::none_of(program.cone(group.results.front()->step), is_dot));
}

Plan plan_of(const Program& program, const ResultGroup& group) {
  const Result& first = *group.results.front();
  if (!is_screened(program, group)) return program.plan(first.step, first.axes);
  std::vector<int> roots;
  AxisSet axes = 0;
  for (const Result* result : group.results) {
    roots.push_back(result->step);
    axes |= result->axes;
  }
  return program.screening_plan(roots, axes, axes == first.axes ? 0 : axes & ~group.row_axes());
}

std::vector<std::vector<Line>> lines_of_tile(const Program& program, const ResultGroup& group,
                                             const Box& box, const Evaluation& evaluation,
                                             bool may_cancel) {
  const AxisSet row_axes = group.row_axes();
  const Order outer = order_of(row_axes);
  std::vector<std::vector<Line>> all;
  for (const Result* result : group.results) {
    const AxisSet columns = result->axes & ~row_axes;
    const std::int64_t step = columns == 0 ? 1 : result->strides[std::countr_zero(columns)];
    std::vector<Line>& lines = all.emplace_back();
    const auto add_line = [&](std::int64_t first) {
      const std::int64_t key =
          all.size() == 1 ? key_of_line(result->name, first) : all.front()[lines.size()].key;
      lines.push_back({.first = first,
                       .step = step,
                       .count = box.size(columns),
                       .key = key,
                       .output = result->name,
                       .may_cancel = may_cancel});
    };
    box.for_each_offset(outer, result->strides, add_line, program.index_of(*result, box.first));
  }
  if (!evaluation.choose) return all;
  if (!group.studied.are_all()) {
    const std::vector<double> prominences = group.studied.prominences(box, row_axes);
    for (std::vector<Line>& lines : all) {
      for (std::size_t i = 0; i < lines.size(); ++i) lines[i].prominence = prominences[i];
    }
  }

  const bool knows_edges = evaluation.skips_lines && program.edge_step() >= 0 &&
                           (program[program.edge_step()].axes & ~row_axes) == 0;
  const Array edges =
      knows_edges
          ? box.dense(TileValues(program, box, Numbers::fp64).of(program.edge_step()), row_axes)
          : Array{};
  int across = -1;  // The axis along which neighbouring rows lie.
  for (const int axis : outer) across = program.whole().count[axis] > 1 ? axis : across;
  for (std::int64_t i = 0; i < box.size(row_axes); ++i) {
    const bool is_edge =
        evaluation.skips_lines &&
        (across < 0 || (edges && edges.data[i] != 0) ||
         is_tile_edge(box.first[across] + i % box.count[across], program.whole().count[across]));
    Care care = Care::skip;
    for (std::size_t which = 0; which < all.size(); ++which) {
      if (which > 0 && (care != Care::skip || group.results[which]->axes == row_axes)) continue;
      care = std::min(evaluation.choose(all[which][i], is_edge),
                      which == 0 ? Care::study : Care::screen);
    }
    for (std::vector<Line>& lines : all) lines[i].care = care;
  }
  return all;
}

}  // namespace ulpwise::engine
