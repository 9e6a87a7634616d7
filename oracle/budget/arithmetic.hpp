// A contract, applied to a problem's types: the numbers from which budgets are derived.
#pragma once

#include <ulpwise/contract.hpp>

#include <optional>

#include "oracle/numbers/format.hpp"

namespace ulpwise {

// A 16-bit denominator is allowed the error of this many roundings. A longer chain stalls.
constexpr double most_narrow_steps = 256;

// A kernel that takes exp(x - m) as exp2 may scale each by log2 e first, and so round a number as
// large as m. Past this, that loses the digits which subtracting is meant to keep, and is a fault.
constexpr double most_rounded_shift = 1024;

// The most that tanh(z) is off by. Documented for NVIDIA's tanh.approx: 2^-11, relative. From 10
// on, tanh rounds to 1 in fp32. A library's is good to 2 ulps.
ULPWISE_SHARED inline double tanh_error(double u, bool in_hardware, double z) {
  const double size = std::abs(z), relative = in_hardware ? 0x1p-11 : 0;
  return (size < 10 ? (size < 1 ? size : 1) * relative : 0) + 4 * u;
}

struct Arithmetic {
  Format compute;  // Everything that is not named below.
  Format accumulator;
  std::optional<Format> partials;
  // The most that the matrix unit loses per product, in unit roundoffs of the partial sum.
  // Zero where products go through rounded FMAs only.
  double truncation_loss = 0;
  bool short_accumulator = false;
  double promoted_every = 0;  // Products, after which that is added to an fp32 sum; 0 for never.
  bool inexact_unit = false;  // No sum on the matrix unit is exact.
  bool interleaved = false;
  bool sequential_sum = false;
  bool tf32 = false;
  bool splits_tf32 = false;  // Into two bf16 values, of whose four products the least is dropped.
  bool flushes_operands = false;
  bool flushes_sums = false;
  bool hardware_tanh = false;
  double sum_roundoff = 0;  // Of a plain sum, such as a softmax's denominator.

  double u() const { return compute.unit_roundoff; }
  // Whether every sum of multiples of `quantum` that stays within `magnitude` is exact.
  bool sums_exactly(double magnitude, double quantum) const;
  // No sum is exact whose magnitude times this is over its quantum.
  double coarsest_sum_roundoff() const;
  // For the sums that the clauses on accumulators and partials do not speak of.
  Arithmetic in_compute_type() const;
  // For the roundings that `sum_roundoff` adds.
  Arithmetic in_sum_type() const;
};

// For an operation that multiplies matrices of types `left` and `right`.
Arithmetic matrix_arithmetic(const Contract& contract, Type left, Type right, Type output);
// For one that does not.
Arithmetic scalar_arithmetic(const Contract& contract, Type input, Type output);

}  // namespace ulpwise
