// A function that is another one, or a cheap approximation.
#include <numbers>
#include <utility>

#include "oracle/diagnosis/edit.hpp"

namespace ulpwise::engine {
namespace {

using Unary = double (*)(double);

struct Alternative {
  Function function;
  const char* cause;
  const char* words;
  Unary value;
  bool is_about_range = false;
};

double in_fp32(double x) { return static_cast<float>(x); }
double logistic(double x) { return 1 / (1 + std::exp(-x)); }

double rsqrt_by_bits(double x, int newton_steps) {
  const auto half_exponent = std::bit_cast<std::uint32_t>(static_cast<float>(x)) >> 1U;
  double y = std::bit_cast<float>(0x5f3759dfU - half_exponent);
  for (int step = 0; step < newton_steps; ++step) y *= 1.5 - 0.5 * x * y * y;
  return y;
}

constexpr std::array alternatives{
    Alternative{Function::exp, "wrong-base", "exp2", [](double x) { return std::exp2(x); }},
    Alternative{Function::log, "wrong-base", "log2", [](double x) { return std::log2(x); }},
    Alternative{Function::log, "wrong-base", "log10", [](double x) { return std::log10(x); }},
    Alternative{Function::sin, "wrong-function", "cos", [](double x) { return std::cos(x); }},
    Alternative{Function::cos, "wrong-function", "sin", [](double x) { return std::sin(x); }},
    Alternative{Function::rsqrt, "wrong-function", "sqrt", [](double x) { return std::sqrt(x); }},
    Alternative{Function::rsqrt, "sqrt-missing", "1 / x", [](double x) { return 1 / x; }},
    Alternative{Function::rsqrt, "inexact-rsqrt", "a guess from the bits",
                [](double x) { return rsqrt_by_bits(x, 0); }},
    Alternative{Function::rsqrt, "inexact-rsqrt", "a guess and one Newton step",
                [](double x) { return rsqrt_by_bits(x, 1); }},
    Alternative{Function::rsqrt, "inexact-rsqrt", "a guess and two Newton steps",
                [](double x) { return rsqrt_by_bits(x, 2); }},
    Alternative{Function::tanh, "inexact-tanh", "clamp(x, -1, 1)",
                [](double x) { return std::clamp(x, -1.0, 1.0); }},
    Alternative{
        Function::tanh, "tanh-overflow", "(exp(2x) - 1) / (exp(2x) + 1), which overflows",
        [](double x) { return in_fp32(std::exp(2 * x)) < infinity ? std::tanh(x) : not_a_number; },
        true},
    Alternative{Function::sigmoid, "inexact-sigmoid", "clamp(x / 6 + 1 / 2, 0, 1)",
                [](double x) { return std::clamp(x / 6 + 0.5, 0.0, 1.0); }},
    Alternative{
        Function::sigmoid, "sigmoid-overflow", "exp(x) / (1 + exp(x)), which overflows",
        [](double x) { return in_fp32(std::exp(x)) < infinity ? logistic(x) : not_a_number; },
        true},
    Alternative{
        Function::sigmoid, "sigmoid-overflow", "something that is NaN where exp(-x) overflows",
        [](double x) { return in_fp32(std::exp(-x)) < infinity ? logistic(x) : not_a_number; },
        true},
    Alternative{Function::sigmoid, "tanh-overflow", "a tanh from sinh / cosh, which overflow",
                [](double x) {
                  return in_fp32(std::exp(std::abs(x) / 2)) < infinity ? logistic(x) : not_a_number;
                },
                true},
    Alternative{
        Function::tanh, "tanh-overflow", "(1 - exp(-2x)) / (1 + exp(-2x)), which overflows",
        [](double x) { return in_fp32(std::exp(-2 * x)) < infinity ? std::tanh(x) : not_a_number; },
        true},
    Alternative{Function::tanh, "tanh-overflow", "sinh / cosh, which overflow",
                [](double x) {
                  return in_fp32(std::exp(std::abs(x))) < infinity ? std::tanh(x) : not_a_number;
                },
                true},
    Alternative{Function::erfc, "gelu-form", "2 sigmoid(-1.702 sqrt(2) x)",
                [](double x) { return 2 * logistic(-1.702 * std::numbers::sqrt2 * x); }},
    Alternative{Function::erfc, "gelu-form", "in GELU's tanh form",
                [](double x) {
                  const double z = -std::numbers::sqrt2 * x;
                  return 2 *
                         logistic(2 * std::sqrt(2 / std::numbers::pi) * (z + 0.044715 * z * z * z));
                }},
};

// The sum of coefficients times Chebyshev polynomials, for u from -1 to 1.
double chebyshev(const Parameters& coefficients, double u) {
  double sum = 0, previous = u, current = 1;
  for (const double coefficient : coefficients) {
    sum += coefficient * current;
    previous = std::exchange(current, 2 * u * current - previous);
  }
  return sum;
}

// An approximation's error is a smooth function of its reduced argument: of the fraction of
// x log2 e for exp, of the mantissa for log, and of x itself, near zero, for those that level off.
struct ErrorShape {
  Function function;
  Unary reduced;  // To the range from -1 to 1.
  bool is_relative;
  int terms;
};

double above_floor(double t) { return 2 * (t - std::floor(t)) - 1; }
double squashed(double x) { return std::tanh(x / 4); }

constexpr std::array shapes{
    ErrorShape{Function::exp, [](double x) { return above_floor(x * std::numbers::log2e); }, true,
               7},
    ErrorShape{Function::exp, [](double x) { return above_floor(x * std::numbers::log2e + 0.5); },
               true, 7},
    ErrorShape{Function::exp, [](double x) { return 2 * std::exp(-std::abs(x) / 4) - 1; }, true, 7},
    ErrorShape{Function::log, [](double x) { return above_floor(std::log2(x)); }, false, 6},
    ErrorShape{Function::rsqrt, [](double x) { return above_floor(std::log2(x) / 2); }, true, 6},
    ErrorShape{Function::tanh, [](double x) { return squashed(2 * x); }, false, 14},
    ErrorShape{Function::sigmoid, squashed, false, 14},
    ErrorShape{Function::erfc, [](double x) { return squashed(2 * x); }, false, 14},
    ErrorShape{Function::sin,
               [](double x) { return above_floor(x / 2 * std::numbers::inv_pi + 0.5); }, false, 12},
    ErrorShape{Function::cos,
               [](double x) { return above_floor(x / 2 * std::numbers::inv_pi + 0.5); }, false, 12},
};

void add_log_of_exp(const Specimen& specimen, Edits& edits) {
  const Result& result = *specimen.first().result;
  for (const NarrowType& type :
       {NarrowType{Type::fp32, true}, {Type::fp16, specimen.has_type(Type::fp16)}}) {
    const auto through = [&format = format_of(type.type)](double y, double) {
      return std::log(format.round(std::exp(y)));
    };
    edits.push_back(
        {.cause = "probabilities-underflow",
         .story = fmt::format("'{}' is the logarithm of probabilities in {}, which underflow",
                              result.name, name_of(type.type)),
         .changes = {each_element(result.step, through)},
         .oddity = type.oddity(),
         .explains_specials = true});
  }
}

}  // namespace

void add_function_edits(const Specimen& specimen, Edits& edits) {
  const Piece& piece = specimen.first().piece;
  for (const int step : piece.plan().steps) {
    const Step& at = specimen.program()[step];
    if (at.node->kind != Kind::elementwise || at.node->constant) continue;
    const std::string name = name_of(at.node->function);
    const auto work = 4 * static_cast<double>(piece.box().size(at.axes));
    for (const Alternative& other : alternatives) {
      if (other.function != at.node->function) continue;
      edits.push_back(
          {.cause = other.cause,
           .story = fmt::format("the {} in '{}' is computed as {}", name, at.name, other.words),
           .changes = {{step,
                        [&other](const Site& site) {
                          return site.box().map(site.operand(0), other.value);
                        }}},
           .oddity = 1,
           .extra_work = work,
           .explains_specials = other.is_about_range});
    }
    if (at.node->is(Function::log) && specimen.first().result->axes != at.axes)
      add_log_of_exp(specimen, edits);
    for (const ErrorShape& shape : shapes) {
      if (shape.function != at.node->function) continue;
      const auto approximated = [&shape](const Site& site) {
        return site.box().map(site.operand(0), site.value, [&](double x, double y) {
          const double error = chebyshev(site.parameters, shape.reduced(x));
          return !std::isfinite(error) ? y : shape.is_relative ? y * (1 + error) : y + error;
        });
      };
      edits.push_back({.cause = "inexact-" + name,
                       .story = fmt::format("the {} in '{}' is an approximation", name, at.name),
                       .changes = {{step, approximated}},
                       .starts = {Parameters(shape.terms)},
                       .fit = Fit::real,
                       .extra_work = work,
                       .is_approximate = true});
    }
  }
}

}  // namespace ulpwise::engine
