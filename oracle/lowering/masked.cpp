#include "oracle/lowering/masked.hpp"

#include <map>

#include "oracle/numbers/format.hpp"

namespace ulpwise::lowering {
namespace {

// A rule that only moves values: which of its arguments they are, and which decides where they go.
struct Mover {
  std::vector<std::size_t> moved;
  std::optional<std::size_t> decider = {};
};

class MaskParting {
 public:
  explicit MaskParting(std::vector<Operator>& graph) : graph_(graph), makers_(makers_of(graph)) {}

  // The front end computes the integers that follow from no real number, and so they are inputs.
  bool is_chosen(const Argument& x, int moves = most_moves) const {
    const Mover* mover = moves > 0 ? mover_of(x) : nullptr;
    if (mover == nullptr) return false;
    const std::vector<Argument>& arguments = maker(x).arguments;
    if (mover->decider) {
      const Operator* by = &maker(arguments[*mover->decider]);
      if ((by->rule == "view" ? maker(by->arguments[0]) : *by).rule != "input") return true;
    }
    return std::ranges::any_of(mover->moved,
                               [&](std::size_t i) { return is_chosen(arguments[i], moves - 1); });
  }

  // 1 where it is -inf and otherwise 0; and it, with some number there.
  std::pair<Argument, Argument> parted(const Argument& x, int moves = most_moves) {
    if (const double* number = std::get_if<double>(&x))
      return *number == -infinity ? std::pair(1.0, 0.0) : std::pair(0.0, *number);
    Operator mask = maker(x), values = mask;
    const Mover* mover = moves > 0 ? mover_of(x) : nullptr;
    if (mover == nullptr) {
      const TensorId is_masked = add(x, "equal", {x, -infinity}, "bool");
      return {add(x, "convert", {is_masked}), add(x, "where", {is_masked, 0.0, x})};
    }
    std::optional<std::size_t> filled;
    for (const std::size_t i : mover->moved) {
      if (mask.rule == "where" && is_minus_infinity(mask.arguments[i])) filled = i;
      std::tie(mask.arguments[i], values.arguments[i]) =
          parted(Argument(mask.arguments[i]), moves - 1);
    }
    // What a fill hides is as good as 0, and needs no choice.
    if (filled) values = {.rule = "convert", .arguments = {values.arguments[3 - *filled]}};
    return {add(x, mask.rule, mask.arguments), add(x, values.rule, values.arguments)};
  }

  // An operator whose result has the name and shape of `like`, and by default its type.
  TensorId add(const Argument& like, std::string rule, std::vector<Argument> arguments,
               const std::string& type = {}) {
    const Operator& old = maker(like);
    const TensorId id = std::get<TensorId>(like);
    auto result =
        old.results[id - (std::ranges::lower_bound(makers_, makers_[id]) - makers_.begin())];
    if (!type.empty()) result.first = type;
    graph_.push_back({std::move(rule), old.name, old.source, std::move(arguments), {result}});
    makers_.push_back(graph_.size() - 1);
    return std::ssize(makers_) - 1;
  }

 private:
  static constexpr int most_moves = 8;

  const Operator& maker(const Argument& x) const {
    return graph_[makers_.at(std::get<TensorId>(x))];
  }

  bool is_minus_infinity(const Argument& x) const {
    if (!std::holds_alternative<TensorId>(x)) return x == Argument(-infinity);
    return maker(x).rule == "convert" && maker(x).arguments[0] == Argument(-infinity);
  }

  const Mover* mover_of(const Argument& x) const {
    static const std::map<std::string_view, Mover> movers{{"where", {{1, 2}, 0}},
                                                          {"scatter", {{0, 3}, 2}},
                                                          {"gather", {{0}, 2}},
                                                          {"view", {{0}}},
                                                          {"convert", {{0}}}};
    if (!std::holds_alternative<TensorId>(x)) return nullptr;
    const Operator& call = maker(x);
    const auto found = movers.find(call.rule);
    const bool combines = call.rule == "scatter" && call.arguments.size() > 4;
    const bool is_real = call.results[0].first.starts_with("fp") || call.results[0].first == "bf16";
    return found == movers.end() || combines || !is_real ? nullptr : &found->second;
  }

  std::vector<Operator>& graph_;
  std::vector<std::size_t> makers_;
};

}  // namespace

std::optional<Output> part_from_its_mask(std::vector<Operator>& graph, Output& output) {
  MaskParting parting(graph);
  const Argument y = output.tensor;
  if (!parting.is_chosen(y)) return std::nullopt;
  const std::string name = output.name + "_masked";
  const auto [mask, values] = parting.parted(y);
  output.tensor =
      parting.add(y, "where", {parting.add(y, "input", {name}, "bool"), -infinity, values});
  return Output{name, parting.add(y, "less", {0.5, mask}, "bool"), "bool"};
}

}  // namespace ulpwise::lowering
