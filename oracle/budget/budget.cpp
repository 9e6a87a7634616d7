#include "oracle/budget/budget.hpp"

#include <vector>

namespace ulpwise {

// While a sum stays within a binade it is a multiple of one spacing, 2 * step at most. Adding a
// term then errs by the term's remainder on that grid, whatever the sum is. So terms within a
// spacing of each other may err alike, and add linearly; and no term errs by more than itself.
double effective_steps(std::span<const double> terms, double step) {
  const auto count = static_cast<double>(terms.size());
  if (!(step > 0) || std::isinf(step)) return count;
  // Bins that share a slot only widen the result, by a quarter at most on average.
  const std::size_t slots = std::bit_ceil(std::min<std::size_t>(4 * terms.size(), 1 << 22));
  std::vector<float> sums(slots);
  double squares = 0;
  for (const double term : terms) {
    const double steps = term / step;
    if (!(std::abs(steps) < 0x1p62)) continue;
    const auto bin = static_cast<std::uint64_t>(static_cast<std::int64_t>(steps / 2));
    float& sum = sums[(bin * 0x9e3779b97f4a7c15 >> 32) & (slots - 1)];
    const double weight = std::min(1.0, std::abs(steps));
    squares += weight * (2 * sum + weight);
    sum += static_cast<float>(weight);
  }
  return std::max(count, squares);
}

}  // namespace ulpwise
