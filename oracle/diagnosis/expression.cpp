#include "oracle/diagnosis/expression.hpp"

#include <utility>

#include "oracle/diagnosis/tiled_sums.hpp"

namespace ulpwise::engine {
namespace {

// For u from -1 to 1.
double chebyshev(const Parameters& coefficients, double u) {
  double sum = 0, previous = u, current = 1;
  for (const double coefficient : coefficients) {
    sum += coefficient * current;
    previous = std::exchange(current, 2 * u * current - previous);
  }
  return std::isfinite(sum) ? sum : 0;
}

Array read_within(const Box& box, const Tensor& tensor, const Array& offsets) {
  double lowest = 0, highest = 0;
  for (int i = 0; i < tensor.rank(); ++i) {
    const auto reach = static_cast<double>((tensor.shape()[i] - 1) * tensor.strides()[i]);
    (reach < 0 ? lowest : highest) += reach;
  }
  return loaded_at(box, tensor, box.map(offsets, [&](double at) {
    return at > lowest ? std::min(at, highest) : lowest;
  }));
}

class Interpreter {
 public:
  Interpreter(const TileValues& values, const Parameters& parameters)
      : values_(values), box_(values.box), parameters_(parameters) {}

  Array of(const Expression& expression) {
    const Term* term = expression.operator->();
    if (const auto known = known_.find(term); known != known_.end()) return known->second;
    std::vector<Array> operands;
    operands.reserve(term->operands.size());
    for (const Expression& operand : term->operands) operands.push_back(of(operand));
    return known_[term] = computed(*term, operands);
  }

 private:
  Array function_of(const Term& term, const std::vector<Array>& operands) const {
    AxisSet axes = 0;
    for (const Array& operand : operands) axes |= operand.axes;
    Array result = box_.make(axes);
    Runnable dense(box_, axes);
    Runs runs{};
    for (std::size_t i = 0; i < runs.size(); ++i)
      runs[i] = i < operands.size() ? dense.of(operands[i]) : runs[0];
    compute({term.function, term.type, box_.size(axes), runs, result.data});
    return result;
  }

  Array computed(const Term& term, const std::vector<Array>& x) const {
    if (term.step >= 0 && !values_.value[term.step])
      throw BadInput("the slice lacks a step that the edit needs");
    const Format& format = format_of(term.type);
    switch (term.verb) {
      case Verb::number: return scalar(term.number);
      case Verb::parameter: return scalar(parameters_.at(static_cast<std::size_t>(term.number)));
      case Verb::step: return values_.value[term.step];
      case Verb::position: return box_.positions(term.axis);
      case Verb::function: return function_of(term, x);
      case Verb::truncated:
        return box_.map(x[0], [&](double y) { return format.round(y, {Rounding::toward_zero}); });
      case Verb::spacing: return box_.map(x[0], [&](double y) { return format.ulp(y); });
      case Verb::read: return read_within(box_, term.tensor.value(), x[0]);
      case Verb::dot: return box_.dot(x[0], x[1], term.axis);
      case Verb::polynomial:
        return box_.map(x[0], [&](double u) { return chebyshev(parameters_, u); });
      case Verb::padding:
      case Verb::overrun: return past_the_end(values_, term, std::llround(*x[0].data));
      default:
        return term.verb < Verb::accumulated ? over_tiles(box_, term, x[0], *x[1].data)
                                             : summed_in_parts(values_, term, *x[0].data);
    }
  }

  const TileValues& values_;
  const Box& box_;
  const Parameters& parameters_;
  std::map<const Term*, Array> known_;
};

}  // namespace

Expression::Expression(double number) : Expression(Term{.number = number}) {}
Expression::Expression(Term term) : term_(std::make_shared<const Term>(std::move(term))) {}

Expression applied(Function function, std::vector<Expression> operands, Type type) {
  return Term{
      .verb = Verb::function, .operands = std::move(operands), .function = function, .type = type};
}

using Operand = const Expression&;
Expression operator+(Operand x, Operand y) { return applied(Function::add, {x, y}); }
Expression operator-(Operand x, Operand y) { return applied(Function::subtract, {x, y}); }
Expression operator*(Operand x, Operand y) { return applied(Function::multiply, {x, y}); }
Expression operator/(Operand x, Operand y) { return applied(Function::divide, {x, y}); }
Expression operator<(Operand x, Operand y) { return applied(Function::less, {x, y}); }
Expression is_equal(Operand x, Operand y) { return applied(Function::equal, {x, y}); }
Expression chosen(Operand condition, Operand then, Operand otherwise) {
  return applied(Function::where, {condition, then, otherwise});
}
Expression at_least(Operand x, Operand bound) { return applied(Function::maximum, {x, bound}); }
Expression at_most(Operand x, Operand bound) { return chosen(bound < x, bound, x); }
Expression size_of(Operand x) { return at_least(x, applied(Function::negate, {x})); }
Expression floor_of(Operand x) { return applied(Function::floor, {x}); }
Expression modulo(Operand x, Operand period) { return x - period * floor_of(x / period); }
Expression rounded(Operand x, Type type) { return applied(Function::round, {x}, type); }
Expression by_tile(Verb verb, Operand weights, int axis, Operand length) {
  return Term{.verb = verb, .operands = {weights, length}, .axis = axis};
}

Stored::Stored(const Program& program, int reading)
    : step(reading),
      named(&program[program[step].node->tensor ? step : program[step].operands[0]]),
      axes(named->node->along),
      tensor(named->node->tensor.value()) {
  const Step& at = program[step];
  for (const Axis& axis : axes) {
    const auto gathered = std::ranges::find(at.along, Access::id(axis));
    indices.push_back(&at == named || gathered == at.along.end()
                          ? place_along(Access::id(axis))
                          : step_value(at.operands[gathered - at.along.begin() + 1]));
  }
}

Stored::Stored(const Program& program, int computed, std::vector<Axis> order, Tensor values)
    : step(computed), named(&program[step]), axes(std::move(order)), tensor(std::move(values)) {
  for (const Axis& axis : axes) indices.push_back(place_along(Access::id(axis)));
}

Expression Stored::offsets(const std::vector<Expression>& at) const {
  Expression offset = 0;
  for (std::size_t i = 0; i < at.size(); ++i) {
    if (axes[i].extent() > 1) offset = offset + at[i] * static_cast<double>(tensor.strides()[i]);
  }
  return offset;
}

Expression Stored::read(Operand offset) const {
  return Term{.verb = Verb::read, .operands = {offset}, .tensor = tensor};
}

Expression Stored::read(std::size_t which, Operand index) const {
  std::vector<Expression> at = indices;
  at[which] = index;
  return read(offsets(at));
}

Array evaluated(Operand expression, const TileValues& values, const Parameters& parameters) {
  return Interpreter(values, parameters).of(expression);
}

}  // namespace ulpwise::engine
