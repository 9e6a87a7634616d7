// What each step of a program is to the steps around it.
#include "oracle/formula/algebra.hpp"
#include "oracle/formula/convolutions.hpp"
#include "oracle/formula/copies.hpp"

namespace ulpwise::engine {
namespace {

using Readers = std::vector<std::vector<int>>;

bool is_exact(const Program& program, const Step& step) {
  const Node& node = *step.node;
  const Format compute = program.arithmetic_of(step).compute;
  if (!step.is_pure || node.kind == Kind::stored) return false;
  if (node.kind == Kind::constant) return node.whole || compute.round(node.number) == node.number;
  if (node.kind == Kind::input) return node.whole || format_of(node.type).bits() <= compute.bits();
  if (!std::ranges::all_of(step.operands, [&](int operand) { return program[operand].is_exact; }))
    return false;
  // A kernel scales the sum of a quantised block, and not its elements.
  const std::optional<Type> type = storage_type(node);
  const bool is_quantised = (node.is(Function::multiply) || node.is(Function::subtract)) && type &&
                            bytes_per_element(*type) == 1;
  return node.whole || is_quantised || node.kind == Kind::gather || node.is(Function::copy) ||
         node.is(Function::where) || node.is(Function::less) || node.is(Function::equal);
}

bool is_plain_sum(const Node& node) { return node.kind == Kind::sum || node.kind == Kind::scatter; }

// Follows a product, or a value that is stored, through its scales, and notes what is then added.
// A plain sum starts only from what is added to it at once, and so never from a mean's eps.
void add_epilogue(const Program& program, const Readers& readers, int index, Step& dot) {
  while (!readers[index].empty()) {
    const Step& next = program[readers[index].front()];
    // A convolution may store its sum before the bias, or start from that.
    if (next.node->is(Function::hold) && !dot.node->in_parts && !is_plain_sum(*dot.node) &&
        dot.addends.empty()) {
      index = readers[index].front();
      continue;
    }
    const bool scales =
        next.node->is(Function::multiply) && dot.addends.empty() && !is_plain_sum(*dot.node);
    if (!scales && !next.node->is(Function::add)) return;
    const int other = next.operands[next.operands[0] == index ? 1 : 0];
    if (!program[other].is_pure || next.axes != dot.axes) return;
    (scales ? dot.scales : dot.addends).push_back(other);
    index = readers[index].front();
  }
}

std::optional<SoftmaxMean> softmax_ending_in(const Program& program, const Readers& readers,
                                             int mean) {
  const auto is = [&](int step, Function function) { return program[step].node->is(function); };
  const auto first = [&](int step) { return program[step].operands[0]; };
  if (!is(mean, Function::divide) || !program[first(mean)].node->skips_zero_weights)
    return std::nullopt;
  SoftmaxMean found{.total = program[mean].operands[1], .dot = first(mean), .mean = mean};
  found.axis = program[found.dot].along[0];
  found.sum = is(found.total, Function::add) ? first(found.total) : found.total;
  if (program[found.sum].node->kind != Kind::sum || program[found.sum].along[0] != found.axis)
    return std::nullopt;
  found.weights = found.exponential = first(found.sum);
  const int weighing = first(found.dot);
  if (weighing != found.weights) {
    if (!is(weighing, Function::where) || program[weighing].operands[1] != found.weights)
      return std::nullopt;
    found.keep = first(weighing);
  }
  while (is(found.exponential, Function::hold) ||
         (is(found.exponential, Function::multiply) &&
          program[program[found.exponential].operands[1]].node->constant))
    found.exponential = first(found.exponential);
  if (!is(found.exponential, Function::exp) ||
      program[weighing].axes != program[found.weights].axes)
    return std::nullopt;
  found.exponent = first(found.exponential);

  // Nothing else may need the errors that the rule takes over.
  for (const int reader : readers[found.total]) {
    if (is(reader, Function::log) && found.logarithm < 0) {
      found.logarithm = reader;
    } else if (reader != mean && !is(reader, Function::equal)) {
      return std::nullopt;
    }
  }
  const bool is_private =
      readers[found.exponential].size() == (found.exponential == found.weights ? 2 : 1) &&
      readers[found.weights].size() == 2 && readers[found.dot].size() == 1;
  return is_private ? std::optional(found) : std::nullopt;
}

}  // namespace

void Program::add_roles() {
  Readers readers(size());
  for (int index = 0; index < size(); ++index) {
    Step& step = steps_[index];
    const Node& node = *step.node;
    const bool is_elementwise = node.kind == Kind::elementwise;
    step.is_pure = used_up(index) == 0 || node.kind == Kind::gather;
    step.is_coarse =
        node.is(Function::hold) ||
        (arithmetic_.hardware_tanh && (node.is(Function::tanh) || node.is(Function::sigmoid)));
    step.follows_coarse = step.is_coarse;
    for (std::size_t i = 0; i < step.operands.size(); ++i) {
      Step& operand = steps_[step.operands[i]];
      readers[step.operands[i]].push_back(index);
      step.is_pure = step.is_pure && operand.is_pure && used_up(index) == 0;
      if (!is_catalogued_ && may_move_scale(node, i)) operand.takes_scale = true;
    }
    step.is_exact = is_exact(*this, step);
    for (const int operand : erring_into(index))
      step.follows_coarse =
          step.follows_coarse || (is_elementwise && steps_[operand].follows_coarse);
  }
  for (int index = 0; index < size(); ++index) {
    if (const Node& node = *steps_[index].node;
        node.in_parts || node.is(Function::hold) || is_convolution(node) ||
        (is_plain_sum(node) && !is_catalogued_ && !node.is_catalogued))
      add_epilogue(*this, readers, index, steps_[index]);
    if (!is_catalogued_ && !steps_[index].node->is_catalogued) continue;
    const std::optional<SoftmaxMean> softmax = softmax_ending_in(*this, readers, index);
    if (!softmax) continue;
    for (const int step :
         {softmax->exponential, softmax->sum, softmax->dot, softmax->mean, softmax->logarithm}) {
      if (step >= 0) steps_[step].softmax = static_cast<int>(softmaxes_.size());
    }
    for (const int step : cone(softmax->exponent)) {
      if ((steps_[step].axes & steps_[softmax->exponent].axes) == steps_[softmax->exponent].axes)
        steps_[step].gives_scores = true;
    }
    int shifted = softmax->exponent;
    while (steps_[shifted].node->is(Function::off_by)) shifted = steps_[shifted].operands[0];
    if (steps_[shifted].node->is(Function::subtract)) {
      Step& shift = steps_[steps_[shifted].operands[1]];
      shift.is_shift = (shift.axes & only(softmax->axis)) == 0;
    }
    softmaxes_.push_back(*softmax);
  }
  mark_copies(steps_);
  for (int index = size(); index-- > 0;) {
    const Step& step = steps_[index];
    if (step.takes_scale && &unscaled(*step.node) != step.node.get()) {
      for (const int operand : step.operands) steps_[operand].takes_scale = true;
    }
    for (const int operand : erring_into(index))
      steps_[operand].leads_to_dot |=
          step.leads_to_dot || (step.node->kind == Kind::dot && step.softmax < 0);
  }
}

}  // namespace ulpwise::engine
