#include "sweeps/captures.hpp"

#include <algorithm>

#include "oracle/problem/shape.hpp"
#include "oracle/problem/vocabulary.hpp"
#include "reports/outcomes.hpp"
#include "sweeps/files.hpp"

namespace ulpwise {

namespace {

std::string digest_of_bits(const Tensor& tensor) {
  const Tensor packed = tensor.is_row_major() ? tensor : tensor.clone();
  const std::string_view bits(reinterpret_cast<const char*>(packed.data()),
                              packed.size() * bytes_per_element(packed.type()));
  return std::to_string(std::hash<std::string_view>()(bits));
}

Tensors outputs_in(const Problem& problem) {
  Tensors outputs;
  for (const std::string& name : output_names(problem)) outputs.emplace(name, problem.tensor(name));
  return outputs;
}

}  // namespace

std::string digest_of_outputs(const Problem& problem) {
  Keys digests;
  for (const auto& [name, tensor] : outputs_in(problem)) {
    if (tensor.is_on_gpu()) return "";
    digests[name] = digest_of_bits(tensor);
  }
  return stable_id(digests);
}

std::filesystem::path save_failure(const std::filesystem::path& folder, const CaseName& name,
                                   const Capture& capture) {
  Keys content = capture.problem.keys();
  content["contract"] = capture.contract.name() + capture.contract.arch();
  for (const auto& [key, tensor] : capture.problem.tensors())
    content[key] = shape_text(tensor.shape()) + digest_of_bits(tensor);
  std::string stem =
      fmt::format("{:.100}-{:.100}-{:.8}", name.first, name.second, stable_id(content));
  std::ranges::replace_if(
      stem, [](unsigned char letter) { return std::isalnum(letter) == 0 && letter != '+'; }, '-');
  stem.erase(0, stem.find_first_not_of('-'));
  require_folder(folder);
  std::filesystem::path path = folder / (stem + ".safetensors");
  naming_file(path, [&] { write_capture(path, capture); });
  return path;
}

Record judge_capture(const Capture& capture, const std::string& label, const CheckOptions& options,
                     const std::string& gate, const Expected* expected) {
  if (!gate.empty() && gate != "budget" && !options.tolerance)
    refuse("the gate {} needs --atol or --rtol", gate);
  const Problem& problem = capture.problem;
  const Verdict verdict = expected != nullptr ? expected->check(outputs_in(problem))
                                              : check(problem, capture.contract, options);
  Record record{.kernel = capture.kernel.empty() ? label : capture.kernel,
                .name = capture.kernel.empty() ? "" : label,
                .problem = problem.keys(),
                .findings = verdict.findings(),
                .outputs_digest = digest_of_outputs(problem),
                .named = "case",
                .omissions = capture.unused};
  record.gate = gate_for(record.findings, gate);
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
