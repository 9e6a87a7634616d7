// Holds each matrix instruction to what budgets assume of the chip: the default, or else what is
// published of it.
#include <cmath>

#include "bringup/unit_experiments.hpp"
#include "oracle/budget/chip.hpp"
#include "oracle/problem/text.hpp"

namespace ulpwise {
namespace {

class UnitExaminer {
 public:
  UnitExaminer(const Examiner& examiner, Type type, Probe probe, int depth)
      : examiner_(examiner),
        type_(type),
        name_(name_of(type)),
        chip_(chip_named(examiner.profile.arch)),
        unit_(examiner, type, probe, depth) {}

  void examine() const {
    const auto [place, got, exact] = unit_.worst_integer_sum();
    const std::string error =
        fmt::format("{} is {}, not {}", place, static_cast<float>(got), exact);
    const bool laid_out = std::abs(got - exact) < 0.01;
    examiner_.observe(name_ + " operand layout", "the right product of integers",
                      laid_out ? "right" : error, laid_out,
                      "Check device/lane_layout.hpp and kernels/tensors/native_dot.hpp against the "
                      "chip's manual");
    if (!laid_out) return;

    MatrixUnitFacts& facts = examiner_.profile.matrix_units[name_] = unit_.measure();
    facts.exact_on_integers = got == exact;
    hold("small integers", "exact", got == exact ? "exact" : error, got == exact, chip_.inexact,
         "inexact-matrix-unit");
    examine_sums(facts);
    hold("subnormals", "kept", facts.keeps_subnormals ? "kept" : "flushed", facts.keeps_subnormals,
         type_ != Type::tf32 && chip_.flushes(type_), "flush-subnormals");
    if (type_ == Type::tf32) examine_conversion();
  }

 private:
  void hold(const std::string& what, const std::string& expected, std::string seen, bool usual,
            bool published, const std::string& deviation) const {
    if (!usual && !published)
      return examiner_.deviate(name_ + " " + what, expected, seen, deviation);
    if (!usual) seen += ", as published for " + chip_.name;
    examiner_.observe(name_ + " " + what, expected, seen, true, "");
  }

  void examine_sums(const MatrixUnitFacts& facts) const {
    const double extra = type_ == Type::tf32 ? extra_tf32_loss : 0, loss = facts.worst_loss();
    const std::string expected =
        fmt::format("a loss of at most {} roundoffs a product", default_truncation_loss + extra);
    const std::string seen =
        fmt::format("{} products a block, aligned to {} fraction bits, rounded {}{}: a loss of {}",
                    facts.products_per_block, facts.fraction_bits,
                    facts.rounding == "nearest" ? "to nearest" : normalised(facts.rounding, ' '),
                    facts.addend_rounded_down ? ", the addend downward" : "", loss);
    const bool usual = loss <= default_truncation_loss + extra;
    if (facts.is_short_accumulator(type_))
      return hold("sums", expected, seen, usual, chip_.short_fp8_accumulator,
                  "short-fp8-accumulator");
    hold("sums", expected, seen, usual, loss <= chip_.admitted_loss() + extra,
         "coarse-matrix-unit");
  }

  void examine_conversion() const {
    const double x = 1 + 0x1.8p-11, taken = unit_.operand_as_taken(x);
    const bool cut = taken == 1, rounded = taken == 1 + 0x1p-10;
    examiner_.observe("tf32 operands", "cut or rounded to 10 fraction bits",
                      cut       ? "cut toward zero"
                      : rounded ? "rounded"
                                : fmt::format("{:a} is taken as {:a}", x, taken),
                      cut || rounded || taken == x,
                      "Check tf32_dot in kernels/tensors/native_dot.hpp");
  }

  const Examiner& examiner_;
  Type type_;
  std::string name_;
  Chip chip_;
  UnitExperiments unit_;
};

}  // namespace

void examine_matrix_unit(const Examiner& examiner) {
  const auto examine = [&](const char* what, Fact fact,
                           std::initializer_list<std::pair<Type, Probe>> types) {
    const int depth = examiner.fact(fact);
    if (depth == 0)
      return examiner.skip(what, "a matrix instruction", "this build has none for the chip");
    for (const auto& [type, probe] : types) UnitExaminer(examiner, type, probe, depth).examine();
  };
  const bool fnuz = examiner.profile.fp8 == "fnuz";
  examine("fp16 and bf16", Fact::depth_of_16_bits,
          {{Type::fp16, Probe::matrix_fp16}, {Type::bf16, Probe::matrix_bf16}});
  examine("fp8", Fact::depth_of_fp8,
          {{fnuz ? Type::e4m3fnuz : Type::e4m3, Probe::dot_e4m3},
           {fnuz ? Type::e5m2fnuz : Type::e5m2, Probe::dot_e5m2}});
  examine("tf32", Fact::depth_of_tf32, {{Type::tf32, Probe::dot_tf32}});
}

}  // namespace ulpwise
