#include "oracle/judge/tolerance.hpp"

#include "oracle/numbers/format.hpp"
#include "oracle/problem/text.hpp"

namespace ulpwise {

void require_valid(const Tolerance& tolerance) {
  if (!(tolerance.atol >= 0 && tolerance.rtol >= 0) ||
      std::isinf(tolerance.atol + tolerance.rtol)) {
    refuse("atol and rtol must be finite and not negative");
  }
}

ToleranceFindings judge_by_tolerance(const Tensors& got, const PlainReference& exact,
                                     const Tolerance& tolerance) {
  require_valid(tolerance);
  ToleranceFindings findings{.atol = tolerance.atol,
                             .rtol = tolerance.rtol,
                             .reference = tolerance.reference == Precision::fp32 ? "fp32" : "fp64",
                             .outcome = Outcome::inconclusive};
  for (const auto& [name, output] : got) {
    const Tensor& wanted = exact.values.at(name);
    const Tensor& specified = exact.specified.at(name);
    for (std::int64_t i = 0; i < output.size(); ++i) {
      if (specified.code_at(i) == 0) continue;
      const double x = output.at(i), y = wanted.at(i);
      // NaN for NaN breaks no tolerance, and meets none.
      if (!std::isnan(y)) findings.outcome = Outcome::pass;
      double used = x == y ? 0 : std::abs(x - y) / (tolerance.atol + tolerance.rtol * std::abs(y));
      if (!std::isfinite(x) || !std::isfinite(y)) {
        const double rounded = format_of(output.type()).round(y);
        used = x == rounded || (std::isnan(x) && std::isnan(rounded)) ? 0 : infinity;
      }
      findings.used = std::max(findings.used, used);
      findings.elements_off += used > 1 ? 1 : 0;
    }
  }
  if (findings.elements_off > 0) findings.outcome = Outcome::fail;
  return findings;
}

}  // namespace ulpwise
