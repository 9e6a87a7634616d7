#include "sweeps/runner/shrink.hpp"

#include <fmt/ranges.h>

#include "cases/recipe.hpp"
#include "oracle/problem/text.hpp"

namespace ulpwise {
namespace {

constexpr int most_attempts = 300;

std::string first_cause(const Trial& trial) {
  return trial.findings.causes.empty() ? "" : trial.findings.causes[0].name;
}

// Boldest first.
std::vector<std::string> simpler_values(const Case& test_case, const std::string& key) {
  const std::vector<CaseKey>& own = test_case.recipe().keys;
  const auto entry = std::ranges::find(own, key, &CaseKey::name);
  std::vector<std::string> values;
  if (key == "shape" || (entry != own.end() && is_size(*entry))) {
    const std::vector<std::int64_t> sizes = parse_sizes(test_case.text(key), key);
    for (std::size_t axis = 0; axis < sizes.size(); ++axis) {
      const std::int64_t size = sizes[axis];
      for (const std::int64_t smaller :
           {std::int64_t{1}, size / 4, size / 2, size - 16, size - 1}) {
        std::vector<std::int64_t> changed = sizes;
        changed[axis] = smaller;
        if (smaller >= 1 && smaller < size) values.push_back(sizes_text(changed));
      }
    }
  } else if (key == "with" || key == "aim") {
    const std::vector<std::string> names = split(test_case.text(key), "+");
    for (const std::string& dropped : names) {
      std::vector<std::string> rest = names;
      std::erase(rest, dropped);
      values.push_back(rest.empty() ? "none" : fmt::format("{}", fmt::join(rest, "+")));
    }
  } else if (key != "op" && key != "dtype" && key != "scale" && key != "within") {
    values.emplace_back("none");
  }
  return values;
}

}  // namespace

Case shrink(Case failing, Trial& trial, const std::function<Trial(const Case&)>& attempt,
            const std::set<std::string>& kept) {
  int attempts = 0;
  const auto simplify = [&](const std::string& key) {
    for (const std::string& value : simpler_values(failing, key)) {
      try {
        const Case smaller = failing.changed({{key, value}});
        if (smaller.keys() == failing.keys() || ++attempts > most_attempts) continue;
        Trial result = attempt(smaller);
        if (result.findings.outcome() != trial.findings.outcome() ||
            first_cause(result) != first_cause(trial))
          continue;
        failing = smaller;
        trial = std::move(result);
        return true;
      } catch (const BadInput&) {
        continue;  // The keys no longer agree.
      }
    }
    return false;
  };
  for (bool changed = true; changed;) {
    changed = false;
    for (const auto& [key, value] : failing.essential_keys())
      changed = (failing.has(key) && !kept.contains(key) && simplify(key)) || changed;
  }
  return failing;
}

}  // namespace ulpwise
