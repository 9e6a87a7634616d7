// Chooses tiles for a screen. They are as large as a matrix product needs, since their long sums
// are taken a part at a time.
#include "oracle/formula/masks.hpp"
#include "oracle/problem/shape.hpp"

namespace ulpwise::engine {
namespace {

// In elements of one array, where nothing is multiplied.
constexpr std::int64_t screened_elements = 1 << 14;
// Where nothing sums along a line. A study takes some dozens of them, whatever their length.
constexpr std::int64_t longest_line = 1 << 12;
// Along the two axes that let a product use its operands many times.
constexpr std::int64_t widest_product = 272, narrowest_product = 32;
// In elements: of a part of an array, and of one that is held whole.
constexpr std::int64_t part_elements = 1 << 15, held_elements = 1 << 22, erring_elements = 1 << 20;
constexpr std::int64_t enough_tiles = 16;
constexpr double terms_worth_a_tile = 1e6;

bool is_dot(const Step& step) { return step.node->kind == Kind::dot; }

// Equal pieces, so that none is a sliver.
std::int64_t even_piece(std::int64_t extent, std::int64_t most) {
  return extent == 0 ? 1 : ceil_div(extent, ceil_div(extent, std::max<std::int64_t>(most, 1)));
}

}  // namespace

// Grows the tile from its inner axes outward, and then cuts it until many cores have work.
Box Program::screening_tile(const std::vector<int>& steps, AxisSet axes, AxisSet whole) const {
  AxisSet summed = 0, multiplied = 0, shared = 0;
  for (const int step : steps) {
    summed |= used_up(step);
    if (!is_dot(steps_[step])) continue;
    multiplied |= used_up(step);
    shared |= steps_[steps_[step].operands[0]].axes ^ steps_[steps_[step].operands[1]].axes;
  }
  const Order order = order_of(axes);
  const Windows windows(*this, steps, axes);
  for (const int axis : order) shared |= (windows.moved_by(axis) & shared) != 0 ? only(axis) : 0;
  if (order.size() > 1) whole |= summed & only(order.back());
  whole |= used_up(steps.back());
  // Where a product reads another's sums, cutting its columns repeats that work.
  const bool is_chain = std::popcount(multiplied) > 1;

  Box tile = whole_;
  const Order free = order_of(axes & ~whole);
  for (const int axis : free) tile.count[axis] = 1;
  int reusing = std::popcount(axes & whole & shared) > 0 ? 1 : 0;
  AxisSet reused = 0;
  for (auto axis = free.rbegin(); axis != free.rend(); ++axis) {
    if (whole_.count[*axis] <= 1 || (packing_ && *axis == Access::id(packing_->batch))) continue;
    const bool reuses = (shared & only(*axis)) != 0 && reusing++ < 2;
    if (reuses) reused |= only(*axis);
    const bool are_columns = is_chain && reusing == 1 && *axis == order.back() && order.size() > 1;
    std::int64_t most = !reuses ? part_elements : are_columns ? 4 * widest_product : widest_product;
    const Box held = windows.narrowed(*this, tile);
    Box part = held;
    for (const int each : order_of(multiplied & ~axes))
      part.count[each] = std::min<std::int64_t>(part.count[each], 128);
    for (const int index : steps) {
      const Step& step = steps_[index];
      if ((step.axes & windows.moved_by(*axis)) == 0) continue;
      const auto per_place = [&](const Box& box) {
        return std::max<std::int64_t>(box.size(step.axes), 1);
      };
      if (!reuses && (step.node->kind != Kind::input || (step.axes & ~axes & ~summed) == 0))
        most = std::min(most, part_elements / per_place(part));
      if (step.is_exact) continue;
      most = std::min(most, step.is_pure ? std::max(erring_elements / per_place(held),
                                                    reuses ? narrowest_product : 1)
                                         : held_elements / per_place(held));
    }
    tile.count[*axis] = even_piece(whole_.count[*axis], most);
    if (!reuses && tile.count[*axis] < whole_.count[*axis]) break;
  }

  const auto is_worth_cutting = [&] {
    double tiles = 1, terms = 0;
    for (const int axis : free)
      tiles *= static_cast<double>(ceil_div(whole_.count[axis], tile.count[axis]));
    const Box held = windows.narrowed(*this, tile);
    for (const int step : steps)
      terms = std::max(terms, static_cast<double>(held.size(steps_[step].axes | used_up(step))));
    return tiles < enough_tiles && terms > terms_worth_a_tile;
  };
  while (is_worth_cutting()) {
    int best = -1;
    for (const int axis : free) {
      const bool is_reused = (reused & only(axis)) != 0;
      const bool repeats_work = is_chain && axis == order.back() && (summed & only(axis)) == 0 &&
                                std::popcount(reused) > 1;
      if (tile.count[axis] < (is_reused ? 2 * narrowest_product : 2) || repeats_work) continue;
      if (best < 0 ||
          ((reused & only(best)) != 0 && (!is_reused || tile.count[axis] > tile.count[best])))
        best = axis;
    }
    if (best < 0) break;
    tile.count[best] = even_piece(whole_.count[best], ceil_div(tile.count[best], 2));
  }
  return tile;
}

Plan Program::screening_plan(const std::vector<int>& roots, AxisSet axes, AxisSet whole) const {
  const std::vector<int> steps = cone(roots);
  if (std::ranges::none_of(steps, [&](int step) { return is_dot(steps_[step]); })) {
    Box tile = tile_for(steps, axes, screened_elements);
    const Order order = order_of(axes);
    const auto sums_columns = [&](int step) { return (used_up(step) & only(order.back())) != 0; };
    if (order.size() > 1 && tile.count[order.back()] > longest_line && tile.size(axes) > 0 &&
        !packing_ && std::ranges::none_of(steps, sums_columns)) {
      const int columns = order.back(), rows = order[order.size() - 2];
      const std::int64_t pieces = std::min(ceil_div(tile.count[columns], longest_line),
                                           ceil_div(whole_.count[rows], tile.count[rows]));
      tile.count[columns] = ceil_div(tile.count[columns], pieces);
      tile.count[rows] = std::min(tile.count[rows] * pieces, whole_.count[rows]);
    }
    return plan(roots, axes, tile, screened_elements, Keeps::earliest);
  }
  return plan(roots, axes, screening_tile(steps, axes, whole), held_elements, Keeps::latest);
}

}  // namespace ulpwise::engine
