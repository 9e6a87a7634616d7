#include "sweeps/runner/shrink.hpp"

#include <fmt/ranges.h>

#include "cases/example/example.hpp"
#include "cases/inputs/aimed.hpp"
#include "oracle/problem/text.hpp"
#include "sweeps/probing/work.hpp"

namespace ulpwise {
namespace {

constexpr int most_attempts = 300;
constexpr double least_work_for_needs = 0.5, least_verdict = 0.008;  // As in probing::Work.

std::string first_cause(const Trial& trial) {
  return trial.findings.causes.empty() ? "" : trial.findings.causes[0].name;
}

bool is_size_key(const Case& test_case, const std::string& key) {
  return std::ranges::any_of(test_case.recipe().keys, [&](const CaseKey& each) {
    return each.name == key && is_size(each);
  });
}

// Boldest first.
std::vector<std::string> simpler_values(const Case& test_case, const std::string& key) {
  std::vector<std::string> values;
  if (key == "shape" || is_size_key(test_case, key)) {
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
  } else if (key != "op" && key != "scale" && key != "within" &&
             (key != "dtype" || std::ranges::count(departures_in(test_case), key) > 0)) {
    values.emplace_back("none");
  }
  return values;
}

std::string needs_text(const Case& failing, const Keys& passing) {
  std::vector<std::string> needs, sizes, clauses;
  for (const auto& [key, value] : passing) {
    // Most faults need more than one element.
    if (!failing.has(key) || value == "1" || key == "seed") continue;
    if (key == "shape" || is_size_key(failing, key)) {
      sizes.push_back(fmt::format("{}={} ({} passes)", key, failing.text(key), value));
    } else {
      needs.push_back(fmt::format("{}={}", key, failing.text(key)));
    }
  }
  if (!needs.empty())
    clauses.push_back(fmt::format("the failure needs {}", fmt::join(needs, " and ")));
  if (!sizes.empty())
    clauses.push_back(
        fmt::format("the smallest failing case found has {}", fmt::join(sizes, " and ")));
  return fmt::format("{}", fmt::join(clauses, "; "));
}

}  // namespace

Shrunk shrink(Case failing, Trial& trial, const std::function<Trial(const Case&)>& attempt,
              const std::set<std::string>& kept) {
  int attempts = 0;
  Keys passing;  // By key: the value nearest to the present one with which the case has passed.
  const auto takes = [&](const std::string& key, const std::string& value) {
    try {
      const Case smaller = failing.changed({{key, value}});
      if (smaller.keys() == failing.keys() || ++attempts > most_attempts) return false;
      Trial result = attempt(smaller);
      if (result.findings.outcome() == Outcome::pass) passing[key] = value;
      if (result.findings.outcome() != trial.findings.outcome() ||
          first_cause(result) != first_cause(trial))
        return false;
      failing = smaller;
      trial = std::move(result);
      return true;
    } catch (const BadInput&) {
      return false;  // The keys no longer agree.
    }
  };
  const auto simplify = [&](const std::string& key) {
    auto before = passing.extract(key);
    const bool is_simpler = std::ranges::any_of(
        simpler_values(failing, key), [&](const std::string& value) { return takes(key, value); });
    if (!is_simpler) passing.insert(std::move(before));
    // Between a size that passes and one that fails lies an edge.
    for (std::int64_t low = 0; is_simpler && passing.contains(key) && is_size_key(failing, key);) {
      low = std::max(low, parse_integer(passing.at(key), key));
      const std::int64_t middle = (low + failing.integer(key)) / 2;
      if (middle <= low) break;
      if (!takes(key, std::to_string(middle))) low = middle;
    }
    return is_simpler;
  };
  for (bool changed = true; changed;) {
    changed = false;
    for (const auto& [key, value] : failing.essential_keys())
      changed = (failing.has(key) && !kept.contains(key) && simplify(key)) || changed;
  }
  return {failing, needs_text(failing, passing)};
}

std::string needs_of_failure(const Case& failing, const std::function<Trial(const Case&)>& glance) {
  const auto elements_in = [](const Case& each) {
    const Inputs inputs = outline(each);
    double elements = 1;
    for (const auto& [name, tensor] : inputs.problem.tensors())
      elements += static_cast<double>(tensor.size());
    return elements;
  };
  const std::optional<Formula> formula = formula_for(failing, generate(failing));
  if (!formula) return "";
  const double verdict = probing::work_of(*formula).verdict(), elements = elements_in(failing);
  double left = std::max(least_work_for_needs, verdict);
  Trial trial{.findings = {Conclusion(Outcome::fail)}};
  return shrink(failing, trial,
                [&](const Case& smaller) {
                  const double work = least_verdict + verdict * elements_in(smaller) / elements;
                  if (work > left || !is_within_bounds(smaller)) return Trial{};
                  left -= work;
                  return Trial{.findings = {glance(smaller).findings.conclusion}};
                })
      .needs;
}

}  // namespace ulpwise
