#include "oracle/gemm/quantised_tile.hpp"

#include "oracle/problem/shape.hpp"

namespace ulpwise {
namespace {

// Fast division is good to 2 ulps, and a product with a rounded reciprocal is no worse.
double division_error(double quotient, double divisor, const Arithmetic& arithmetic) {
  return lowest_bit(divisor) == divisor ? 0 : 4 * arithmetic.u() * std::abs(quotient);
}

// By a positive number.
Bounded divided(Bounded x, double divisor) {
  const double quotient = x.value / divisor;
  if (!std::isfinite(quotient)) return {quotient, std::isfinite(x.value) ? infinity : x.radius};
  return {quotient, (x.radius + std::abs(std::fma(quotient, divisor, -x.value))) / divisor};
}

}  // namespace

QuantisedTile::QuantisedTile(std::shared_ptr<GemmTile> tile, const OutputBlocks& blocks,
                             const Arithmetic& arithmetic)
    : tile_(std::move(tile)),
      unscaled_(tile_->estimates(Stage::d)),
      blocks_(blocks),
      arithmetic_(arithmetic) {
  const std::int64_t rows = unscaled_.value.rows(), columns = unscaled_.value.columns();
  of_elements_.resize(rows, columns);
  of_scales_.resize(rows, ceil_div(columns, blocks.width));
  for (std::int64_t i = 0; i < rows; ++i) {
    for (std::int64_t block = 0; block < of_scales_.value.columns(); ++block) {
      const Block found = surveyed(i, block, false);
      const Bounded scale = written(found.ideal);
      const bool follows_top = found.top >= 0 && blocks.scale_type != Type::e8m0 &&
                               std::abs(unscaled_.value(i, found.top)) >= blocks.least_amax;
      of_scales_.value(i, block) = scale.value;
      of_scales_.radius(i, block) = scale.radius;
      of_scales_.floor(i, block) = follows_top ? unscaled_.floor(i, found.top) / blocks.divisor : 0;

      const double stored = blocks.stored(found.ideal.value), inverse = stored > 0 ? 1 / stored : 0;
      const double shift = shift_by(found.ideal.value, found.ideal.safe_radius());
      const Range span = columns_of(block);
      for (std::int64_t j = span.first; j < span.end(); ++j) {
        const double value = unscaled_.value(i, j) * inverse;
        const double radius = unscaled_.radius(i, j) * inverse * (1 + shift) +
                              std::abs(value) * (shift + 3 * fp64_roundoff);
        of_elements_.value(i, j) = value;
        of_elements_.radius(i, j) = radius < infinity ? radius : infinity;
        of_elements_.floor(i, j) = unscaled_.floor(i, j) * inverse;
      }
    }
  }
}

Range QuantisedTile::columns_of(std::int64_t block) const {
  return Range::piece(block, blocks_.width, unscaled_.value.columns());
}

// From the estimates. With `exactly`, the elements that may be the largest are worked out in full.
QuantisedTile::Block QuantisedTile::surveyed(std::int64_t i, std::int64_t block,
                                             bool exactly) const {
  const Range span = columns_of(block);
  double surely = 0;
  for (std::int64_t j = span.first; exactly && j < span.end(); ++j)
    surely = std::max(surely, std::abs(unscaled_.value(i, j)) - unscaled_.radius(i, j));
  Block found;
  Bounded amax{-1};
  for (std::int64_t j = span.first; j < span.end(); ++j) {
    Bounded x{unscaled_.value(i, j), unscaled_.radius(i, j)};
    if (exactly && std::abs(x.value) + x.radius < surely) continue;
    if (exactly) x = tile_->value(Stage::d, i, j);
    amax.radius = std::max(amax.radius, x.radius);
    if (!(std::abs(x.value) > amax.value)) continue;
    amax.value = std::abs(x.value);
    found.top = j;
  }
  amax.value = std::max(amax.value, blocks_.least_amax);
  found.ideal = divided(amax, blocks_.divisor);
  found.ideal.value = std::min(found.ideal.value, format_of(blocks_.scale_type).max_finite);
  return found;
}

QuantisedTile::Block& QuantisedTile::block_at(std::int64_t i, std::int64_t block) {
  const auto [entry, is_new] = known_.try_emplace({i, block});
  if (is_new) entry->second = surveyed(i, block, true);
  return entry->second;
}

// A maximum moves as far as its largest element, or as far as another can overtake that.
double QuantisedTile::reach_of(std::int64_t i, std::int64_t block, bool close) {
  Block& found = block_at(i, block);
  std::optional<double>& known = found.reach[close ? 1 : 0];
  if (known) return *known;
  constexpr double sigmas = 7;
  const double amax = found.ideal.value * blocks_.divisor;
  const Range span = columns_of(block);
  double reach = 0;
  for (std::int64_t j = span.first; j < span.end(); ++j) {
    if (j != found.top && !close) continue;
    const double limit = tile_->budget(Stage::d, i, j, close && j == found.top).limit(sigmas);
    const double behind = std::max(0.0, amax - std::abs(unscaled_.value(i, j)));
    if (limit > 0) reach = std::max(reach, limit - behind);
  }
  return known.emplace(reach / blocks_.divisor +
                       division_error(found.ideal.value, blocks_.divisor, arithmetic_));
}

// The judge rounds the other types to nearest, as it does any output.
Bounded QuantisedTile::written(Bounded ideal) const {
  if (blocks_.scale_type != Type::e8m0) return ideal;
  const double reach =
      ideal.radius == 0 ? 0 : ideal.safe_radius() + 2 * fp64_roundoff * ideal.value;
  return {blocks_.stored(ideal.value),
          blocks_.stored(ideal.value + reach) - blocks_.stored(ideal.value - reach)};
}

double QuantisedTile::shift_by(double ideal, double reach) const {
  if (reach == 0) return 0;
  reach += 2 * fp64_roundoff * ideal;
  const double low = blocks_.stored(ideal - reach), high = blocks_.stored(ideal + reach);
  if (low == high) return 0;
  const double stored = blocks_.stored(ideal);
  return low == 0 ? infinity : std::max(stored / low - 1, 1 - stored / high);
}

Bounded QuantisedTile::scale(std::int64_t i, std::int64_t block) {
  return written(block_at(i, block).ideal);
}

Budget QuantisedTile::scale_budget(std::int64_t i, std::int64_t block, bool close) {
  const double ideal = block_at(i, block).ideal.value, reach = reach_of(i, block, close);
  if (blocks_.scale_type != Type::e8m0) return Budget().add(at_most("largest element", reach));
  const double stored = blocks_.stored(ideal);
  return Budget().add(at_most(
      "step of the scale",
      std::max(blocks_.stored(ideal + reach) - stored, stored - blocks_.stored(ideal - reach))));
}

Bounded QuantisedTile::value(std::int64_t i, std::int64_t j) {
  const Bounded ideal = block_at(i, j / blocks_.width).ideal;
  const double stored = blocks_.stored(ideal.value);
  const double shift = shift_by(ideal.value, ideal.safe_radius());
  if (stored == 0) return {0, shift};
  Bounded quotient = divided(tile_->value(Stage::d, i, j), stored);
  if (shift > 0) {
    const double moved = shift * (std::abs(quotient.value) + quotient.radius);
    quotient.radius = moved < infinity ? quotient.radius + moved : infinity;
  }
  return quotient;
}

Budget QuantisedTile::budget(std::int64_t i, std::int64_t j, bool close) {
  const std::int64_t block = j / blocks_.width;
  const double ideal = block_at(i, block).ideal.value, stored = blocks_.stored(ideal);
  const double shift = shift_by(ideal, reach_of(i, block, close));
  // Where the scale may be zero, the quotient may be anything that the type holds.
  if (std::isinf(shift)) return Budget().add(at_most("step of the scale", 2 * blocks_.divisor));
  if (stored == 0) return {};
  const double size = std::abs(tile_->value(Stage::d, i, j).value) / stored;
  if (!std::isfinite(size)) return {};
  return tile_->budget(Stage::d, i, j, close)
      .scaled((1 + shift) / stored)
      .add(at_most("step of the scale", shift * size))
      .add(at_most("epilogue", division_error(size, stored, arithmetic_)));
}

}  // namespace ulpwise
