#include "sweeps/runs/earlier_results.hpp"

#include <fstream>

#include "cases/files/bytes.hpp"
#include "reports/results_file.hpp"
#include "sweeps/runs/folder_lock.hpp"
#include "sweeps/runs/shards.hpp"

namespace ulpwise {
namespace {

// The other tests and shards of the same run answer for themselves. A part of the tests does not
// know its files before it has its cases, so it answers for all.
bool is_of_a_sibling(const std::string& stem, const Keys& options) {
  if (options.contains("test"))
    return !options.contains("answers") && !stem.ends_with("-" + options.at("test"));
  if (!options.contains("shard")) return false;
  try {
    const Shard shard = Shard::parse(options.at("shard"), options.at("out"));
    const std::string of = fmt::format("-of-{}", shard.count);
    return stem.ends_with(of) && !stem.ends_with(fmt::format("-{}{}", shard.index, of));
  } catch (const BadInput&) {
    return false;
  }
}

}  // namespace

EarlierResults::EarlierResults(const Keys& options) {
  if (!options.contains("out")) return;
  std::error_code absent;
  for (const auto& entry : std::filesystem::directory_iterator(options.at("out"), absent)) {
    if (is_results_file(entry.path()) && !is_of_a_sibling(entry.path().stem(), options))
      files_[entry.path()] = entry.last_write_time(absent);
  }
}

void EarlierResults::disown(std::string_view reason) const {
  for (const auto& [file, written] : files_) {
    std::error_code absent;
    if (last_write_time(file, absent) != written) continue;
    try {
      const std::filesystem::path folder = file.parent_path();
      const FolderLock lock(folder, file.filename());
      write_text(refusal_beside(file), fmt::format("{}\n", reason));
      // Anything but a page under that name may be an input of the run.
      if (std::ifstream(folder / "index.html").peek() == '<')
        std::filesystem::rename(folder / "index.html", folder / "index.html.previous", absent);
    } catch (const BadInput&) {
      continue;  // Another run is writing it, or none can.
    }
  }
}

}  // namespace ulpwise
