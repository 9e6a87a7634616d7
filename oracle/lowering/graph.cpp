#include "oracle/lowering/graph.hpp"

#include "oracle/lowering/call_site.hpp"
#include "oracle/lowering/masked.hpp"
#include "oracle/lowering/selection.hpp"
#include "oracle/lowering/stages.hpp"

namespace ulpwise::lowering {
namespace {

const Rules& all_rules() {
  static const Rules all = [] {
    Rules rules;
    for (const auto of_file : {call_rules, conversion_rules, elementwise_rules, indexing_rules,
                               memory_rules, reduction_rules, selection_rules, window_rules})
      rules.merge(of_file());
    return rules;
  }();
  return all;
}

std::vector<TensorId> operands_of(const Operator& call) {
  std::vector<TensorId> ids;
  for (const Argument& argument : call.arguments) {
    if (const auto* id = std::get_if<TensorId>(&argument)) ids.push_back(*id);
    if (const auto* list = std::get_if<TensorList>(&argument)) {
      for (const std::optional<TensorId>& id : *list) {
        if (id) ids.push_back(*id);
      }
    }
  }
  return ids;
}

// The tensors of a graph, as far as some outputs need them.
class Lowering {
 public:
  Lowering(const std::vector<Operator>& graph, const std::vector<Output>& outputs) {
    const std::vector<std::size_t> makers = makers_of(graph);
    std::vector<bool> is_needed(graph.size());
    for (const Output& output : outputs) is_needed[makers.at(output.tensor)] = true;
    for (std::size_t i = graph.size(); i-- > 0;) {
      for (const TensorId id : is_needed[i] ? operands_of(graph[i]) : std::vector<TensorId>{})
        is_needed[makers.at(id)] = true;
    }
    try {
      for (std::size_t i = 0; i < graph.size(); ++i)
        is_needed[i] ? add(graph[i]) : tensors.resize(tensors.size() + graph[i].results.size());
    } catch (...) {
      release();
      throw;
    }
  }
  ~Lowering() { release(); }

  Tensors tensors;  // By id.
  bool reads_only_fp64 = true;

 private:
  // The newest first, since a long chain of destructors would overflow the stack.
  void release() {
    while (!tensors.empty()) tensors.pop_back();
  }

  void add(const Operator& call) {
    const auto first = std::ranges::find_if(
        call.results, [](const auto& result) { return !result.first.empty(); });
    CallSite site{&tensors, &call, first->second, Scalar::named(first->first)};
    for (const TensorId id : operands_of(call)) site.operands.push_back(tensors.at(id));
    if (call.rule == "input" && site.type.is_real() && site.type.bits < 64) reads_only_fp64 = false;
    Tensors made = all_rules().at(call.rule)(site);
    made.resize(call.results.size());
    const auto refusal = [site](const Place&) -> Step {
      site.refuse("only its first result can be used");
    };
    for (std::size_t i = 0; i < made.size(); ++i) {
      const auto& [type, shape] = call.results[i];
      tensors.push_back(type.empty() ? nullptr
                        : made[i]    ? reshaped(made[i], shape)
                                     : make({shape, Scalar::named(type), refusal}));
    }
  }
};

// The kernel's indices, as a test of themselves.
Tensor judged_choice(const Tensor& indices, const std::string& input) {
  const std::shared_ptr<Selection> of = indices->selection;
  of->chosen = in_memory("read", input, of->shape(), {}, true, {});
  return reshaped(make({.shape = of->shape(),
                        .element = [of](const Place& place) { return of->judged_index(place); },
                        .operands = indices->operands,
                        .is_logarithm = true}),  // An index of 0 is held as closely as any other.
                  indices->shape);
}

// A reference may take fp64 only to be accurate. It counts if the kernel returns fp64 too.
Compute compute_type(const Lowering& lowering, const std::vector<Output>& outputs) {
  bool returns_reals = false;
  for (const Output& output : outputs) {
    const Scalar type = lowering.tensors[output.tensor]->type;
    if (type.real == "fp64" && output.type == "fp64") return Compute::fp64;
    returns_reals = returns_reals || type.is_real();
  }
  return lowering.reads_only_fp64 && !returns_reals ? Compute::fp64 : Compute::fp32;
}

}  // namespace

std::vector<std::string> rule_names() {
  std::vector<std::string> names;
  for (const auto& [name, rule] : all_rules()) names.push_back(name);
  return names;
}

std::vector<std::size_t> makers_of(const std::vector<Operator>& graph) {
  std::vector<std::size_t> makers;
  for (std::size_t i = 0; i < graph.size(); ++i)
    makers.insert(makers.end(), graph[i].results.size(), i);
  return makers;
}

Lowered lower(std::vector<Operator> graph, std::vector<Output> outputs) {
  Lowered lowered;
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    if (!outputs[i].has_minus_infinity) continue;
    if (const std::optional<Output> mask = part_from_its_mask(graph, outputs[i])) {
      lowered.masks.push_back(outputs[i].name);
      outputs.push_back(*mask);
    }
  }
  const Lowering lowering(graph, outputs);
  Tensors contents;
  for (const auto& [name, id, type, has_minus_infinity] : outputs) {
    Tensor& x = contents.emplace_back(lowering.tensors[id]);
    if (!x->selection || x->selection->chosen || x->type.is_real()) continue;
    x = judged_choice(x, name + "_chosen");
    lowered.choices.push_back(name);
  }

  Text text(compute_type(lowering, outputs));
  cut_into_stages(contents, text);
  std::vector<std::vector<Axis>> orders;
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    Symbolic& x = *contents[i];
    const Selection* of = x.selection.get();
    if (of != nullptr && of->order == Selection::Order::any && !of->chosen &&
        x.shape == of->shape())
      lowered.sets.emplace_back(outputs[i].name, of->dim, of->descending);
    const Place place = whole_place(x.shape);
    const Scalar type = Scalar::named(outputs[i].type);
    Words words{x.is_logarithm ? "logarithm" : "output", outputs[i].name,
                type.is_real() ? before_rounding(x.at(place), type.real) : x.at(place)};
    orders.emplace_back();
    for (const Index& index : place) {
      if (const std::optional<Axis> axis = index.axis())
        words.emplace_back(orders.back().emplace_back(*axis));
    }
    text.add(words);
  }
  lowered.formula = text.finished(orders);
  lowered.read.assign(text.inputs().begin(), text.inputs().end());
  return lowered;
}

}  // namespace ulpwise::lowering
