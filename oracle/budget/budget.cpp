#include "oracle/budget/budget.hpp"

#include "device/vectorised.hpp"
#include "oracle/numbers/hashed_bins.hpp"
#include "oracle/numbers/row_math.hpp"

namespace ulpwise {
namespace {

// What the terms gain in all when each is rounded to a multiple of `spacing`, in spacings.
ULPWISE_VECTORISED double net_rounding(std::span<const double> terms, double spacing) {
  const double inverse = 1 / spacing;
  double net = 0;
#pragma omp simd reduction(+ : net)
  for (std::size_t j = 0; j < terms.size(); ++j) {
    const double multiple = terms[j] * inverse;
    net += ((multiple + 0x1.8p52) - 0x1.8p52) - multiple;
  }
  return net;
}

}  // namespace

// A sum of bounded, independent errors passes z sigma with probability under 2 exp(-z^2 / 2).
// This z keeps that under 2e-5 for all the elements together.
double sigmas_for(std::int64_t elements) {
  return std::max(usual_sigmas, std::sqrt(2 * std::log(1e5 * std::max<std::int64_t>(elements, 1))));
}

// While a sum stays within a binade it is a multiple of one spacing, 2 * step at most. Adding a
// term then errs by the term's remainder on that grid, whatever the sum is. So terms within a
// spacing of each other may err alike, and add linearly; and no term errs by more than itself.
double effective_steps(std::span<const double> terms, double step) {
  const auto count = static_cast<double>(terms.size());
  if (!(step > 0) || std::isinf(step)) return count;
  auto sums = HashedBins<float>::for_keys(terms.size());
  double squares = 0;
  for (const double term : terms) {
    const double steps = term / step;
    if (!(std::abs(steps) < 0x1p62)) continue;
    const auto bin = static_cast<std::uint64_t>(static_cast<std::int64_t>(steps / 2));
    float& sum = sums[bin];
    const double weight = std::min(1.0, std::abs(steps));
    squares += weight * (2 * sum + weight);
    sum += static_cast<float>(weight);
  }
  return std::max(count, squares);
}

// The chains' sums add up to the whole, so no more than k of them reach a k-th of it, and with that
// a k-th of the widest spacing. What is alike in their errors is the net rounding of the terms on
// such a grid. An online kernel scales the terms, so grids between the powers of two are tried too.
double effective_steps(std::span<const double> terms, double step, double chains,
                       double widest_share) {
  // fp64 cannot measure the roundings of its own sums.
  if (chains <= 1 || !(step > 0x1p-40 * largest_magnitude(terms)) || std::isinf(step))
    return effective_steps(terms, step);
  constexpr int grids = 16;
  double alike = 0;
  for (int grid = 0; grid < grids; ++grid) {
    const double k =
        std::pow(4 * chains * widest_share, static_cast<double>(grid) / grids) / widest_share;
    const double net = std::abs(net_rounding(terms, 2 * step / k)) * 2 / k;
    alike = std::max(alike, std::min(1.0, k / chains) * net);
  }
  return static_cast<double>(terms.size()) / chains + alike * alike;
}

}  // namespace ulpwise
