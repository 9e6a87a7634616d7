// A constant that has another value; a factor, offset or bound that the formula lacks; a function
// that is another one, or a cheap approximation.
#include <numbers>

#include "oracle/diagnosis/edit.hpp"
#include "oracle/numbers/row_math.hpp"

namespace ulpwise::engine {
namespace {

constexpr double not_a_constant = 5;  // The prior cost of a number that the formula lacks.
// Fewer values of a function would fit an error of any shape.
constexpr std::size_t least_values_per_coefficient = 4;

constexpr double crudest = 1.0 / 8;  // A larger error is no approximation.

// What kernels write for minus infinity.
std::vector<double> sentinels() {
  return {-format_of(Type::fp32).max_finite, -1e30, -1e9, -1e6, -65504, -5e4, -1e4, -1e3};
}

bool feeds_reals(const FailedOutput& failed, int step) {
  return std::ranges::any_of(failed.readers(step), [&](int reader) {
    const Step& user = failed.program()[reader];
    return is_real(user) && !user.node->is(Function::off_by);
  });
}

// A count that is off by one, a factor twice or half, or some round number that was a default.
std::vector<double> usual_mistakes(double value, bool is_whole) {
  std::vector<double> others{2 * value, value / 2};
  if (is_whole) others.insert(others.end(), {value - 1, value + 1});
  for (int decades = -3; decades <= 3 && std::isnormal(value); ++decades)
    others.push_back(std::pow(10, std::round(std::log10(std::abs(value))) + decades));
  return others;
}

void add_for_constant(const FailedOutput& failed, Edits& edits, int step) {
  const Step& at = failed.program()[step];
  const double value = *failed.first().slice.value(step).data;
  const auto is_constant = [&](int reader) { return failed.program()[reader].node->constant; };
  if (!at.is_named && std::ranges::all_of(failed.readers(step), is_constant)) return;
  const std::string name = slug(at) + (at.is_named ? "" : "-constant");
  Edit edit{.cause = hides_keys(name) ? "window-edge" : "wrong-" + name,
            .story = fmt::format("{} is $, not {:.7g}", mention(at), value),
            .changes = {{step, parameter()}},
            .prior_cost = prior_cost_of(at),
            .unchanged = value};
  if (std::isinf(value)) {
    if (!feeds_reals(failed, step)) return;
    edit.starts = each_of(sentinels());
    edit.starts.insert(edit.starts.end(), {{-100}, {0}});
    edit.nature = Nature::range;
  } else if (!feeds_reals(failed, step)) {
    if (!at.is_named) return;
    edit.starts = each_of({value - 1, value + 1});
    edit.fit = Fit::whole;
  } else {
    edit.starts = each_of({value * (1 + 0x1p-12)});
    edit.fit = Fit::real;
    if (at.is_named)
      edits.emplace_back(edit).starts = each_of(usual_mistakes(value, at.node->whole));
  }
  if (at.is_named) return add_for_each_use(failed, edits, edit);
  edits.push_back(std::move(edit));
}

void add_for_variable(const FailedOutput& failed, Edits& edits, int step) {
  const Step& at = failed.program()[step];
  const Expression x = step_value(step), p = parameter();
  const auto add = [&](const std::string& cause, const char* what, const Expression& value,
                       const std::vector<double>& starts) -> Edit& {
    return add_edit(edits, cause, fmt::format("{} is {} $", mention(at), what), {step, value},
                    not_a_constant, Nature::plain, each_of(starts), Fit::real);
  };
  const std::string name = slug(at);
  add(name == "scaled-scores" ? "wrong-scale" : name + "-factor", "multiplied by", x * p,
      {1 + 0x1p-12});
  if (failed.program().reads(step)) {
    Edit& shift = add(name + "-offset", "shifted by", x + p, {1, -1});
    shift.fit = Fit::none;
    shift.prior_cost = 1;
  } else {
    add(name + "-offset", "shifted by", x + p, {0}).prior_cost += 1;
  }
  std::vector<double> values = failed.first().slice.elements_of(step);
  std::erase_if(values, [](double value) { return !std::isfinite(value); });
  const double most = largest_magnitude(values);
  if (!(most > 0)) return;
  const std::vector<double> bounds{0.8 * most, 0.4 * most, 0.1 * most};
  add(name + "-clamped", "limited in size to",
      chosen(is_equal(size_of(x), infinity), x, at_most(at_least(x, 0 - size_of(p)), size_of(p))),
      bounds);
  if (std::ranges::min(values) < 0)
    add(name + "-clamped", "limited from above to", at_most(x, p), bounds);
}

// A softmax gives the same whatever is subtracted, until an exponential leaves the range.
void add_for_maximum(const FailedOutput& failed, Edits& edits, int step) {
  const Step& at = failed.program()[step];
  const Expression x = step_value(step);
  // A start near zero looks like no maximum at all, which is the likelier.
  for (const bool is_far : {true, false}) {
    add_edit(edits, "finite-initial-" + slug(at), mention(at) + " starts from $, not from -inf",
             {step, at_least(x, parameter())}, is_far ? -unusual : 0, Nature::range,
             each_of(is_far ? sentinels() : std::vector{-100., 0.}));
  }
  // fma(score, c, -max * c) takes the rounded product from the exact one.
  add_edit(edits, "fma-residue",
           mention(at) + " is rounded and the scores are not, which overflows at this size",
           {step, x - Term{.verb = Verb::spacing, .operands = {x}, .type = Type::fp32}}, -2,
           Nature::range);
  const std::set<double> maxima = failed.some_values_of(step);
  const bool may_overflow =
      !maxima.empty() && *maxima.rbegin() > std::log(format_of(Type::fp32).max_finite);
  add_edit(edits, left_out(slug(at)),
           mention(at) + (may_overflow ? " is not subtracted"
                                       : " is not subtracted, or starts from 0 and not from -inf"),
           {step, 0}, 0, Nature::range);
}

// An approximation's error is a smooth function of its reduced argument: of the fraction of
// x log2 e for exp, of the mantissa for log, and of x itself, near zero, for those that level off.
struct ErrorShape {
  Expression reduced;  // To the range from -1 to 1.
  bool is_relative;
  std::size_t terms;
};

std::vector<ErrorShape> shapes_of(Function function, const Expression& x) {
  const auto fraction = [](const Expression& t) { return 2 * (t - floor_of(t)) - 1; };
  const Expression octaves = applied(Function::log2, {x}), power = x * std::numbers::log2e;
  switch (function) {
    case Function::exp:
      return {{fraction(power), true, 7},
              {fraction(power + 0.5), true, 7},
              {2 * applied(Function::exp, {size_of(x) / -4}) - 1, true, 7}};
    case Function::log: return {{fraction(octaves), false, 6}};
    case Function::rsqrt: return {{fraction(octaves / 2), true, 6}};
    case Function::sigmoid: return {{applied(Function::tanh, {x / 4}), false, 14}};
    case Function::tanh:
    case Function::erfc: return {{applied(Function::tanh, {x / 2}), false, 14}};
    case Function::sin:
    case Function::cos: return {{fraction(x / (2 * std::numbers::pi) + 0.5), false, 12}};
    default: return {};
  }
}

void add_approximations(const FailedOutput& failed, Edits& edits, int step) {
  const Step& at = failed.program()[step];
  const std::string name = name_of(at.node->function);
  const Expression y = step_value(step);
  for (const ErrorShape& shape : shapes_of(at.node->function, step_value(at.operands[0]))) {
    if (failed.some_values_of(step).size() < least_values_per_coefficient * shape.terms) return;
    const Expression error =
        at_most(at_least(Term{Verb::polynomial, {shape.reduced}}, -crudest), crudest);
    add_edit(edits, clause_of({Rewrite::Loss::inexact, Type::fp32, name}, {}),
             fmt::format(
                 "the {} in '{}' is inexact: it is approximated, or its argument is slightly wrong",
                 name, at.name),
             {step, shape.is_relative ? y * (1 + error) : y + error}, 0, Nature::approximation,
             {Parameters(shape.terms)}, Fit::real);
  }
}

void add_other_functions(const FailedOutput& failed, Edits& edits, int step) {
  const Step& at = failed.program()[step];
  const Function function = at.node->function;
  const Expression x = step_value(at.operands[0]), y = step_value(step);
  const auto add = [&](Function of, const std::string& cause, const char* words,
                       const Expression& value, const std::vector<double>& rates = {}) {
    if (of != function) return;
    add_edit(edits, cause,
             fmt::format("the {} in '{}' is computed {}", name_of(of), at.name, words),
             {step, value}, 1);
    if (rates.empty()) return;
    edits.back().starts = each_of(rates);
    edits.back().nature = Nature::range;
  };
  add(Function::exp, "wrong-base", "as exp2", applied(Function::exp2, {x}));
  add(Function::log, "wrong-base", "as log2", applied(Function::log2, {x}));
  add(Function::sin, "wrong-function", "as cos", applied(Function::cos, {x}));
  add(Function::cos, "wrong-function", "as sin", applied(Function::sin, {x}));
  add(Function::rsqrt, "wrong-function", "as sqrt", 1 / y);
  add(Function::rsqrt, "sqrt-missing", "as 1 / x", 1 / x);
  const auto in_fp32 = [](const Expression& value) { return rounded(value, Type::fp32); };
  add(Function::expm1, "cancellation", "as exp(x) - 1, which loses a small x",
      in_fp32(applied(Function::exp, {x})) - 1);
  add(Function::log1p, "cancellation", "as log(1 + x), which loses a small x",
      applied(Function::log, {in_fp32(1 + x)}));
  const Expression z = x * -std::numbers::sqrt2;
  add(Function::erfc, "gelu-form", "in GELU's tanh form",
      1 + applied(Function::tanh, {std::sqrt(2 / std::numbers::pi) * (z + 0.044715 * z * z * z)}));
  // A quotient of exponentials is NaN where they overflow. A sigmoid is also (1 + tanh(x / 2)) / 2.
  const auto overflowing = [&](const Expression& exponent) {
    return chosen(std::log(format_of(Type::fp32).max_finite) < exponent, not_a_number, y);
  };
  for (const Function of : {Function::tanh, Function::sigmoid}) {
    add(of, name_of(of) + std::string("-overflow"), "from exp($ x), which overflows",
        overflowing(parameter() * x), {1, -1, 2, -2});
    add(of, "tanh-overflow", "from the sinh and cosh of $ x, which overflow",
        overflowing(parameter() * size_of(x)), {of == Function::tanh ? 1 : 0.5});
  }
}

}  // namespace

void add_value_edits(const FailedOutput& failed, Edits& edits) {
  for (const int step : failed.steps()) {
    const Step& at = failed.program()[step];
    if (at.node->constant) {
      add_for_constant(failed, edits, step);
    } else if (at.node->kind == Kind::max) {
      add_for_maximum(failed, edits, step);
    } else if (at.is_named && (is_real(at) || feeds_reals(failed, step)) &&
               !at.node->is(Function::equal)) {
      add_for_variable(failed, edits, step);
    }
  }
  for (const int step : failed.computed_steps()) {
    const Node& node = *failed.program()[step].node;
    if (node.kind != Kind::elementwise || node.constant || !is_approximate(node.function)) continue;
    add_other_functions(failed, edits, step);
    add_approximations(failed, edits, step);
  }
}

}  // namespace ulpwise::engine
