#include "oracle/budget/arithmetic.hpp"

#include "oracle/budget/chip.hpp"
#include "oracle/budget/clauses.hpp"

namespace ulpwise {
namespace {

// By an offset of 3 ln 2, on a maximum that was rounded up to a multiple of ln 2.
constexpr double most_lowered = 16;

std::optional<Format> declared_format(const Contract& contract, std::string_view what) {
  for (const Type type : {Type::bf16, Type::fp16}) {
    if (contract.has(std::string(name_of(type)) + "-" + std::string(what))) return format_of(type);
  }
  return std::nullopt;
}

ProbabilityRounding rounded_to(const Format& format, bool flushed, double raised_by = 1) {
  return {.relative = format.unit_roundoff,
          .absolute = (flushed ? format.min_normal : format.min_positive / 2) / raised_by,
          .smallest_normal = format.min_normal / raised_by,
          .normalised = raised_by == 1 ? format.min_positive / 2 : 0};
}

ProbabilityRounding probability_rounding(const Contract& contract, Type values,
                                         const Arithmetic& arithmetic) {
  const bool flushed = arithmetic.flushes_operands;
  ProbabilityRounding rounding = rounded_to(format_of(values), flushed);
  if (contract.has("fp8-probabilities")) {
    rounding = rounded_to(format_of(Type::e4m3), flushed, 0x1p8);
  } else if (format_of(values).bits() <= 8) {
    // A kernel widens such values to fp16 or to bf16; take the worse of each.
    rounding = rounded_to(format_of(Type::fp16), flushed);
    rounding.relative = format_of(Type::bf16).unit_roundoff;
  } else if (arithmetic.tf32) {
    rounding = rounded_to(format_of(Type::tf32), flushed);
  }
  if (arithmetic.tf32 || contract.has("truncated-probabilities")) {
    rounding.truncated = true;
    rounding.relative *= 2;
    rounding.absolute *= 2;
    rounding.normalised *= 2;
  }
  if (contract.has("offset-maximum")) rounding.absolute *= most_lowered;
  return rounding;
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
      .score_roundoff = contract.has("16-bit-scores") ? roundoff_16 : 0,
      .sum_roundoff = contract.has("16-bit-sum") ? roundoff_16 : compute.unit_roundoff,
      .probabilities = rounded_to(compute, true),
      .exponentials =
          contract.has("rounded-exponentials") ? std::optional(format_of(output)) : std::nullopt,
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
  arithmetic.dequantises = contract.has("dequantised-operands");
  if (bits <= 16 && (chip.flushes(left) || chip.flushes(right))) {
    arithmetic.flushes_operands = true;
    arithmetic.flushes_sums = true;
  }
  arithmetic.probabilities = probability_rounding(contract, right, arithmetic);
  return arithmetic;
}

}  // namespace ulpwise
