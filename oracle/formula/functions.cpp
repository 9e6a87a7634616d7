#include "device/vectorised.hpp"
#include "oracle/formula/all_rules.hpp"
#include "oracle/formula/floor_rules.hpp"
#include "oracle/numbers/row_math.hpp"

namespace ulpwise::engine {
namespace {

using rules::Each;
using rules::Point;
using rules::Rounds;

template <typename Use>
void with_rule(const ElementwiseCall& call, Use use) {
  rules::with_rule(call.function, call.type, format_of(call.type), use);
}

// The body is a function of its own because OpenMP would keep a loop's local structs in memory.
template <typename Body>
void in_lanes(std::int64_t count, Body body) {
#pragma omp simd
  for (std::int64_t i = 0; i < count; ++i) body(i);
}

struct Three {
  explicit Three(const Runs& runs) : a(runs[0]), b(runs[1]), c(runs[2]) {}
  Each at(std::int64_t i) const { return {a[i], b[i], c[i]}; }
  Point with(double y, std::int64_t i) const { return {a[i], b[i], c[i], y}; }

  const double *a, *b, *c;
};

bool any_positive(const double* run, std::int64_t count) {
  if (count > 0 && run[0] > 0) return true;
  double most = 0;
#pragma omp simd reduction(max : most) simdlen(16)
  for (std::int64_t i = 0; i < count; ++i) most = run[i] > most ? run[i] : most;
  return most > 0;
}

double first_order(Each slopes, Each r) {
  return influence(std::abs(slopes.a), r.a) + influence(std::abs(slopes.b), r.b) +
         influence(std::abs(slopes.c), r.c);
}

double unless_nan(double bound) { return bound < infinity ? bound : infinity; }

}  // namespace

const char* name_of(Function function) {
  constexpr std::array names{
      "copy",        "rounding",    "rounding",  "copy",       "rounding",   "negation",
      "addition",    "subtraction", "product",   "division",   "root",       "root",
      "exponential", "logarithm",   "tanh",      "sigmoid",    "erf",        "sine",
      "cosine",      "exponential", "logarithm", "logarithm",  "arctangent", "exponential",
      "choice",      "bit cast",    "maximum",   "comparison", "comparison", "choice",
      "quotient",    "bit cast",    "bit mask",  "choice",     "rounding",   "rounding"};
  static_assert(names.size() == static_cast<std::size_t>(Function::nearest) + 1);
  return names[static_cast<std::size_t>(function)];
}

bool keeps_whole(Function function) {
  return function == Function::copy || function >= Function::maximum ||
         (function >= Function::negate && function <= Function::multiply);
}

ULPWISE_VECTORISED void compute(const ElementwiseCall& call) {
  const std::span first(call.operands[0], call.count);
  with_rule(call, [&, y = call.result]<typename Rule>(Rule rule) {
    if constexpr (std::is_same_v<Rule, rules::Exp>) {
      write_exponentials(first, 1, y);
    } else if constexpr (std::is_same_v<Rule, rules::Sigmoid>) {
      write_exponentials(first, -1, y);
      in_lanes(call.count, [=](std::int64_t i) { y[i] = 1 / (1 + y[i]); });
    } else {
      const Three operands(call.operands);
      in_lanes(call.count, [=](std::int64_t i) { y[i] = rule.value(operands.with(0, i)); });
    }
  });
}

ULPWISE_VECTORISED void enclose(const ElementwiseCall& call, Runs radii, double* radius) {
  with_rule(call, [&](auto rule) {
    const Three operands(call.operands), bounds(radii);
    in_lanes(call.count, [=, y = call.result](std::int64_t i) {
      const Point p = operands.with(y[i], i);
      const Each r = bounds.at(i);
      const double carried = first_order(rule.slopes(p), r) + rule.remainder(p, r);
      const double bound = unless_nan((r.a + r.b + r.c > 0 ? carried : 0) + rule.in_fp64(p));
      const double if_not_finite = rule.doubt(p, r);
      radius[i] = rules::is_finite(p.y) ? bound : if_not_finite > 0 ? infinity : 0;
    });
  });
}

ULPWISE_VECTORISED void refine(const ElementwiseCall& call, Runs residuals, Runs radii,
                               double* residual, double* radius) {
  with_rule(call, [&]<typename Rule>(Rule rule) {
    const Three operands(call.operands), lacking(residuals), bounds(radii);
    in_lanes(call.count, [=, y = call.result](std::int64_t i) {
      const Point p = operands.with(y[i], i);
      const Each l = lacking.at(i), r = bounds.at(i), slopes = rule.slopes(p);
      const Each moved{std::abs(l.a) + r.a, std::abs(l.b) + r.b, std::abs(l.c) + r.c};
      const double own = rule.residual(p), of_own = rules::residual_error * rule.in_fp64(p);
      const double carried =
          influence(slopes.a, l.a) + influence(slopes.b, l.b) + influence(slopes.c, l.c);
      const double missed = first_order(slopes, r) + rule.remainder(p, moved) +
                            0x1p-40 * first_order(slopes, moved) +
                            (Rule::slope_cancels ? 0x1p-47 * std::abs(p.y) * moved.a : 0);
      const double sum = (of_own > 0 ? own : 0) + carried;
      const double tiny = ((std::abs(p.y) < 0x1p-960) & (of_own > 0)) ? rules::lost : 0;
      const double bound =
          unless_nan((moved.a + moved.b + moved.c > 0 ? missed : 0) + of_own + tiny + 0 * sum);
      const double if_not_finite = rule.doubt(p, moved);
      residual[i] = (rules::is_finite(p.y) & rules::is_finite(sum)) ? sum : 0;
      radius[i] = rules::is_finite(p.y) ? bound : if_not_finite > 0 ? infinity : 0;
    });
  });
}

ULPWISE_VECTORISED Present deviate(const ElementwiseCall& call, Runs reaches, const double* radius,
                                   const Arithmetic& arithmetic, Deviations out) {
  // Second order is left out where the step's own roundings dwarf it.
  constexpr double negligible = 1. / 64;
  const Format& format =
      call.function == Function::hold ? format_of(call.type) : arithmetic.compute;
  const rules::Unit unit{format.unit_roundoff, arithmetic.hardware_tanh};
  const double min_normal = format.min_normal;
  with_rule(call, [&]<typename Rule>(Rule rule) {
    const bool flushes = (Rule::rounds == Rounds::approximately && !call.never_flushes) ||
                         arithmetic.flushes_operands;
    const double normal = Rule::rounds == Rounds::never ? 0 : min_normal * (flushes ? 2 : 1);
    const double most_lost = flushes ? normal : format.min_positive;
    // A stored value that is subnormal is rounded like any other, unless it may vanish.
    const double finest = std::is_same_v<Rule, rules::Hold> && !flushes ? most_lost / 2 : 0;
    const double lowest_exact = arithmetic.flushes_operands ? min_normal : 0;
    const Three operands(call.operands), bounds(reaches);
    in_lanes(call.count, [=, y = call.result](std::int64_t i) {
      const Point p = operands.with(y[i], i);
      const Each r = bounds.at(i);
      const double size = std::abs(p.y), by = size < infinity ? r.a + r.b + r.c : 0;
      const double second_order = influence(by > 0 ? 1 : 0, unless_nan(rule.remainder(p, r)));
      const double moved =
          influence(by > 0 ? 1 : 0, unless_nan(first_order(rule.slopes(p), r) + second_order));
      const double most = size + moved + radius[i];
      double errs = size < infinity ? 1 : 0;
      if constexpr (Rule::rounds == Rounds::correctly) {
        const double spacing = binade(size > min_normal ? size : min_normal) * 2 * unit.u;
        const double unheld =
            (lowest_bit(size) < spacing ? 1 : 0) + (size < lowest_exact ? size : 0);
        errs = moved + radius[i] + unheld > 0 ? errs : 0;
      }
      errs = (Rule::is_exact_point(p) & (by + radius[i] == 0)) ? 0 : errs;
      // The kernel rounds its own value, which may be larger than the exact one.
      const double of_moved = Rule::rounds == Rounds::never ? 0 : unit.u * moved;
      const double usual = unless_nan(rule.own(p, unit) + of_moved);
      const bool stays = (finest > 0) & (size - moved > finest);
      const double own = influence(errs, (stays & (finest > usual)) ? finest : usual);
      const double lost = most < most_lost ? most : most_lost;
      const double underflow =
          influence(((size - moved < normal) & !stays) ? errs : 0, normal > 0 ? lost : 0);
      out.own[i] = own;
      out.underflow[i] = underflow;
      out.second_order[i] = second_order >= negligible * own ? second_order : 0;
      out.reach[i] = moved + own + underflow;
    });
  });
  return {any_positive(out.own, call.count), any_positive(out.underflow, call.count),
          any_positive(out.second_order, call.count), any_positive(out.reach, call.count)};
}

ULPWISE_VECTORISED void add_least_errors(const ElementwiseCall& call, const Arithmetic& arithmetic,
                                         bool is_inexact, const double* slope, double* variances,
                                         double* sizes) {
  const Format& format =
      call.function == Function::hold ? format_of(call.type) : arithmetic.compute;
  const rules::Unit unit{format.unit_roundoff, arithmetic.hardware_tanh};
  with_rule(call, [&](auto rule) {
    const Three operands(call.operands);
    in_lanes(call.count, [=, y = call.result](std::int64_t i) {
      const double least = rules::least_error(rule, operands.with(y[i], i), unit, is_inexact);
      floor_rules::add_rounding(slope[i], least, variances[i], sizes[i]);
    });
  });
}

ULPWISE_VECTORISED void times_slope(const ElementwiseCall& call, int operand, const double* factor,
                                    double* out) {
  with_rule(call, [&](auto rule) {
    const Three operands(call.operands);
    const auto by = [&](auto slope_of) {
      in_lanes(call.count, [=, y = call.result](std::int64_t i) {
        out[i] = influence(factor[i], slope_of(rule.slopes(operands.with(y[i], i))));
      });
    };
    if (operand == 0) return by([](Each slopes) { return slopes.a; });
    if (operand == 1) return by([](Each slopes) { return slopes.b; });
    by([](Each slopes) { return slopes.c; });
  });
}

}  // namespace ulpwise::engine
