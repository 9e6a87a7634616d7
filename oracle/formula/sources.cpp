#include "oracle/formula/sources.hpp"

namespace ulpwise::engine {
namespace {

Array alike_along(const Box& box, const Source& source, int axis) {
  const Array keys = box.with_innermost(source.key, axis);
  Order order = order_of(keys.axes & ~only(axis));
  order.push_back(axis);
  Array counts = box.make(order);
  const std::int64_t length = box.count[axis];
  for (std::int64_t first = 0; first < box.size(keys.axes); first += length)
    count_alike(std::span(keys.data + first, length), source.key_bits, counts.data + first);
  return counts;
}

// The r errors that are alike add linearly, and by Cauchy and Schwarz their sum's variance is at
// most r times the sum of their variances.
Array independent_sigma(const Box& box, const Share& share, const Contraction& contraction,
                        const Array& linear) {
  const Source& source = *share.source;
  const Array each = box.times(share.factor, source.sigma);
  const Array alike = alike_along(box, source, std::countr_zero(contraction.used_up));
  const Array variance = contraction.squared(box.times(box.times(each, each), alike));
  return box.map(variance, linear, [](double squares, double most) {
    const bool squares_fit = most > 1e-140 && most < 1e140;
    return squares_fit ? std::min(std::sqrt(squares), most) : most;
  });
}

Share collapsed(const Box& box, const Share& share, const Contraction& contraction) {
  const Source& old = *share.source;
  auto source = std::make_shared<Source>(old);
  const Array size = box.magnitude(share.factor);
  Array total;
  for (const auto part : source_parts) {
    if (!(old.*part)) continue;
    if (((old.*part).axes & contraction.used_up) != 0) {
      (*source).*part = contraction.in_magnitude(box.times(size, old.*part));
      continue;
    }
    if (!total) total = contraction.in_magnitude(size);
    (*source).*part = box.times(total, old.*part);
  }
  if (contraction.squared && old.sigma && (old.independent & contraction.used_up) != 0)
    source->sigma = independent_sigma(box, share, contraction, source->sigma);
  source->varies =
      ((old.varies | share.factor.axes) & ~contraction.used_up) | contraction.weights_vary;
  source->independent = old.independent & ~contraction.used_up;
  // Equal results come from equal operands.
  source->key = contraction.result;
  if (contraction.rearranges && (old.varies & contraction.used_up & ~old.independent) == 0) {
    source->independent |= contraction.weights_vary & ~(old.varies & ~old.independent);
    source->key = contraction.with_signs(old.key);
  }
  return {std::move(source), scalar(1)};
}

}  // namespace

const std::shared_ptr<const Source>& known_source() {
  static const auto source = std::make_shared<const Source>(Source{.origin = -1});
  return source;
}

std::uint64_t key_of(double value, int bits) {
  return std::bit_cast<std::uint64_t>(std::abs(value)) >> (52 - bits);
}

// Keys that share a slot count as alike, which adds a quarter to a count on average.
void count_alike(std::span<const double> run, int bits, double* counts) {
  const int slot_bits = std::bit_width(std::min<std::size_t>(4 * run.size(), 1 << 22) | 1);
  std::vector<std::int32_t> slots(std::size_t{1} << slot_bits);
  const auto slot_of = [&](double value) -> std::int32_t& {
    return slots[key_of(value, bits) * 0x9e3779b97f4a7c15 >> (64 - slot_bits)];
  };
  for (const double value : run) slot_of(value) += value != 0 ? 1 : 0;
  for (const double value : run) *counts++ = std::max(slot_of(value), 1);
}

void add_errors(const Box& box, Errors& errors, const Errors& more, const Array& factor) {
  for (const Share& share : more) {
    const auto is_one = [](const Array& x) { return x.axes == 0 && *x.data == 1; };
    const Array scaled = is_one(factor)         ? share.factor
                         : is_one(share.factor) ? factor
                                                : box.times(factor, share.factor);
    const auto same = std::ranges::find(errors, share.source, &Share::source);
    if (same == errors.end()) {
      errors.push_back({share.source, scaled});
    } else {
      same->factor = box.plus(same->factor, scaled);
    }
  }
}

Array reach_of(const Box& box, const Errors& errors) {
  Array reach;
  for (const Share& share : errors)
    reach = box.plus(reach, box.times(box.magnitude(share.factor), share.source->worst));
  return reach ? box.map(reach, [](double x) { return x < infinity ? x : infinity; }) : reach;
}

Errors contracted(const Box& box, const Errors& errors, const Contraction& contraction) {
  Errors result;
  for (const Share& share : errors) {
    result.push_back((share.source->varies & contraction.used_up) == 0
                         ? Share{share.source, contraction.with_signs(share.factor)}
                         : collapsed(box, share, contraction));
  }
  return result;
}

}  // namespace ulpwise::engine
