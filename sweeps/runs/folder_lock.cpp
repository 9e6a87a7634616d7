#include "sweeps/runs/folder_lock.hpp"

#include <fcntl.h>

#include <cstring>

#include "oracle/problem/text.hpp"
#include "reports/record.hpp"

namespace ulpwise {

FolderLock::FolderLock(const std::filesystem::path& folder, const std::string& part)
    : file_(std::fopen((folder / ".lock").c_str(), "ae"), std::fclose) {
  if (!file_)
    refuse("{}: cannot write in it: {}", printable(folder.string()), std::strerror(errno));
  // Each part has a byte of its own, and the whole has all of them.
  struct flock range {};
  range.l_type = F_WRLCK;
  range.l_start = part.empty() ? 0 : std::stoll(stable_id({{"part", part}}).substr(1), nullptr, 16);
  range.l_len = part.empty() ? 0 : 1;
  // Any other error is of a file system that has no locks.
  if (fcntl(fileno(file_.get()), F_OFD_SETLK, &range) != 0 &&
      (errno == EAGAIN || errno == EACCES)) {
    refuse(
        "{} is locked: another run is writing its results there; wait for it, or choose another "
        "--out",
        printable(folder.string()));
  }
}

// Closing would not do while a child that a Python kernel forked still has the file.
FolderLock::~FolderLock() {
  struct flock all {};
  all.l_type = F_UNLCK;
  fcntl(fileno(file_.get()), F_OFD_SETLK, &all);
}

}  // namespace ulpwise
