#include "oracle/gpu/tiling.hpp"

#include "oracle/formula/lanes.hpp"
#include "oracle/formula/masks.hpp"
#include "oracle/gpu/walks.hpp"
#include "oracle/problem/shape.hpp"

namespace ulpwise::gpu {
namespace {

using engine::Function;
using engine::Kind;
using engine::Program;

// The rows of a tile that a mask crosses. What it hides from only some of them is computed.
constexpr std::int64_t masked_rows = 512;
// Of a product, which is slower with fewer.
constexpr std::int64_t least_side = 256;

// How many arrays a tile holds along each step's axes, roughly. Elementwise steps between them are
// never written.
std::map<int, int> arrays_held(const Program& program, const std::vector<int>& roots) {
  std::map<int, int> held;
  for (const int index : program.cone(roots)) {
    const engine::Step& step = program[index];
    if (program.used_up(index) == 0 || step.node->kind == Kind::order) continue;
    const auto errs = [&](int operand) { return !program[operand].is_exact; };
    const int lanes = program.samples() ? engine::drawn_lanes : 0;
    held[index] = step.gives_scores ? 1 : 3;
    if (std::ranges::any_of(step.operands, errs)) held[index] += lanes;
    if (step.node->kind == Kind::scan) held[index] *= 2;
    if (step.node->kind != Kind::dot && step.node->kind != Kind::gather) continue;
    for (const int operand : step.operands) {
      if (program[operand].node->kind == Kind::order) continue;
      held[operand] = std::max(
          held[operand], !errs(operand) || program.softmax_of(index) != nullptr ? 1 : 3 + lanes);
    }
  }
  for (const int root : roots) held[root] += 2;
  return held;
}

// By step. An index and its doubt are worked out in fp64, but from comparisons and small integers.
std::vector<bool> steps_that_round(const Program& program) {
  std::vector<bool> rounds(program.size()), counts(program.size());
  for (int index = 0; index < program.size(); ++index) {
    const engine::Node& node = *program[index].node;
    const bool compares = node.is(Function::less) || node.is(Function::equal);
    const bool picks = node.is(Function::where) || node.is(Function::maximum) ||
                       node.is(Function::negate) || node.kind == Kind::gather;
    counts[index] = node.whole || compares || node.kind == Kind::order ||
                    (node.kind == Kind::elementwise && keeps_whole(node.function) &&
                     std::ranges::all_of(program[index].operands,
                                         [&](int operand) { return counts[operand]; }));
    rounds[index] = !counts[index] && !picks && !node.constant && !program.reads(index) &&
                    !node.is(Function::loose);
  }
  return rounds;
}

}  // namespace

void require_fit(const Program& program) {
  if (!program.views().empty()) throw Unfit("the formula is computed in stages");
  if (program.arithmetic().compute.bits() == 64)
    throw Unfit("only the CPU judges fp64 and integer arithmetic");
  if (std::ranges::count(program.whole().count, 0) > 0) throw Unfit("a tensor has no elements");
  const std::vector<bool> rounds = steps_that_round(program);
  for (int index = 0; index < program.size(); ++index) {
    const engine::Node& node = *program[index].node;
    const auto is_order = [&](int step) { return program[step].node->kind == Kind::order; };
    const bool sorts =
        std::ranges::any_of(program[index].operands, is_order) &&
        !(node.kind == Kind::gather && node.along.size() == 1 && node.operands[1]->constant);
    const char* lacking = node.kind == Kind::scatter                              ? "scatters"
                          : sorts                                                 ? "sorts"
                          : node.compute == Type::fp64 && rounds[index]           ? "steps in fp64"
                          : node.is(Function::code) || node.is(Function::decoded) ? "bit casts"
                                                                                  : nullptr;
    if (lacking != nullptr) throw Unfit(std::string("only the CPU takes ") + lacking);
  }
}

engine::Plan plan_within(const Program& program, const std::vector<int>& roots, AxisSet axes,
                         const PerAxis& grain, double bytes) {
  const std::vector<int> steps = program.cone(roots);
  const std::map<int, int> held = arrays_held(program, roots);
  Box tile = program.whole();
  const auto cut_to = [&](int axis, std::int64_t most) {
    const std::int64_t unit = std::max<std::int64_t>(grain[axis], 1);
    tile.count[axis] = std::min(tile.count[axis], ceil_div(most, unit) * unit);
  };
  AxisSet summed = 0, of_roots = 0;
  for (const int step : steps) summed |= program.used_up(step);
  for (const int root : roots) of_roots |= program.used_up(root);
  const Order free = order_of(axes & ~of_roots);
  for (const int axis : free) {
    if (grain[axis] < 0) cut_to(axis, 1);
  }
  if (const int visible = long_axis_of(program, steps, axes).visible; visible >= 0) {
    const Order rows = order_of(program[visible].axes & axes & ~of_roots);
    if (!rows.empty()) cut_to(rows.back(), masked_rows);
  }

  const engine::Windows windows(program, steps, axes);
  const auto bytes_of = [&](const Box& whole_tile) {
    const Box box = windows.narrowed(program, whole_tile);
    double all = 0;
    for (const auto& [step, count] : held) {
      double elements = 1;
      for (const int axis : order_of(program[step].axes))
        elements *= static_cast<double>(box.count[axis]);
      all += elements * count * sizeof(double);
    }
    return all;
  };
  // Halves the outermost axis that saves much: first where that costs nothing, and then any.
  while (bytes_of(tile) > bytes) {
    const Box before = tile;
    const auto halves = [&](int axis, bool is_choosy) {
      const bool is_inner = free.end() - std::ranges::find(free, axis) <= 2;
      if (is_choosy &&
          ((summed & only(axis)) != 0 || (is_inner && tile.count[axis] < 2 * least_side)))
        return false;
      cut_to(axis, ceil_div(tile.count[axis], 2));
      if (bytes_of(tile) < 0.85 * bytes_of(before)) return true;
      tile = before;
      return false;
    };
    if (!std::ranges::any_of(free, [&](int axis) { return halves(axis, true); }) &&
        !std::ranges::any_of(free, [&](int axis) { return halves(axis, false); }))
      break;
  }
  return program.fused_plan(roots, axes, tile);
}

}  // namespace ulpwise::gpu
