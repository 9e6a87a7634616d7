#include "cases/suites/suite_file.hpp"

#include <fmt/ranges.h>

#include <algorithm>

#include "cases/example/variations.hpp"
#include "cases/files/bytes.hpp"
#include "cases/importers/importers.hpp"
#include "cases/recipe.hpp"
#include "cases/suites/values.hpp"
#include "cases/suites/warnings.hpp"
#include "cases/suites/yaml.hpp"
#include "oracle/judge/tolerance.hpp"

namespace ulpwise {
namespace {

constexpr int most_includes = 16;
constexpr std::size_t most_listed_values = 2 * most_cases;

// What a suite and those that it includes have used of their limits, and the chip and the
// further operations that they are read for.
struct Usage {
  std::string_view arch;
  std::vector<OwnRecipe> own;
  int includes = 0;
  std::size_t values = 0;
};

// Runs `read`, and gives its error the node's place if it has none.
template <typename Read>
void at(const YamlNode& node, Read read) {
  try {
    read();
  } catch (const BadInput& error) {
    const std::string_view file = std::string_view(node.place).substr(0, node.place.rfind(':') + 1);
    if (std::string_view(error.what()).starts_with(file)) throw;
    node.refuse_here(error.what());
  }
}

bool read_tolerance(const YamlNode& entry, std::optional<Tolerance>& tolerance) {
  const std::string key = normalised(entry.key);
  if (key != "atol" && key != "rtol") return false;
  const double value = parse_number(entry.text(), key);
  if (!tolerance) tolerance.emplace();
  (key == "atol" ? tolerance->atol : tolerance->rtol) = value;
  require_valid(*tolerance);
  return true;
}

void read_axis(const YamlNode& entry, const Recipe& op, Usage& usage, Axes& axes) {
  const std::string key = normalised(entry.key);
  for (const YamlNode& item : entry.values()) {
    const bool is_sizes = item.kind == YamlNode::Kind::list && (key == "shape" || key == "strides");
    const std::vector<std::string> values = values_in_range(
        is_sizes ? fmt::format("{}", fmt::join(item.texts(), "x")) : item.text_or_none(), key);
    if ((usage.values += values.size()) > most_listed_values)
      refuse("the suite's lists and ranges have over two million values");
    require_case_key(op, key, values.front());
    axes[key].insert(axes[key].end(), values.begin(), values.end());
  }
}

void read_group_entry(const YamlNode& entry, const Recipe& op, Usage& usage, Group& group) {
  const std::string key = normalised(entry.key);
  Terms& terms = group.terms;
  if (key == "name") {
    terms.name = entry.text();
  } else if (key == "kernels") {
    terms.kernels = entry.texts();
  } else if (key == "expect") {
    terms.expect = expect_named(entry.text());
  } else if (key == "ignore_limits") {
    terms.ignore_limits = parse_flag(entry.text(), key);
  } else if (key == "contract") {
    for (const std::string& clauses : entry.texts())
      terms.contract = terms.contract.with(Contract(clauses));
  } else if (key == "pick") {
    group.in_pairs = normalised(entry.text()) == "pairs";
    group.pick = group.in_pairs ? 0 : parse_integer(entry.text(), key);
    if (group.pick < 1 && !group.in_pairs) refuse("pick must be 1 or more, or pairs");
  } else if (key == "each") {
    for (const YamlNode& alternative : entry.items()) {
      Axes& axes = group.each.emplace_back();
      for (const YamlNode& axis : alternative.entries())
        at(axis, [&] { read_axis(axis, op, usage, axes); });
    }
  } else if (!read_tolerance(entry, terms.tolerance)) {
    read_axis(entry, op, usage, group.axes);
  }
}

// One group for each operation that it lists.
void read_group(const YamlNode& node, Usage& usage, std::vector<Group>& groups) {
  const std::vector<YamlNode>& entries = node.entries();
  const YamlNode* ops = node.find("op");
  if (ops == nullptr)
    node.refuse_here("a group of cases needs 'op', such as sdpa, softmax or gemm");
  for (const YamlNode& op : ops->values()) {
    Group group{.axes = {{"op", {op.text()}}}, .place = node.place};
    for (const OwnRecipe& own : usage.own) {
      if (own->name == normalised(op.text(), '-')) group.own = own;
    }
    at(op, [&] { group.terms.name = group.recipe().name; });
    for (const YamlNode& entry : entries) {
      if (&entry != ops) at(entry, [&] { read_group_entry(entry, group.recipe(), usage, group); });
    }
    groups.push_back(std::move(group));
  }
}

std::vector<std::string> outcomes_in(const YamlNode& entry) {
  const std::vector<std::string_view> known{"fail", "crashed", "declined", "inconclusive"};
  std::vector<std::string> outcomes = entry.texts();
  for (std::string& outcome : outcomes) {
    if (std::ranges::count(known, normalised(outcome)) == 0)
      refuse_unknown("outcome", outcome, known);
    outcome = normalised(outcome);
  }
  return outcomes;
}

KnownFailure read_known_failure(const YamlNode& node, const Usage& usage) {
  KnownFailure known{.place = node.place};
  for (const YamlNode& entry : node.entries()) {
    const std::string key = normalised(entry.key);
    const auto has_it = [&](const Recipe& recipe) { return is_case_key(recipe, key); };
    if (key == "kernel" || key == "name") {
      (key == "kernel" ? known.kernel : known.name) = entry.text();
    } else if (key == "reason") {
      known.reason = entry.text();
    } else if (key == "outcome") {
      at(entry, [&] { known.outcomes = outcomes_in(entry); });
    } else if (std::ranges::any_of(recipes(), has_it) ||
               std::ranges::any_of(usage.own, [&](const OwnRecipe& own) { return has_it(*own); })) {
      known.keys[key] = entry.text_or_none();
    } else {
      entry.refuse_here(fmt::format("{} is not kernel, name, outcome, reason or a case's key",
                                    in_quotes(entry.key)));
    }
  }
  if (known.reason.empty()) node.refuse_here("a known failure needs a 'reason'");
  return known;
}

Suite load(const std::string& name, const std::filesystem::path& folder, Usage& usage);

// Where two sources give a type a tolerance, the stricter stands.
void add_tolerance(Type type, const Tolerance& added, const YamlNode& node,
                   std::map<Type, Tolerance>& tolerances, std::vector<std::string>& warnings) {
  Tolerance& kept = tolerances.emplace(type, added).first->second;
  if (implies(added, kept)) {
    kept = added;
  } else if (!implies(kept, added)) {
    warnings.push_back(fmt::format("{}: {} has two tolerances, and only the first is used",
                                   node.place, name_of(type)));
  }
}

void include(const Suite& other, Suite& suite) {
  const auto append = [](auto& to, const auto& from) {
    to.insert(to.end(), from.begin(), from.end());
  };
  append(suite.groups, other.groups);
  append(suite.known_failures, other.known_failures);
  append(suite.notes, other.notes);
  append(suite.warnings, other.warnings);
}

void read_section(const YamlNode& section, const std::string& file, Usage& usage, Suite& suite) {
  const std::string key = normalised(section.key);
  std::map<Type, Tolerance> tolerances;
  if (key == "format") {
    if (parse_integer(section.text(), key) != suite_format)
      refuse("this version reads suites of format {}", suite_format);
  } else if (key == "include") {
    for (const std::string& name : section.texts()) {
      if (++usage.includes > most_includes)
        refuse("over {} suites are included; does one include itself?", most_includes);
      const Suite other = load(name, std::filesystem::path(file).parent_path(), usage);
      include(other, suite);
      for (const auto& [type, tolerance] : other.tolerances)
        add_tolerance(type, tolerance, section, tolerances, suite.warnings);
    }
    suite.tolerances.merge(tolerances);  // The file's own win.
  } else if (key == "cases") {
    for (const YamlNode& group : section.items()) read_group(group, usage, suite.groups);
  } else if (key == "known_failures") {
    for (const YamlNode& known : section.items())
      suite.known_failures.push_back(read_known_failure(known, usage));
  } else if (key == "tolerances") {
    for (const YamlNode& type : section.entries()) {
      std::optional<Tolerance> tolerance;
      for (const YamlNode& entry : type.entries()) {
        at(entry, [&] {
          if (!read_tolerance(entry, tolerance)) refuse_unknown("key", entry.key, {"atol", "rtol"});
        });
      }
      at(type, [&] {
        add_tolerance(type_named(type.key), tolerance.value_or(Tolerance{}), type, tolerances,
                      suite.warnings);
        suite.own_tolerances[type_named(type.key)] = type.place;
      });
    }
    for (const auto& [type, tolerance] : tolerances) suite.tolerances[type] = tolerance;
  } else if (key == "kernels") {
    suite.kernels = section.texts();
  } else if (key == "over") {
    suite.swept_key = normalised(section.text());
  } else if (key != "expect" && !section.is_referred_to) {
    refuse_unknown("section", section.key,
                   {"format", "include", "cases", "known_failures", "tolerances", "kernels", "over",
                    "expect"});
  }
}

Suite parse(std::string_view text, const std::string& file, Usage& usage) {
  if (std::optional<Suite> imported = import_suite(text, file, usage.arch)) return *imported;
  const YamlNode root = parse_yaml(text, file);
  Suite suite{.name = std::filesystem::path(file).stem(), .own = usage.own};
  for (const YamlNode& section : root.entries())
    at(section, [&] { read_section(section, file, usage, suite); });
  if (suite.groups.empty()) root.refuse_here("the suite has no 'cases'");
  if (const YamlNode* expect = root.find("expect"))
    at(*expect, [&] { suite.expect(expect->text()); });
  return suite;
}

Suite load(const std::string& name, const std::filesystem::path& folder, Usage& usage) {
  std::vector<std::string_view> known;
  for (const BuiltinSuite& builtin : builtin_suites()) {
    known.push_back(builtin.name);
    if (normalised(builtin.name) != normalised(name)) continue;
    Suite suite = parse(builtin.text, std::string(builtin.name), usage);
    for (Group& group : suite.groups) group.terms.is_named &= group.own != nullptr;
    for (const OwnRecipe& own : usage.own) {
      std::ranges::move(suite.swept_key.empty() ? variations_in(builtin.name, own)
                                                : variations_over(suite.swept_key, own),
                        std::back_inserter(suite.groups));
    }
    return suite;
  }
  const std::filesystem::path path = folder / name;
  if (name.find_first_of("./") == std::string::npos && !exists(path))
    refuse_unknown("suite", name, known);
  const Bytes file = naming_file(path, [&] { return map_file(path); });
  return parse(file.data, printable(path.string()), usage);
}

Suite with_warnings(Suite suite) {
  for (std::string& warning : likely_mistakes(suite)) suite.warnings.push_back(std::move(warning));
  return suite;
}

}  // namespace

Suite load_suite(const std::string& name, std::string_view arch,
                 const std::vector<OwnRecipe>& own) {
  Usage usage{arch, own};
  return with_warnings(load(name, {}, usage));
}

Suite parse_suite(std::string_view text, const std::string& file) {
  Usage usage;
  return with_warnings(parse(text, file, usage));
}

}  // namespace ulpwise
