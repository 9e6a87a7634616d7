#include "oracle/gpu/tile.hpp"
#include "oracle/problem/remote.hpp"

#include <numbers>

namespace ulpwise::gpu {

using engine::Kind;
using engine::Step;

// Each costs two passes.
constexpr double most_ranks = 4;

Term Tile::value(int step) {
  if (const auto known = values_.find(step); known != values_.end()) return known->second;
  const auto kept = whole_.kept.find(step);
  Term made = kept == whole_.kept.end() ? computed(step)
                                        : Term(part_of(box_, kept->second[0]), program_[step].axes);
  return values_[step] = std::move(made);
}

// Over whole axes.
Strided Tile::input(int index) {
  const Step& step = program_[index];
  if (!whole_.inputs.contains(index))
    whole_.inputs.emplace(index, uploaded(whole_.gpu, step.node->tensor.value()));
  const Tensor& tensor = whole_.inputs.at(index);
  Strided array{Remote::address_of(tensor), tensor.type()};
  for (std::size_t i = 0; i < step.along.size(); ++i)
    array.strides[step.along[i]] = tensor.strides()[i];
  return array;
}

// An index that is out of range gives NaN, which leaves the line to the CPU.
Term Tile::gathered(const Step& gather, Strided array, AxisSet axes) {
  Term offset;
  for (std::size_t i = 0; i < gather.along.size(); ++i) {
    const Term index = value(gather.operands[i + 1]);
    const auto extent = static_cast<double>(gather.node->along[i].extent());
    const auto stride = static_cast<double>(std::exchange(array.strides[gather.along[i]], 0));
    offset = offset + select((-1 < index) & (index < extent), index * stride, not_a_number);
    axes &= ~only(gather.along[i]);
  }
  return Term({.op = Op::gather, .operands = {offset}, .axes = axes, .array = std::move(array)});
}

Term Tile::gathered(const Step& gather, const Term& all) {
  if (all.is(0)) return all;
  launcher_.store({all});
  Strided whole = all->array;
  for (const int axis : gather.along) whole.start -= box_.first[axis] * whole.strides[axis];
  return gathered(gather, whole, all->axes);
}

// Terms that a product needs too are stored on the way.
Term Tile::sum_of(int index) {
  const int operand = program_[index].operands[0];
  std::vector<Wanted> wanted{{value(operand), Op::total}};
  for (int other = 0; other < program_.size() && wanted.size() == 1; ++other) {
    if (program_[other].node->kind == Kind::dot &&
        std::ranges::count(program_[other].operands, operand) > 0 &&
        program_[other].along == program_[index].along)
      wanted.insert(wanted.begin(), {value(operand)});
  }
  return launcher_.folded(wanted, program_[index].along[0]).front();
}

Term Tile::dot_of(int index) {
  const Step& step = program_[index];
  if (const engine::SoftmaxMean* softmax = program_.softmax_of(index)) value(softmax->sum);
  return launcher_.dot(
      {value(step.operands[0])}, {value(step.operands[1])}, step.along[0],
      has_own_floor(program_, index) && !step.gives_scores ? &peaks_[index] : nullptr);
}

// As write_order(), a rank at a time: the first of the largest that are left. A run with NaN gives
// NaN, which leaves the line to the CPU.
Term Tile::place_of_rank(const Step& order, const Term& rank) {
  using engine::Function;
  if (!rank->number || *rank->number >= most_ranks) throw Unfit("only the CPU sorts");
  const int axis = order.along[0];
  const Term keys = value(order.operands[0]), places = launcher_.positions(axis);
  auto& ranked = ranked_[order.operands[0]];
  while (static_cast<double>(ranked.size()) <= *rank->number) {
    Term is_left = 1;
    for (const Term& taken : ranked) is_left = is_left & (0 < abs(places - taken));
    const Term top = launcher_.folded(select(is_left, keys, -infinity), Op::largest_or_nan, axis);
    const Term first = launcher_.folded(
        select(is_left & applied(Function::equal, {keys, top}), places, infinity), Op::least, axis);
    ranked.push_back(select(first < infinity, first, not_a_number));
  }
  return ranked[static_cast<std::size_t>(*rank->number)];
}

Term Tile::computed(int index) {
  const Step& step = program_[index];
  const engine::Node& node = *step.node;
  if (passes_value_on(node)) return value(step.operands[0]);
  switch (node.kind) {
    case Kind::constant: return node.number;
    case Kind::pi: return std::numbers::pi;
    case Kind::position: return launcher_.positions(step.along[0]);
    case Kind::input: return {part_of(box_, input(index)), step.axes};
    case Kind::gather: {
      const int operand = step.operands[0];
      if (program_[operand].node->kind == Kind::order)
        return place_of_rank(program_[operand], value(step.operands[1]));
      if (!program_.reads(index)) return gathered(step, value(operand));
      Box direct = box_;
      for (const int axis : step.along) direct.first[axis] = 0;
      return gathered(step, part_of(direct, input(operand)), program_[operand].axes);
    }
    case Kind::elementwise: {
      std::vector<Term> operands;
      operands.reserve(step.operands.size());
      for (const int operand : step.operands) operands.push_back(value(operand));
      return applied(node.function, std::move(operands), node.type);
    }
    case Kind::sum: return sum_of(index);
    case Kind::max:
      return launcher_.folded(value(step.operands[0]),
                              keeps_nan(node) ? Op::largest_or_nan : Op::largest, step.along[0]);
    case Kind::dot: return dot_of(index);
    case Kind::scan:
      return launcher_.scanned(value(step.operands[0]), node.function, step.along[0]);
    default: throw std::logic_error("the GPU was given a step that it lacks");
  }
}

}  // namespace ulpwise::gpu
