#include "oracle/formula/rules.hpp"
#include "oracle/vectorised.hpp"

namespace ulpwise::engine {
namespace {

using rules::Each;
using rules::Point;
using rules::Rounds;

template <typename Use>
void with_rule(const Call& call, Use use) {
  using namespace rules;
  // clang-format off
  switch (call.function) {
    case Function::copy: return use(Copy{});
    case Function::hold: return use(Hold{});
    case Function::off_by: return use(OffBy{});
    case Function::round: return use(Round{{}, format_of(call.type)});
    case Function::negate: return use(Negate{});
    case Function::add: return use(Add<1>{});
    case Function::subtract: return use(Add<-1>{});
    case Function::multiply: return use(rules::Multiply{});
    case Function::divide: return use(Divide{});
    case Function::sqrt: return use(Sqrt{});
    case Function::rsqrt: return use(Rsqrt{});
    case Function::exp: return use(Exp{});
    case Function::log: return use(Log{});
    case Function::tanh: return use(Tanh{});
    case Function::sigmoid: return use(Sigmoid{});
    case Function::erfc: return use(Erfc{});
    case Function::sin: return use(Wave<true>{});
    case Function::cos: return use(Wave<false>{});
    case Function::maximum: return use(Maximum{});
    case Function::less: return use(Compare<true>{});
    case Function::equal: return use(Compare<false>{});
    case Function::where: return use(Where{});
    case Function::quotient: return use(Quotient{});
  }
  // clang-format on
}

Point point_at(const Call& call, std::int64_t i) {
  return {call.operands[0][i], call.operands[1][i], call.operands[2][i], call.result[i]};
}

double first_order(Each slopes, Each r) {
  return influence(std::abs(slopes.a), r.a) + influence(std::abs(slopes.b), r.b) +
         influence(std::abs(slopes.c), r.c);
}

double unless_nan(double bound) { return bound < infinity ? bound : infinity; }

}  // namespace

const char* name_of(Function function) {
  constexpr std::array names{"copy",       "rounding",    "rounding",  "rounding", "negation",
                             "addition",   "subtraction", "product",   "division", "root",
                             "root",       "exponential", "logarithm", "tanh",     "sigmoid",
                             "erf",        "sine",        "cosine",    "maximum",  "comparison",
                             "comparison", "choice",      "quotient"};
  static_assert(names.size() == static_cast<std::size_t>(Function::quotient) + 1);
  return names[static_cast<std::size_t>(function)];
}

bool keeps_whole(Function function) {
  return function == Function::copy || function >= Function::maximum ||
         (function >= Function::negate && function <= Function::multiply);
}

ULPWISE_VECTORISED void compute(const Call& call) {
  with_rule(call, [call](const auto& rule) {
#pragma omp simd
    for (std::int64_t i = 0; i < call.count; ++i) {
      call.result[i] =
          rule.value({call.operands[0][i], call.operands[1][i], call.operands[2][i], 0});
    }
  });
}

ULPWISE_VECTORISED void enclose(const Call& call, Runs radii, double* radius) {
  with_rule(call, [=](const auto& rule) {
#pragma omp simd
    for (std::int64_t i = 0; i < call.count; ++i) {
      const Point p = point_at(call, i);
      const Each r{radii[0][i], radii[1][i], radii[2][i]};
      const double carried = first_order(rule.slopes(p), r) + rule.remainder(p, r);
      const double bound = unless_nan((r.a + r.b + r.c > 0 ? carried : 0) + rule.in_fp64(p));
      radius[i] = rules::is_finite(p.y) ? bound : rule.in_doubt(p, r) ? infinity : 0;
    }
  });
}

ULPWISE_VECTORISED Present deviate(const Call& call, Runs reaches, const double* radius,
                                   const Arithmetic& arithmetic, Deviations out) {
  // Second order is left out where the step's own roundings dwarf it.
  constexpr double negligible = 1. / 64;
  Arithmetic own_type = arithmetic;
  if (call.function == Function::hold) own_type.compute = format_of(call.type);
  Present present{};
  with_rule(call, [&, call, own_type]<typename Rule>(const Rule& rule) {
    const Format format = own_type.compute;
    const bool flushes = Rule::rounds == Rounds::approximately || own_type.flushes_operands;
    const double normal = Rule::rounds == Rounds::never ? 0 : format.min_normal * (flushes ? 2 : 1);
    const double most_lost = flushes ? normal : format.min_positive;
    const double lowest_exact = own_type.flushes_operands ? format.min_normal : 0;
    double any_own = 0, any_underflow = 0, any_second_order = 0, any_reach = 0;
#pragma omp simd reduction(+ : any_own, any_underflow, any_second_order, any_reach)
    for (std::int64_t i = 0; i < call.count; ++i) {
      const Point p = point_at(call, i);
      const Each r{reaches[0][i], reaches[1][i], reaches[2][i]};
      const bool counts = rules::is_finite(p.y), moves = counts & (r.a + r.b + r.c > 0);
      const double second_order = moves ? unless_nan(rule.remainder(p, r)) : 0;
      const double moved = moves ? unless_nan(first_order(rule.slopes(p), r) + second_order) : 0;
      const double size = std::abs(p.y), most = size + moved + radius[i];
      const double spacing =
          binade(size > format.min_normal ? size : format.min_normal) * 2 * format.unit_roundoff;
      const bool is_exact = (Rule::rounds == Rounds::correctly) & (moved == 0) & (radius[i] == 0) &
                            (lowest_bit(size) >= spacing) & (size >= lowest_exact);
      // The kernel rounds its own value, which may be larger than the exact one.
      const double of_moved = Rule::rounds == Rounds::never ? 0 : format.unit_roundoff * moved;
      const bool errs = counts & !is_exact;
      const double own = errs ? unless_nan(rule.own(p, own_type) + of_moved) : 0;
      const double underflow =
          (errs & (size - moved < normal)) ? (most < most_lost ? most : most_lost) : 0;
      out.own[i] = own;
      out.underflow[i] = underflow;
      out.second_order[i] = second_order;
      out.reach[i] = moved + own + underflow;
      any_own += own;
      any_underflow += underflow;
      any_second_order +=
          ((second_order > negligible * own) | (second_order == infinity)) ? 1. : 0.;
      any_reach += moved + own + underflow;
    }
    present = {any_own > 0, any_underflow > 0, any_second_order > 0, any_reach > 0};
  });
  return present;
}

ULPWISE_VECTORISED void times_slope(const Call& call, int operand, const double* factor,
                                    double* out) {
  with_rule(call, [=](const auto& rule) {
#pragma omp simd
    for (std::int64_t i = 0; i < call.count; ++i) {
      const Each slopes = rule.slopes(point_at(call, i));
      out[i] = influence(factor[i], operand == 0 ? slopes.a : operand == 1 ? slopes.b : slopes.c);
    }
  });
}

}  // namespace ulpwise::engine
