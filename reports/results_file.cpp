#include "reports/results_file.hpp"

#include <algorithm>
#include <cstring>
#include <fstream>
#include <set>

#include "oracle/problem/text.hpp"

namespace ulpwise {
namespace {

void read_file(const std::filesystem::path& path, StoredResults& stored) {
  std::ifstream stream(path, std::ios::binary);
  if (!stream) refuse("{}: cannot read it: {}", printable(path.string()), std::strerror(errno));
  std::string line;
  stored.whole_bytes = 0;
  for (std::int64_t number = 1; std::getline(stream, line); ++number) {
    try {
      if (line.find_first_not_of(" \t\r\xef\xbb\xbf") != std::string::npos)
        stored.records.push_back(parse_record(line));
      stored.whole_bytes += line.size() + (stream.eof() ? 0 : 1);
    } catch (const BadInput& error) {
      const std::string_view opening = "{\"format\":1,";
      const bool half_written =
          stream.eof() && (line.starts_with(opening) || opening.starts_with(line));
      if (!half_written) refuse("{}:{}: {}", printable(path.string()), number, error.what());
      stored.cut_short = true;
    }
  }
}

struct ShardTally {
  std::int64_t planned = 0, doubled = 0;
  std::set<std::pair<std::string_view, std::string_view>> seen;
};

}  // namespace

StoredResults read_results(const std::filesystem::path& path) {
  std::set<std::filesystem::path> files;
  if (!is_directory(path)) {
    files.insert(path);
  } else {
    for (const auto& entry : std::filesystem::directory_iterator(path)) {
      const std::string name = entry.path().filename();
      if (name.starts_with("results") && name.ends_with(".jsonl")) files.insert(entry.path());
    }
    if (files.empty()) refuse("{}: the folder holds no results*.jsonl", printable(path.string()));
  }
  StoredResults stored;
  for (const std::filesystem::path& file : files) read_file(file, stored);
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

std::vector<std::string> gaps_in(std::span<const Record> records) {
  std::map<std::pair<std::string, std::int64_t>, std::map<std::int64_t, ShardTally>> runs;
  for (const Record& record : records) {
    if (record.run.configuration.empty() || record.sweep.bisected) continue;
    ShardTally& shard = runs[{record.run.configuration, record.run.shards}][record.run.shard];
    shard.planned = record.run.planned;
    shard.doubled += shard.seen.emplace(record.kernel, record.id).second ? 0 : 1;
  }
  constexpr std::size_t most_gaps = 100;
  std::vector<std::string> gaps;
  for (const auto& [run, shards] : runs) {
    for (std::int64_t index = 0; index < run.second && gaps.size() < most_gaps; ++index) {
      const std::string name =
          run.second == 1 ? "the run" : fmt::format("shard {}/{}", index, run.second);
      const auto found = shards.find(index);
      if (found == shards.end()) {
        gaps.push_back(name + " is missing");
        continue;
      }
      const ShardTally& shard = found->second;
      if (shard.doubled > 0)
        gaps.push_back(fmt::format("{} is doubled: {} results occur again", name, shard.doubled));
      if (std::ssize(shard.seen) < shard.planned) {
        gaps.push_back(fmt::format("{} is unfinished: {} of {} results", name, shard.seen.size(),
                                   shard.planned));
      }
    }
  }
  return gaps;
}

}  // namespace ulpwise
