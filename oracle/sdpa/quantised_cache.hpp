// Keys and values as a server caches them: in 8 bits or fewer, with a scale for each token.
#pragma once

#include "oracle/formula/library.hpp"

namespace ulpwise {

// Such a problem is judged by its formula, since the accelerator has neither.
inline bool has_quantised_cache(const Problem& problem) {
  return problem.has("k_scale") || problem.has("v_scale") ||
         !is_floating(problem.tensor("k").type()) || !is_floating(problem.tensor("v").type());
}

// `name` is k or v. A kernel may fold V's scale into the probability before it rounds that, which
// errs no more than rounding each of the two.
inline Value dequantised_tokens(const Problem& problem, const std::string& name, const Value& cache,
                                Value scale) {
  const Type narrow = sixteen_bit(problem.tensor("q").type());
  scale = scale.named(name + " token scale");
  if (name == "v") scale = scale.held_in(narrow);
  return (cache * scale).held_in(narrow, "dequantised-operands").named("scaled " + name);
}

}  // namespace ulpwise
