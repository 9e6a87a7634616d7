// The safetensors container: an 8-byte header length, a JSON header, then row-major data.
#pragma once

#include <ulpwise/problem.hpp>

#include "cases/files/bytes.hpp"

namespace ulpwise {

struct Safetensors {
  Tensors tensors;
  Keys metadata;
};

// The tensors are views on `file`, except fp4 and fp6, which are unpacked. Throws BadInput.
Safetensors parse_safetensors(const Bytes& file);
void write_safetensors(const std::filesystem::path& path, const Safetensors& contents);

}  // namespace ulpwise
