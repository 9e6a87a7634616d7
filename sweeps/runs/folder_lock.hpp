#pragma once

#include <cstdio>
#include <filesystem>
#include <memory>

#include "sweeps/runs/shards.hpp"

namespace ulpwise {

// Keeps other runs out of a folder of results, though not the other shards of this one. The system
// lets go when the process ends, however it ends.
class FolderLock {
 public:
  // Throws BadInput.
  FolderLock(const std::filesystem::path& folder, const Shard& shard);
  ~FolderLock();

 private:
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file_;
};

}  // namespace ulpwise
