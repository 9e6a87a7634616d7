// Files of records, one on each line. Errors are BadInput, and name the file.
#pragma once

#include <cstdio>
#include <filesystem>
#include <memory>
#include <span>

#include "reports/record.hpp"

namespace ulpwise {

struct StoredResults {
  std::vector<Record> records;
  std::vector<std::filesystem::path> files;
  std::int64_t torn = 0;     // Half-written lines, which were left out.
  std::int64_t doubled = 0;  // Results that a run held twice. The worse of the two was kept.
};

bool is_results_file(const std::filesystem::path& path);
// While this file exists, it says why the last run that was to replace `results` did not start.
std::filesystem::path refusal_beside(const std::filesystem::path& results);

// A folder stands for the results*.jsonl in it. With `of_last_run`, a refusal stands for the file
// that it is beside.
StoredResults read_results(const std::filesystem::path& path, bool of_last_run = false);

// Each record reaches the system before append() returns, so a kill loses none.
class ResultsWriter {
 public:
  explicit ResultsWriter(std::filesystem::path path);
  void append(const Record& record);

 private:
  std::filesystem::path path_;
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file_;
};

// In words, each shard that is missing, doubled or unfinished.
std::vector<std::string> shortfalls_of(std::span<const Record> records);

}  // namespace ulpwise
