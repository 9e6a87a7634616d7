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
  const bool is_size = std::any_of(own.begin(), own.end(), [&](const CaseKey& entry) {
    return entry.name == key && (entry.spell == spell_size || entry.spell == spell_positive);
  });
  std::vector<std::string> values;
  if (is_size) {
    const std::int64_t size = test_case.integer(key);
    for (const std::int64_t smaller : {std::int64_t{1}, size / 4, size / 2, size - 16}) {
      if (smaller >= 1 && smaller < size) values.push_back(std::to_string(smaller));
    }
  } else if (key == "with") {
    const std::vector<std::string> names = split(test_case.text(key), "+");
    for (const std::string& dropped : names) {
      std::vector<std::string> rest = names;
      std::erase(rest, dropped);
      values.push_back(rest.empty() ? "none" : fmt::format("{}", fmt::join(rest, "+")));
    }
  } else if (key != "op" && key != "dtype" && key != "scale" && key != "shape") {
    values.emplace_back("none");
  }
  return values;
}

}  // namespace

Case shrink(Case failing, Trial& trial, const std::function<Trial(const Case&)>& attempt) {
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
      changed = (failing.has(key) && simplify(key)) || changed;
  }
  return failing;
}

}  // namespace ulpwise
