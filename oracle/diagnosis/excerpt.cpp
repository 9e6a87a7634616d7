#include "oracle/diagnosis/excerpt.hpp"

#include <fmt/ranges.h>

#include <deque>
#include <numeric>

#include "oracle/formula/array.hpp"
#include "oracle/formula/cutting.hpp"
#include "oracle/problem/text.hpp"

namespace ulpwise::engine {
namespace {

// A few turns of a loop tell a pointer that never advances from one that lags.
constexpr std::size_t most_turns = 4;
constexpr std::int64_t most_inlined_steps = 200, largest_inlined_store = 1 << 22;
constexpr int id_of_turns = 1 << 20;  // No formula has it, and a program numbers it first.

using Places = std::vector<std::int64_t>;

// In row-major order.
Places offsets_in(const Window& window) {
  Places offsets{window.offset};
  for (std::size_t i = 0; i < window.axes.size(); ++i) {
    Places finer;
    for (const std::int64_t outer : offsets) {
      for (std::int64_t k = 0; k < window.axes[i].extent(); ++k)
        finer.push_back(outer + k * window.strides[i]);
    }
    offsets = std::move(finer);
  }
  return offsets;
}

Shape coordinates_of(std::int64_t index, const Shape& shape) {
  Shape place(shape.size());
  for (std::size_t i = shape.size(); i-- > 0; index /= shape[i]) place[i] = index % shape[i];
  return place;
}

Shape extents_along(const std::vector<Axis>& axes) {
  Shape extents;
  for (const Axis& axis : axes) extents.push_back(axis.extent());
  return extents;
}

// For each element of a store: the last write to it, and its place in that one's window.
struct Origins {
  explicit Origins(const Store& store) : write(store.size), place(store.size) {
    for (const Store::Write& each : store.writes) {
      for (std::int64_t i = 0; const std::int64_t offset : offsets_in(each.window)) {
        write[offset] = &each;
        place[offset] = i++;
      }
    }
  }
  bool are_all_from(const Store::Write* one, const Places& offsets) const {
    return std::ranges::all_of(offsets, [&](std::int64_t at) { return write[at] == one; });
  }

