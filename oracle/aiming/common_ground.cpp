#include "oracle/aiming/aiming.hpp"
#include "oracle/aiming/all_values.hpp"

namespace ulpwise {
namespace {

// Products of up to three factors in another order then stay within fp32, above and below.
constexpr double roomy = 0x1p100;
// From here on a score's own rounding is over a half. The usual exp2(s c - m c) keeps that
// rounding where it is fused, and soon overflows.
constexpr double largest_score = 0x1p23;

bool any(const std::vector<double>& values, bool (*test)(double)) {
  return std::ranges::any_of(values, test);
}

bool is_not_finite(double x) { return !std::isfinite(x); }
bool is_nan(double x) { return std::isnan(x); }

}  // namespace

bool is_common_ground(const Formula& formula) {
  using engine::Function, engine::Kind;
  try {
    engine::AllValues values(formula);
    bool reads_non_finite = false, has_huge_maximum = false;
    for (const engine::Spot spot : values.spots()) {
      const engine::Node& node = values.node(spot);
      if (node.kind == Kind::input) reads_non_finite |= any(values.of(spot), is_not_finite);
      if (node.kind == Kind::dot || node.kind == Kind::sum) {
        if (any(values.of(spot), [](double x) { return std::abs(x) > roomy && std::isfinite(x); }))
          return false;
      }
      // One kernel multiplies it by the zeros of a mask, and another skips them.
      if (node.kind == Kind::dot && any(values.of(spot), is_not_finite)) return false;
      // Neither a NaN's place in an order is agreed, nor what it or an infinity rounds to.
      const bool rounds =
          engine::quantises(node) || node.is(Function::floor) || node.is(Function::code);
      const bool chooses = node.kind == Kind::order || node.is(Function::less);
      for (int i = 0; (rounds || chooses) && i < std::ssize(node.operands); ++i) {
        if (any(values.of(values.operand(spot, i)), rounds ? is_not_finite : is_nan)) return false;
      }
      if (node.kind == Kind::max) {
        has_huge_maximum |= any(values.of(spot), [](double x) {
          return std::abs(x) > largest_score && std::isfinite(x);
        });
      }
      if (has_huge_maximum && node.is(Function::exp)) return false;
    }
    // 0 / 0 has no right answer.
    return reads_non_finite || std::ranges::none_of(values.outputs(), [&](engine::Spot output) {
             return any(values.of(output), is_nan);
           });
  } catch (const engine::AllValues::TooLarge&) {
    return true;
  }
}

}  // namespace ulpwise
