#include "bringup/unit_experiments.hpp"

#include <fmt/format.h>

#include <cmath>

#include "cases/inputs/site.hpp"
#include "oracle/numbers/format.hpp"

namespace ulpwise {
namespace {

constexpr int side = 16, tile_words = side * side;
// Its root is a number of every type, e4m3 too.
constexpr double big = 0x1p14;

}  // namespace

UnitExperiments::IntegerSum UnitExperiments::worst_integer_sum() const {
  const int rows = takes_tiles() ? 1 : 64, columns = takes_tiles() ? 3 * tile_words : probe_threads;
  // e5m2 holds the integers up to 8, and 32 of their products add up to less than 2^13.
  const int most = takes_tiles() ? 15 : 8;
  Words in(static_cast<std::size_t>(rows) * columns);
  for (InputSite site; site.column < std::ssize(in); ++site.column)
    in[site.column] = word_of(random_below(site, 2 * most + 1) - most);
  const Words d = examiner_.probe(probe_, in, columns);

  IntegerSum worst{"", 0, 0};
  const auto compare = [&](std::string place, int result, int a, int b, int b_step, int c) {
    double exact = number_in(in[c]);
    for (int k = 0; k < depth_; ++k) exact += number_in(in[a + k]) * number_in(in[b + k * b_step]);
    const double got = number_in(d[result]);
    if (!std::isnan(worst.got) && !(std::abs(got - exact) <= std::abs(worst.got - worst.exact)))
      worst = {std::move(place), got, exact};
  };
  for (int at = 0; at < (takes_tiles() ? tile_words : std::ssize(in)); ++at) {
    if (takes_tiles()) {
      compare(fmt::format("D[{}, {}]", at / side, at % side), at, at / side * side,
              tile_words + at % side, side, 2 * tile_words + at);
    } else {
      const int row = at / columns * columns;
      compare(fmt::format("thread {}'s sum", at - row), at, row, row + probe_depth, 1,
              row + 2 * probe_depth);
    }
  }
  return worst;
}

MatrixUnitFacts UnitExperiments::measure() const {
  const Format& format = format_of(type_);
  // So many binades below `big`, both factors of a product are still numbers of the type.
  const int reach = std::min(38, std::ilogb(big) - 2 * std::ilogb(format.min_positive));
  // The addend cancels the first product, though on an inexact unit not to zero.
  const double cancelled = sum({{0, big}}, -big);
  const auto survives = [&](int k, int binades) {
    return sum({{0, big}, {k, std::ldexp(big, -binades)}}, -big) != cancelled;
  };
  MatrixUnitFacts facts{.products_per_block = 1};
  // A tiny product survives only in a later block.
  while (facts.products_per_block < depth_ && !survives(facts.products_per_block, reach))
    ++facts.products_per_block;
  // In the same block, it survives as long as the alignment keeps its bit.
  while (facts.fraction_bits < reach && survives(1, facts.fraction_bits + 1)) ++facts.fraction_bits;
  // A carry out of 2 - 2^-23 gives 2 + 3/4 of an ulp, from bits that any alignment to 24 keeps.
  const auto rounds_away = [&](double sign) {
    return std::abs(sum({{0, sign * big * 0x1.4p-22}}, sign * big * (2 - 0x1p-23))) > 2 * big;
  };
  const bool up = rounds_away(1), down = rounds_away(-1);
  facts.rounding = up && down ? "nearest" : up ? "upward" : down ? "downward" : "toward-zero";
  facts.addend_rounded_down = sum({{0, big}}, -big * 0x1p-34) < big;
  const double subnormal = format.min_normal / 4;
  facts.keeps_subnormals = dot({{0, {subnormal, 128}}}, 0) == 128 * subnormal;
  return facts;
}

double UnitExperiments::dot(const std::map<int, std::pair<double, double>>& factors,
                            double addend) const {
  const int b_start = takes_tiles() ? tile_words : probe_depth, b_step = takes_tiles() ? side : 1;
  Words in(takes_tiles() ? 3 * tile_words : probe_threads);
  for (const auto& [k, pair] : factors) {
    in[k] = word_of(pair.first);
    in[b_start + k * b_step] = word_of(pair.second);
  }
  in[b_start + b_start] = word_of(addend);
  return number_in(examiner_.probe(probe_, in, std::ssize(in))[0]);
}

double UnitExperiments::sum(const std::map<int, double>& products, double addend) const {
  std::map<int, std::pair<double, double>> factors;
  for (const auto& [k, product] : products) {
    const double half = std::ldexp(1.0, std::ilogb(product) / 2);
    factors[k] = {product / half, half};
  }
  return dot(factors, addend);
}

}  // namespace ulpwise
