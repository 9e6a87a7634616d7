#include "oracle/formula/cutting.hpp"

#include <algorithm>
#include <set>
#include <unordered_map>

#include "oracle/formula/copies.hpp"

namespace ulpwise::engine {
namespace {

// Only one stage can be searched for a cause, or computed in MPFR, so a formula is left whole as
// long as that is affordable: a tile's time grows with the square of its steps.
constexpr std::int64_t most_depth = 256, most_steps = 4096;
// One that must be cut is cut short.
constexpr std::int64_t usual_depth = 32, usual_steps = 128, usual_axes = axis_ids / 3;
// A larger value, such as all the scores of an attention, is stored only if a stage would not fit.
constexpr std::int64_t most_stored = 1 << 22;

// Of a node, with all that it needs as far as the stores.
struct Cone {
  std::int64_t depth = 0, steps = 1;  // A step counts once for each path to it.
  std::set<int> axes;
};

Cone cone_of(const Node& node, const std::unordered_map<const Node*, Cone>& cones) {
  Cone cone;
  for (const Axis& axis : node.along) cone.axes.insert(Access::id(axis));
  for (const NodePtr& operand : node.operands) {
    const Cone& part = cones.at(operand.get());
    cone.depth = std::max(cone.depth, part.depth + 1);
    cone.steps = std::min(cone.steps + part.steps, max_steps);
    cone.axes.insert(part.axes.begin(), part.axes.end());
  }
  return cone;
}

bool fits_one_stage(const std::vector<NodePtr>& roots) {
  std::unordered_map<const Node*, std::int64_t> depths;
  std::set<int> axes;
  for (const NodePtr& node : in_order(roots)) {
    std::int64_t depth = 0;
    for (const NodePtr& operand : node->operands)
      depth = std::max(depth, depths.at(operand.get()) + 1);
    depths[node.get()] = depth;
    for (const Axis& axis : node->along) axes.insert(Access::id(axis));
    if (depth > most_depth || std::ssize(depths) > most_steps || std::ssize(axes) > axis_ids)
      return false;
  }
  return true;
}

NodePtr through_store(const NodePtr& value) {
  Window window{.axes = value->axes, .strides = Shape(value->axes.size())};
  const auto store = std::make_shared<Store>(Store{.size = 1});
  for (std::size_t i = window.axes.size(); i-- > 0; store->size *= window.axes[i].extent())
    window.strides[i] = store->size;
  store->add({value, window});
  return view_of(store, window);
}

}  // namespace

std::vector<NodePtr> in_stages(const std::vector<NodePtr>& roots) {
  if (fits_one_stage(roots)) return roots;
  std::unordered_map<const Node*, Cone> cones;
  std::vector<NodePtr> made;  // Keeps their addresses apart.
  return rewritten(roots, [&](const NodePtr& node) {
    Cone cone = cone_of(*node, cones);
    const std::int64_t elements = elements_of(node->axes);
    // A copy stays in the stage of its original, with which it may be compared.
    const std::int64_t slack = elements > most_stored || only_picks(*node) ? 2 : 1;
    const bool is_long = cone.depth > slack * usual_depth || cone.steps > slack * usual_steps ||
                         std::ssize(cone.axes) > slack * usual_axes;
    const bool is_cut = is_long && elements > 0 && cone.depth > 0;
    const NodePtr& result = made.emplace_back(is_cut ? through_store(node) : node);
    cones[result.get()] = is_cut ? cone_of(*result, cones) : std::move(cone);
    return result;
  });
}

}  // namespace ulpwise::engine
