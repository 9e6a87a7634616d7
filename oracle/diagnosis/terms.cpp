#include "oracle/diagnosis/terms.hpp"

#include "device/vectorised.hpp"
#include "oracle/diagnosis/reading.hpp"

namespace ulpwise::engine {

ULPWISE_VECTORISED void write_products(std::span<const double> x, const double* y,
                                       double* products) {
#pragma omp simd
  for (std::size_t i = 0; i < x.size(); ++i) products[i] = influence(x[i], y[i]);
}

Change weighted(const Piece& piece, int sum, const Weight& weight) {
  const Program& program = piece.program();
  const Step& at = program[sum];
  const int operand = std::ranges::min(
      at.operands, {}, [&](int step) { return piece.box().size(program[step].axes); });
  const bool is_square = at.operands.size() > 1 && at.operands[0] == at.operands[1];
  const double absent = at.node->kind == Kind::max ? -infinity : 0;
  const auto make = [=, axis = at.along[0]](const Site& site) {
    const Box& box = site.box();
    const Array weights = box.map(positions_along(box, axis),
                                  [&](double index) { return weight(index, site.parameters); });
    return box.map(site.value, weights, [&](double x, double w) {
      return w == 0 ? absent : absent != 0 ? x : x * (is_square ? std::sqrt(w) : w);
    });
  };
  return {operand, make, sum};
}

}  // namespace ulpwise::engine
