#include "oracle/formula/pooling.hpp"

#include "device/vectorised.hpp"
#include "oracle/formula/functions.hpp"

namespace ulpwise::engine {
namespace {

// The pool has four parts to carry on, where most sources have one.
constexpr std::size_t fewest_pooled = 4;

ULPWISE_VECTORISED void add_sized(const double* factors, const double* part,
                                  std::span<double> sums) {
#pragma omp simd
  for (std::size_t i = 0; i < sums.size(); ++i) sums[i] += influence(std::abs(factors[i]), part[i]);
}

ULPWISE_VECTORISED bool are_slight(const double* factors, const double* worst, double share,
                                   std::span<const double> wholes) {
  double others = 0;
#pragma omp simd reduction(+ : others)
  for (std::size_t i = 0; i < wholes.size(); ++i) {
    const double own = influence(std::abs(factors[i]), worst[i]);
    others += ((own <= share * wholes[i]) & (own < infinity)) ? 0. : 1.;
  }
  return others == 0;
}

}  // namespace

void pool_slight_sources(const Box& box, AxisSet axes, double share, Source pool, Errors& errors) {
  if (errors.size() < 2 * fewest_pooled) return;
  const Order order = order_of(axes);
  const auto add = [&](const Array& factor, const Array& part, Array& sums) {
    if (!factor || !part) return;
    if (!sums) sums = box.zeros(axes);
    box.for_each_run(order, std::array{factor, part},
                     [&](const double* const* runs, std::int64_t count, std::int64_t done) {
                       add_sized(runs[0], runs[1], std::span(sums.data + done, count));
                     });
  };
  Array whole;
  for (const Share& each : errors) add(each.factor, each.source->worst, whole);
  if (!whole) return;
  const auto stays = [&](const Share& each) {
    bool is_slight = each.source != known_source() && each.source->name != either_side_term;
    box.for_each_run(order, std::array{each.factor, each.source->worst},
                     [&](const double* const* runs, std::int64_t count, std::int64_t done) {
                       is_slight = is_slight && are_slight(runs[0], runs[1], share,
                                                           std::span(whole.data + done, count));
                     });
    return !is_slight;
  };
  const auto slight = std::stable_partition(errors.begin(), errors.end(), stays);
  if (errors.end() - slight < static_cast<std::ptrdiff_t>(fewest_pooled)) return;
  for (const Share& each : std::span(slight, errors.end())) {
    for (const auto part : source_parts) add(each.factor, (*each.source).*part, pool.*part);
  }
  errors.erase(slight, errors.end());
  errors.push_back({std::make_shared<const Source>(std::move(pool)), scalar(1)});
}

}  // namespace ulpwise::engine
