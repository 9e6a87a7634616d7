#include "oracle/gemm/refined_sums.hpp"

#include "oracle/numbers/coarse_parts.hpp"

namespace ulpwise {

// a b = coarse(a) coarse(b) + coarse(a) rest(b) + rest(a) b. With 26 bits below their lines' norms,
// by Cauchy and Schwarz no partial sum of the first reaches 2^53 of its units, so it is exact. The
// norm of a line's rests is at most 2^-26 of its own, times the root of its length.
RefinedSums::RefinedSums(NormedLines a, std::span<const std::int64_t> rows, NormedLines b,
                         Range columns)
    : high(std::ssize(rows), columns.count, 0), low(std::ssize(rows), columns.count, 0) {
  constexpr int bits = 26;
  constexpr std::int64_t run = 128;
  const std::int64_t depth = a.operand.depth();
  std::vector<double> splits;
  for (const double norm : b.norms) splits.push_back(splitter(norm, bits));
  Matrix whole_a, coarse_a, rest_a, whole_b, coarse_b, rest_b;
  for (std::int64_t index = 0; index * run < depth; ++index) {
    const Range part = Range::piece(index, run, depth);
    a.operand.load_lines(rows, part, whole_a);
    b.operand.load_transposed(columns, part, whole_b);
    for (Matrix* each : {&coarse_a, &rest_a}) each->resize(whole_a.rows(), part.count);
    for (Matrix* each : {&coarse_b, &rest_b}) each->resize(part.count, columns.count);
    for (std::int64_t i = 0; i < whole_a.rows(); ++i)
      split_run(whole_a.row(i), splitter(a.norms[i], bits), &coarse_a(i, 0), &rest_a(i, 0));
    for (std::int64_t k = 0; k < part.count; ++k)
      split_each(whole_b.row(k), splits.data(), &coarse_b(k, 0), &rest_b(k, 0));
    multiply(coarse_a, coarse_b, high, Product::add);
    multiply(coarse_a, rest_b, low, Product::add);
    multiply(rest_a, whole_b, low, Product::add);
  }
  const auto steps = static_cast<double>(depth);
  const double roundings = run + 2 * steps / run + 4;
  radius_per_norms = 2.1 * roundings * fp64_roundoff * std::ldexp(std::sqrt(steps), -bits);
}

}  // namespace ulpwise
