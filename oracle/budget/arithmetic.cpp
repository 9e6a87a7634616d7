#include "oracle/budget/arithmetic.hpp"

#include "oracle/budget/chip.hpp"
#include "oracle/budget/clauses.hpp"

namespace ulpwise {
namespace {

std::optional<Format> declared_format(const Contract& contract, std::string_view what) {
  for (const Type type : {Type::bf16, Type::fp16}) {
    if (contract.has(std::string(name_of(type)) + "-" + std::string(what))) return format_of(type);
  }
  return std::nullopt;
}

}  // namespace

bool Arithmetic::sums_exactly(double magnitude, double quantum) const {
  const auto holds = [&](const Format& format) {
    return magnitude * format.unit_roundoff < quantum && magnitude <= format.max_finite &&
           quantum >= (flushes_sums ? format.min_normal : format.min_positive);
  };
  if (inexact_unit && magnitude > 0) return false;
  if (short_accumulator && magnitude > std::ldexp(quantum, short_accumulator_bits)) return false;
  return holds(accumulator) && (!partials || holds(*partials));
}

double Arithmetic::coarsest_sum_roundoff() const {
  return std::max({accumulator.unit_roundoff, partials ? partials->unit_roundoff : 0,
                   short_accumulator ? power_of_two(-short_accumulator_bits) : 0});
}

Arithmetic Arithmetic::in_compute_type() const {
  Arithmetic plain = *this;
  plain.accumulator = compute;
  plain.partials.reset();
  return plain;
}

Arithmetic Arithmetic::in_sum_type() const {
  Arithmetic narrow = in_compute_type();
  narrow.accumulator.unit_roundoff = sum_roundoff;
  narrow.truncation_loss = 0;
  narrow.short_accumulator = false;
  return narrow;
}

Arithmetic scalar_arithmetic(const Contract& contract, Type input, Type output) {
  const Format& compute = format_of(input == Type::fp64 ? Type::fp64 : Type::fp32);
  const double roundoff_16 = format_of(input == Type::fp16 ? input : Type::bf16).unit_roundoff;
  const bool flushes = contract.has("flush-subnormals");
  return {
      .compute = compute,
      .accumulator = declared_format(contract, "accumulator").value_or(compute),
      .partials = declared_format(contract, "partials"),
      .interleaved = contract.has("interleaved-accumulators"),
      .sequential_sum = contract.has("sequential-sum"),
      .flushes_operands = flushes,
      .flushes_sums = flushes,
      .hardware_tanh = format_of(output).bits() <= 16 || contract.has("hardware-tanh"),
      .sum_roundoff = contract.has("16-bit-sum") ? roundoff_16 : compute.unit_roundoff,
  };
}

Arithmetic matrix_arithmetic(const Contract& contract, Type left, Type right, Type output) {
  const Type widest = format_of(left).bits() > format_of(right).bits() ? left : right;
  const int bits = format_of(widest).bits();
  const Chip chip = contract.arch().empty() ? Chip{} : chip_named(contract.arch());

  Arithmetic arithmetic = scalar_arithmetic(contract, widest, output);
  arithmetic.tf32 = widest == Type::fp32 && contract.has("tf32");
  arithmetic.splits_tf32 = arithmetic.tf32 && chip.splits_tf32;
  if (bits < 32 || arithmetic.tf32) {
    arithmetic.truncation_loss = chip.admitted_loss();
    // Integers have instructions of their own, which are exact.
    arithmetic.inexact_unit = (is_floating(left) || is_floating(right)) &&
                              (chip.inexact || contract.has("inexact-matrix-unit"));
  }
  if (arithmetic.splits_tf32) {
    arithmetic.truncation_loss *= 3;  // Each of the three products goes into the same sum.
  } else if (arithmetic.tf32) {
    arithmetic.truncation_loss += extra_tf32_loss;
  }
  const bool never_promotes = contract.has("hopper-fp8-accumulator");
  if (!never_promotes)
    arithmetic.promoted_every = static_cast<double>(promotion_interval(contract));
  arithmetic.short_accumulator = bits <= 8 && (is_floating(left) || is_floating(right)) &&
                                 ((chip.short_fp8_accumulator && bits == 8) || never_promotes ||
                                  arithmetic.promoted_every > 0);
  if (bits <= 16 && (chip.flushes(left) || chip.flushes(right))) {
    arithmetic.flushes_operands = true;
    arithmetic.flushes_sums = true;
  }
  return arithmetic;
}

}  // namespace ulpwise
