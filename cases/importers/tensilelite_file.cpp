#include "cases/importers/tensilelite_file.hpp"

#include <algorithm>

#include "cases/importers/import.hpp"
#include "cases/suites/yaml.hpp"
#include "oracle/problem/text.hpp"

namespace ulpwise::tensilelite {
namespace {

bool is_scalar(const YamlNode& node) { return node.kind == YamlNode::Kind::scalar; }

void flatten(const YamlNode& node, bool in_innermost_list, std::vector<Entry>& entries) {
  if (!node.key.empty() && normalised(node.key) != "enum")
    entries.push_back({node.key, node.place});
  const bool is_innermost =
      node.kind == YamlNode::Kind::list && std::ranges::all_of(node.children, is_scalar);
  if (is_innermost && !entries.empty()) entries.back().lists.emplace_back();
  if (is_scalar(node) && !entries.empty()) {
    Entry& entry = entries.back();
    entry.values.push_back(node.scalar);
    if (!in_innermost_list) entry.lists.push_back({"="});
    entry.lists.back().push_back(node.scalar);
  }
  for (const YamlNode& child : node.children) flatten(child, is_innermost, entries);
}

// With every line as one item of a list, any indentation and none are the same YAML.
std::vector<Entry> entries_in(std::string_view text, const std::string& file) {
  std::string flat;
  std::ptrdiff_t open_brackets = 0;
  for (std::size_t start = 0, number = 1; start < text.size(); ++number) {
    const std::size_t end = std::min(text.find('\n', start), text.size());
    std::string_view line = text.substr(start, end - start);
    line = line.substr(0, std::min(line.find('#'), line.find("```")));  // Or a Markdown fence.
    if (open_brackets == 0)
      line.remove_prefix(std::min(line.find_first_not_of("- \t"), line.size()));
    if (const auto words = split(line, " \t"); !words.empty() && words.back().starts_with('&'))
      refuse("{}:{}: an anchor on a block is not supported; write the block out", file, number);
    flat += fmt::format("{} {}\n", open_brackets == 0 && !line.empty() ? "-" : "  ", line);
    open_brackets += std::ranges::count(line, '[') - std::ranges::count(line, ']');
    start = end + 1;
  }
  std::vector<Entry> entries;
  flatten(parse_yaml(flat, file), false, entries);
  return entries;
}

bool is_among(std::string_view names, std::string_view name) {
  return std::ranges::count(split(names, " "), name) > 0;
}

class TestReader {
 public:
  void read(const Entry& entry) {
    const std::string name = normalised(entry.name);
    if (name == "globalparameters") {
      if (!sections_.insert(name).second)
        refuse("{}: a second test begins here; give each its own file", entry.place);
      part_ = Part::globals;
    } else if (name == "benchmarkproblems") {
      part_ = Part::before_type;
    } else if (is_among("librarylogic libraryclient testparameters", name)) {
      part_ = Part::other;
    } else if (part_ == Part::globals) {
      test.globals.replace(entry);
    } else if (part_ != Part::other) {
      read_in_problems(name, entry);
    }
  }

  Test test;

 private:
  enum class Part { other, globals, before_type, type, forks, arguments };

  void read_in_problems(const std::string& name, const Entry& entry) {
    const bool is_of_type = is_among(
        "operationtype datatype destdatatype computedatatype highprecisionaccumulate transposea "
        "transposeb batched usebeta usebias activation",
        name);
    if (part_ == Part::before_type || (part_ != Part::type && is_of_type)) {
      test.problems.push_back({entry.place});
      part_ = Part::type;
    }
    ProblemType& problem = test.problems.back();
    if (name.ends_with("parameters")) return start_section(name, entry, problem);
    if (part_ == Part::type) return problem.settings.replace(entry);
    SizeGroup& group = problem.groups.back();
    if (name == "exact" || name == "range") return group.sizes.push_back(entry);
    (part_ == Part::forks ? group.forks : group.arguments).add(entry);
  }

  // A group ends where one of its sections comes again, or one that opens a group follows its last.
  void start_section(const std::string& name, const Entry& entry, ProblemType& problem) {
    const bool reopens = part_ == Part::arguments && in_group_.contains("forkparameters") &&
                         is_among("initialsolutionparameters benchmarkcommonparameters", name);
    if (problem.groups.empty() || in_group_.contains(name) || reopens) {
      problem.groups.push_back({entry.place});
      in_group_.clear();
    }
    in_group_.insert(name);
    part_ = name == "benchmarkfinalparameters" ? Part::arguments : Part::forks;
  }

