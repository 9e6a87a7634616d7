#include "sweeps/runs/ledger.hpp"

#include "cases/files/bytes.hpp"
#include "reports/formats.hpp"

namespace ulpwise {

void require_folder(const std::filesystem::path& folder) {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error) refuse("{}: cannot make the folder: {}", printable(folder.string()), error.message());
}

std::filesystem::path Ledger::results_path() const {
  const Shard& part = options_.shard;
  return options_.folder.value_or("") /
         (part.count == 1 ? "results.jsonl"
                          : fmt::format("results-{}-of-{}.jsonl", part.index, part.count));
}

void Ledger::open(const std::string& configuration, std::int64_t planned) {
  stamp_ = {configuration, options_.shard.index, options_.shard.count, planned};
  if (!options_.folder) {
    if (options_.resume) refuse("--resume needs --out, the folder of the run to go on with");
    return;
  }
  require_folder(*options_.folder);
  const std::filesystem::path path = results_path();
  if (is_regular_file(path) && options_.resume) {
    StoredResults stored = read_results(path);
    for (Record& record : stored.records) {
      if (record.run.configuration != configuration) {
        refuse(
            "{} holds results of another configuration (other cases, kernels, options or target); "
            "choose another --out, or leave out --resume",
            printable(path.string()));
      }
      keep(std::move(record));
    }
    resize_file(path, stored.whole_bytes);
  } else if (is_regular_file(path)) {
    std::filesystem::rename(path, path.string() + ".previous");
  }
  // An older report must not stand beside results that it does not show.
  if (options_.shard.count == 1) remove(*options_.folder / "index.html");
  writer_.emplace(path);
}

const Record* Ledger::find(const std::string& kernel, const std::string& id) const {
  const auto found = places_.find({kernel, id});
  return found == places_.end() ? nullptr : &records_[found->second];
}

void Ledger::keep(Record record) {
  done_ += record.sweep.bisected ? 0 : 1;
  places_[{record.kernel, record.id}] = records_.size();
  records_.push_back(std::move(record));
}

void Ledger::add(Record record) {
  record.run = stamp_;
  record.versions.emplace("ulpwise", ulpwise_version());
  if (writer_) writer_->append(record);
  keep(std::move(record));
  if (options_.watch) options_.watch(records_.back(), done_, stamp_.planned);
}

std::optional<std::filesystem::path> Ledger::write_report() const {
  if (!options_.folder || options_.shard.count > 1) return std::nullopt;
  const std::filesystem::path path = *options_.folder / "index.html";
  write_text(path, html_report(records_));
  return path;
}

}  // namespace ulpwise
