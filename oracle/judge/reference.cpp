#include "oracle/check.hpp"
#include "oracle/judge/escalation.hpp"
#include "oracle/parallel.hpp"
#include "oracle/problem/vocabulary.hpp"

namespace ulpwise {
namespace {

// `write` makes, for each patch, the function that takes each element's row, column and estimate.
template <typename Write>
void for_each_element(const Problem& problem, Working working, Write write) {
  const auto operation = make_operation(problem, {.working = working, .budgets = false});
  parallel_for(operation->block_count(), [&](std::int64_t block) {
    Escalation escalation(*operation);
    for (const Patch& patch : operation->evaluate(block)) {
      const Estimates* estimates = patch.estimate ? &patch.estimate() : nullptr;
      const auto write_one = write(patch, operation->saturates(patch.output), escalation);
      for (std::int64_t i = 0; i < std::ssize(patch.lines); ++i) {
        for (std::int64_t j = 0; j < patch.lines[i].count; ++j) {
          write_one(i, j,
                    estimates != nullptr ? Bounded{estimates->value(i, j), estimates->radius(i, j)}
                                         : patch.expect(i, j).exact);
        }
      }
    }
  });
}

}  // namespace

Problem reference(const Problem& problem, Precision precision) {
  Problem result = resolve(problem);
  const Vocabulary& vocabulary = vocabulary_of(result.op());
  if (const std::string main(vocabulary.tensors[1].name); !result.has(main)) {
    const Type type = result.tensor(vocabulary.tensors[0].name).type();
    result.set(main, Tensor::view(type, main_output_shape(result), nullptr));
  }
  for (const std::string& name : output_names(result)) {
    result.set(name, Tensor(result.tensor(name).type(), result.tensor(name).shape()));
  }
  for_each_element(
      result, {.fp32 = precision == Precision::fp32},
      [&](const Patch& patch, bool saturates, Escalation& escalation) {
        const Tensor& output = result.tensor(patch.output);
        return [&, cast = OutputCast{format_of(output.type()), saturates}](
                   std::int64_t i, std::int64_t j, Bounded estimate) {
          const std::int64_t index = patch.lines[i].index(j);
          std::optional<double> rounded;
          if (precision != Precision::mpfr) {
            rounded = correctly_rounded(estimate, cast.format, cast.saturates);
            if (!rounded)
              rounded = correctly_rounded(patch.expect(i, j).exact, cast.format, cast.saturates);
          }
          output.set(index, rounded ? *rounded : escalation.round(patch.output, index, cast));
        };
      });
  return result;
}

Tensors unrounded_outputs(const Problem& problem, Precision precision, const Baseline& baseline) {
  const Working working{precision == Precision::fp32, baseline.intermediates,
                        baseline.probabilities};
  const Problem resolved = resolve(problem);
  Tensors outputs;
  for (const std::string& name : output_names(resolved)) {
    outputs.emplace(name, Tensor(Type::fp64, resolved.tensor(name).shape()));
  }
  for_each_element(
      resolved, working, [&](const Patch& patch, bool saturates, Escalation& escalation) {
        auto* values = reinterpret_cast<double*>(outputs.find(patch.output)->second.data());
        const double most =
            saturates ? format_of(resolved.tensor(patch.output).type()).max_finite : infinity;
        return [&, values, most](std::int64_t i, std::int64_t j, Bounded exact) {
          const std::int64_t index = patch.lines[i].index(j);
          if (std::isinf(exact.radius)) exact = patch.expect(i, j).exact;
          if (std::isinf(exact.radius) || precision == Precision::mpfr) {
            exact.value = escalation.settle(patch.output, index, 0).high;
          }
          values[index] = std::clamp(exact.value, -most, most);
        };
      });
  return outputs;
}

}  // namespace ulpwise
