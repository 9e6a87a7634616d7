#include "sweeps/runs/ledger.hpp"

#include <fmt/chrono.h>

#include "cases/files/bytes.hpp"
#include "reports/formats.hpp"
#include "reports/outcomes.hpp"

namespace ulpwise {
namespace {

std::filesystem::path previous_of(const std::filesystem::path& results) {
  return results.string() + ".previous";
}

// What is said of a run as a whole is worked out anew each time.
bool is_of_its_case_alone(const Record& record) {
  const std::vector<Cause>& causes = record.findings.causes;
  return record.omissions.empty() && (causes.empty() || causes[0].name != no_longer_judged);
}

// The largest pass has the most bits that another kernel could change.
std::pair<bool, std::int64_t> worth_rerunning(const Record& record) {
  if (record.outputs_digest.empty() || record.sweep.bisected) return {false, -1};
  std::int64_t elements = 0;
  for (const OutputFindings& output : record.findings.outputs)
    elements += output.rms_error > 0 ? output.elements : 0;
  return {gated_outcome(record) == Outcome::pass, elements};
}

// An environment variable, or a file that a kernel opens, shows only in what it computes.
std::set<std::string> unchanged_kernels(std::span<const Record> records,
                                        const Ledger::Rerun& rerun) {
  std::map<std::string, const Record*> witnesses;
  for (const Record& record : records) {
    const Record*& witness = witnesses.try_emplace(record.kernel, &record).first->second;
    if (worth_rerunning(record) > worth_rerunning(*witness)) witness = &record;
  }
  std::set<std::string> unchanged;
  for (const auto& [kernel, witness] : witnesses) {
    if (worth_rerunning(*witness).second >= 0 && rerun(*witness) == witness->outputs_digest)
      unchanged.insert(kernel);
  }
  return unchanged;
}

}  // namespace

std::filesystem::path Ledger::results_path() const {
  const Shard& shard = options_.shard;
  std::string name = "results";
  if (!facts_.part.empty()) name += "-" + facts_.part;
  if (shard.count > 1) name += fmt::format("-{}-of-{}", shard.index, shard.count);
  return options_.folder.value_or("") / (name + ".jsonl");
}

void Ledger::open(RunFacts facts, const Rerun& rerun) {
  facts_ = std::move(facts);
  if (!facts_.part.empty() && options_.shard.count > 1)
    refuse("a test runner shares out its tests itself, so leave out --shard");
  if (const auto& baseline = options_.baseline) {
    options_.inputs.insert(options_.inputs.end(), baseline->files().begin(),
                           baseline->files().end());
    for (const auto& [kernel, content] : facts_.contents) {
      if (!baseline->knows(kernel, *facts_.cases))
        facts_.warnings.push_back(
            fmt::format("the baseline has none of these cases of {}", kernel));
    }
  }
  if (!options_.folder) {
    if (options_.resume) refuse("--resume needs --out, the folder of the run to go on with");
    return;
  }
  const std::filesystem::path path = results_path();
  for (const std::filesystem::path& output : {path, previous_of(path), report_path()})
    require_no_input(output, options_.inputs);
  require_folder(*options_.folder);
  lock_.emplace(*options_.folder, has_folder_to_itself() ? "" : path.filename().string());
  if (options_.resume) {
    resume(rerun);
  } else if (is_regular_file(path)) {
    std::filesystem::rename(path, previous_of(path));
  }
  // An older report must not stand beside results that it does not show.
  std::error_code absent;
  std::filesystem::remove(report_path(), absent);
  std::filesystem::remove(refusal_beside(path), absent);
  writer_.emplace(path);
}

void Ledger::resume(const Rerun& rerun) {
  const std::filesystem::path path = results_path();
  std::vector<Record> stored;
  if (is_regular_file(path)) stored = read_results(path).records;
  const auto is_foreign = [&](const Record& record) {
    return record.run.configuration != facts_.configuration;
  };
  if (std::ranges::any_of(stored, is_foreign)) {
    refuse(
        "{} holds results of another configuration (other cases, kernels, options or target); "
        "choose another --out, or leave out --resume",
        printable(path.string()));
  }
  const std::size_t stale = std::erase_if(stored, [&](const Record& record) {
    const auto content = facts_.contents.find(record.kernel);
    return content == facts_.contents.end() || record.run.content != content->second ||
           !is_of_its_case_alone(record);
  });
  const std::set<std::string> unchanged = unchanged_kernels(stored, rerun);
  const std::size_t changed = std::erase_if(
      stored, [&](const Record& record) { return !unchanged.contains(record.kernel); });
  for (Record& record : stored) {
    record.strict = false;  // That is for this run to say.
    keep(std::move(record));
  }

  resumption_ = fmt::format("resumed: {} results reused", records_.size());
  if (stale > 0) {
    resumption_ += fmt::format(
        "; {} were run again, since they are not known to come from this build of the kernel, "
        "ulpwise and the suite",
        stale);
  }
  if (changed > 0) {
    resumption_ += fmt::format(
        "; {} were run again, since no finished case gave the same outputs as before", changed);
  }
  if (stale + changed > 0) {
    std::filesystem::copy_file(path, previous_of(path),
                               std::filesystem::copy_options::overwrite_existing);
  }
  rewrite();
}

void Ledger::rewrite() const {
  std::string lines;
  for (const Record& record : records_) lines += json_line(record) + "\n";
  write_text(results_path(), lines);
}

const Record* Ledger::find(const std::string& kernel, const std::string& id) const {
  const auto found = places_.find({kernel, id});
  return found == places_.end() ? nullptr : &records_[found->second];
}

const Record& Ledger::keep(Record record) {
  const Shard& shard = options_.shard;
  const auto content = facts_.contents.find(record.kernel);
  const Record* earlier = find(record.kernel, record.id);
  const bool repeats = earlier != nullptr && earlier->sweep.bisected == record.sweep.bisected;
  std::string date = record.run.date.empty() ? fmt::format("{:%F}", fmt::gmtime(std::time(nullptr)))
                                             : record.run.date;
  record.run = {.configuration = facts_.configuration,
                .shard = shard.index,
                .shards = shard.count,
                .planned = facts_.planned,
                .idle = std::max<std::int64_t>(shard.count - facts_.pieces, 0),
                .content = content == facts_.contents.end() ? "" : content->second,
                .date = std::move(date),
                .repeat = repeats ? earlier->run.repeat + 1 : 0};
  record.strict |= options_.strict;
  // A run with no plan may gather the records of others, which bring their own.
  if (!facts_.contents.empty()) record.warnings = facts_.warnings;
  record.versions.emplace("ulpwise", ulpwise_version());
  if (options_.baseline) options_.baseline->hold(record);
  done_ += record.sweep.bisected ? 0 : 1;
  places_[{record.kernel, record.id}] = records_.size();
  return records_.emplace_back(std::move(record));
}

const Record& Ledger::add(Record record) {
  const Record& kept = keep(std::move(record));
  if (writer_) writer_->append(kept);
  if (options_.watch) options_.watch(kept, done_, facts_.planned);
  return kept;
}

void Ledger::add_missing_passes() {
  if (!options_.baseline || options_.baseline_is_shared || facts_.is_selection ||
      options_.shard.index > 0)
    return;
  std::vector<Record> missing = options_.baseline->missing_from(*facts_.cases, records_);
  for (Record& record : missing) add(std::move(record));
}

void Ledger::close() {
  add_missing_passes();
  if (facts_.planned == not_yet_ended || left_out_ > 0) {
    facts_.planned = left_out_ > 0 ? facts_.planned - left_out_ : done_;
    for (Record& record : records_) record.run.planned = facts_.planned;
    if (writer_) rewrite();
  }
  has_report_ = writer_ && has_folder_to_itself();
  if (has_report_) write_text(report_path(), html_report(records_));
  abandon();
}

void Ledger::abandon() {
  writer_.reset();
  lock_.reset();
}

Standing Ledger::standing() const {
  if (is_idle()) return {};
  return standing_of(records_, !facts_.part.empty()       ? Extent::test
                               : options_.shard.count > 1 ? Extent::shard
                                                          : Extent::whole);
}

std::string Ledger::summary(const std::string& label, Detail detail) const {
  std::string text = resumption_.empty() ? "" : resumption_ + "\n";
  for (const std::string& line : closing_lines(records_, detail)) text += printable(line) + "\n";
  for (const std::string& remark : remarks_) text += printable(remark) + "\n";
  text += fmt::format(
      "{}{}\n{}", label,
      is_idle() ? "the other shards have all the work" : OutcomeCounts(records_).summary(),
      standing().text());
  return has_report_ ? text + fmt::format("report: {}\n", report_path().string()) : text;
}

}  // namespace ulpwise
