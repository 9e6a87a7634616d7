// From a function to its rule, on the CPU or on a GPU.
#pragma once

#include "oracle/formula/bit_rules.hpp"
#include "oracle/formula/function_rules.hpp"

namespace ulpwise::engine::rules {

// `format` is that of `type`.
template <typename Use>
ULPWISE_SHARED void with_rule(Function function, Type type, const Format& format, Use use) {
  // clang-format off
  switch (function) {
    case Function::copy:
    case Function::decided:
    case Function::erring_as: return use(Copy{});
    case Function::hold: return use(Hold{});
    case Function::off_by: return use(OffBy{});
    case Function::round: return use(Round{{}, format});
    case Function::negate: return use(Negate{});
    case Function::add: return use(Add<1>{});
    case Function::subtract: return use(Add<-1>{});
    case Function::multiply: return use(Multiply{});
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
    case Function::exp2: return use(Exp2{});
    case Function::log2: return use(Log2{});
    case Function::log1p: return use(Log1p{});
    case Function::atan2: return use(Atan2{});
    case Function::expm1: return use(Expm1{});
    case Function::loose: return use(Loose{});
    case Function::decoded: return use(Decoded{{}, type});
    case Function::maximum: return use(Maximum{});
    case Function::less: return use(Compare<true>{});
    case Function::equal: return use(Compare<false>{});
    case Function::where: return use(Where{});
    case Function::quotient: return use(Quotient{});
    case Function::code: return use(Code{{}, type});
    case Function::bit_and: return use(BitAnd{});
    case Function::floor: return use(ToInteger<true>{});
    case Function::nearest: return use(ToInteger<false>{});
  }
  // clang-format on
}

// A lower bound on the step's own error. One that rounds correctly has none where its type holds
// the result, unless that `is_inexact` already.
template <typename Rule>
ULPWISE_SHARED double least_error(const Rule& rule, Point p, Unit unit, bool is_inexact) {
  double error = rule.own(p, unit);
  if constexpr (Rule::rounds == Rounds::correctly)
    error = lowest_bit(p.y) < binade(p.y) * (is_inexact ? infinity : 2 * unit.u) ? error : 0;
  return (is_finite(p.y) & !Rule::is_exact_point(p)) ? error : 0;
}

}  // namespace ulpwise::engine::rules
