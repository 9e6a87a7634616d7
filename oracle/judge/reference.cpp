#include <ulpwise/formula.hpp>

#include "oracle/judge/escalation.hpp"
#include "oracle/judge/in_fp32.hpp"
#include "oracle/judge/reference.hpp"
#include "oracle/numbers/store.hpp"
#include "oracle/parallel.hpp"

namespace ulpwise {
namespace {

struct EstimatedLine {
  const Patch& patch;
  std::int64_t row;
  std::span<const double> values, radii;
  bool saturates;
};

// Gives `write` each line's estimates, which say nothing where the operation has none.
template <typename Write>
void for_each_line(const Question& question, Precision precision, const Baseline& baseline,
                   bool refines, Write write) {
  const Evaluation evaluation{.budgets = false};
  const auto operation = precision == Precision::fp32
                             ? make_operation_in_fp32(question, evaluation, baseline)
                             : make_operation(question, evaluation);
  const PreciseFormula precise = precise_formula_of(question);
  const auto refined = refines ? RefinedFormula::of(question) : nullptr;
  parallel_for(operation->block_count(), [&](std::int64_t block) {
    Escalation escalation(precise, refined.get());
    for (const Patch& patch : operation->evaluate(block)) {
      if (patch.lines.empty() || patch.lines.front().count == 0) continue;
      escalation.turn_to(patch);
      const std::vector<double> unknown(patch.lines.front().count, infinity);
      for (std::int64_t i = 0; i < std::ssize(patch.lines); ++i) {
        EstimatedLine line{patch, i, unknown, unknown, operation->saturates(patch.output)};
        if (patch.estimate) {
          const Estimates& estimates = patch.estimate();
          line.values = estimates.value.row(i);
          line.radii = estimates.radius.row(i);
        }
        write(line, escalation);
      }
    }
  });
}

std::optional<double> rounded_in_fp64(const Expectation& expected, const OutputCast& cast) {
  const Bounded exact = expected.exact;
  if (expected.sign != 0 && std::abs(exact.value) + exact.radius < cast.format.min_positive / 4)
    return cast.format.round(expected.sign * 0.0);
  return correctly_rounded(exact, cast.format, cast.saturates);
}

std::optional<double> nearest_to(const Refined& refined) {
  const auto [high, low] = refined.exact;
  const double reach = (std::abs(low) + refined.radius) * (1 + 0x1p-50);
  return high != 0 && high + reach == high && high - reach == high && std::isfinite(high)
             ? std::optional(high)
             : std::nullopt;
}

Problem reference_for(const Question& given, Precision precision) {
  Question question = given.with_an_output();
  for (const std::string& name : question.outputs()) {
    const Tensor& like = question.problem().tensor(name);
    question = question.with({{name, Tensor(like.type(), like.shape())}});
  }
  const Problem& result = question.problem();
  const auto write = [&](const EstimatedLine& estimated, Escalation& escalation) {
    const Patch& patch = estimated.patch;
    const Line& line = patch.lines[estimated.row];
    const Tensor& output = result.tensor(patch.output);
    const OutputCast cast{format_of(output.type()), estimated.saturates};
    const auto by_mpfr = [&](std::int64_t j) {
      return escalation.round(patch.output, line.index(j), cast);
    };
    if (precision == Precision::mpfr) {
      for (std::int64_t j = 0; j < line.count; ++j) output.set(line.index(j), by_mpfr(j));
      return;
    }
    for (const std::int64_t j :
         store_certain(output, line.first, line.step, estimated.values, estimated.radii)) {
      std::optional<double> rounded =
          correctly_rounded({estimated.values[j], estimated.radii[j]}, cast.format, cast.saturates);
      if (!rounded && escalation.refines(cast))
        rounded = nearest_to(escalation.refined(estimated.row)[j]);
      if (!rounded) rounded = rounded_in_fp64(patch.expect(estimated.row, j), cast);
      output.set(line.index(j), rounded ? *rounded : by_mpfr(j));
    }
  };
  for_each_line(question, precision, {}, precision == Precision::fp64, write);
  return result;
}

}  // namespace

Problem reference(const Problem& problem, Precision precision) {
  return reference_for(resolve(problem), precision);
}

Problem reference(const Formula& formula, Precision precision) {
  return reference_for(formula, precision);
}

PlainReference plain_reference(const Question& question, Precision precision,
                               const Baseline& baseline) {
  const Problem& resolved = question.problem();
  PlainReference made;
  for (const std::string& name : question.outputs()) {
    made.values.emplace(name, Tensor(Type::fp64, resolved.tensor(name).shape()));
    made.specified.emplace(name, Tensor(Type::boolean, resolved.tensor(name).shape()));
  }
  for_each_line(
      question, precision, baseline, false,
      [&](const EstimatedLine& estimated, Escalation& escalation) {
        const Patch& patch = estimated.patch;
        const Line& line = patch.lines[estimated.row];
        auto* values = reinterpret_cast<double*>(made.values.find(patch.output)->second.data());
        auto* specified = reinterpret_cast<bool*>(made.specified.find(patch.output)->second.data());
        const Format& format = format_of(resolved.tensor(patch.output).type());
        const bool saturates = estimated.saturates || format.is_integer();
        for (std::int64_t j = 0; j < line.count; ++j) {
          Bounded exact{estimated.values[j], estimated.radii[j]};
          specified[line.index(j)] = line.hidden != Hidden::unjudged;
          if (line.hidden == Hidden::unjudged && std::isfinite(exact.value)) exact.radius = 0;
          if (std::isinf(exact.radius)) exact = patch.expect(estimated.row, j).exact;
          if (std::isinf(exact.radius) || precision == Precision::mpfr)
            exact.value = escalation.settle(patch.output, line.index(j), 0).high;
          values[line.index(j)] =
              saturates ? std::clamp(exact.value, format.lowest(), format.max_finite) : exact.value;
        }
      });
  return made;
}

Tensors unrounded_outputs(const Problem& problem, Precision precision, const Baseline& baseline) {
  return plain_reference(resolve(problem), precision, baseline).values;
}

}  // namespace ulpwise
