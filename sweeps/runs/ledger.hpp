// The results of one run: kept as they come, resumed from their file, and reported at the end.
#pragma once

#include <functional>

#include "reports/results_file.hpp"
#include "sweeps/files.hpp"
#include "sweeps/runs/folder_lock.hpp"
#include "sweeps/runs/shards.hpp"

namespace ulpwise {

struct LedgerOptions {
  std::optional<std::filesystem::path> folder;
  bool resume = false;
  Shard shard;
  // Called with each new record, the count of those done, and the count that is planned.
  std::function<void(const Record&, std::int64_t, std::int64_t)> watch;
  // For a test runner, which makes a run of each case: each keeps a file of its own in the folder.
  bool one_of_many = false;
  Paths inputs;  // Of the run, which it must not write over.
};

// What the records of one run say about it.
struct RunFacts {
  std::string configuration;  // Names the cases, kernels and options.
  Keys contents;              // By kernel, as RunStamp::content.
  std::vector<std::string> warnings;
  std::int64_t pieces = 0;   // Of work, which the shards share.
  std::int64_t planned = 0;  // Records in this shard.
};

// Errors are BadInput.
class Ledger {
 public:
  explicit Ledger(LedgerOptions options) : options_(std::move(options)) {}

  const Shard& shard() const { return options_.shard; }
  void open(RunFacts facts);
  // From this run or the one that it resumes.
  const Record* find(const std::string& kernel, const std::string& id) const;
  void add(Record record);
  // For a case that could not be run. It is reported, and left for a resumed run to do.
  void add_not_run(Record record) { records_.push_back(std::move(record)); }
  // Returns the report's path, where there is one.
  std::optional<std::filesystem::path> write_report() const;

  const std::vector<Record>& records() const { return records_; }
  std::filesystem::path results_path() const;
  // Whether the other shards have all the work.
  bool is_idle() const { return facts_.planned == 0; }
  // How many results were reused, if the run was resumed.
  const std::string& resumption() const { return resumption_; }

 private:
  bool has_folder_to_itself() const { return options_.shard.count == 1 && !options_.one_of_many; }
  void resume(const std::filesystem::path& path);
  void keep(Record record);

  LedgerOptions options_;
  RunFacts facts_;
  std::string resumption_;
  std::int64_t done_ = 0;
  std::vector<Record> records_;
  std::map<std::pair<std::string, std::string>, std::size_t> places_;
  std::optional<FolderLock> lock_;
  std::optional<ResultsWriter> writer_;
};

}  // namespace ulpwise
