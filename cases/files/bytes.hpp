// Whole files in and out. Errors are BadInput, and leave naming the file to the caller.
#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <ostream>
#include <string_view>

#include "oracle/problem/text.hpp"

namespace ulpwise {

struct Bytes {
  std::string_view data;
  std::shared_ptr<const void> owner;
};

// Mapped, not read, so that a large capture costs no memory until it is used.
Bytes map_file(const std::filesystem::path& path);

// A file already at `path` stays whole unless all of the new one is written.
void replace_file(const std::filesystem::path& path,
                  const std::function<void(std::ostream&)>& write);

// The same, with the file's name in its error.
void write_text(const std::filesystem::path& path, std::string_view text);

// Calls `use`, and puts the file's name before its error.
template <typename Use>
auto naming_file(const std::filesystem::path& path, Use use) {
  try {
    return use();
  } catch (const BadInput& error) {
    refuse("{}: {}", printable(path.string()), error.what());
  }
}

}  // namespace ulpwise