  Part part_ = Part::other;
  std::set<std::string> sections_, in_group_;
};

std::int64_t size_in(const Entry& entry, const std::string& text) {
  const std::int64_t size = parse_integer(text, entry.place + ": a size");
  if (std::abs(size) > std::int64_t{1} << 40) entry.unsupported(text);
  return size;
}

// [size], [least, most], [least, step, most], or with the step's own growth before the most.
Shape values_in_axis(const Entry& entry, const std::vector<std::string>& list) {
  if (list.empty() || list.size() > 4) entry.unsupported("an axis of that length");
  const auto number = [&](std::size_t index) { return size_in(entry, list[index]); };
  if (list.size() == 1) return {number(0)};
  Shape values;
  std::int64_t step = number(list.size() == 2 ? 0 : 1);
  const std::int64_t growth = list.size() == 4 ? number(2) : 0, most = number(list.size() - 1);
  if (step < 0 || growth < 0 || step + growth == 0) entry.unsupported("an axis that does not rise");
  for (std::int64_t size = number(0); size <= most && std::ssize(values) <= most_imported_cases;
       step += growth) {
    values.push_back(size);
    size += step;
  }
  return values;
}

std::vector<Shape> sizes_in_range(const Entry& entry) {
  std::vector<Shape> all(1);
  for (const std::vector<std::string>& list : entry.lists) {
    if (!list.empty() && list[0] == "=") {  // The same as that earlier axis.
      const std::int64_t axis = size_in(entry, list[1]);
      if (axis < 0 || axis >= std::ssize(all[0])) entry.unsupported(list[1]);
      for (Shape& sizes : all) sizes.push_back(sizes[axis]);
      continue;
    }
    const Shape values = values_in_axis(entry, list);
    if (values.empty() || static_cast<double>(all.size() * values.size()) > most_imported_cases)
      refuse("{}: a Range must have from 1 to 100,000 sizes", entry.place);
    std::vector<Shape> longer;
    for (const Shape& sizes : all) {
      for (const std::int64_t value : values) longer.emplace_back(sizes).push_back(value);
    }
    all = std::move(longer);
  }
  return all;
}

}  // namespace

void Entry::unsupported(std::string_view value) const {
  refuse("{}: {}: {} is not supported, and may change the result", place, printable(name),
         in_quotes(value));
}

void Settings::add(const Entry& entry) {
  const auto [kept, is_new] = entries_.emplace(normalised(entry.name), entry);
  std::vector<std::string>& values = kept->second.values;
  if (!is_new) values.insert(values.end(), entry.values.begin(), entry.values.end());
}

void Settings::replace(const Entry& entry) { entries_[normalised(entry.name)] = entry; }

std::vector<std::string> Settings::all(std::string_view name, const std::string& fallback) const {
  const auto found = entries_.find(*asked_.insert(normalised(name)).first);
  if (found == entries_.end() || found->second.values.empty()) return {fallback};
  return found->second.values;
}

std::string Settings::one(std::string_view name, const std::string& fallback) const {
  return all(name, fallback).front();
}

bool Settings::is_set(std::string_view name, bool fallback) const {
  return parse_flag(one(name, fallback ? "1" : "0"), name);
}

std::string Settings::meaning(std::string_view name, const std::string& value,
                              const Keys& table) const {
  const auto found = table.find(normalised(value));
  if (found == table.end()) unsupported(name, value);
  return found->second;
}

std::string Settings::looked_up(std::string_view name, const std::string& fallback,
                                const Keys& table) const {
  return meaning(name, one(name, fallback), table);
}

void Settings::unsupported(std::string_view name, std::string_view value) const {
  if (const auto found = entries_.find(normalised(name)); found != entries_.end())
    found->second.unsupported(value);
  refuse("{}: {} is not supported, and may change the result", name, in_quotes(value));
}

std::vector<const Entry*> Settings::unasked() const {
  std::vector<const Entry*> left;
  for (const auto& [name, entry] : entries_) {
    if (!asked_.contains(name) && !entry.values.empty()) left.push_back(&entry);
  }
  return left;
}

Test parse_test(std::string_view text, const std::string& file) {
  TestReader reader;
  for (const Entry& entry : entries_in(text, file)) reader.read(entry);
  if (reader.test.problems.empty()) refuse("{}: BenchmarkProblems has no OperationType", file);
  return std::move(reader.test);
}

std::vector<Shape> sizes_in(const Entry& entry) {
  std::vector<Shape> all(1);
  if (normalised(entry.name) == "range") {
    all = sizes_in_range(entry);
  } else {
    for (const std::string& value : entry.values) all[0].push_back(size_in(entry, value));
  }
  for (Shape& sizes : all) {
    if (sizes.size() == 3) sizes.insert(sizes.begin() + 2, 1);
    if (sizes.size() != 4 && sizes.size() != 8)
      refuse("{}: {} takes M, N, batch and K, and maybe four strides", entry.place,
             printable(entry.name));
  }
  return all;
}

}  // namespace ulpwise::tensilelite
