// Chooses tiles that stay in cache, and what must be kept whole. They depend on the formula alone.
#include "oracle/formula/program.hpp"
#include "oracle/problem/shape.hpp"
#include "oracle/problem/text.hpp"

namespace ulpwise::engine {
namespace {

// In elements of one array. A tile holds some dozens, and a matrix product needs larger ones.
constexpr std::int64_t cached_elements = 1 << 12;
constexpr std::int64_t multiplied_elements = 1 << 19;
constexpr std::int64_t shortest_run = 32;

}  // namespace

bool Program::reads(int step) const {
  const Step& at = steps_[step];
  return (at.node->kind == Kind::gather ? steps_[at.operands[0]] : at).node->kind == Kind::input;
}

AxisSet Program::used_up(int step) const {
  const Kind kind = steps_[step].node->kind;
  if (reads(step) || kind == Kind::position || kind == Kind::elementwise) return 0;
  AxisSet axes = 0;
  for (const int axis : steps_[step].along) axes |= only(axis);
  return axes;
}

// A gather reads an input where it lies, so a table or a cache is never loaded whole.
std::vector<int> Program::needs(int step) const {
  std::vector<int> operands = steps_[step].operands;
  if (steps_[step].node->kind == Kind::gather && reads(step)) operands.erase(operands.begin());
  return operands;
}

std::vector<int> Program::cone(int root) const {
  std::vector<bool> needed(root + 1);
  needed[root] = true;
  std::vector<int> steps;
  for (int step = root; step >= 0; --step) {
    if (!needed[step]) continue;
    steps.push_back(step);
    for (const int operand : needs(step)) needed[operand] = true;
  }
  std::ranges::reverse(steps);
  return steps;
}

// Cuts the outer axes first. Rows that are summed stay whole, unless there is nothing else to cut.
Box Program::tile_for(int root, AxisSet axes, std::int64_t most) const {
  const std::vector<int> steps = cone(root);
  AxisSet summed = 0;
  for (const int step : steps) summed |= used_up(step);
  Box tile = whole_;
  const Order order = order_of(axes & ~used_up(root));
  for (const int axis : order) {
    if (axis == order.back() && order.size() > 1 && (summed & only(axis)) != 0) break;
    std::int64_t per_index = tile.size(axes & ~only(axis)), least = 1;
    for (const int step : steps) {
      const AxisSet of_step = steps_[step].axes;
      if ((of_step & only(axis)) == 0) continue;
      per_index = std::max(per_index, tile.size(of_step & ~only(axis)));
      if (of_step >> axis == 1 && of_step != only(axis) && axis == order.back())
        least = shortest_run;
    }
    const std::int64_t extent = std::max<std::int64_t>(whole_.count[axis], 1);
    const std::int64_t wanted = std::max(most / std::max<std::int64_t>(per_index, 1), least);
    const bool is_ragged = packing_ && axis == Access::id(packing_->batch);
    tile.count[axis] = is_ragged ? 1 : ceil_div(extent, ceil_div(extent, wanted));
  }
  return tile;
}

Plan Program::plan(int root, AxisSet axes) const {
  const std::vector<int> all = cone(root);
  const bool multiplies =
      std::ranges::any_of(all, [&](int step) { return steps_[step].node->kind == Kind::dot; });
  const std::int64_t most = multiplies ? multiplied_elements : cached_elements;
  return plan(root, axes, tile_for(root, axes, most), most);
}

Plan Program::plan(int root, AxisSet axes, const Box& tile, std::int64_t most) const {
  const std::vector<int> all = cone(root);
  Plan plan{.root = root, .axes = axes, .tile = tile.count};
  AxisSet cut = 0;
  for (const int axis : order_of(axes)) {
    plan.tile_count *= ceil_div(whole_.count[axis], std::max<std::int64_t>(tile.count[axis], 1));
    if (tile.count[axis] < whole_.count[axis]) cut |= only(axis);
  }

  // Of each step with all that it needs: the axes that are used up, and the largest array.
  std::vector<AxisSet> summed(root + 1);
  std::vector<std::int64_t> largest(root + 1);
  for (const int step : all) {
    summed[step] = used_up(step);
    largest[step] = tile.size(steps_[step].axes);
    for (const int operand : needs(step)) {
      summed[step] |= summed[operand];
      largest[step] = std::max(largest[step], largest[operand]);
    }
  }
  const auto is_kept = [&](int step) {
    const AxisSet own = steps_[step].axes;
    if ((used_up(step) & cut) != 0) return true;
    if (whole_.size(own) > most_kept_) return false;
    const bool is_same_in_all_tiles = (own & cut) == 0 && (summed[step] & cut) != 0;
    const bool has_smaller_tiles =
        tile.size(own & ~axes) > 1 && largest[step] > 4 * std::max(most, tile.size(own));
    return is_same_in_all_tiles || has_smaller_tiles;
  };

  std::vector<bool> needed(root + 1);
  needed[root] = true;
  for (int step = root; step >= 0; --step) {
    if (!needed[step]) continue;
    const bool kept = step != root && is_kept(step);
    if (const std::int64_t held = (kept ? whole_ : tile).size(steps_[step].axes);
        held > most_kept_) {
      refuse("the formula is too large: '{}' needs {} elements at once", steps_[step].label, held);
    }
    (kept ? plan.kept : plan.steps).push_back(step);
    if (kept) continue;
    for (const int operand : needs(step)) needed[operand] = true;
  }
  std::ranges::reverse(plan.steps);
  return plan;
}

std::int64_t Program::tile_of(const Plan& plan, const PerAxis& place) const {
  std::int64_t tile = 0;
  for (const int axis : order_of(plan.axes))
    tile = tile * ceil_div(whole_.count[axis], plan.tile[axis]) + place[axis] / plan.tile[axis];
  return tile;
}

Box Program::box(const Plan& plan, std::int64_t tile) const {
  Box box = whole_;
  const Order order = order_of(plan.axes);
  for (auto axis = order.rbegin(); axis != order.rend(); ++axis) {
    const std::int64_t pieces = ceil_div(whole_.count[*axis], plan.tile[*axis]);
    const Range range = Range::piece(tile % pieces, plan.tile[*axis], whole_.count[*axis]);
    box.first[*axis] = range.first;
    box.count[*axis] = range.count;
    tile /= pieces;
  }
  if (!packing_) return box;
  const int batch = Access::id(packing_->batch), row = Access::id(packing_->row);
  if ((plan.axes & only(batch)) != 0 && (plan.axes & only(row)) != 0) {
    const Range sequence{0, packing_->sequences[box.first[batch]].count};
    box.count[row] = Range{box.first[row], box.count[row]}.within(sequence).count;
  }
  return box;
}

AxisSet unsummed_axes(const Program& program, const Plan& plan) {
  AxisSet axes = plan.axes;
  for (const int step : program.cone(plan.root)) axes &= ~program.used_up(step);
  return axes;
}

}  // namespace ulpwise::engine
