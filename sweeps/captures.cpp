#include "sweeps/captures.hpp"

#include "oracle/problem/shape.hpp"
#include "oracle/problem/vocabulary.hpp"

namespace ulpwise {

Record judge_capture(const Capture& capture, const std::string& label,
                     const CheckOptions& options) {
  const Problem& problem = capture.problem;
  Record record{.kernel = capture.kernel.empty() ? label : capture.kernel,
                .name = capture.kernel.empty() ? "" : label,
                .problem = problem.keys(),
                .findings = check(problem, capture.contract, options).findings()};
  for (std::string& gap : idle_keys(problem)) record.findings.gaps.push_back(std::move(gap));
  record.problem["op"] = problem.op();
  record.problem["dtype"] = name_of(leading_type(problem));
  // A record names a stored formula by its digest.
  if (const auto text = record.problem.find("formula"); text != record.problem.end())
    text->second = stable_id({*text});
  Keys identity = record.problem;
  identity["file"] = std::filesystem::path(label).filename();
  for (const auto& [name, tensor] : problem.tensors()) identity[name] = shape_text(tensor.shape());
  record.id = stable_id(identity);
  return record;
}

}  // namespace ulpwise
