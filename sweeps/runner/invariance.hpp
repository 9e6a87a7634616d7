// Whether a row's bits depend on the size of its batch, its place there, or its neighbours.
#pragma once

#include <functional>

#include "cases/inputs/generate.hpp"
#include "oracle/findings.hpp"

namespace ulpwise {

constexpr const char* depends_on_batch = "depends-on-batch";

// Empty if the kernel does not run it, or misbehaves.
using OutputsOf = std::function<std::optional<Tensors>(const Case&, const Inputs&)>;

// Throws BadInput unless `key` is a size of the case's operation.
void require_size_key(const Case& test_case, std::string_view key);

}  // namespace ulpwise
