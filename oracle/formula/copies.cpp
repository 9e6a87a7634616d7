#include "oracle/formula/copies.hpp"

#include "oracle/formula/lanes.hpp"
#include "oracle/numbers/row_math.hpp"
#include "oracle/numbers/scrambled.hpp"

namespace ulpwise::engine {
namespace {

constexpr std::size_t most_expressions = 4;

// Those among whose elements it only picks, but for a sign. None if it computes.
std::span<const int> picked_operands(const Step& step) {
  const Node& node = *step.node;
  const std::span<const int> all = step.operands;
  if (node.is(Function::where)) return all.subspan(1);
  return node.is(Function::maximum) ? all : all.first(only_picks(node) ? 1 : 0);
}

bool is_comparison(const Node& node) { return node.is(Function::less) || node.is(Function::equal); }

class Switches {
 public:
  Switches(TileValues& values, const std::vector<Array>& reaches)
      : values_(values), box_(values.box), reaches_(reaches) {}

  Array of(int index) {
    std::map<int, Array>& found = values_.switches;
    if (const auto known = found.find(index); known != found.end()) return known->second;
    return found[index] = computed(index);
  }

 private:
  Array computed(int index) {
    const Step& step = values_.program[index];
    const std::span<const int> operands = picked_operands(step);
    if (operands.empty() || !reaches_[index] || values_.program.reads(index)) return {};
    for (const int used : operands) values_.of(used);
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
};

// Each rounding draws a part of its own, so two values have the same lanes only if they are one
// number. A pick that may switch draws that too. This holds through any number of stores.
Array have_same_lanes(const TileValues& values, TileErrors& errors, int left, int right) {
  const Program& program = values.program;
  const Box& box = values.box;
  const auto lanes_of = [&](int step) {
    return drawn(box, program.whole(), program[step].axes, values.value[step], errors.of(step),
                 program.seed());
  };
  const Array lanes = lanes_of(left);
  return box.map(spread_of(box, box.map(lanes, lanes_of(right), std::minus())),
                 spread_of(box, lanes), [](double apart, double spread) {
                   return apart < 0x1p-30 * spread && spread < infinity ? 1. : 0.;
                 });
}

}  // namespace

bool only_picks(const Node& node) {
  return node.kind == Kind::gather || node.kind == Kind::max || node.is(Function::maximum) ||
         node.is(Function::where) || node.is(Function::copy) || node.is(Function::negate);
}

void mark_copies(std::vector<Step>& steps) {
  for (Step& step : steps) {
    if (!is_comparison(*step.node)) continue;
    step.compares = true;
    for (int side : step.operands) {
      while (passes_value_on(*steps[side].node)) side = steps[side].operands[0];
      if (steps[side].node->is(Function::subtract)) steps[side].compares = true;
    }
  }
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
    if (!step.compares) continue;
    int few = step.operands[0], many = step.operands[1];
    if (all[many].picks.size() < all[few].picks.size()) std::swap(few, many);
    // Two gathers, as of neighbours in an order, are of different elements.
    const bool are_two =
        steps[few].node->kind == Kind::gather && steps[many].node->kind == Kind::gather;
    step.compares_copies =
        !are_two && all[few].picks.size() == 1 && all[many].picks.contains(*all[few].picks.begin());
  }
  for (auto step = steps.rbegin(); step != steps.rend(); ++step) {
    for (const int operand : step->compares_copies ? step->operands : std::vector<int>{})
      steps[operand].is_compared_copy = true;
    for (const int operand : picked_operands(*step))
      steps[operand].is_compared_copy |= step->is_compared_copy;
  }
}

Array switches_of(TileValues& values, int step, const std::vector<Array>& reaches) {
  return values.program[step].is_compared_copy ? Switches(values, reaches).of(step) : Array{};
}

Array certain_ties(TileValues& values, int index, TileErrors& errors) {
  const Step& step = values.program[index];
  if (!step.compares) return {};
  const Box& box = values.box;
  const std::vector<Array>& reaches = errors.reaches();
  const int left = step.operands[0], right = step.operands[1];
  const bool has_lanes = values.program.samples() && reaches[left] && reaches[right];
  if (!step.compares_copies && !has_lanes) return {};
  const Array ties = box.map(values.of(left), values.of(right), std::equal_to());
  Array certain;
  if (step.compares_copies) {
    certain = box.map(
        ties, box.plus(switches_of(values, left, reaches), switches_of(values, right, reaches)),
        [](double tie, double may_switch) { return may_switch == 0 ? tie : 0; });
  }
  if (!has_lanes) return certain;
  const Array open = box.times(box.map(ties, certain, std::minus()), reaches[left]);
  if (largest_magnitude(std::span(box.dense(open, ties.axes).data, box.size(ties.axes))) == 0)
    return certain;
  return box.plus(certain, box.times(ties, have_same_lanes(values, errors, left, right)));
}

}  // namespace ulpwise::engine
