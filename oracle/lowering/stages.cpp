#include "oracle/lowering/stages.hpp"

#include "oracle/in_order.hpp"
#include "oracle/parallel.hpp"

namespace ulpwise::lowering {
namespace {

// A reference is left whole up to these, since only one stage can be searched for a cause.
constexpr int most_depth = 40, most_parts = 32;
// In operators. A stage ends past the first of these where its result is no larger than what it
// reads, and past the second anyway.
constexpr int usual_stage = 6, longest_stage = 12;

template <typename Value>
using ByTensor = std::unordered_map<const Symbolic*, Value>;

// The most tensors that count, on any path to each.
ByTensor<int> depths_of(const std::vector<Symbolic*>& tensors, bool (*counts)(const Symbolic&)) {
  ByTensor<int> depths;
  for (const Symbolic* x : tensors) {
    int depth = 0;
    for (const Tensor& operand : x->operands) depth = std::max(depth, depths[operand.get()]);
    depths[x] = depth + (counts(*x) ? 1 : 0);
  }
  return depths;
}

// A constant is cheaper as a step.
bool can_be_stored(const Symbolic& x) {
  return !x.name.empty() && !x.operands.empty() && size_of(x.shape) > 0;
}

// A loop of writes into one tensor becomes as many writes to one store.
void store(Symbolic& x, const ByTensor<int>& depths, Text& text) {
  std::vector<std::pair<Step, Place>> writes;
  const Place whole = whole_place(x.shape);
  Symbolic* layer = &x;
  for (; layer != nullptr && !layer->parts.empty() && !layer->view; layer = layer->under.get()) {
    // A recurrence's earliest part is written first, so that its state need not be held.
    std::vector<Part> parts = layer->parts;
    std::ranges::stable_sort(parts, std::greater(),
                             [&](const Part& part) { return depths.at(part.tensor.get()); });
    for (const auto& [part, lies_at] : parts)
      writes.emplace_back(part->at(whole_place(part->shape)), lies_at);
  }
  if (layer != nullptr && (writes.empty() || layer->constant != 0.0))
    writes.emplace_back(layer->at(whole), whole);

  const std::string name = text.new_store(size_of(x.shape));
  bool is_whole = true;
  Bounds bounds{0, 0};
  for (auto write = writes.rbegin(); write != writes.rend(); ++write) {
    const auto& [value, place] = *write;
    text.add(with_window({"write", name, value}, offset_of(place, strides_of(x.shape))));
    is_whole = is_whole && value->whole;
    bounds = {std::min(bounds.lowest, value->bounds.lowest),
              std::max(bounds.highest, value->bounds.highest)};
  }
  x.made.clear();
  x.view = in_memory("view", name, x.shape, x.type, is_whole, bounds, x.name);
}

void choose_stores(const std::vector<Symbolic*>& tensors, const Tensors& outputs,
                   const ByTensor<int>& depths, Text& text) {
  struct Uses {
    std::vector<const Symbolic*> behind;  // The nearest that lead to it and that could be stored.
    int count = 0, depth = 0;
    bool is_returned = false, is_written_over = false;
  };
  ByTensor<Uses> uses;
  const auto sources_of = [&](const Tensor& x) {
    return can_be_stored(*x) ? std::vector<const Symbolic*>{x.get()} : uses[x.get()].behind;
  };
  for (const Symbolic* x : tensors) {
    std::vector<const Symbolic*>& behind = uses[x].behind;
    for (const Tensor& operand : x->operands)
      std::ranges::copy(sources_of(operand), std::back_inserter(behind));
    // Parts are written one by one, so each is a use.
    std::ranges::sort(behind);
    if (x->parts.empty()) behind.erase(std::unique(behind.begin(), behind.end()), behind.end());
    if (!can_be_stored(*x)) continue;
    for (const Symbolic* source : behind) ++uses[source].count;
    if (x->under) uses[x->under.get()].is_written_over = true;
  }
  for (const Tensor& output : outputs) {
    for (const Symbolic* source : sources_of(output))
      ++uses[source].count, uses[source].is_returned = true;
  }

  for (Symbolic* x : tensors) {
    if (!can_be_stored(*x)) continue;
    stop_if_asked();
    Uses& own = uses[x];
    int depth = 1;
    for (const Symbolic* source : own.behind) depth = std::max(depth, uses[source].depth + 1);
    const bool is_small = std::ranges::any_of(x->operands, [&](const Tensor& operand) {
      return size_of(operand->shape) >= size_of(x->shape);
    });
    const bool is_long = depth >= (is_small ? usual_stage : longest_stage) && !own.is_returned;
    const bool is_cut = own.count > 1 || (x->parts.empty() ? is_long : !own.is_written_over);
    if (is_cut) store(*x, depths, text);
    own.depth = is_cut || !x->parts.empty() ? 0 : depth;
  }
}

}  // namespace

void cut_into_stages(const Tensors& outputs, Text& text) {
  std::vector<Symbolic*> tensors;
  visit_in_order(outputs, [&](const Tensor& x) { tensors.push_back(x.get()); });
  ByTensor<int> depths = depths_of(tensors, [](const Symbolic& x) { return !x.name.empty(); });
  const auto is_long = [&](const Symbolic* x) {
    return depths[x] > most_depth || std::ssize(x->parts) > most_parts;
  };
  if (std::ranges::any_of(tensors, is_long)) return choose_stores(tensors, outputs, depths, text);
  depths = depths_of(tensors, [](const Symbolic& x) { return x.cost == Symbolic::Cost::product; });
  for (Symbolic* x : tensors)
    x->is_computed_once = depths[x] > 1 && can_be_stored(*x) && x->type.is_real();
}

}  // namespace ulpwise::lowering
