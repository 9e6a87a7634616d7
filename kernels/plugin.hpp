// Loads plug-ins. Only a worker does so, since their code may do anything.
#pragma once

#include <ulpwise/kernel.hpp>

#include <memory>
#include <vector>

namespace ulpwise {

// A bench's name for a plug-in is its absolute path.
inline bool is_plugin_address(std::string_view address) { return address.starts_with('/'); }

struct PluginFacts {
  std::string name, op, target;
  std::vector<std::string> files;  // Itself, and the libraries that were loaded with it.
  std::string answer;              // Of its ulpwise_operation(), if it has one.
};

// Both throw BadInput.
PluginFacts plugin_facts(const std::string& path, const std::string& question);
std::unique_ptr<Kernel> make_plugin_kernel(const std::string& path, int device);

}  // namespace ulpwise
