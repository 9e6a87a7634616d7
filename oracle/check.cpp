#include <ulpwise/oracle.hpp>

#include "oracle/judge/judge.hpp"

namespace ulpwise {

Verdict check(const Problem& problem, const Contract& contract, const CheckOptions& options) {
  const Problem resolved = resolve(problem);
  Judgement judgement = judge(resolved, contract, {.precision = options.precision});
  return Verdict(std::move(judgement.findings));
}

}  // namespace ulpwise
