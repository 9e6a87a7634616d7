#include "oracle/gpu/tiling.hpp"

#include "oracle/formula/masks.hpp"
#include "oracle/gpu/walks.hpp"
#include "oracle/problem/shape.hpp"

namespace ulpwise::gpu {
namespace {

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
    if (program.used_up(index) == 0) continue;
    held[index] = step.gives_scores ? 1 : 3;
    if (step.node->kind != Kind::dot && step.node->kind != Kind::gather) continue;
    for (const int operand : step.operands)
      held.try_emplace(operand,
                       program[operand].is_exact || program.softmax_of(index) != nullptr ? 1 : 3);
  }
  for (const int root : roots) held[root] += 2;
  return held;
}

}  // namespace

void require_fit(const Program& program) {
  if (!program.views().empty()) throw Unfit("the formula is computed in stages");
  if (program.arithmetic().compute.bits() == 64)
    throw Unfit("only the CPU judges fp64 and integer arithmetic");
  if (std::ranges::count(program.whole().count, 0) > 0) throw Unfit("a tensor has no elements");
  for (int index = 0; index < program.size(); ++index) {
    const engine::Node& node = *program[index].node;
    const char* lacking = node.kind == Kind::scan      ? "running sums and products"
                          : node.kind == Kind::scatter ? "scatters"
                          : node.kind == Kind::order   ? "ranks"
                          : node.compute == Type::fp64 ? "steps in fp64"
                          : node.is(engine::Function::code) || node.is(engine::Function::decoded)
                              ? "bit casts"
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

  const auto bytes_of = [&](const Box& box) {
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
