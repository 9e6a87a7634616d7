#include <numeric>

#include "bringup/examiner.hpp"
#include "oracle/numbers/format.hpp"
#include "oracle/problem/text.hpp"

namespace ulpwise {
namespace {

bool same(double left, double right) {
  return std::isnan(left) ? std::isnan(right)
                          : left == right && std::signbit(left) == std::signbit(right);
}

// Every value, every tie and its neighbours, and what lies beyond the range.
Words edges_of(Type type) {
  const Format& format = format_of(type);
  Words edges{word_of(not_a_number), word_of(infinity), word_of(-infinity), word_of(3e38),
              word_of(-3e38)};
  for (std::uint32_t code = 0; code < 1U << format.bits(); ++code) {
    const double value = decode(type, code);
    if (!std::isfinite(value)) continue;
    const std::uint32_t tie = word_of(value + std::copysign(format.ulp(value) / 2, value));
    edges.insert(edges.end(), {word_of(value), tie - 1, tie, tie + 1});
  }
  return edges;
}

// The first conversion that is not `wanted`, in words; empty if there is none.
std::string first_mismatch(Type type, const Words& in, const Words& codes, Conversion conversion) {
  for (std::size_t i = 0; i < in.size(); ++i) {
    const double x = number_in(in[i]), got = decode(type, codes[i]),
                 wanted = round_to(type, x, conversion);
    // Libraries differ on whether an infinity saturates.
    if (same(got, wanted) || (std::isinf(x) && same(got, round_to(type, x)))) continue;
    return fmt::format("{:a} gives {}, not {}", x, got, wanted);
  }
  return "";
}

void examine_type(const Examiner& examiner, Type type, Probe widen, Probe narrow) {
  const std::string name(name_of(type));
  Words codes(1U << format_of(type).bits());
  std::iota(codes.begin(), codes.end(), 0);
  const Words wide = examiner.probe(widen, codes);
  const auto wrong = std::find_if(codes.begin(), codes.end(), [&](auto code) {
    return !same(number_in(wide[code]), decode(type, code));
  });
  examiner.observe(
      name + " to fp32", "every code exact",
      wrong == codes.end() ? fmt::format("{} codes exact", codes.size())
                           : fmt::format("code {:#x} gives {}", *wrong, number_in(wide[*wrong])),
      wrong == codes.end(), "Check the denormal mode, and widen() in device/numbers.hpp");

  const Words edges = edges_of(type), narrowed = examiner.probe(narrow, edges);
  const std::string plain = first_mismatch(type, edges, narrowed, {});
  const bool saturates = bytes_per_element(type) == 1 &&
                         first_mismatch(type, edges, narrowed, {.saturate = true}).empty();
  const std::string what = "fp32 to " + name, expected = "nearest even, with NaN kept";
  if (plain.empty() || saturates) {
    examiner.observe(what, expected,
                     fmt::format("{} ties and edges right; overflow {}", edges.size(),
                                 saturates ? "saturates" : "does not saturate"),
                     true, "");
  } else if (first_mismatch(type, edges, narrowed, {Rounding::toward_zero}).empty()) {
    examiner.deviate(what, expected, "it rounds toward zero: " + plain, "truncating-conversion");
  } else {
    examiner.observe(what, expected, plain, false,
                     "Check the rounding mode, and narrow() in device/numbers.hpp");
  }
}

}  // namespace

void examine_conversions(const Examiner& examiner) {
  examine_type(examiner, Type::fp16, Probe::widen_fp16, Probe::narrow_fp16);
  examine_type(examiner, Type::bf16, Probe::widen_bf16, Probe::narrow_bf16);
  if (examiner.fact(Fact::converts_fp8) == 0) {
    return examiner.skip("fp8 flavour", "OCP or FNUZ",
                         "this build has no fp8 instruction for the chip");
  }
  const double two = number_in(examiner.probe(Probe::widen_e4m3, {0x40})[0]);
  const bool ocp = two == 2;
  examiner.profile.fp8 = ocp ? "ocp" : "fnuz";
  examiner.observe("fp8 flavour", "OCP or FNUZ",
                   fmt::format("{}: e4m3 code 0x40 is {}",
                               ocp        ? "OCP"
                               : two == 1 ? "FNUZ"
                                          : "neither",
                               two),
                   ocp || two == 1, "Check kernels/tensors/native_fp8.hpp");
  examine_type(examiner, ocp ? Type::e4m3 : Type::e4m3fnuz, Probe::widen_e4m3, Probe::narrow_e4m3);
  examine_type(examiner, ocp ? Type::e5m2 : Type::e5m2fnuz, Probe::widen_e5m2, Probe::narrow_e5m2);
}

}  // namespace ulpwise
