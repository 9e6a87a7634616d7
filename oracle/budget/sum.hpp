// What a kernel may lose in one sum of products.
#pragma once

#include "oracle/budget/arithmetic.hpp"
#include "oracle/budget/budget.hpp"
#include "oracle/numbers/bounded.hpp"

namespace ulpwise {

constexpr double tf32_error = 0x1p-10;  // Of one operand, cut or rounded.

// A sum of up to so many terms may be taken in any way.
constexpr double short_row = 1024;

struct Sum {
  double steps = 0;
  double magnitude = 0;        // sum |a b|
  double swing = 0;            // The range of the running sum, as far as it was sampled.
  double bound = 0;            // On every partial sum that the kernel may form.
  double quantum = 0;          // A power of two that divides every product; 0 if none is known.
  double effective_steps = 0;  // Where the products are known to round alike.
  // On the rms of the partial sums, as a share of `bound`.
  double usual_share = 1;
  // The rms size of a short accumulator that is promoted at intervals; 0 if it is not known.
  double promoted_size = 0;

  // In any order: no partial sum passes the larger of the positive and the negative products.
  static Sum unordered(double steps, double sum, double magnitude, double quantum = 0) {
    return {steps, magnitude, std::abs(sum), (magnitude + std::abs(sum)) / 2, quantum};
  }
};

// The running sum is sampled after every so many products.
std::int64_t segment_length(std::int64_t steps);

// A run along K starts and ends within half a segment's sum |a b| of the sampled running sum.
inline double partial_sum_bound(double swing, double widest_segment, double magnitude,
                                const Arithmetic& arithmetic) {
  return std::max(swing + widest_segment / 2, arithmetic.interleaved ? magnitude : 0);
}

// Where signs cancel a weighted sum wanders, and is mostly under half its bound. That matters only
// where its roundings are the largest term.
inline double least_usual_share(const Arithmetic& arithmetic) {
  return arithmetic.accumulator.bits() == 16 ? 0.5 : 1;
}

void add_accumulation(Budget& budget, const Sum& sum, const Arithmetic& arithmetic);
// For a kernel that scales each term, and not the sum. It comes before the accumulation.
void add_moved_scale(Budget& budget, Sum& sum, const Arithmetic& arithmetic);
// Of a product of that size after so many multiplications, of which some round alike.
Term product_term(double size, double steps, double alike, const Arithmetic& arithmetic);

// The most terms of a sum that one thread may add in turn. A CPU's vectors have 8 lanes, and a
// GPU's waves more.
double longest_chain(std::int64_t length, const Arithmetic& arithmetic);
// Long chains have partial sums of their own share of the terms' magnitude, and not of it all.
// These figures are for 8 runs or 8 interleaved lanes, whichever is worse.
struct Chains {
  Chains(std::span<const double> terms, double chain);

  double steps;  // So many at the size of the whole err as much.
  double widest_share = 1;
};
// The error of one thread that adds all the terms in order, where `sigma` does not cover it.
double error_in_order(std::span<const double> terms, double sum, double sigma, double chain,
                      const Arithmetic& arithmetic);

// What is under `floor`, and not zero, counts as that.
inline double aligned_size(double x, double floor) {
  const double size = std::abs(x);
  return size < floor && size > 0 ? floor : size;
}

// What converting both operands to tf32 loses: for each, the worse of cutting and rounding.
double tf32_loss(std::span<const double> a, std::span<const double> b);
// A split operand x is high + low + rest, where the first two are bf16 values. A product loses
// low(a) low(b), and each one's rest times the other.
double split_low(double x);
double split_rest(double x);
// What a short accumulator loses beyond its usual term, when most products have one sign.
double short_accumulator_surplus(std::span<const double> products, double bound);
// Follows a short accumulator that starts afresh every `interval` products.
struct PromotedRuns {
  PromotedRuns(std::span<const double> products, std::int64_t interval);

  double size = 0;     // As in Sum.
  double surplus = 0;  // As above.
};

// A sum's value in fp64, where no product passes through more than `roundings` roundings.
Bounded fp64_sum(double value, const Sum& sum, double roundings);

}  // namespace ulpwise
