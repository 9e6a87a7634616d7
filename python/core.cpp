// The oracle for Python. Options arrive as text, under the names that the command line has.
#include "cases/files/capture.hpp"
#include "cases/keys.hpp"
#include "oracle/problem/vocabulary.hpp"
#include "python/exchange.hpp"
#include "reports/outcomes.hpp"
#include "sweeps/captures.hpp"
#include "sweeps/judging_options.hpp"

namespace ulpwise::python {
namespace {

Capture capture_of(const Memories& memories, const Keys& keys) {
  Safetensors contents{.metadata = keys};
  for (const auto& [name, memory] : memories) contents.tensors.emplace(name, tensor_in(memory));
  return capture_from(std::move(contents));
}

std::tuple<std::string, std::string, std::string> check_tensors(const Memories& memories,
                                                                const Keys& keys,
                                                                const Keys& options) {
  Capture capture = capture_of(memories, keys);
  capture.contract = capture.contract.with(contract_in(options));
  Record record = judge_capture(capture, "the output", check_options_in(options));
  record.gate = gate_in(options);
  if (record.gate != "budget" && !record.findings.tolerance)
    refuse("gate={} needs atol or rtol", record.gate);
  return {json_line(record), std::string(name_of(gated_outcome(record))), describe(record)};
}

// Each output as its type, shape and row-major bytes.
nb::dict reference_outputs(const Memories& memories, const Keys& keys, const Keys& options) {
  std::optional<Problem> golden;
  {
    const nb::gil_scoped_release release;
    golden = reference(capture_of(memories, keys).problem, precision_in(options, "precision"));
  }
  nb::dict outputs;
  for (const std::string& name : output_names(*golden)) {
    const Tensor& tensor = golden->tensor(name);
    outputs[name.c_str()] = nb::make_tuple(
        std::string(name_of(tensor.type())), tensor.shape(),
        nb::bytearray(tensor.data(), tensor.size() * bytes_per_element(tensor.type())));
  }
  return outputs;
}

void save_capture(const std::string& path, const Memories& memories, const Keys& keys) {
  const Capture capture = capture_of(memories, keys);
  naming_file(path, [&] { write_capture(path, capture); });
}

Keys resolved_keys(const Memories& memories, const Keys& keys) {
  return resolve(capture_of(memories, keys).problem).keys();
}

// The operation's tensors, and its keys with their defaults.
std::pair<std::vector<std::string>, Keys> names_of(const std::string& op) {
  std::pair<std::vector<std::string>, Keys> names;
  for (const TensorEntry& entry : vocabulary_of(op).tensors) names.first.emplace_back(entry.name);
  for (const KeyEntry& entry : vocabulary_of(op).keys)
    names.second.emplace(entry.name, entry.fallback);
  return names;
}

std::vector<std::string> optional_outputs_of(const std::string& op) {
  std::vector<std::string> names;
  for (const TensorEntry& entry : vocabulary_of(op).tensors) {
    if (entry.role == Role::optional_output) names.emplace_back(entry.name);
  }
  return names;
}

std::vector<std::string> setting_names() {
  std::vector<std::string> names;
  for (const CaseKey& key : setting_keys()) names.emplace_back(key.name);
  return names;
}

}  // namespace
}  // namespace ulpwise::python

// NOLINTNEXTLINE(performance-unnecessary-value-param): the macro's own.
NB_MODULE(_core, module) {
  using namespace ulpwise::python;
  using Released = nb::call_guard<nb::gil_scoped_release>;
  const nb::exception<ulpwise::BadInput> bad_input(module, "BadInput", PyExc_ValueError);
  module.attr("version") = ulpwise::ulpwise_version();
  module.def("check", check_tensors, Released());
  module.def("reference", reference_outputs);
  module.def("save_capture", save_capture, Released());
  module.def("resolved_keys", resolved_keys);
  module.def("names_of", names_of);
  module.def("optional_outputs_of", optional_outputs_of);
  module.def("setting_names", setting_names);
  bind_callables(module);
}
