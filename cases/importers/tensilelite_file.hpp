// The parts of a TensileLite test. It is read by the order of its keys, not by their nesting, so
// that a copy which has lost its indentation means the same.
#pragma once

#include <ulpwise/problem.hpp>

#include <set>

namespace ulpwise::tensilelite {

// A key with every value up to the next key, or with each [Enum: X] that follows it.
struct Entry {
  std::string name, place;
  std::vector<std::string> values;
  // The same as its innermost lists. A number that stands beside lists has "=" before it.
  std::vector<std::vector<std::string>> lists;

  [[noreturn]] void unsupported(std::string_view value) const;
};

// It remembers which keys were asked for.
class Settings {
 public:
  // A key that occurs again has the values of both.
  void add(const Entry& entry);
  // A key that occurs again has only its later values.
  void replace(const Entry& entry);

  std::vector<std::string> all(std::string_view name, const std::string& fallback) const;
  std::string one(std::string_view name, const std::string& fallback) const;
  bool is_set(std::string_view name, bool fallback = false) const;
  // What `value`, which is one of that key's, stands for in `table`. Throws BadInput.
  std::string meaning(std::string_view name, const std::string& value, const Keys& table) const;
  std::string looked_up(std::string_view name, const std::string& fallback,
                        const Keys& table) const;
  [[noreturn]] void unsupported(std::string_view name, std::string_view value) const;
  std::vector<const Entry*> unasked() const;

 private:
  std::map<std::string, Entry> entries_;
  mutable std::set<std::string> asked_;
};

// Solutions and the sizes that they are tried on.
struct SizeGroup {
  std::string place;
  Settings forks, arguments;
  std::vector<Entry> sizes;  // Exact and Range.
};

struct ProblemType {
  std::string place;
  Settings settings;
  std::vector<SizeGroup> groups;
};

struct Test {
  Settings globals;
  std::vector<ProblemType> problems;
};

// Both throw BadInput.
Test parse_test(std::string_view text, const std::string& file);
// M, N, batch and K, and maybe the leading dimensions of D, C, A and B.
std::vector<Shape> sizes_in(const Entry& entry);

}  // namespace ulpwise::tensilelite
