#include "oracle/formula/masks.hpp"

namespace ulpwise::engine {
namespace {

struct Bounds {
  double low = -infinity, high = infinity;

  Truth truth() const {
    return low == 0 && high == 0 ? Truth::never
           : low > 0 || high < 0 ? Truth::always
                                 : Truth::unknown;
  }
};

Bounds bounds_of(TileValues& whole, int index, int axis, Range part) {
  const Step& step = whole.program[index];
  const Box& box = whole.box;
  if ((step.axes & only(axis)) == 0) {
    const Array all = box.dense(whole.of(index), step.axes);
    const std::span values(all.data, box.size(step.axes));
    if (values.empty() || std::isnan(total_of(values))) return {};
    const auto [low, high] = std::ranges::minmax(values);
    return {low, high};
  }
  if (step.node->kind == Kind::position && axis != box.picked_axis)
    return {static_cast<double>(box.first[axis] + part.first),
            static_cast<double>(box.first[axis] + part.end() - 1)};
  if (step.node->kind != Kind::elementwise) return {};
  const auto operand = [&](int which) {
    return bounds_of(whole, step.operands[which], axis, part);
  };
  const Function function = step.node->function;
  if (function == Function::where) {
    const Truth truth = operand(0).truth();
    if (truth != Truth::unknown) return operand(truth == Truth::always ? 1 : 2);
    const Bounds then = operand(1), otherwise = operand(2);
    return {std::min(then.low, otherwise.low), std::max(then.high, otherwise.high)};
  }
  if (function == Function::copy) return operand(0);
  const Bounds a = operand(0), b = step.operands.size() > 1 ? operand(1) : a;
  // An unknown operand may be NaN.
  if (!std::isfinite(a.low + a.high + b.low + b.high)) return {};
  switch (function) {
    case Function::negate: return {-a.high, -a.low};
    case Function::add: return {a.low + b.low, a.high + b.high};
    case Function::subtract: return {a.low - b.high, a.high - b.low};
    case Function::less: return {a.high < b.low ? 1. : 0., a.low < b.high ? 1. : 0.};
    default: return {};
  }
}

// What a step is wherever the mask is false.
enum class Masked { unknown, zero, minus_infinity };

Masked where_hidden(const Program& program, const Step& step, int visible,
                    const std::vector<Masked>& known) {
  using enum Masked;
  const Node& node = *step.node;
  if (node.kind == Kind::constant)
    return node.number == 0 ? zero : node.number == -infinity ? minus_infinity : unknown;
  if (node.kind != Kind::elementwise) return unknown;
  const auto operand = [&](int which) { return known[step.operands[which]]; };
  const auto is_constant = [&](int which) { return program[step.operands[which]].node->constant; };
  switch (node.function) {
    case Function::where:
      return step.operands[0] == visible || operand(1) == operand(2) ? operand(2) : unknown;
    case Function::erring_as:
      return operand(0) == operand(1) || is_constant(1) ? operand(0) : unknown;
    case Function::subtract: return operand(0) == minus_infinity ? minus_infinity : unknown;
    case Function::exp: return operand(0) == minus_infinity ? zero : unknown;
    case Function::multiply:
      return operand(0) == zero && (operand(1) == zero || is_constant(1)) ? zero : unknown;
    default: return passes_value_on(node) ? operand(0) : unknown;
  }
}

bool hides_all_terms(const Program& program, std::span<const int> steps, int axis, int visible) {
  std::vector<Masked> known(program.size(), Masked::unknown);
  for (const int index : steps) {
    const Step& step = program[index];
    known[index] = where_hidden(program, step, visible, known);
    if ((program.used_up(index) & only(axis)) == 0) continue;
    const Masked neutral = step.node->kind == Kind::max ? Masked::minus_infinity : Masked::zero;
    if (known[step.operands[0]] != neutral ||
        (!step.node->skips_zero_weights && known[step.operands.back()] != neutral))
      return false;
  }
  return true;
}

}  // namespace

Truth truth_of(const Box& box, const Array& condition) {
  const Array all = box.dense(condition, box.layout_of(condition));
  const std::span values(all.data, box.size(all.axes));
  if (values.empty()) return Truth::unknown;
  const bool holds = values[0] != 0;
  for (std::size_t first = 0; first < values.size(); first += 512) {
    const auto some = values.subspan(first, std::min<std::size_t>(512, values.size() - first));
    if (folded(some, Fold::nonzeros) != (holds ? static_cast<double>(some.size()) : 0))
      return Truth::unknown;
  }
  return holds ? Truth::always : Truth::never;
}

Truth truth_over(TileValues& whole, int condition, int axis, Range part) {
  return bounds_of(whole, condition, axis, part).truth();
}

LongAxis long_axis_of(const Program& program, std::span<const int> steps, AxisSet of_results) {
  AxisSet summed = 0, needed_whole = of_results;
  for (const int step : steps) {
    const Kind kind = program[step].node->kind;
    (kind == Kind::sum || kind == Kind::max || kind == Kind::dot ? summed : needed_whole) |=
        program.used_up(step);
  }
  LongAxis longest;
  for (const int axis : order_of(summed & ~needed_whole)) {
    for (auto step = steps.rbegin(); step != steps.rend(); ++step) {
      if (!program[*step].node->is(Function::where)) continue;
      const int visible = program[*step].operands[0];
      if (program[visible].is_exact && (program[visible].axes & only(axis)) != 0 &&
          hides_all_terms(program, steps, axis, visible))
        return {axis, visible};
    }
    if (longest.axis < 0 || program.whole().count[axis] > program.whole().count[longest.axis])
      longest.axis = axis;
  }
  return longest;
}

Box trimmed(const Program& program, const Box& tile, const Plan& plan) {
  const Box box = plan.windows.narrowed(program, tile);
  const LongAxis along = plan.along;
  if (along.visible < 0) return box;
  TileValues values(program, box, Numbers::fp64);
  Range left{0, box.count[along.axis]};
  const auto is_hidden = [&](Range part) {
    return part.count < left.count &&
           truth_over(values, along.visible, along.axis, part) == Truth::never;
  };
  for (auto step = static_cast<std::int64_t>(std::bit_floor<std::uint64_t>(left.count)); step > 0;
       step /= 2) {
    if (is_hidden({left.end() - step, step})) left.count -= step;
    if (is_hidden({left.first, step})) left = Range::between(left.first + step, left.end());
  }
  return box.slice(along.axis, left);
}

}  // namespace ulpwise::engine
