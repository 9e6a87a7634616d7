#include <array>

#include "bringup/examiner.hpp"
#include "cases/inputs/site.hpp"
#include "oracle/numbers/format.hpp"
#include "oracle/problem/text.hpp"

namespace ulpwise {
namespace {

constexpr std::int64_t samples = 1 << 20;

struct Function {
  const char* name;
  Probe probe;
  double (*exact)(double);
  double (*argument)(double fraction);  // Spreads [0, 1) over its range.
  double least_size;                    // Errors count in ulps of at least this.
  double limit;
};

// The limits are the vendors' documented ones, plus half an ulp where they count from the rounded
// result. log2's is absolute near 1, and tanh's is 2^-11.
constexpr std::array<Function, 4> functions{{
    {"exp2", Probe::exp2, [](double x) { return std::exp2(x); },
     [](double f) { return 125 * std::pow(2 * f - 1, 5); }, 0, 2.5},
    {"log2", Probe::log2, [](double x) { return std::log2(x); },
     [](double f) { return std::exp2(120 * std::pow(2 * f - 1, 5)); }, 1, 2.5},
    {"reciprocal", Probe::reciprocal, [](double x) { return 1 / x; },
     [](double f) { return std::exp2(240 * f - 120); }, 0, 1.5},
    {"tanh", Probe::tanh, [](double x) { return std::tanh(x); },
     [](double f) { return 20 * std::pow(2 * f - 1, 3); }, 0, 8192},
}};

void examine_function(const Examiner& examiner, const Function& function) {
  Words in(samples);
  for (InputSite site; site.column < samples; ++site.column)
    in[site.column] = word_of(function.argument(random_fraction(site)));
  const Words out = examiner.probe(function.probe, in, 1 << 14);
  double worst = 0, worst_at = 0;
  for (std::size_t i = 0; i < in.size(); ++i) {
    const double x = number_in(in[i]), exact = function.exact(x);
    const double error = std::abs(number_in(out[i]) - exact) /
                         format_of(Type::fp32).ulp(std::max(std::abs(exact), function.least_size));
    if (error <= worst) continue;
    worst = std::isfinite(error) ? error : 0x1p64;
    worst_at = x;
  }
  examiner.profile.worst_ulps[function.name] = worst;
  const std::string expected = fmt::format("at most {} ulps", function.limit);
  const std::string seen =
      fmt::format("{:.4g} ulps at {:a}, the worst of 2^20 inputs", worst, worst_at);
  if (worst > function.limit)
    return examiner.deviate(function.name, expected, seen, std::string("poor-") + function.name);
  examiner.observe(function.name, expected, seen, true, "");
}

void examine_fma(const Examiner& examiner) {
  // The addend cancels the rounded product, so only a fused operation leaves anything.
  Words in;
  for (InputSite site; site.row < 256; ++site.row) {
    const auto a = static_cast<float>(1 + random_fraction(site)),
               b = static_cast<float>(random_normal(site));
    in.insert(in.end(), {word_of(a), word_of(b), word_of(site.row % 2 == 0 ? -(a * b) : a)});
  }
  const Words out = examiner.probe(Probe::fma, in, 3);
  std::int64_t wrong = 0;
  for (std::size_t i = 0; i < in.size(); i += 3) {
    const auto operand = [&](int which) { return std::bit_cast<float>(in[i + which]); };
    wrong += number_in(out[i]) == std::fma(operand(0), operand(1), operand(2)) ? 0 : 1;
  }
  examiner.observe(
      "FMA", "one rounding to nearest even", fmt::format("{} of {} wrong", wrong, in.size() / 3),
      wrong == 0, "Check the rounding mode, and that fmaf is not split into a multiply and an add");

  const Words small = examiner.probe(
      Probe::fma, {word_of(0x1p-140), word_of(0x1p30), 0, word_of(0x1p-100), word_of(0x1p-40), 0},
      3);
  const bool inputs = number_in(small[0]) == 0x1p-110, results = number_in(small[3]) == 0x1p-140;
  const std::string seen = fmt::format("inputs {}, results {}", inputs ? "kept" : "flushed",
                                       results ? "kept" : "flushed");
  if (!inputs || !results)
    return examiner.deviate("fp32 subnormals", "kept", seen, "flush-subnormals");
  examiner.observe("fp32 subnormals", "kept", seen, true, "");
}

}  // namespace

void examine_arithmetic(const Examiner& examiner) {
  examine_fma(examiner);
  for (const Function& function : functions) examine_function(examiner, function);
}

}  // namespace ulpwise
