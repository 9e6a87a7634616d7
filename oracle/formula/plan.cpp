// Chooses tiles that stay in cache, and what must be kept whole. They depend on the formula alone.
#include "oracle/formula/choices.hpp"
#include "oracle/formula/masks.hpp"
#include "oracle/problem/shape.hpp"
#include "oracle/problem/text.hpp"

namespace ulpwise::engine {
namespace {

// In elements of one array. A tile holds some dozens, and a matrix product needs larger ones.
constexpr std::int64_t cached_elements = 1 << 12;
constexpr std::int64_t sampled_elements = 1 << 16;
constexpr std::int64_t multiplied_elements = 1 << 19;
constexpr std::int64_t shortest_run = 32, least_read_once = 1 << 22;

// Those that the roots' follow from, by `operands`, as far as the kept steps.
template <typename Operands>
std::vector<bool> reached(const Program& program, const Plan& plan, Operands operands) {
  std::vector<bool> is_reached(program.size());
  for (const int root : plan.roots) is_reached[root] = true;
  for (auto step = plan.steps.rbegin(); step != plan.steps.rend(); ++step) {
    if (!is_reached[*step]) continue;
    for (const int operand : std::invoke(operands, program, *step)) is_reached[operand] = true;
  }
  return is_reached;
}

}  // namespace

bool Program::reads(int step) const {
  const Step& at = steps_[step];
  return (at.node->kind == Kind::gather ? steps_[at.operands[0]] : at).node->kind == Kind::input;
}

// How many numbers a tile holds for each element of the step.
std::int64_t Program::weight_of(int step) const {
  const Node& node = *steps_[step].node;
  return reads(step) || node.store || node.whole || steps_[step].is_exact ? 1
                                                                          : whole_.count[lane_axis];
}

// As a convolution's windows do.
bool Program::unfolds(int step) const {
  const Step& at = steps_[step];
  return at.node->kind == Kind::gather && weight_of(step) > 1 &&
         whole_.size(at.axes) > whole_.size(steps_[at.operands[0]].axes);
}

// Windows are never kept, since their lanes would take many times the memory of what they show.
bool Program::can_be_kept(int step) const {
  const Step& at = steps_[step];
  const auto shows_windows = [&](int operand) { return unfolds(operand); };
  return whole_.size(at.axes) <= most_kept_ && !unfolds(step) &&
         !(at.node->is(Function::where) && std::ranges::any_of(at.operands, shows_windows));
}

AxisSet Program::used_up(int step) const {
  const Kind kind = steps_[step].node->kind;
  if (reads(step) || kind == Kind::stored || kind == Kind::position || kind == Kind::elementwise)
    return 0;
  AxisSet axes = 0;
  for (const int axis : steps_[step].along) axes |= only(axis);
  return axes;
}

// A gather reads an input where it lies, so a table or a cache is never loaded whole. A softmax's
// rule goes back to its scores.
std::vector<int> Program::needs(int step) const {
  std::vector<int> operands = steps_[step].operands;
  if (steps_[step].node->kind == Kind::gather && reads(step)) operands.erase(operands.begin());
  if (const SoftmaxMean* softmax = softmax_of(step);
      softmax != nullptr && (step == softmax->dot || step == softmax->logarithm))
    operands.insert(operands.end(), {softmax->exponent, softmax->weights});
  return operands;
}

std::vector<int> Program::read_by(int step) const {
  std::vector<int> operands = steps_[step].operands;
  if (passes_value_on(*steps_[step].node)) operands.resize(1);
  if (steps_[step].node->kind == Kind::gather && reads(step)) operands.erase(operands.begin());
  return operands;
}

std::vector<int> Program::erring_into(int step) const {
  const Node& node = *steps_[step].node;
  std::vector<int> operands = needs(step);
  if (steps_[step].is_shift && !samples_) return {};
  if (node.is(Function::off_by)) return {operands[0]};
  if (node.is(Function::erring_as)) return {operands[1]};
  if (node.kind == Kind::dot)
    std::erase_if(operands, [&](int operand) { return steps_[operand].is_exact; });
  return operands;
}

std::vector<int> Program::cone(const std::vector<int>& roots, bool ends_at_windows) const {
  const int root = std::ranges::max(roots);
  std::vector<bool> needed(root + 1);
  for (const int each : roots) needed[each] = true;
  std::vector<int> steps;
  for (int step = root; step >= 0; --step) {
    if (!needed[step]) continue;
    steps.push_back(step);
    if (ends_at_windows && unfolds(step)) continue;
    for (const int operand : needs(step)) needed[operand] = true;
  }
  std::ranges::reverse(steps);
  return steps;
}

// Those that the tiles may cut, the cheapest first. A product reads an operand again for each tile
// along an axis that it lacks. The innermost comes last, so that lines are long.
Order Program::axes_to_cut(const std::vector<int>& steps, AxisSet axes) const {
  PerAxis read_again{};
  AxisSet summed = 0, unfolded = 0;
  for (const int step : steps) {
    summed |= used_up(step);
    if (unfolds(step)) unfolded |= used_up(step);
    if (steps_[step].node->kind != Kind::dot) continue;
    for (const int operand : steps_[step].operands) {
      for (const int axis : order_of(steps_[step].axes & ~steps_[operand].axes))
        read_again[axis] += whole_.size(steps_[operand].axes) * weight_of(operand);
    }
  }
  // To cut what such a step uses up would be to keep all of it.
  if ((axes & ~unfolded) != 0) axes &= ~unfolded;
  Order order = order_of(without_last(axes));
  std::ranges::stable_sort(order, {}, [&](int axis) { return read_again[axis]; });
  // Rows that are summed stay whole, unless there is nothing else to cut.
  if (axes != 0 && (order.empty() || (summed & std::bit_floor(axes)) == 0))
    order.push_back(static_cast<int>(std::bit_width(axes)) - 1);
  return order;
}

Box Program::tile_for(const std::vector<int>& steps, AxisSet axes, std::int64_t most) const {
  Box tile = whole_;
  const AxisSet free = axes & ~used_up(steps.back());
  AxisSet cut = 0;
  for (const int axis : axes_to_cut(steps, free)) {
    std::int64_t per_index = tile.size(axes & ~only(axis)), least = 1;
    for (const int step : steps) {
      const AxisSet of_step = steps_[step].axes;
      if ((of_step & only(axis)) == 0) continue;
      // Lanes that many tiles share are kept, and then read where they lie.
      if (!samples_ || (cut & ~of_step) == 0 || !can_be_kept(step))
        per_index = std::max(per_index, tile.size(of_step & ~only(axis)) * weight_of(step));
      if (of_step >> axis == 1 && of_step != only(axis) && only(axis) == std::bit_floor(free))
        least = shortest_run;
    }
    const std::int64_t extent = std::max<std::int64_t>(whole_.count[axis], 1);
    const std::int64_t wanted = std::max(most / std::max<std::int64_t>(per_index, 1), least);
    const bool is_ragged = packing_ && axis == Access::id(packing_->batch);
    tile.count[axis] = is_ragged ? 1 : ceil_div(extent, ceil_div(extent, wanted));
    if (tile.count[axis] < extent) cut |= only(axis);
  }
  return tile;
}

Plan Program::plan(int root, AxisSet axes) const {
  // What windows are taken from is kept, and so has tiles of its own.
  const std::vector<int> all = cone({root}, true);
  const bool multiplies =
      std::ranges::any_of(all, [&](int step) { return steps_[step].node->kind == Kind::dot; });
  const std::int64_t most = multiplies ? multiplied_elements
                            : samples_ ? sampled_elements
                                       : cached_elements;
  return plan(root, axes, tile_for(all, axes, most), most);
}

Plan Program::plan(int root, AxisSet axes, const Box& tile, std::int64_t most) const {
  return plan({root}, axes, tile, most, Keeps::earliest);
}

Plan Program::plan(const std::vector<int>& roots, AxisSet axes, const Box& tile, std::int64_t most,
                   Keeps keeps) const {
  const std::vector<int> all = cone(roots);
  const int root = all.back();
  Plan plan{.root = roots.front(), .roots = roots, .axes = axes, .tile = tile.count};
  AxisSet cut = 0;
  for (const int axis : order_of(axes)) {
    plan.tile_count *= ceil_div(whole_.count[axis], std::max<std::int64_t>(tile.count[axis], 1));
    if (tile.count[axis] < whole_.count[axis]) cut |= only(axis);
  }

  const Box first = Windows(*this, all, axes).narrowed(*this, tile);
  // Of each step with all that it needs: the axes that are used up, and the largest array.
  std::vector<AxisSet> summed(root + 1);
  std::vector<std::int64_t> largest(root + 1);
  // What follows a choice is not kept, so that its outcomes can be tried.
  std::vector<bool> is_gathered(root + 1), follows_choice(root + 1);
  for (const int step : all) {
    const Step& at = steps_[step];
    if (at.node->kind == Kind::gather && !is_catalogued_) is_gathered[at.operands[0]] = true;
    follows_choice[step] = is_choice(*at.node);
    summed[step] = used_up(step);
    largest[step] = first.size(steps_[step].axes) * weight_of(step);
    for (const int operand : needs(step)) {
      summed[step] |= summed[operand];
      if (follows_choice[operand]) follows_choice[step] = true;
      if (!unfolds(step)) largest[step] = std::max(largest[step], largest[operand]);
    }
  }
  // As the input of a convolution, or a cache that was written to: every tile gathers from all of
  // it.
  const auto is_made_again = [&](int step) {
    const Step& at = steps_[step];
    // As often as the tiles hold it all.
    double repeats = static_cast<double>(first.size(at.axes)) /
                     static_cast<double>(std::max<std::int64_t>(tile.size(at.axes), 1));
    for (const int axis : order_of(cut & ~at.axes))
      repeats *= static_cast<double>(
          ceil_div(whole_.count[axis], std::max<std::int64_t>(tile.count[axis], 1)));
    if (repeats <= 2 || tile.size(at.axes) * whole_.count[lane_axis] <= most / 4) return false;
    if (!samples_) return is_gathered[step] && !follows_choice[step] && !reads(step);
    return !at.is_exact && (at.node->store ? at.direction >= 0 : weight_of(step) > 1);
  };
  // As attention's delta: a product of two large inputs row by row, which is all reading.
  const auto is_read_again = [&](int step) {
    const Step& at = steps_[step];
    const auto is_large_input = [&](int operand) {
      return reads(operand) && steps_[operand].axes == (at.axes | used_up(step)) &&
             whole_.size(steps_[operand].axes) > least_read_once;
    };
    return at.node->kind == Kind::dot && (cut & ~at.axes) != 0 &&
           std::ranges::all_of(at.operands, is_large_input);
  };
  const auto is_kept = [&](int step) {
    const AxisSet own = steps_[step].axes;
    if ((used_up(step) & cut) != 0) return true;
    if (!can_be_kept(step)) return false;
    if (keeps != Keeps::earliest) {
      return (summed[step] & cut & ~own) != 0 || is_read_again(step) ||
             (keeps == Keeps::latest && is_made_again(step));
    }
    const bool is_same_in_all_tiles = (own & cut) == 0 && (summed[step] & cut) != 0;
    const bool has_smaller_tiles =
        tile.size(own & ~axes) > 1 &&
        largest[step] > 4 * std::max(most, tile.size(own) * weight_of(step));
    return is_same_in_all_tiles || has_smaller_tiles || is_made_again(step);
  };

  // A product reads its exact operands a part at a time, unless it needs their residuals.
  std::vector<bool> needed(root + 1), is_held(root + 1);
  for (const int each : roots) needed[each] = is_held[each] = true;
  for (int step = root; step >= 0; --step) {
    if (!needed[step]) continue;
    const bool kept = std::ranges::count(roots, step) == 0 && is_kept(step);
    const bool is_streamed =
        keeps == Keeps::latest_of_fused ||
        (steps_[step].is_exact &&
         (keeps == Keeps::latest || (!is_held[step] && arithmetic_.compute.bits() < 64)));
    if (const std::int64_t held = (kept ? whole_ : first).size(steps_[step].axes);
        held > most_kept_ && !is_streamed) {
      refuse("the formula is too large: '{}' needs {} elements at once", steps_[step].label, held);
    }
    (kept ? plan.kept : plan.steps).push_back(step);
    if (kept) continue;
    for (const int operand : needs(step)) {
      needed[operand] = true;
      if (steps_[step].node->kind != Kind::dot && !is_streamed) is_held[operand] = true;
    }
  }
  std::ranges::reverse(plan.steps);
  plan.along = long_axis_of(*this, plan.steps, axes);
  plan.windows = Windows(*this, plan.steps, axes);
  plan.needs_value = reached(*this, plan, &Program::read_by);
  plan.needs_errors = reached(*this, plan, &Program::erring_into);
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

// Adding in size widens an error by the root of the length at a product, where signs cancel, and
// at most doubles it at a plain sum. The operations of the catalogue route their own errors so that
// this does not happen, and only those that enter them count.
bool is_deep(const Program& program) {
  constexpr int exact = -1, of_sum = 1, of_product = 2, deep = 2 * of_product;
  std::vector<int> passed(program.size(), exact);
  for (int index = 0; index < program.size(); ++index) {
    const Step& step = program[index];
    const Node& node = *step.node;
    if (node.whole || node.constant || program.reads(index)) continue;
    int& most = passed[index];
    for (const int operand : step.operands) most = std::max(most, passed[operand]);
    if (most != exact && program.used_up(index) != 0 && node.kind != Kind::gather) {
      const Step& terms = program[step.operands[0]];
      const bool weighs = terms.node->is(Function::multiply) &&
                          terms.operands[0] != terms.operands[1] && !node.is_catalogued;
      most += node.kind == Kind::max || node.kind == Kind::order ? 0
              : node.kind == Kind::dot || weighs                 ? of_product
                                                                 : of_sum;
    }
    if (most >= deep) return true;
    if (!node.is_catalogued && node.kind != Kind::gather) most = std::max(most, 0);
  }
  return false;
}

AxisSet unsummed_axes(const Program& program, const Plan& plan) {
  AxisSet axes = plan.axes;
  for (const int step : program.cone(plan.roots)) axes &= ~program.used_up(step);
  return axes;
}

}  // namespace ulpwise::engine
