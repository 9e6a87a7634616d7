#include "oracle/formula/copies.hpp"

#include "oracle/numbers/scrambled.hpp"

namespace ulpwise::engine {
namespace {

constexpr std::size_t most_expressions = 4;

// Those among whose elements it only picks, but for a sign. None if it computes.
std::span<const int> picked_operands(const Step& step) {
  const Node& node = *step.node;
  const std::span<const int> all = step.operands;
  if (node.is(Function::where)) return all.subspan(1);
  if (node.is(Function::maximum)) return all;
  const bool picks = node.kind == Kind::gather || node.kind == Kind::max ||
                     node.is(Function::copy) || node.is(Function::negate);
  return all.first(picks ? 1 : 0);
}

// Positive where a kernel may pick another element than the exact values do.
class Switches {
 public:
  Switches(TileValues& values, const std::vector<Array>& reaches)
      : values_(values), box_(values.box), reaches_(reaches) {}

  Array of(int index) {
    if (const auto known = found_.find(index); known != found_.end()) return known->second;
    return found_[index] = computed(index);
  }

 private:
  Array computed(int index) {
    const Step& step = values_.program[index];
    const std::span<const int> operands = picked_operands(step);
    if (operands.empty() || !reaches_[index] || values_.program.reads(index)) return {};
    // It was kept, and what it picked from is not at hand.
    if (std::ranges::any_of(operands, [&](int used) { return !values_.value[used]; }))
      return scalar(1);
    Array first = of(operands[0]);
    if (step.node->kind == Kind::gather) return values_.gathered(step, first);
    if (step.node->kind == Kind::max) {
      const Array near = are_near(operands[0], index, step.picks_equals_alike);
      const double own = step.picks_equals_alike ? 0 : 1;
      return box_.plus(box_.total(first, step.along[0]),
                       box_.map(box_.total(near, step.along[0]),
                                [&](double count) { return count > own ? 1. : 0.; }));
    }
    if (operands.size() == 1) return first;
    const Array own = step.node->is(Function::where)
                          ? reaches_[step.operands[0]]
                          : are_near(operands[0], operands[1], step.picks_equals_alike);
    return box_.plus(own, box_.plus(first, of(operands[1])));
  }

  Array are_near(int x, int y, bool are_equals_alike) const {
    return box_.map(box_.map(values_.value[x], values_.value[y], std::minus()),
                    box_.plus(reaches_[x], reaches_[y]), [&](double gap, double reach) {
                      const bool is_near = std::abs(gap) <= 1.01 * reach;
                      return is_near && !(are_equals_alike && gap == 0) ? 1. : 0.;
                    });
  }

  TileValues& values_;
  const Box& box_;
  const std::vector<Array>& reaches_;
  std::map<int, Array> found_;
};

}  // namespace

void mark_copies(std::vector<Step>& steps) {
  struct Expression {
    std::uint64_t hash = 0;         // It ignores places.
    std::set<std::uint64_t> picks;  // The expressions whose elements it holds.
    bool are_pure = true;
  };
  std::vector<Expression> all(steps.size());
  for (std::size_t index = 0; index < steps.size(); ++index) {
    Step& step = steps[index];
    const Node& node = *step.node;
    Expression& own = all[index];
    const auto mix = [&](std::uint64_t more) { own.hash = scrambled(own.hash + more + 1); };
    const bool moves = node.kind == Kind::gather || node.is(Function::copy);
    if (node.whole && !node.constant) continue;
    for (const auto part : {static_cast<int>(node.kind), static_cast<int>(node.function),
                            static_cast<int>(node.type)})
      mix(part);
    mix(std::bit_cast<std::uint64_t>(node.number));
    mix(node.kind == Kind::input ? std::hash<std::string>()(node.name)
                                 : std::bit_cast<std::uintptr_t>(node.store.get()));
    for (const int operand : step.operands) mix(all[operand].hash);
    if (moves) own.hash = all[step.operands[0]].hash;

    for (const int operand : picked_operands(step)) {
      own.picks.insert(all[operand].picks.begin(), all[operand].picks.end());
      own.are_pure = own.are_pure && all[operand].are_pure;
    }
    if (!node.constant && (picked_operands(step).empty() || own.picks.size() > most_expressions))
      own = {own.hash, {own.hash}, step.is_pure && !node.store};
    step.picks_equals_alike = own.are_pure && own.picks.size() == 1 &&
                              std::ranges::none_of(picked_operands(step), [&](int used) {
                                return all[used].picks.empty();
                              });
    if (!node.is(Function::less) && !node.is(Function::equal)) continue;
    int few = step.operands[0], many = step.operands[1];
    if (all[many].picks.size() < all[few].picks.size()) std::swap(few, many);
    // Two gathers, as of neighbours in an order, are of different elements.
    const bool are_two =
        steps[few].node->kind == Kind::gather && steps[many].node->kind == Kind::gather;
    step.compares_copies =
        !are_two && all[few].picks.size() == 1 && all[many].picks.contains(*all[few].picks.begin());
  }
}

Array certain_ties(TileValues& values, int index, const std::vector<Array>& reaches) {
  const Step& step = values.program[index];
  if (!step.compares_copies) return {};
  const Box& box = values.box;
  Switches switches(values, reaches);
  const int left = step.operands[0], right = step.operands[1];
  const Array ties = box.map(values.of(left), values.of(right), std::equal_to());
  return box.map(ties, box.plus(switches.of(left), switches.of(right)),
                 [](double tie, double may_switch) { return may_switch == 0 ? tie : 0; });
}

}  // namespace ulpwise::engine
