#include <ulpwise/formula.hpp>

#include "oracle/judge/escalation.hpp"
#include "oracle/judge/in_fp32.hpp"
#include "oracle/judge/reference.hpp"
#include "oracle/numbers/store.hpp"
#include "oracle/parallel.hpp"
#include "oracle/problem/remote.hpp"

namespace ulpwise {
namespace {

struct EstimatedPatch {
  const Patch& patch;
  const Estimates& estimates;
  bool saturates;
};

// For the elements that their estimates leave open, in order.
void prepare_for(const Patch& patch, std::span<const Cell> cells) {
  std::vector<std::int64_t> rows;
  for (const Cell& cell : cells) {
    if (rows.empty() || rows.back() != cell.row) rows.push_back(cell.row);
  }
  patch.prepare(rows);
}

template <typename Write>
void for_each_patch(const Question& question, Precision precision, const Baseline& baseline,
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
      write(EstimatedPatch{patch, patch.estimate(), operation->saturates(patch.output)},
            escalation);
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
  const auto write = [&](const EstimatedPatch& estimated, Escalation& escalation) {
    const auto& [patch, estimates, saturates] = estimated;
    const Tensor& output = result.tensor(patch.output);
    const OutputCast cast{format_of(output.type()), saturates};
    std::vector<Cell> open;
    for (std::int64_t i = 0; i < std::ssize(patch.lines); ++i) {
      const Line& line = patch.lines[i];
      for (std::int64_t j = 0; j < line.count && precision == Precision::mpfr; ++j)
        output.set(line.index(j), escalation.round(patch.output, line.index(j), cast));
      if (precision == Precision::mpfr) continue;
      for (const std::int64_t j : store_certain(output, line.first, line.step,
                                                estimates.value.row(i), estimates.radius.row(i))) {
        std::optional<double> rounded = correctly_rounded(
            {estimates.value(i, j), estimates.radius(i, j)}, cast.format, cast.saturates);
        if (!rounded && escalation.refines(cast)) rounded = nearest_to(escalation.refined(i)[j]);
        rounded ? output.set(line.index(j), *rounded) : open.push_back({i, j});
      }
    }
    prepare_for(patch, open);
    for (const auto [i, j] : open) {
      const std::int64_t index = patch.lines[i].index(j);
      const std::optional<double> rounded = rounded_in_fp64(patch.expect(i, j), cast);
      output.set(index, rounded ? *rounded : escalation.round(patch.output, index, cast));
    }
  };
  for_each_patch(question, precision, {}, precision == Precision::fp64, write);
  return result;
}

}  // namespace

Problem reference(const Problem& problem, Precision precision) {
  const gpu::Remote::Reading reading(problem.tensors());
  return reference_for(resolve(problem), precision);
}

Problem reference(const Formula& formula, Precision precision) {
  const gpu::Remote::Reading reading(formula.problem().tensors());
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
  const auto write = [&](const EstimatedPatch& estimated, Escalation& escalation) {
    const Patch& patch = estimated.patch;
    auto* values = reinterpret_cast<double*>(made.values.find(patch.output)->second.data());
    auto* specified = reinterpret_cast<bool*>(made.specified.find(patch.output)->second.data());
    const Format& format = format_of(resolved.tensor(patch.output).type());
    const bool saturates = estimated.saturates || format.is_integer();
    const auto store = [&](std::int64_t index, double value) {
      values[index] = saturates ? std::clamp(value, format.lowest(), format.max_finite) : value;
    };
    std::vector<Cell> open;
    for (std::int64_t i = 0; i < std::ssize(patch.lines); ++i) {
      const Line& line = patch.lines[i];
      for (std::int64_t j = 0; j < line.count; ++j) {
        const double value = estimated.estimates.value(i, j);
        const bool is_known = estimated.estimates.radius(i, j) < infinity ||
                              (line.hidden == Hidden::unjudged && std::isfinite(value));
        specified[line.index(j)] = line.hidden != Hidden::unjudged;
        is_known&& precision != Precision::mpfr ? store(line.index(j), value)
                                                : open.push_back({i, j});
      }
    }
    prepare_for(patch, open);
    for (const auto [i, j] : open) {
      const std::int64_t index = patch.lines[i].index(j);
      const Bounded exact =
          precision == Precision::mpfr ? Bounded{0, infinity} : patch.expect(i, j).exact;
      store(index, std::isinf(exact.radius) ? escalation.settle(patch.output, index, 0).high
                                            : exact.value);
    }
  };
  for_each_patch(question, precision, baseline, false, write);
  return made;
}

std::map<std::string, std::vector<double>> limits_of(const Question& question,
                                                     const Contract& contract) {
  std::map<std::string, std::vector<double>> limits;
  for (const std::string& name : question.outputs())
    limits[name].resize(question.problem().tensor(name).size());
  const auto operation = make_operation(question, {.contract = contract, .looks_closely = true});
  parallel_for(operation->block_count(), [&](std::int64_t block) {
    for (const Patch& patch : operation->evaluate(block)) {
      std::vector<double>& own = limits.at(std::string(patch.output));
      for (std::int64_t i = 0; i < std::ssize(patch.lines); ++i) {
        for (std::int64_t j = 0; j < patch.lines[i].count; ++j)
          own[patch.lines[i].index(j)] = patch.expect(i, j).budget.limit(usual_sigmas);
      }
    }
  });
  return limits;
}

Tensors unrounded_outputs(const Problem& problem, Precision precision, const Baseline& baseline) {
  return plain_reference(resolve(problem), precision, baseline).values;
}

}  // namespace ulpwise
