// The elementwise primitives on runs of doubles. rules.hpp holds what is particular to each.
#pragma once

#include <array>

#include "oracle/budget/arithmetic.hpp"

namespace ulpwise::engine {

enum class Function {
  copy,
  hold,       // The identity, which a kernel may round to a type.
  off_by,     // The identity, which may err by a rounding of its second operand.
  erring_as,  // The first operand, with the errors of the second in place of its own.
  round,
  negate,
  add,
  subtract,
  multiply,
  divide,
  sqrt,
  rsqrt,
  exp,
  log,
  tanh,
  sigmoid,
  erfc,
  sin,
  cos,
  exp2,
  log2,
  log1p,
  atan2,
  expm1,
  loose,    // The identity, which may be off by as much as its second operand.
  decoded,  // The number that has this code in a type.
  maximum,
  less,
  equal,
  where,
  quotient,
  code,     // The bits of the nearest number of a type, as an integer with no sign.
  bit_and,  // Of integers, in two's complement.
  decided,  // An integer that may be in doubt, taken as certain.
  floor,
  nearest,  // To even on a tie.
};

const char* name_of(Function function);
// Whether whole operands give a whole result.
bool keeps_whole(Function function);

// Whether hardware gives it without rounding correctly, and so may be biased.
inline bool is_approximate(Function function) {
  return function >= Function::divide && function <= Function::expm1;
}

// One run of numbers for each operand. Those that a function lacks repeat its first.
using Runs = std::array<const double*, 3>;

struct ElementwiseCall {
  Function function = Function::copy;
  Type type = Type::fp64;  // Of a hold, a rounding or a code.
  std::int64_t count = 0;
  Runs operands{};
  double* result = nullptr;
  bool never_flushes = false;  // Even on hardware that is approximate, unless the contract does.
};

void compute(const ElementwiseCall& call);
// The rest take a call that has been computed.

// Bounds the result's distance from the true value, as in Bounded.
void enclose(const ElementwiseCall& call, Runs radii, double* radius);

// The result's residual, and a bound on the distance of the two together from the true value.
void refine(const ElementwiseCall& call, Runs residuals, Runs radii, double* residual,
            double* radius);

// How far a kernel's result may be from the exact one.
struct Deviations {
  double* own;           // By this step's roundings.
  double* underflow;     // By its underflow.
  double* second_order;  // By its operands' errors, beyond what the slopes give.
  double* reach;         // In all.
};
// Whether each of those has an element that counts.
struct Present {
  bool own, underflow, second_order, reach;
};
Present deviate(const ElementwiseCall& call, Runs reaches, const double* radius,
                const Arithmetic& arithmetic, Deviations out);

// Adds a lower bound on the step's own error, times `slope`: its variance, and its size. A step
// that rounds correctly has none where its type holds the result, unless that `is_inexact` already.
void add_least_errors(const ElementwiseCall& call, const Arithmetic& arithmetic, bool is_inexact,
                      const double* slope, double* variances, double* sizes);

// out = factor times the result's slope by an operand.
void times_slope(const ElementwiseCall& call, int operand, const double* factor, double* out);

// A product in which zero wins over infinity and NaN: what has no influence carries no error.
ULPWISE_SHARED inline double influence(double x, double y) {
  return ((x == 0) | (y == 0)) ? 0 : x * y;
}

}  // namespace ulpwise::engine
