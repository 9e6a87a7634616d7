// The results of one run: kept as they come, resumed from their file, and reported at the end.
#pragma once

#include <functional>

#include "reports/baseline.hpp"
#include "reports/closing_lines.hpp"
#include "reports/standing.hpp"
#include "sweeps/files.hpp"
#include "sweeps/runs/folder_lock.hpp"
#include "sweeps/runs/shards.hpp"

namespace ulpwise {

struct LedgerOptions {
  std::optional<std::filesystem::path> folder;
  bool resume = false;
  bool strict = false;
  Shard shard;
  std::shared_ptr<const BaselineResults> baseline;
  bool baseline_is_shared = false;  // With other runs, whose cases it holds too.
  // Called with each new record, the count of those done, and the count that is planned.
  std::function<void(const Record&, std::int64_t, std::int64_t)> watch;
  Paths inputs;  // Of the run, which it must not write over.
};

// What the records of one run say about it.
struct RunFacts {
  std::string configuration;  // Names the cases, kernels and options.
  Keys contents;              // By kernel, as RunStamp::content.
  std::vector<std::string> warnings;
  // Of all shards and parts. Empty for a run with no plan.
  std::shared_ptr<const std::set<CaseName>> cases = std::make_shared<std::set<CaseName>>();
  bool is_selection = false;  // The user chose these cases from among more.
  std::int64_t pieces = 1;    // Of work, which the shards share.
  std::int64_t planned = 0;   // Records in this shard, or not_yet_ended.
  // Under a test runner each case, or each process, keeps a file of this name in the folder.
  std::string part;
};

// Errors are BadInput.
class Ledger {
 public:
  // Runs a finished case again, and gives its Record::outputs_digest.
  using Rerun = std::function<std::string(const Record&)>;

  explicit Ledger(LedgerOptions options) : options_(std::move(options)) {}

  const Shard& shard() const { return options_.shard; }
  void open(RunFacts facts, const Rerun& rerun);
  // From this run or the one that it resumes.
  const Record* find(const std::string& kernel, const std::string& id) const;
  const Record& add(Record record);
  // For a case that could not be run. It is reported, and left for a resumed run to do.
  void add_not_run(Record record) { records_.push_back(std::move(record)); }
  // For a planned case that turns out to be none.
  void leave_out() { ++left_out_; }
  // A line for the summary.
  void remark(const std::string& sentence) { remarks_.push_back(sentence); }
  // Ends the run and writes its report.
  void close();
  // Lets go of the folder, and leaves the run unfinished.
  void abandon();

  const std::vector<Record>& records() const { return records_; }
  Standing standing() const;
  // For a reader. `label` goes before the counts.
  std::string summary(const std::string& label, Detail detail = Detail::usual) const;

 private:
  // Whether the other shards have all the work.
  bool is_idle() const { return options_.shard.index >= facts_.pieces && options_.shard.index > 0; }
  bool has_folder_to_itself() const { return options_.shard.count == 1 && facts_.part.empty(); }
  std::filesystem::path results_path() const;
  std::filesystem::path report_path() const { return options_.folder.value_or("") / "index.html"; }
  void resume(const Rerun& rerun);
  void add_missing_passes();
  const Record& keep(Record record);
  void rewrite() const;

  LedgerOptions options_;
  RunFacts facts_;
  std::string resumption_;
  std::vector<std::string> remarks_;
  std::int64_t done_ = 0, left_out_ = 0;
  bool has_report_ = false;
  std::vector<Record> records_;
  std::map<CaseName, std::size_t> places_;
  std::optional<FolderLock> lock_;
  std::optional<ResultsWriter> writer_;
};

}  // namespace ulpwise
