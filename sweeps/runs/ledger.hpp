// The results of one run: kept as they come, resumed from their file, and reported at the end.
#pragma once

#include <functional>

#include "reports/results_file.hpp"
#include "sweeps/runs/shards.hpp"

namespace ulpwise {

struct LedgerOptions {
  std::optional<std::filesystem::path> folder;
  bool resume = false;
  Shard shard;
  // Called with each new record, the count of those done, and the count that is planned.
  std::function<void(const Record&, std::int64_t, std::int64_t)> watch;
};

// Errors are BadInput.
class Ledger {
 public:
  explicit Ledger(LedgerOptions options) : options_(std::move(options)) {}

  const Shard& shard() const { return options_.shard; }
  // `configuration` names all that decides the results; `planned` counts this shard's.
  void open(const std::string& configuration, std::int64_t planned);
  // From this run or the one that it resumes.
  const Record* find(const std::string& kernel, const std::string& id) const;
  void add(Record record);
  // For a case that could not be run. It is reported, and left for a resumed run to do.
  void add_not_run(Record record) { records_.push_back(std::move(record)); }
  // Returns the report's path, where there is one.
  std::optional<std::filesystem::path> write_report() const;

  const std::vector<Record>& records() const { return records_; }
  std::filesystem::path results_path() const;

 private:
  void keep(Record record);

  LedgerOptions options_;
  RunStamp stamp_;
  std::int64_t done_ = 0;
  std::vector<Record> records_;
  std::map<std::pair<std::string, std::string>, std::size_t> places_;
  std::optional<ResultsWriter> writer_;
};

// Makes the folder if it is missing. Throws BadInput.
void require_folder(const std::filesystem::path& folder);

}  // namespace ulpwise
