#include "cases/files/bytes.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <cstdio>
#include <cstring>
#include <fstream>

#include "oracle/problem/text.hpp"

namespace ulpwise {

Bytes map_file(const std::filesystem::path& path) {
  std::error_code error;
  const auto status = std::filesystem::status(path, error);
  if (error) refuse("cannot read it: {}", error.message());
  if (!is_regular_file(status)) refuse("it is not a regular file");
  const std::size_t size = std::filesystem::file_size(path);
  if (size == 0) return {};

  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(std::fopen(path.c_str(), "rb"),
                                                             std::fclose);
  if (!file) refuse("cannot read it: {}", std::strerror(errno));
  void* start = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_NORESERVE,
                     fileno(file.get()), 0);
  if (start == MAP_FAILED) refuse("cannot map it: {}", std::strerror(errno));
  return {{static_cast<const char*>(start), size},
          std::shared_ptr<void>(start, [size](void* mapped) { munmap(mapped, size); })};
}

void replace_file(const std::filesystem::path& path,
                  const std::function<void(std::ostream&)>& write) {
  std::error_code error;
  // Renaming would put a file in the place of a link or a device.
  const std::filesystem::path target = std::filesystem::weakly_canonical(path, error);
  if (error) refuse("cannot write it: {}", error.message());
  if (exists(target) && !is_regular_file(target)) refuse("it is not a regular file");

  const std::filesystem::path partial = fmt::format("{}.{}.part", target.string(), getpid());
  std::ofstream stream(partial, std::ios::binary);
  write(stream);
  stream.close();
  if (stream) {
    std::filesystem::rename(partial, target, error);
  } else {
    error.assign(errno, std::generic_category());
  }
  if (!stream || error) {
    std::remove(partial.c_str());
    refuse("cannot write it: {}", error.message());
  }
}

void write_text(const std::filesystem::path& path, std::string_view text) {
  naming_file(path, [&] { replace_file(path, [&](std::ostream& stream) { stream << text; }); });
}

}  // namespace ulpwise
