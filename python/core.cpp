// The oracle for Python. Options arrive as text, under the names that the command line has.
#include <dlpack/dlpack.h>
#include <nanobind/stl/variant.h>

#include <algorithm>

#include "cases/example/declared.hpp"
#include "cases/files/capture.hpp"
#include "cases/inputs/site.hpp"
#include "cases/keys.hpp"
#include "oracle/diagnosis/diagnosis.hpp"
#include "oracle/judge/reference.hpp"
#include "oracle/lowering/graph.hpp"
#include "oracle/problem/remote.hpp"
#include "oracle/problem/shape.hpp"
#include "oracle/problem/vocabulary.hpp"
#include "python/watching.hpp"
#include "reports/formats.hpp"
#include "sweeps/captures.hpp"
#include "sweeps/gpus.hpp"
#include "sweeps/judging_options.hpp"

namespace ulpwise::python {
namespace {

// For the tensors that are on a GPU: its target and index.
using Places = std::map<std::string, std::pair<std::string, int>>;

Capture capture_of(const Memories& memories, const Keys& keys, const Places& places = {}) {
  Safetensors contents{.metadata = keys};
  for (const auto& [name, memory] : memories) {
    Tensor tensor = tensor_in(memory);
    if (const auto place = places.find(name); place != places.end())
      tensor = gpu::Remote::attached(gpu_for(place->second.first, place->second.second), tensor);
    contents.tensors.emplace(name, std::move(tensor));
  }
  return capture_from(std::move(contents));
}

// The reference of the first check that is given it, for those that follow.
struct Kept {
  std::optional<Expected> expected;
};

Entry check_tensors(const Memories& memories, const Keys& keys, const Keys& options,
                    const Places& places, Kept* kept) {
  const WatchedCheck watched;
  Capture capture = capture_of(memories, keys, places);
  capture.contract = capture.contract.with(contract_in(options));
  const CheckOptions how = check_options_in(options, gpu::gpu_of(capture.problem.tensors()));
  const Expected* expected = nullptr;
  if (kept != nullptr)
    expected = kept->expected
                   ? &*kept->expected
                   : &kept->expected.emplace(expect(capture.problem, capture.contract, how));
  return entry_of(judge_capture(capture, "the output", how, gate_in(options), expected));
}

// The record, less the causes that do not predict this other problem's outputs.
Entry with_causes_held(const std::string& line, const Memories& memories, const Keys& keys,
                       const Places& places) {
  const WatchedCheck watched;
  Record record = parse_record(line);
  hold_causes(record.findings, capture_of(memories, keys, places).problem);
  return entry_of(record);
}

bool opens_gpu(const std::string& target, int index) try {
  return gpu_for(target, index) != nullptr;
} catch (const BadInput&) {
  return false;
}

// The shape, the strides and the address in a DLPack capsule, which is left to its owner.
std::tuple<Shape, Shape, std::uintptr_t> dlpack_layout(const nb::capsule& capsule) {
  const DLTensor& tensor = static_cast<const DLManagedTensor*>(capsule.data())->dl_tensor;
  const Shape shape(tensor.shape, tensor.shape + tensor.ndim);
  Shape strides = tensor.strides != nullptr ? Shape(tensor.strides, tensor.strides + tensor.ndim)
                                            : row_major_strides(shape);
  // CuPy divides a negative stride in bytes as if it had no sign.
  const int bytes = std::max(tensor.dtype.bits / 8, 1);
  for (std::int64_t& stride : strides)
    stride = static_cast<std::int64_t>(static_cast<std::uint64_t>(stride) * bytes) / bytes;
  return {shape, strides, reinterpret_cast<std::uintptr_t>(tensor.data) + tensor.byte_offset};
}

auto limits(const Memories& memories, const Keys& keys) {
  const WatchedCheck watched;
  const Capture capture = capture_of(memories, keys);
  return limits_of(resolve(capture.problem), capture.contract);
}

// Each output as its type, shape and row-major bytes.
nb::dict reference_outputs(const Memories& memories, const Keys& keys, const Keys& options) {
  std::optional<Problem> golden;
  {
    const nb::gil_scoped_release release;
    const WatchedCheck watched;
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

// It is read back, so that a mistake shows where it was made.
void save_operation(const std::string& path, const Memories& memories, const Keys& metadata) {
  if (!is_saved_operation(path)) refuse("the file's name must end in .safetensors");
  Safetensors contents{.metadata = metadata};
  for (const auto& [name, memory] : memories) contents.tensors.emplace(name, tensor_in(memory));
  naming_file(path, [&] { write_safetensors(path, contents); });
  saved_recipe(path);
}

std::string save_as_failure(const std::string& folder, const CaseName& name,
                            const Memories& memories, const Keys& keys) {
  return save_failure(folder, name, capture_of(memories, keys));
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

template <Role... roles>
std::vector<std::string> tensors_with_role(const std::string& op) {
  std::vector<std::string> names;
  for (const TensorEntry& entry : vocabulary_of(op).tensors) {
    if (((entry.role == roles) || ...)) names.emplace_back(entry.name);
  }
  return names;
}

std::vector<Record> records_in(const std::vector<std::string>& lines) {
  std::vector<Record> records(lines.size());
  std::ranges::transform(lines, records.begin(), parse_record);
  return records;
}

std::vector<std::string> setting_names() {
  std::vector<std::string> names;
  for (const CaseKey& key : setting_keys()) names.emplace_back(key.name);
  return names;
}

// With normal random numbers.
void fill(const Memory& memory, const std::string& name, std::int64_t seed) {
  const Tensor tensor = tensor_in(memory);
  const std::int64_t columns = tensor.rank() == 0 ? 1 : tensor.shape().back();
  const std::uint64_t stream = stream_of(seed, name);
  for (std::int64_t i = 0; i < tensor.size(); ++i) {
    tensor.set(i, random_normal({.stream = stream, .row = i / columns, .column = i % columns}),
               {.saturate = true});
  }
}

using Recorded = std::tuple<std::string, std::string, std::string, std::vector<lowering::Argument>,
                            std::vector<std::pair<std::string, Shape>>>;

// The fields of the structs in oracle/lowering/graph.hpp, as tuples.
auto lowered(
    const std::vector<Recorded>& recorded,
    const std::vector<std::tuple<std::string, lowering::TensorId, std::string, bool>>& wanted) {
  const WatchedCheck watched;
  std::vector<lowering::Operator> graph;
  std::vector<lowering::Output> outputs;
  graph.reserve(recorded.size());
  outputs.reserve(wanted.size());
  for (auto& [rule, name, source, arguments, results] : recorded)
    graph.push_back({rule, name, source, arguments, results});
  for (const auto& [name, tensor, type, has_minus_infinity] : wanted)
    outputs.push_back({name, tensor, type, has_minus_infinity});
  const auto [formula, read, choices, masks, sets] = lowering::lower(std::move(graph), outputs);
  return std::tuple(formula, read, choices, masks, sets);
}

}  // namespace
}  // namespace ulpwise::python

// NOLINTNEXTLINE(performance-unnecessary-value-param): the macro's own.
NB_MODULE(_core, module) {
  using namespace ulpwise::python;
  nb::set_leak_warnings(false);  // pytest holds its parameters until after the module is gone.
  using ulpwise::Role;
  using Released = nb::call_guard<nb::gil_scoped_release>;
  const nb::exception<ulpwise::BadInput> bad_input(module, "BadInput", PyExc_ValueError);
  module.attr("version") = ulpwise::ulpwise_version();
  nb::class_<Kept>(module, "Kept").def(nb::init<>());
  module.def("check", check_tensors, nb::arg("memories"), nb::arg("keys"), nb::arg("options"),
             nb::arg("places") = Places(), nb::arg("kept").none() = nb::none(), Released());
  module.def("hold_causes", with_causes_held, Released());
  module.def("opens_gpu", opens_gpu, Released());
  module.def("dlpack_layout", dlpack_layout);
  module.def("limits", limits, Released());
  module.def("lower", lowered, Released());
  module.def("rule_names", ulpwise::lowering::rule_names);
  module.def("reference", reference_outputs);
  module.def("save_capture", save_capture, Released());
  module.def("save_operation", save_operation, Released());
  module.def("resolved_keys", resolved_keys);
  module.def("names_of", names_of);
  module.def("outputs_of", tensors_with_role<Role::output, Role::optional_output>);
  module.def("optional_outputs_of", tensors_with_role<Role::optional_output>);
  module.def("setting_names", setting_names);
  module.def("refuse_unknown", [](const std::string& what, const std::string& name,
                                  const std::vector<std::string>& known) {
    ulpwise::refuse_unknown(what, name, {known.begin(), known.end()});
  });
  using Lines = std::vector<std::string>;
  module.def("html_report",
             [](const Lines& lines) { return ulpwise::html_report(records_in(lines)); });
  module.def("html_fragment",
             [](const Lines& lines) { return ulpwise::html_fragment(records_in(lines)); });
  module.def("shell_command", ulpwise::shell_command);
  module.def("fill", fill, Released());
  module.def("save_failure", save_as_failure, Released());
  module.def("entry_of",
             [](const std::string& line) { return entry_of(ulpwise::parse_record(line)); });
  module.def("is_green", [](const std::string& line) {
    return ulpwise::standing_of(records_in({line}), ulpwise::Extent::test).is_green();
  });
  bind_ledger(module);
  bind_callables(module);
  bind_probing(module);
}
