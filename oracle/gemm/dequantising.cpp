#include "oracle/gemm/dequantising.hpp"

#include "oracle/vectorised.hpp"

namespace ulpwise {
namespace {

// Adding 1.5 * 2^52 spacings leaves fp64 no finer digit than the spacing.
ULPWISE_VECTORISED double rounding_loss(std::span<const double> values, double factor,
                                        const Format& format, std::span<const double> other) {
  const double least = format.min_normal, to_shift = 0x1.8p53 * format.unit_roundoff;
  double loss = 0;
#pragma omp simd reduction(+ : loss)
  for (std::size_t k = 0; k < values.size(); ++k) {
    const double x = values[k] * factor, size = std::abs(x);
    const double shift = binade(size > least ? size : least) * to_shift;
    loss += (((x + shift) - shift) - x) * other[k];
  }
  return std::abs(loss / factor);
}

}  // namespace

double dequantising_roundoff(const Operand& operand) {
  return operand.dequantised_to ? format_of(*operand.dequantised_to).unit_roundoff : 0;
}

double dequantising_loss(const Operand& operand, std::int64_t line, std::span<const double> values,
                         std::span<const double> other) {
  if (!operand.dequantised_to) return 0;
  const double of_line = operand.line_scale(line);
  double loss = 0;
  for (const double factor : {1.0, of_line, of_line * operand.global_scale}) {
    if (factor == 0 || !std::isfinite(factor)) continue;
    loss = std::max(loss, rounding_loss(values, factor, format_of(*operand.dequantised_to), other));
  }
  return loss;
}

}  // namespace ulpwise
