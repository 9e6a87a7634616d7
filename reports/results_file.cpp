#include "reports/results_file.hpp"

#include <algorithm>
#include <cstring>
#include <fstream>
#include <set>
#include <tuple>
#include <utility>

#include "oracle/problem/text.hpp"
#include "reports/outcomes.hpp"

namespace ulpwise {
namespace {

constexpr std::string_view record_opening = "{\"format\":1,";

// A kill tears the last line. Two writers tear any: one's record starts inside the other's, whose
// rest comes on the next line.
class TornLines {
 public:
  bool includes(const std::string& line) const {
    return (line.starts_with(record_opening) || record_opening.starts_with(line) ||
            line.ends_with("}}") || !start_.empty()) &&
           !is_json(line);
  }

  // The record that this line ends, if it ends one.
  std::optional<std::string> mend(const std::string& line) {
    if (is_json(start_ + line)) {
      --lost_;
      return std::exchange(start_, {}) + line;
    }
    ++lost_;
    const std::size_t inner = line.rfind(record_opening);
    const bool ends_whole = inner != std::string::npos && is_json(line.substr(inner));
    start_ = ends_whole ? line.substr(0, inner) : line;
    return ends_whole ? std::optional(line.substr(inner)) : std::nullopt;
  }

  std::int64_t lost() const { return lost_; }

 private:
  std::string start_;
  std::int64_t lost_ = 0;
};

void read_file(const std::filesystem::path& path, StoredResults& stored) {
  std::ifstream stream(path, std::ios::binary);
  if (!stream) refuse("{}: cannot read it: {}", printable(path.string()), std::strerror(errno));
  const std::size_t first_record = stored.records.size();
  TornLines torn;
  std::string line, first_tear;
  for (std::int64_t number = 1; std::getline(stream, line); ++number) {
    if (line.find_first_not_of(" \t\r\xef\xbb\xbf") == std::string::npos) continue;
    try {
      stored.records.push_back(parse_record(line));
    } catch (const BadInput& error) {
      const std::string message =
          fmt::format("{}:{}: {}", printable(path.string()), number, error.what());
      if (!torn.includes(line)) throw BadInput(message);
      if (first_tear.empty() && !stream.eof()) first_tear = message;
      if (const auto whole = torn.mend(line)) stored.records.push_back(parse_record(*whole));
    }
  }
  stored.torn += torn.lost();
  // Only a run's count of planned results would show that one is gone.
  const auto is_planned = [](const Record& record) { return !record.run.configuration.empty(); };
  if (!first_tear.empty() &&
      std::none_of(stored.records.begin() + first_record, stored.records.end(), is_planned)) {
    throw BadInput(first_tear);
  }
}

void merge_doubles(StoredResults& stored) {
  std::vector<Record> once;
  std::map<std::vector<std::string>, std::size_t> places;
  for (Record& record : stored.records) {
    const RunStamp& run = record.run;
    const auto [place, is_new] = places.try_emplace(
        {run.configuration, run.content, record.kernel, record.id,
         fmt::format("{}/{} {} {}", run.shard, run.shards, record.sweep.bisected, run.repeat)},
        once.size());
    if (is_new || run.configuration.empty()) {
      once.push_back(std::move(record));
      continue;
    }
    ++stored.doubled;
    if (is_worse(record, once[place->second])) once[place->second] = std::move(record);
  }
  stored.records = std::move(once);
}

struct ShardTally {
  std::int64_t planned = 0, idle = 0, doubled = 0;
  std::set<std::tuple<std::string_view, std::string_view, std::int64_t>> seen;
};

}  // namespace

bool is_results_file(const std::filesystem::path& path) {
  return path.filename().string().starts_with("results") && path.extension() == ".jsonl";
}

std::filesystem::path refusal_beside(const std::filesystem::path& results) {
  return results.string() + ".refused";
}

StoredResults read_results(const std::filesystem::path& path, bool of_last_run) {
  std::set<std::filesystem::path> files;
  if (!is_directory(path)) {
    files.insert(path);
  } else {
    for (const auto& entry : std::filesystem::directory_iterator(path)) {
      if (is_results_file(entry.path())) files.insert(entry.path());
    }
    if (files.empty()) refuse("{}: the folder holds no results*.jsonl", printable(path.string()));
  }
  StoredResults stored{.files = {files.begin(), files.end()}};
  for (const std::filesystem::path& file : files) {
    std::ifstream refusal(refusal_beside(file));
    if (std::string reason; of_last_run && std::getline(refusal, reason)) {
      stored.records.push_back(
          {.kernel = file.filename(), .omissions = {"the last run did not start: " + reason}});
    } else {
      read_file(file, stored);
    }
  }
  merge_doubles(stored);
  return stored;
}

ResultsWriter::ResultsWriter(std::filesystem::path path)
    : path_(std::move(path)), file_(std::fopen(path_.c_str(), "a+b"), std::fclose) {
  if (!file_) refuse("{}: cannot write it: {}", printable(path_.string()), std::strerror(errno));
  // A last record may be whole but for its line end.
  const bool open_line =
      std::fseek(file_.get(), -1, SEEK_END) == 0 && std::fgetc(file_.get()) != '\n';
  std::fseek(file_.get(), 0, SEEK_END);
  if (open_line) std::fputc('\n', file_.get());
}

void ResultsWriter::append(const Record& record) {
  const std::string line = json_line(record) + "\n";
  if (std::fwrite(line.data(), 1, line.size(), file_.get()) == line.size() &&
      std::fflush(file_.get()) == 0)
    return;
  refuse("{}: cannot write it: {}; what is there is kept for --resume", printable(path_.string()),
         std::strerror(errno));
}

std::vector<std::string> shortfalls_of(std::span<const Record> records) {
  std::map<std::pair<std::string, std::int64_t>, std::map<std::int64_t, ShardTally>> runs;
  for (const Record& record : records) {
    if (record.run.configuration.empty() || record.sweep.bisected) continue;
    ShardTally& shard = runs[{record.run.configuration, record.run.shards}][record.run.shard];
    shard.planned = record.run.planned;
    shard.idle = std::max<std::int64_t>(record.run.idle, 0);
    shard.doubled += shard.seen.emplace(record.kernel, record.id, record.run.repeat).second ? 0 : 1;
  }
  constexpr std::size_t most_shortfalls = 100;
  std::vector<std::string> shortfalls;
  for (const auto& [run, shards] : runs) {
    const std::int64_t busy = std::max<std::int64_t>(run.second, 1) - shards.begin()->second.idle;
    for (std::int64_t index = 0; index < busy && shortfalls.size() < most_shortfalls; ++index) {
      const std::string name =
          run.second == 1 ? "the run" : fmt::format("shard {}/{}", index, run.second);
      const auto found = shards.find(index);
      if (found == shards.end()) {
        shortfalls.push_back(name + " is missing");
        continue;
      }
      const ShardTally& shard = found->second;
      if (shard.doubled > 0)
        shortfalls.push_back(
            fmt::format("{} is doubled: {} results occur twice", name, shard.doubled));
      if (shard.planned == not_yet_ended) {
        shortfalls.push_back(
            fmt::format("{} is unfinished: it stopped after {} results", name, shard.seen.size()));
      } else if (std::ssize(shard.seen) < shard.planned) {
        shortfalls.push_back(fmt::format("{} is unfinished: {} of {} results", name,
                                         shard.seen.size(), shard.planned));
      }
    }
  }
  return shortfalls;
}

}  // namespace ulpwise
