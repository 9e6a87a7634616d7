// Running sums and products: their values, and what they pass on.
#include <numeric>

#include "oracle/formula/rules.hpp"
#include "oracle/formula/values.hpp"

namespace ulpwise::engine {
namespace {

// out[i] = next(out[i - 1], i), along each run of arrays that lie as `order` says.
template <typename Next>
Array recurred(const Box& box, const Order& order, Next next) {
  const Array result = box.make(order);
  const std::int64_t length = box.count[order.back()];
  for (std::int64_t i = 0; i < box.size(result.axes); ++i)
    result.data[i] = next(i % length == 0 ? 0 : result.data[i - 1], i, i % length == 0);
  return box.dense(result, result.axes);
}

}  // namespace

Array lost_in_scan(const Box& box, const Step& scan, const Array& terms, const Array& results) {
  const Order order = innermost(scan.axes, scan.along[0]);
  const Array x = box.dense(terms, order), y = box.dense(results, order);
  return recurred(box, order, [&](double, std::int64_t i, bool is_first) {
    if (is_first || !std::isfinite(y.data[i])) return 0.0;
    const rules::Point p{y.data[i - 1], x.data[i], 0, y.data[i]};
    if (scan.node->function == Function::add) return rules::Add<1>::residual(p);
    return std::copysign(rules::Multiply::in_fp64(p), rules::Multiply::residual(p));
  });
}

void TileValues::compute_scan(int index) {
  const Step& step = program[index];
  const int operand = step.operands[0];
  const bool adds = step.node->function == Function::add;
  value[index] = box.scanned(value[operand], step.along[0], [&](auto run, double* results) {
    if (adds) return std::partial_sum(run.begin(), run.end(), results);
    return std::partial_sum(run.begin(), run.end(), results, std::multiplies());
  });
  if (!has_radii() || step.node->whole) return;
  const Array own = box.magnitude(lost_in_scan(box, step, value[operand], value[index]));
  Array bound;
  if (adds) {
    bound = summed(step, box.plus(own, radius[operand]));
  } else {
    const Order order = innermost(step.axes, step.along[0]);
    const Array x = box.dense(value[operand], order), y = box.dense(value[index], order);
    const Array r = box.dense(radius[operand], order), lost = box.dense(own, order);
    bound = recurred(box, order, [&](double before, std::int64_t i, bool is_first) {
      return influence(before, std::abs(x.data[i]) + r.data[i]) + lost.data[i] +
             influence(is_first ? 1 : std::abs(y.data[i - 1]), r.data[i]);
    });
  }
  // One that is not finite is certain only if a term is not finite either.
  const Array special = summed(step, box.map(value[operand], [](double x) { return x * 0; }));
  const Array doubt = box.map(value[index], special, [](double y, double of_terms) {
    return std::isfinite(y) || std::isnan(of_terms) ? 0 : infinity;
  });
  radius[index] = box.map(box.plus(bound, doubt), [](double r) { return r == r ? r : infinity; });
}

Array TileValues::through_product(int index, const Array& by, double (*weigh)(double)) const {
  if (!by) return by;
  const Step& step = program[index];
  const Order order = innermost(step.axes | by.axes, step.along[0]);
  const Array x = box.dense(value[step.operands[0]], order), y = box.dense(value[index], order);
  const Array moved = box.dense(by, order);
  return recurred(box, order, [&](double before, std::int64_t i, bool is_first) {
    return influence(before, weigh(x.data[i])) +
           influence(is_first ? 1 : weigh(y.data[i - 1]), moved.data[i]);
  });
}

// Each factor's error multiplies the whole error so far.
Array TileValues::beyond_first_order(int index, const Array& by) const {
  if (!by) return by;
  const Step& step = program[index];
  const Order order = innermost(step.axes, step.along[0]);
  const Array x = box.dense(value[step.operands[0]], order), r = box.dense(by, order);
  const Array linear =
      box.dense(through_product(index, by, [](double w) { return std::abs(w); }), order);
  return recurred(box, order, [&](double before, std::int64_t i, bool is_first) {
    return influence(before, std::abs(x.data[i]) + r.data[i]) +
           (is_first ? 0 : influence(linear.data[i - 1], r.data[i]));
  });
}

}  // namespace ulpwise::engine
