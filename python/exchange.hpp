// How tensors cross between Python and C++: as plain descriptions of memory.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <ulpwise/oracle.hpp>

#include "oracle/problem/text.hpp"
#include "sweeps/runs/runs.hpp"

namespace ulpwise::python {

namespace nb = nanobind;

// Type, shape, strides in elements, and address. The caller keeps the memory alive.
using Memory = std::tuple<std::string, Shape, Shape, std::uintptr_t>;
using Memories = std::map<std::string, Memory, std::less<>>;

inline Tensor tensor_in(const Memory& memory) {
  const auto& [type, shape, strides, address] = memory;
  return Tensor::view(type_named(type), shape, __builtin_bit_cast(void*, address), strides);
}

inline Memory memory_of(const Tensor& tensor) {
  return {std::string(name_of(tensor.type())), tensor.shape(), tensor.strides(),
          reinterpret_cast<std::uintptr_t>(tensor.data())};
}

// Of a Loan's tensors.
inline Tensors copies_of(nb::handle loan) {
  Tensors tensors;
  for (const auto& [name, memory] : nb::cast<Memories>(loan.attr("memories")))
    tensors.emplace(name, tensor_in(memory).clone());
  return tensors;
}

inline std::string option(const Keys& options, const std::string& name,
                          const std::string& fallback = {}) {
  return options.contains(name) ? options.at(name) : fallback;
}

// A record as a line of JSON, its gated outcome, and its account.
using Entry = std::tuple<std::string, std::string, std::string>;
Entry entry_of(const Record& record);

// The exit status, the summary, the records, and which of them are alarms.
using Outcomes = std::tuple<int, std::string, std::vector<Entry>, std::vector<bool>>;
Outcomes outcomes_of(const Ledger& ledger, const std::string& summary);

// Gives the plan's one subject and its suite from `traced`, which must outlast the plan.
void plan_against_reference(nb::handle traced, const Keys& options, RunPlan& plan);

void bind_callables(nb::module_& module);
void bind_ledger(nb::module_& module);
void bind_probing(nb::module_& module);

}  // namespace ulpwise::python
