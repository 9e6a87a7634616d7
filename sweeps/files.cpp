#include "sweeps/files.hpp"

#include "cases/files/bytes.hpp"
#include "reports/record.hpp"

namespace ulpwise {

void require_folder(const std::filesystem::path& folder) {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error) refuse("{}: cannot make the folder: {}", printable(folder.string()), error.message());
}

void require_no_input(const std::filesystem::path& output, const Paths& inputs) {
  std::error_code absent;
  // As replace_file() finds it, even through a folder that does not exist.
  const std::filesystem::path target = std::filesystem::weakly_canonical(output, absent);
  for (const std::filesystem::path& input : inputs) {
    if (std::filesystem::equivalent(input, target, absent))
      refuse("the output would replace the input {}, which would be lost",
             printable(input.string()));
  }
}

std::string digest_of(const Paths& files) {
  constexpr std::uintmax_t most_read = 128 << 20;
  std::string marks;
  for (const std::filesystem::path& file : files) {
    const Bytes bytes = naming_file(file, [&] { return map_file(file); });
    marks += bytes.data.size() > most_read
                 ? fmt::format("{} {}\n", bytes.data.size(),
                               last_write_time(file).time_since_epoch().count())
                 : fmt::format("{}\n", std::hash<std::string_view>()(bytes.data));
  }
  return stable_id({{"files", marks}});
}

}  // namespace ulpwise
