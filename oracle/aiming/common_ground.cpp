#include "oracle/aiming/aiming.hpp"
#include "oracle/aiming/all_values.hpp"

namespace ulpwise::engine {
namespace {

// A further factor, taken before the sum and not after it, then stays within fp32.
constexpr double roomy = 0x1p100;
// From here on a score's own rounding is over a half. The usual exp2(s c - m c) keeps that
// rounding where it is fused, and soon overflows.
constexpr double largest_score = 0x1p23;

class Ground {
 public:
  Ground(const Formula& formula, const Contract& contract) : values_(formula, contract) {}

  bool is_common() {
    bool reads_nan = false, has_huge_maximum = false;
    for (const Spot spot : values_.spots()) {
      const Node& node = values_.node(spot);
      if (node.kind == Kind::input) reads_non_finite_ = reads_non_finite_ || has_non_finite(spot);
      if (node.kind == Kind::input) reads_nan = reads_nan || has_nan(spot);
      if (node.kind == Kind::max)
        has_huge_maximum = has_huge_maximum || passes(spot, largest_score);
      if ((has_huge_maximum && node.is(Function::exp)) || is_disputed(spot)) return false;
    }
    // 0 / 0 has no right answer, and for 0 times infinity a kernel may give the limit.
    return reads_nan ||
           std::ranges::none_of(values_.outputs(), [&](Spot output) { return has_nan(output); });
  }

 private:
  bool has(Spot spot, const auto& test) { return std::ranges::any_of(values_.of(spot), test); }
  bool has_nan(Spot spot) {
    return has(spot, [](double x) { return std::isnan(x); });
  }
  bool has_non_finite(Spot spot) {
    return has(spot, [](double x) { return !std::isfinite(x); });
  }
  bool passes(Spot spot, double size) {
    return has(spot, [=](double x) { return std::isfinite(x) && std::abs(x) > size; });
  }

  // A tree multiplies runs of factors, which may leave the range though no running product does.
  bool has_wild_part(Spot scan) {
    const std::vector<double> factors = values_.of(values_.operand(scan, 0));
    const int axis = values_.step(scan).along[0];
    const std::int64_t stride = values_.strides(values_.operand(scan, 0))[axis],
                       length = values_.box(scan).count[axis];
    // The greatest and the least product of a run that ends at each element.
    std::vector<double> most(factors.size()), least(factors.size());
    for (std::int64_t i = 0; stride != 0 && i < std::ssize(factors); ++i) {
      const bool is_first = i / stride % length == 0;
      const double size = std::isfinite(factors[i]) && factors[i] != 0 ? std::abs(factors[i]) : 1;
      most[i] = size * (is_first ? 1 : std::max(most[i - stride], 1.0));
      least[i] = size * (is_first ? 1 : std::min(least[i - stride], 1.0));
      if (most[i] > roomy || least[i] < 1 / roomy) return true;
    }
    return false;
  }

  bool is_disputed(Spot spot) {
    const Node& node = values_.node(spot);
    const auto operand = [&](int which) { return values_.operand(spot, which); };
    // One kernel multiplies a NaN by the zeros of a mask, and another skips them.
    if (node.kind == Kind::dot) return passes(spot, roomy) || has_non_finite(spot);
    if (node.kind == Kind::sum) return passes(spot, roomy);
    if (node.kind == Kind::scan) return node.function == Function::multiply && has_wild_part(spot);
    // A top-k marks what it has taken with an infinity, with which an input's would tie.
    if (node.kind == Kind::gather && values_.node(operand(0)).kind == Kind::order) {
      const Spot order = operand(0), keys = values_.operand(order, 0);
      const std::int64_t length = values_.box(order).count[values_.step(order).along[0]];
      return reads_non_finite_ && values_.size(spot) * length > values_.size(order) &&
             (has_non_finite(keys) || passes(keys, roomy));
    }
    // Neither a NaN's place in an order is agreed, nor what it or an infinity rounds to.
    if (node.kind == Kind::order) return has_nan(operand(0));
    if (node.is(Function::less)) return has_nan(operand(0)) || has_nan(operand(1));
    if (quantises(node) || node.is(Function::floor) || node.is(Function::code))
      return has_non_finite(operand(0));
    if (node.is(Function::hold)) return passes(spot, format_of(node.type).max_finite);
    return (node.is(Function::multiply) || node.is(Function::divide)) && scales_own_mean(spot);
  }

  // A row of one is its own mean. The budgets allow for x s - m s only where many x share m.
  // A trace has other differences that are all zeros, but they are only squared, or are in fp64.
  bool scales_own_mean(Spot product) {
    std::array sides{values_.operand(product, 0), values_.operand(product, 1)};
    for (Spot& side : sides) {
      while (passes_value_on(values_.node(side))) side = values_.operand(side, 0);
    }
    return sides[0] != sides[1] && std::ranges::any_of(sides, [&](Spot side) {
             const Node& node = values_.node(side);
             if (!node.is(Function::subtract) || node.whole || node.compute == Type::fp64 ||
                 passes(side, 0))
               return false;
             const Spot x = values_.operand(side, 0), mean = values_.operand(side, 1);
             return values_.size(x) == values_.size(mean) && passes(x, 0);
           });
  }

  AllValues values_;
  bool reads_non_finite_ = false;
};

}  // namespace
}  // namespace ulpwise::engine

namespace ulpwise {

bool is_common_ground(const Formula& formula, const Contract& contract) {
  try {
    return engine::Ground(formula, contract).is_common();
  } catch (const engine::AllValues::TooLarge&) {
    return true;
  }
}

}  // namespace ulpwise
