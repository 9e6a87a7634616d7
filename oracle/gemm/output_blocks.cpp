#include "oracle/gemm/output_blocks.hpp"

#include "oracle/formula/library.hpp"
#include "oracle/gemm/arguments.hpp"
#include "oracle/problem/text.hpp"

namespace ulpwise {

OutputBlocks::OutputBlocks(const Problem& problem)
    : width(block_side(problem, "d_block", 0)),
      scale_type(problem.tensor("d_block_scale").type()),
      rounds_down(problem.has("d_block_rounding") && problem.text("d_block_rounding") == "down"),
      least_amax(problem.has("d_block_floor") ? size_from(problem, "d_block_floor") : 0),
      divisor(format_of(problem.tensor("d").type()).max_finite) {
  const Type type = problem.tensor("d").type();
  if (bytes_per_element(type) > 1 || !format_of(type).has_sign())
    refuse("d_block needs a signed d of 8 bits or fewer, not {}", name_of(type));
  if (problem.has("d_block_rounding") && scale_type != Type::e8m0)
    refuse("d_block_rounding is for e8m0 scales; {} rounds to nearest", name_of(scale_type));
  // The OCP's rule aligns the two exponents, and lets the block's largest saturate.
  if (rounds_down) divisor = binade(divisor);
}

double OutputBlocks::stored(double ideal_scale) const {
  const Format& format = format_of(scale_type);
  if (!format.exponent_only) return format.round(std::max(ideal_scale, 0.0), {.saturate = true});
  const double within = std::clamp(ideal_scale, format.min_normal, format.max_finite);
  return rounds_down || within == binade(within) ? binade(within) : 2 * binade(within);
}

}  // namespace ulpwise
