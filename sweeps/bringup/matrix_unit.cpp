// Finds the matrix unit's arithmetic by experiment, from single dot products of powers of two.
#include <cmath>

#include "cases/inputs/site.hpp"
#include "oracle/budget/chip.hpp"
#include "oracle/numbers/format.hpp"
#include "oracle/problem/text.hpp"
#include "sweeps/bringup/examiner.hpp"

namespace ulpwise {
namespace {

constexpr int side = 16, tile_words = side * side;
// Both factors of a product are normal in fp16, from this down to 2^-40 of it.
constexpr double big = 0x1p14;

class Unit {
 public:
  Unit(const Examiner& examiner, Type type) : examiner_(examiner), type_(type) {}

  // The first element of D that is wrong on small integers; empty if there is none.
  std::string layout_error() const {
    Words in(3 * tile_words);
    for (Site site; site.column < std::ssize(in); ++site.column)
      in[site.column] = word_of(random_below(site, 31) - 15);
    const Words d = run(in);
    for (int at = 0; at < tile_words; ++at) {
      double exact = number_in(in[2 * tile_words + at]);
      for (int k = 0; k < side; ++k)
        exact +=
            number_in(in[at / side * side + k]) * number_in(in[tile_words + k * side + at % side]);
      if (number_in(d[at]) != exact)
        return fmt::format("D[{}, {}] is {}, not {}", at / side, at % side, number_in(d[at]),
                           exact);
    }
    return "";
  }

  MatrixUnitFacts measure() const {
    MatrixUnitFacts facts;
    // The addend cancels the first product. A tiny one survives only in a later block.
    for (facts.products_per_block = 1; facts.products_per_block < side;
         ++facts.products_per_block) {
      if (sum({{0, big}, {facts.products_per_block, big * 0x1p-38}}, -big) != 0) break;
    }
    // In the same block, it survives as long as the alignment keeps its bit.
    while (facts.fraction_bits < 38 &&
           sum({{0, big}, {1, std::ldexp(big, -facts.fraction_bits - 1)}}, -big) != 0) {
      ++facts.fraction_bits;
    }
    // A carry out of 2 - 2^-23 gives 2 + 3/4 of an ulp, from bits that any alignment to 24 keeps.
    const auto rounds_away = [&](double sign) {
      return std::abs(sum({{0, sign * big * 0x1.4p-22}}, sign * big * (2 - 0x1p-23))) > 2 * big;
    };
    const bool up = rounds_away(1), down = rounds_away(-1);
    facts.rounding = up && down ? "nearest" : up ? "upward" : down ? "downward" : "toward-zero";
    facts.addend_rounded_down = sum({{0, big}}, -big * 0x1p-34) < big;
    const double subnormal = format_of(type_).min_normal / 4;
    facts.keeps_subnormals = dot({{0, {subnormal, 1024}}}, 0) == 1024 * subnormal;
    return facts;
  }

 private:
  Words run(const Words& in) const {
    return examiner_.probe(type_ == Type::fp16 ? Probe::matrix_fp16 : Probe::matrix_bf16, in,
                           std::ssize(in));
  }

  double dot(const std::map<int, std::pair<double, double>>& factors, double addend) const {
    Words in(3 * tile_words);
    for (const auto& [k, pair] : factors) {
      in[k] = word_of(pair.first);
      in[tile_words + k * side] = word_of(pair.second);
    }
    in[2 * tile_words] = word_of(addend);
    return number_in(run(in)[0]);
  }

  double sum(const std::map<int, double>& products, double addend) const {
    std::map<int, std::pair<double, double>> factors;
    for (const auto& [k, product] : products) {
      const double half = std::ldexp(1.0, std::ilogb(product) / 2);
      factors[k] = {product / half, half};
    }
    return dot(factors, addend);
  }

  const Examiner& examiner_;
  Type type_;
};

void examine_type(const Examiner& examiner, Type type) {
  const std::string name(name_of(type));
  const Unit unit(examiner, type);
  const std::string error = unit.layout_error();
  examiner.observe(name + " operand layout", "an exact product of integers",
                   error.empty() ? "exact" : error, error.empty(),
                   "Hold kernels/device/lane_layout.hpp against the chip's manual");
  if (!error.empty()) return;

  const MatrixUnitFacts facts = examiner.profile.matrix_units[name] = unit.measure();
  const std::string expected =
      fmt::format("a loss of at most {} roundoffs a product", default_truncation_loss);
  const std::string seen =
      fmt::format("{} products a block, aligned to {} fraction bits, rounded {}{}: a loss of {}",
                  facts.products_per_block, facts.fraction_bits,
                  facts.rounding == "nearest" ? "to nearest" : normalised(facts.rounding, ' '),
                  facts.addend_rounded_down ? ", the addend downward" : "", facts.worst_loss());
  if (facts.worst_loss() > default_truncation_loss) {
    examiner.deviate(name + " sums", expected, seen, "coarse-matrix-unit");
  } else {
    examiner.observe(name + " sums", expected, seen, true, "");
  }
  if (!facts.keeps_subnormals)
    return examiner.deviate(name + " subnormals", "kept", "flushed", "flush-subnormals");
  examiner.observe(name + " subnormals", "kept", "kept", true, "");
}

}  // namespace

void examine_matrix_unit(const Examiner& examiner) {
  const bool has_instruction = examiner.probe(Probe::facts, Words(3), 3)[1] != 0;
  if (has_instruction) {
    examine_type(examiner, Type::fp16);
    examine_type(examiner, Type::bf16);
  }
  examiner.skip(has_instruction ? "fp8 and tf32" : "every type", "a matrix instruction",
                "this build has none for the chip");
}

}  // namespace ulpwise
