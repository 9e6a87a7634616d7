#include "sweeps/runs/ledger.hpp"

#include "cases/files/bytes.hpp"
#include "reports/formats.hpp"

namespace ulpwise {
namespace {

std::filesystem::path previous_of(const std::filesystem::path& results) {
  return results.string() + ".previous";
}

}  // namespace

std::filesystem::path Ledger::results_path() const {
  const Shard& part = options_.shard;
  std::string name = "results";
  if (options_.one_of_many) name += "-" + facts_.configuration;
  if (part.count > 1) name += fmt::format("-{}-of-{}", part.index, part.count);
  return options_.folder.value_or("") / (name + ".jsonl");
}

void Ledger::open(RunFacts facts) {
  facts_ = std::move(facts);
  if (!options_.folder) {
    if (options_.resume) refuse("--resume needs --out, the folder of the run to go on with");
    return;
  }
  const std::filesystem::path path = results_path(), report = *options_.folder / "index.html";
  for (const std::filesystem::path& output : {path, previous_of(path), report})
    require_no_input(output, options_.inputs);
  require_folder(*options_.folder);
  lock_.emplace(*options_.folder, has_folder_to_itself() ? "" : path.filename().string());
  if (options_.resume) {
    resume(path);
  } else if (is_regular_file(path)) {
    std::filesystem::rename(path, previous_of(path));
  }
  // An older report must not stand beside results that it does not show.
  std::error_code absent;
  std::filesystem::remove(report, absent);
  writer_.emplace(path);
}

void Ledger::resume(const std::filesystem::path& path) {
  StoredResults stored = is_regular_file(path) ? read_results(path) : StoredResults{};
  std::int64_t stale = 0;
  for (Record& record : stored.records) {
    if (record.run.configuration != facts_.configuration) {
      refuse(
          "{} holds results of another configuration (other cases, kernels, options or target); "
          "choose another --out, or leave out --resume",
          printable(path.string()));
    }
    if (!record.run.content.empty() && record.run.content == facts_.contents[record.kernel]) {
      keep(std::move(record));
    } else {
      ++stale;
    }
  }
  resumption_ = fmt::format("resumed: {} results reused", records_.size());
  if (stale > 0) {
    resumption_ += fmt::format(
        "; {} were run again, since they are not known to come from this build of the kernel, "
        "ulpwise and the suite",
        stale);
    std::filesystem::copy_file(path, previous_of(path),
                               std::filesystem::copy_options::overwrite_existing);
  }
  if (stale + stored.torn + stored.doubled == 0) return;
  std::string lines;
  for (const Record& record : records_) lines += json_line(record) + "\n";
  write_text(path, lines);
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
  const Shard& part = options_.shard;
  record.run = {.configuration = facts_.configuration,
                .shard = part.index,
                .shards = part.count,
                .planned = facts_.planned,
                .idle = std::max<std::int64_t>(part.count - facts_.pieces, 0),
                .content = facts_.contents[record.kernel]};
  record.warnings = facts_.warnings;
  record.versions.emplace("ulpwise", ulpwise_version());
  if (writer_) writer_->append(record);
  keep(std::move(record));
  if (options_.watch) options_.watch(records_.back(), done_, facts_.planned);
}

std::optional<std::filesystem::path> Ledger::write_report() const {
  if (!options_.folder || !has_folder_to_itself()) return std::nullopt;
  const std::filesystem::path path = *options_.folder / "index.html";
  write_text(path, html_report(records_));
  return path;
}

}  // namespace ulpwise