  std::vector<const Store::Write*> write;
  Places place;
};

// A view as a gather from one write's value.
struct Inlined {
  NodePtr value;
  std::vector<std::pair<Axis, Value>> indices = {};
};

// Nothing unless the view is a slice of one write.
std::optional<Inlined> as_gather(const Node& view) {
  if (view.store->size > largest_inlined_store) return std::nullopt;
  const Origins origins(*view.store);
  const Store::Write* write = origins.write[view.offset];
  if (write == nullptr ||
      !origins.are_all_from(write, offsets_in({view.offset, view.along, view.strides})))
    return std::nullopt;
  const Shape extents = extents_along(write->window.axes);
  Inlined inlined{write->value};
  for (std::size_t k = 0; k < extents.size(); ++k) {
    const auto index_at = [&](std::int64_t offset) {
      return static_cast<double>(coordinates_of(origins.place[offset], extents)[k]);
    };
    const Axis& axis = write->window.axes[k];
    const double first = index_at(view.offset);
    std::optional<Value> index;
    double last = first;
    bool is_same_axis = false;
    for (std::size_t j = 0; j < view.along.size(); ++j) {
      const Axis& own = view.along[j];
      const double pace = own.extent() > 1 ? index_at(view.offset + view.strides[j]) - first : 0;
      if (pace < 0) return std::nullopt;
      if (pace == 0) continue;
      is_same_axis = !index && Access::id(own) == Access::id(axis);
      const Value term = pace == 1 ? position(own) : pace * position(own);
      index = index ? *index + term : term;
      last += pace * static_cast<double>(own.extent() - 1);
    }
    if (last >= static_cast<double>(axis.extent())) return std::nullopt;
    if (!is_same_axis && has_axis(write->value->axes, axis))
      inlined.indices.emplace_back(axis, !index ? first : first > 0 ? *index + first : *index);
  }
  return inlined;
}

// With the question's tensors and its compute type, and no output.
Formula blank_formula(const Formula& formula, Problem problem) {
  Formula blank(std::move(problem));
  blank.input("compute type", Tensor(leading_type(formula), {}), {});
  return blank;
}

// The views as inputs, which hold their exact values.
std::map<const Node*, NodePtr> as_inputs(const Formula& formula,
                                         const std::vector<NodePtr>& views) {
  if (views.empty()) return {};
  Problem problem = formula.problem();
  const Type real = leading_type(formula) == Type::fp64 ? Type::fp64 : Type::fp32;
  const auto name = [](std::size_t i) { return fmt::format("view {}", i); };
  for (std::size_t i = 0; i < views.size(); ++i)
    problem.set(name(i), Tensor(real, shape_of(views[i]->along)));
  Formula earlier = blank_formula(formula, problem);
  for (std::size_t i = 0; i < views.size(); ++i)
    earlier.output(name(i), Access::value(views[i]), views[i]->along);
  const Tensors values = plain_reference(earlier).values;
  std::map<const Node*, NodePtr> inputs;
  for (std::size_t i = 0; i < views.size(); ++i) {
    const Node& view = *views[i];
    const Tensor& exact = values.at(name(i));
    const Tensor tensor =
        Tensor::of(view.whole ? Type::int64 : real, extents_along(view.along),
                   {reinterpret_cast<const double*>(exact.data()), std::size_t(exact.size())});
    const std::string& own = view.store->writes.back().value->name;
    inputs[&view] = finished({.kind = Kind::input,
                              .along = view.along,
                              .type = tensor.type(),
                              .tensor = tensor,
                              .name = own.empty() ? title_of(view) : own});
  }
  return inputs;
}

// The nearest stores that a value reads whole, such as the state of its turn.
void add_states(const NodePtr& value, int levels, std::set<const Store*>& states) {
  for (const NodePtr& node : in_order({value})) {
    if (!node->store || elements_of(node->along) < node->store->size) continue;
    if (states.insert(node->store.get()).second && levels > 1)
      add_states(node->store->writes.back().value, levels - 1, states);
  }
}

// The nearest views become the steps that wrote them. The others, and the states that gave a right
// value, become inputs.
NodePtr without_views(const Formula& formula, const NodePtr& root, const NodePtr& right) {
  std::set<const Store*> right_states;
  if (right) add_states(right, 2, right_states);
  std::map<const Node*, Inlined> inlined;
  std::vector<NodePtr> precomputed;
  std::set<const Node*> seen;
  for (std::deque<NodePtr> open{root}; !open.empty(); open.pop_front()) {
    const NodePtr node = open.front();
    std::optional<Inlined> own = Inlined{node};
    if (node->store) {
      const bool is_wanted =
          std::ssize(seen) < most_inlined_steps && !right_states.contains(node->store.get());
      own = is_wanted ? as_gather(*node) : std::nullopt;
    }
    if (!own) {
      precomputed.push_back(node);
      continue;
    }
    if (node->store) inlined.emplace(node.get(), *own);
    for (const NodePtr& step : in_order({own->value})) {
      if (step != root && seen.insert(step.get()).second && step->store) open.push_back(step);
    }
  }
  std::map<const Node*, NodePtr> made = as_inputs(formula, precomputed);
  const std::function<NodePtr(const NodePtr&)> remade = [&](const NodePtr& node) -> NodePtr {
    if (const auto known = made.find(node.get()); known != made.end()) return known->second;
    if (!node->store) {
      Node copy = *node;
      std::ranges::transform(copy.operands, copy.operands.begin(), remade);
      return made[node.get()] = finished(std::move(copy));
    }
    const auto& [written, indices] = inlined.at(node.get());
    Value value = Access::value(remade(written));
    if (!indices.empty()) value = gather(value, indices);
    for (const Axis& axis : node->along) {
      if (!has_axis(Access::node(value)->axes, axis)) value = repeated(value, axis);
    }
    return made[node.get()] = Access::node(value);
  };
  return remade(root);
}

// Some elements of an output, by their row-major indices, and the value that they should have.
struct OutputPart {
  NodePtr value;
  std::vector<Axis> axes;
  Places indices;
  NodePtr right_before = {};  // The value of the last part before it that is right.
};

// Of an output that is written a part at a time: the earliest parts with an element that is off.
std::vector<OutputPart> first_wrong_parts(const OutputPart& whole, const Shape& shape,
                                          const PlacesOff& off) {
  const Node* view = whole.value.get();
  while (passes_value_on(*view)) view = view->operands[0].get();
  if (!view->store || view->store->writes.size() < 2 || view->store->size > largest_inlined_store)
    return {whole};
  Window seen{view->offset, whole.axes, {}};
  for (const Axis& axis : whole.axes) {
    const auto own = std::ranges::find(view->along, Access::id(axis), Access::id);
    seen.strides.push_back(own == view->along.end() ? 0 : view->strides[own - view->along.begin()]);
  }
  Places index_at(view->store->size, -1);
  for (std::int64_t i = 0; const std::int64_t offset : offsets_in(seen)) index_at[offset] = i++;
  const auto may_be_off = [&](std::int64_t index) {
    const Shape place = coordinates_of(index, shape);
    for (std::size_t axis = 0; axis < off.size(); ++axis) {
      if (off[axis][place[axis]] == 0) return false;
    }
    return true;
  };
  const Origins origins(*view->store);
  std::vector<OutputPart> parts;
  std::multimap<std::int64_t, NodePtr> right;  // By depth.
  for (const Store::Write& write : view->store->writes) {
    Places places = offsets_in(write.window);
    if (!origins.are_all_from(&write, places)) continue;
    for (std::int64_t& place : places) place = index_at[place];
    if (std::ranges::count(places, -1) > 0) continue;
    if (std::ranges::any_of(places, may_be_off)) {
      parts.push_back({write.value, write.window.axes, std::move(places)});
    } else {
      right.emplace(write.value->depth, write.value);
    }
  }
  if (parts.empty()) return {whole};
  std::ranges::stable_sort(parts, {}, [](const OutputPart& part) { return part.value->depth; });
  std::erase_if(parts, [axes = parts[0].axes](const OutputPart& part) {
    return !std::ranges::equal(part.axes, axes, {}, Access::id, Access::id);
  });
  parts.resize(std::min(parts.size(), most_turns));
  if (const auto later = right.lower_bound(parts[0].value->depth); later != right.begin())
    parts[0].right_before = std::prev(later)->second;
  return parts;
}

std::string subscript_of(const OutputPart& part, const OutputFindings& output) {
  const Shape first = coordinates_of(std::ranges::min(part.indices), output.shape),
              last = coordinates_of(std::ranges::max(part.indices), output.shape);
  std::vector<std::string> ranges;
  for (std::size_t i = 0; i < first.size(); ++i) {
    ranges.push_back(last[i] - first[i] + 1 == output.shape[i] ? ":"
                     : first[i] == last[i]                     ? fmt::to_string(first[i])
                                           : fmt::format("{}:{}", first[i], last[i] + 1));
  }
  while (!ranges.empty() && ranges.back() == ":") ranges.pop_back();
  return ranges.empty() ? "" : fmt::format("{}[{}]", output.name, fmt::join(ranges, ", "));
}

}  // namespace

Excerpt excerpt_of(const Question& question, const Judgement& judgement, std::size_t output) {
  const OutputFindings& findings = judgement.findings.outputs[output];
  Formula formula = question.formula();
  // The reference of a selection repeats the kernel's indices where it allows them. An edit must
  // give them without being told, or any that allows everything would fit.
  const std::string choice = findings.name + chosen_suffix;
  const bool is_selection = std::ranges::count(names_in(formula), choice) > 0;
  if (is_selection) formula = formula.edited(choice, [](const Value& told) { return 0 * told; });
  const std::vector<NodePtr> roots = in_stages(roots_of(formula));
  if (std::ranges::none_of(in_order(roots), [](const NodePtr& node) { return bool(node->store); }))
    return {is_selection ? formula : question, judgement, output, "", is_selection};

  const std::vector<Access::Binding>& outputs = Access::outputs(formula);
  const auto binding = std::ranges::find(outputs, findings.name, &Access::Binding::name);
  const Tensor& got = question.problem().tensor(findings.name);
  if (got.size() == 0 || got.size() > largest_inlined_store)
    refuse("the reference is too long and too large; try a smaller case");
  OutputPart whole{roots[binding - outputs.begin()], binding->axes, Places(got.size())};
  std::iota(whole.indices.begin(), whole.indices.end(), 0);
  const std::vector<OutputPart> parts =
      first_wrong_parts(whole, findings.shape, judgement.places_off[output]);

  std::vector<Axis> axes = parts[0].axes;
  if (parts.size() > 1)
    axes.insert(axes.begin(), Access::axis("the loop", {std::ssize(parts)}, id_of_turns));
  const Tensor kept(got.type(), shape_of(axes));
  Value value = Access::value(parts[0].value);
  for (std::int64_t turn = 0, i = 0; const OutputPart& part : parts) {
    if (turn > 0)
      value =
          where(position(axes[0]) < static_cast<double>(turn), value, Access::value(part.value));
    for (const std::int64_t index : part.indices) kept.set_code(i++, got.code_at(index));
    ++turn;
  }
  const std::string first_part = subscript_of(parts[0], findings);
  const std::string name = first_part.empty() ? findings.name : "part of " + findings.name;
  Problem problem = question.problem();
  problem.set(name, kept);
  Formula shorter = blank_formula(formula, problem);
  shorter.output(name,
                 Access::value(without_views(formula, Access::node(value), parts[0].right_before)),
                 axes);
  return {shorter, judge(shorter, judgement.findings.contract), 0, first_part, is_selection};
}

}  // namespace ulpwise::engine
