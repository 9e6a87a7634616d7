#include <ulpwise/oracle.hpp>

#include "oracle/judge/escalation.hpp"
#include "oracle/parallel.hpp"
#include "oracle/problem/vocabulary.hpp"

namespace ulpwise {

Problem reference(const Problem& problem, Precision precision) {
  Problem result = resolve(problem);
  const Vocabulary& vocabulary = vocabulary_of(result.op());
  const Evaluation evaluation{.working = {.fp32 = precision == Precision::fp32}, .budgets = false};
  if (const std::string main(vocabulary.tensors[1].name); !result.has(main)) {
    const Type type = result.tensor(vocabulary.tensors[0].name).type();
    result.set(main, Tensor(type, main_output_shape(result)));
  }
  const auto operation = make_operation(result, evaluation);
  for (const std::string& name : output_names(result)) {
    result.set(name, Tensor(result.tensor(name).type(), result.tensor(name).shape()));
  }

  parallel_for(operation->block_count(), [&](std::int64_t block) {
    Escalation escalation(*operation);
    for (const Patch& patch : operation->evaluate(block)) {
      if (!result.has(patch.output)) continue;
      const Tensor& output = result.tensor(patch.output);
      const OutputCast cast{format_of(output.type()), operation->saturates(patch.output)};
      for (const Expectation& element : patch.elements) {
        std::optional<double> rounded;
        if (precision != Precision::mpfr) {
          rounded = correctly_rounded(element.exact, cast.format, cast.saturates);
        }
        output.set(element.index, rounded ? *rounded : escalation.round(patch.output, element.index, cast));
      }
    }
  });
  return result;
}

}  // namespace ulpwise
