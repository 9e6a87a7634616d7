#include "oracle/budget/sum.hpp"

#include <numeric>

#include "oracle/numbers/row_math.hpp"
#include "oracle/problem/shape.hpp"

namespace ulpwise {
namespace {

constexpr double short_accumulator_error = 0x1p-13;  // Of one product, against the partial sum.
constexpr std::int64_t short_block = 32;             // Products that it takes at once.
constexpr double max_partials = 32;
constexpr std::size_t fewest_lanes = 8;
// Partial sums average half their bound, and over a binade an ulp averages 1 / (2 ln 2) = 0.72 of
// its largest share of the value. That is 0.36, rounded up.
constexpr double mean_ulp_share = 0.4;

// Nothing, where the high part overflows: that is no rounding error.
double below_high_part(double x) {
  const double left = x - format_of(Type::bf16).round(x);
  return std::isfinite(left) ? left : 0;
}

double conversion_loss(std::span<const double> converted, std::span<const double> other) {
  const Format& tf32 = format_of(Type::tf32);
  double cut = 0;
  double rounded = 0;
  double ties = 0;
  for (std::size_t k = 0; k < other.size(); ++k) {
    const double x = converted[k];
    const double error = tf32.round(x) - x;
    cut += (tf32.round(x, {.rounding = Rounding::toward_zero}) - x) * other[k];
    rounded += error * other[k];
    if (std::abs(error) == tf32.ulp(x) / 2) ties += 2 * std::abs(error * other[k]);
  }
  return std::max(std::abs(cut), std::abs(rounded) + ties);
}

}  // namespace

std::int64_t segment_length(std::int64_t steps) {
  return std::clamp<std::int64_t>(ceil_div(steps, 16), 16, 256);
}

void add_accumulation(Budget& budget, const Sum& sum, const Arithmetic& arithmetic) {
  if (sum.magnitude == 0 || !std::isfinite(sum.magnitude)) return;
  const double n = sum.steps;
  const double one_signed = std::min(1.0, sum.swing / sum.magnitude);
  const Format& accumulator = arithmetic.accumulator;
  const double step = accumulator.unit_roundoff * sum.bound;
  Term term{.name = "accumulation",
            .sigma = sum.usual_share * step * std::sqrt(std::max(n, sum.effective_steps) / 3),
            .worst = step * (n * std::max(1.0, arithmetic.truncation_loss) + 2),
            .correlated = step * n * one_signed / 2};
  if (arithmetic.truncation_loss > 0) {
    const double unit = arithmetic.u() * sum.bound;
    term.sigma = std::max(term.sigma, 2 * unit * std::sqrt(std::ceil(n / 8)));
    term.bias = mean_ulp_share * arithmetic.truncation_loss * unit * std::max(n, 8.0);
    if (accumulator.bits() == 32) term.correlated = 0;
  }
  budget.add(term);
  if (arithmetic.short_accumulator && sum.promoted_size > 0) {
    // Each product is cut, and so is the sum of each block. Those of one run have the run's sign,
    // so they add linearly within it, and between runs only as far as the whole sum has one sign.
    const double unit = short_accumulator_error * sum.promoted_size;
    const double cuts_per_run = arithmetic.promoted_every / short_block;
    // Random signs alone give a swing of about 3 sqrt(n) mean products, which sigma has counted.
    const double surplus = std::max(0.0, n * one_signed - 3 * std::sqrt(n));
    budget.add({.name = "short accumulator",
                .sigma = unit * std::sqrt(n / 3 + n / short_block * cuts_per_run),
                .bias = unit * surplus * (0.5 + 1.0 / short_block)});
  } else if (arithmetic.short_accumulator) {
    const double unit = short_accumulator_error * sum.bound;
    budget.add({.name = "short accumulator",
                .sigma = unit * std::sqrt(n / 3),
                .bias = unit * (std::ceil(n / short_block) + n * one_signed / 2)});
  }
  if (const auto& partials = arithmetic.partials) {
    const double count = std::min(max_partials, n);
    const double unit = std::max(partials->unit_roundoff * sum.bound, partials->min_positive / 2);
    budget.add({.name = "partial sums",
                .sigma = unit * std::sqrt(count / 3),
                .correlated = unit * count * one_signed / 2});
  }
  const double tiny = arithmetic.flushes_sums ? accumulator.min_normal : accumulator.min_positive;
  if (sum.quantum < tiny) budget.add(at_most("underflow", std::min(n * tiny, 2 * sum.magnitude)));
}

// The scale and its product with a term are each rounded, and those products are no longer
// multiples of anything.
void add_moved_scale(Budget& budget, Sum& sum, const Arithmetic& arithmetic) {
  if (!std::isfinite(sum.magnitude)) return;
  const double most = 2 * arithmetic.u() * sum.magnitude;
  budget.add({.name = "moved scale", .sigma = most / usual_sigmas, .worst = most});
  sum.quantum = 0;
}

Term product_term(double size, double steps, double alike, const Arithmetic& arithmetic) {
  const double u = arithmetic.compute.unit_roundoff, unit = u * size;
  return {.name = "product",
          .sigma = unit * std::sqrt((steps + alike * alike) / 3),
          .worst = unit * steps * (1 + steps * u)};
}

double longest_chain(std::int64_t length, const Arithmetic& arithmetic) {
  const auto count = static_cast<double>(length);
  return arithmetic.sequential_sum ? count : std::max(short_row, count / fewest_lanes);
}

Chains::Chains(std::span<const double> terms, double chain)
    : steps(std::min(static_cast<double>(terms.size()), chain)) {
  if (static_cast<double>(terms.size()) <= chain || chain <= short_row) return;
  std::array<double, fewest_lanes> runs{}, lanes{};
  const std::size_t length = ceil_div(std::ssize(terms), fewest_lanes);
  for (std::size_t run = 0; run < fewest_lanes; ++run) {
    for (std::size_t i = run * length; i < std::min((run + 1) * length, terms.size()); ++i) {
      runs[run] += std::abs(terms[i]);
      lanes[i % fewest_lanes] += std::abs(terms[i]);
    }
  }
  const double whole = std::reduce(runs.begin(), runs.end());
  const double squares = std::max(squared_norm(runs), squared_norm(lanes)) / whole / whole;
  if (!(squares < 1)) return;
  // As many partial sums as a short row has may then be joined in any way.
  steps = std::min(chain, short_row + squares * chain);
  widest_share = std::max(largest(runs), largest(lanes)) / whole;
}

double error_in_order(std::span<const double> terms, double sum, double sigma, double chain,
                      const Arithmetic& arithmetic) {
  if (static_cast<double>(terms.size()) <= chain || arithmetic.compute.bits() != 32) return 0;
  float in_order = 0;
  for (const double term : terms) in_order += static_cast<float>(term);
  return std::isfinite(in_order) && std::abs(in_order - sum) > sigma ? in_order - sum : 0;
}

double tf32_loss(std::span<const double> a, std::span<const double> b) {
  double second_order = 0;
  for (std::size_t k = 0; k < a.size(); ++k) second_order += std::abs(a[k] * b[k]);
  const double first_order = conversion_loss(a, b) + conversion_loss(b, a);
  return first_order == 0 ? 0 : first_order + tf32_error * tf32_error * second_order;
}

double split_low(double x) { return std::abs(format_of(Type::bf16).round(below_high_part(x))); }

double split_rest(double x) { return std::abs(below_high_part(below_high_part(x))); }

// Each product is cut toward zero, so a surplus of either sign adds up.
double short_accumulator_surplus(std::span<const double> products, double bound) {
  const double mean_cut = short_accumulator_error * bound / 2;
  double surplus = 0;
  for (const double product : products) surplus += std::clamp(product, -mean_cut, mean_cut);
  return std::abs(surplus);
}

// A block is aligned to the largest of its products and the sum so far, and cut by its result.
PromotedRuns::PromotedRuns(std::span<const double> products, std::int64_t interval) {
  double sum = 0, squares = 0;
  for (std::int64_t first = 0; first < std::ssize(products); first += short_block) {
    const auto block = products.subspan(first, std::min(short_block, std::ssize(products) - first));
    if (first % interval == 0) sum = 0;
    double largest = std::max(std::abs(sum), largest_magnitude(block));
    sum += std::reduce(block.begin(), block.end());
    largest = std::max(largest, std::abs(sum));
    squares += largest * largest * static_cast<double>(block.size());
    const double mean_cut = short_accumulator_error * largest / 2;
    for (const double product : block) surplus += std::clamp(product, -mean_cut, mean_cut);
  }
  size = std::sqrt(squares / static_cast<double>(products.size()));
  surplus = std::abs(surplus);
}

// With n roundings the error is at most n u / (1 - n u) * sum |a b| (Higham, Accuracy and Stability
// of Numerical Algorithms, 3.1). The 1.01 also covers a magnitude that was summed in fp32.
Bounded fp64_sum(double value, const Sum& sum, double roundings) {
  if (!std::isfinite(sum.magnitude)) return {value, infinity};
  if (1.01 * sum.magnitude * fp64_roundoff < sum.quantum) return {value};
  const double underflow = sum.quantum < 0x1p-1000 ? sum.steps * 0x1p-1020 : 0;
  return {value, 1.01 * roundings * fp64_roundoff * sum.magnitude + underflow};
}

}  // namespace ulpwise
