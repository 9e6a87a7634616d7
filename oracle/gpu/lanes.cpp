// In a deep formula errors cancel, so a list of them bounds nothing from below. The errors that a
// floor counts are drawn into lanes instead, and carried on as the CPU's are. Their spread then
// estimates a lower bound of the CPU's.
#include "oracle/formula/lanes.hpp"

#include <utility>

#include "oracle/gpu/tile.hpp"

namespace ulpwise::gpu {

using engine::Function;
using engine::Kind;
using engine::lane_axis;
using engine::Step;

std::vector<bool> steps_with_own_lanes(const engine::Program& program) {
  std::vector<bool> has_own(program.size());
  std::vector<int> drawn_with(program.size(), -1);
  for (const engine::Result& result : program.results()) has_own[result.step] = true;
  for (int index = program.size(); index-- > 0;) {
    const Step& step = program[index];
    const bool is_elementwise = step.node->kind == Kind::elementwise && !step.node->constant;
    if (!is_elementwise || drawn_with[index] < 0) has_own[index] = true;
    const int with = has_own[index] ? index : drawn_with[index];
    for (const int operand : step.operands) {
      const int earlier = std::exchange(drawn_with[operand], with);
      if (!is_elementwise || program[operand].axes != step.axes ||
          (earlier >= 0 && earlier != with))
        has_own[operand] = true;
    }
  }
  return has_own;
}

Term Tile::lanes(int step) {
  if (const auto known = lanes_.find(step); known != lanes_.end()) return known->second;
  const auto kept = whole_.kept.find(step);
  if (kept == whole_.kept.end()) return lanes_[step] = computed_lanes(step);
  if (kept->second.size() == 1) return {};
  return lanes_[step] = Term(part_of(box_, kept->second[1]), program_[step].axes | only(lane_axis));
}

// They follow from the step and the element's place in the whole, and so not from the tile.
Term Tile::drawn(int step, const Term& sigma) const {
  if (sigma.is(0)) return {};
  const AxisSet axes = program_[step].axes | only(lane_axis);
  const Term serials(part_of(box_, laid_out(program_.whole(), lanes_first(axes))), axes);
  return Term(
      {.op = Op::draw, .operands = {serials, finite_size(sigma, 1), static_cast<double>(step)}});
}

Term Tile::computed_lanes(int index) {
  const Step& step = program_[index];
  const engine::Node& node = *step.node;
  if (step.is_exact || node.whole || program_.reads(index)) return {};
  if (node.constant) return drawn(index, computed_floor(index).spread);
  if (node.kind == Kind::elementwise) {
    const Moments errors = reaching(index, 0, false);
    return errors.lanes + drawn(index, sqrt(errors.variance));
  }
  const int axis = step.along[0];
  const Term x = value(step.operands[0]), moved = lanes(step.operands[0]);
  const auto total = [&](const Term& terms) {
    return terms.is(0) ? terms : launcher_.folded(terms, Op::total, axis);
  };
  const auto over = [](const Term& a, const Term& b) {
    return a * applied(Function::divide, {1, b});
  };
  switch (node.kind) {
    case Kind::gather: return gathered(step, moved);
    case Kind::sum: return total(moved) + drawn(index, floor_of_sum(index, {}).spread);
    case Kind::max: {
      const Term is_largest = applied(Function::equal, {x, value(index)});
      return over(total(is_largest * moved), total(is_largest));
    }
    case Kind::scan: {
      const Term passed =
          node.function == Function::add
              ? launcher_.scanned(moved, Function::add, axis)
              : value(index) * launcher_.scanned(over(moved, x), Function::add, axis);
      return passed + drawn(index, own_floor_of_scan(index).spread);
    }
    case Kind::dot: {
      const Term y = value(step.operands[1]), of_y = lanes(step.operands[1]);
      return (moved.is(0) ? moved : launcher_.dot({moved}, {y}, axis)) +
             (of_y.is(0) ? of_y : launcher_.dot({x}, {of_y}, axis)) +
             drawn(index, has_own_floor(program_, index) ? own_floor_of_dot(index).spread : 0);
    }
    default: throw std::logic_error("the GPU was given a step that it lacks");
  }
}

// A budget is at least spreads_for(usual_sigmas) of the CPU's spread, with no cap.
Floor Tile::floor_from_lanes(int step) {
  const Term all = lanes(step);
  if (all.is(0)) return {};
  const Term squares = launcher_.folded(all * all, Op::total, lane_axis);
  return {sqrt(finite_size(squares, 1. / engine::drawn_lanes)) *
              (engine::spreads_for(usual_sigmas) / usual_sigmas),
          infinity};
}

}  // namespace ulpwise::gpu
