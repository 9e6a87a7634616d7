#pragma once

#include <cstdio>
#include <filesystem>
#include <memory>
#include <string>

namespace ulpwise {

// Keeps other runs out of a folder of results. The system lets go when the process ends, however it
// ends.
class FolderLock {
 public:
  // Takes only the part of that name, or all if the name is empty. Throws BadInput.
  FolderLock(const std::filesystem::path& folder, const std::string& part);
  ~FolderLock();

 private:
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file_;
};

}  // namespace ulpwise
