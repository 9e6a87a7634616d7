// Probes of a kernel with a PyTorch reference. See ulpwise/_functions/probes.py.
#include "sweeps/probing/probing.hpp"

#include "python/watching.hpp"
#include "sweeps/probing/places.hpp"

namespace ulpwise::python {
namespace {

std::optional<Problem> launched_in_python(nb::handle launch, const Tensors& changed,
                                          const Keys& scalars) {
  Memories memories;
  for (const auto& [name, tensor] : changed) memories.emplace(name, memory_of(tensor));
  const nb::gil_scoped_acquire acquire;
  const nb::object made = launch(memories, scalars);
  if (made.is_none()) return std::nullopt;
  return Problem("formula", copies_of(made[1]), {{"formula", nb::cast<std::string>(made[0])}});
}

Entry probed_record(const std::string& line, const Memories& inputs, const Keys& scalars,
                    nb::handle launch, bool traces_each_launch) {
  const WatchedCheck watched;
  Probed probed{.scalars = scalars,
                .launch = std::bind_front(launched_in_python, launch),
                .traces_each_launch = traces_each_launch};
  for (const auto& [name, memory] : inputs) probed.inputs.emplace(name, tensor_in(memory));
  Record record = parse_record(line);
  (needs_probing(record.findings) ? probe_failure : probe_for_leaks)(probed, record.findings);
  return entry_of(record);
}

}  // namespace

void bind_probing(nb::module_& module) {
  module.def("needs_probing",
             [](const std::string& line) { return needs_probing(parse_record(line).findings); });
  module.def("elements_text", probing::elements_text);
  module.def("probe", probed_record, nb::call_guard<nb::gil_scoped_release>());
}

}  // namespace ulpwise::python
