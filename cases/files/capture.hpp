// A capture: a kernel's inputs and outputs in a safetensors file, with the keys as its metadata.
#pragma once

#include <ulpwise/contract.hpp>

#include "cases/files/safetensors.hpp"

namespace ulpwise {

constexpr int capture_format = 1;

struct Capture {
  Problem problem;  // Resolved.
  Contract contract;
  std::string kernel;               // A label, which may be empty.
  std::vector<std::string> unused;  // What it was given that has no effect, a sentence each.
};

// Besides the operation's keys, the metadata may hold op, contract, arch, kernel and convention.
Capture capture_from(Safetensors contents, const Keys& overrides = {});
// Errors are BadInput, and leave naming the file to the caller.
Capture read_capture(const std::filesystem::path& path, const Keys& overrides = {});
void write_capture(const std::filesystem::path& path, const Capture& capture);

}  // namespace ulpwise
