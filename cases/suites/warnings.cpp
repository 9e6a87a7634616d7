#include "cases/suites/warnings.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "cases/recipe.hpp"
#include "oracle/problem/text.hpp"

namespace ulpwise {
namespace {

std::vector<const Axes*> all_axes(const Group& group) {
  std::vector<const Axes*> all{&group.axes};
  for (const Axes& alternative : group.each) all.push_back(&alternative);
  return all;
}

void find_split_shapes(const Group& group, std::vector<std::string>& found) {
  const auto is_one_size = [](const std::string& shape) {
    return shape.find_first_not_of("0123456789") == std::string::npos;
  };
  for (const Axes* axes : all_axes(group)) {
    const auto shape = axes->find("shape");
    if (shape == axes->end() || shape->second.size() < 2) continue;
    if (!std::all_of(shape->second.begin(), shape->second.end(), is_one_size)) continue;
    found.push_back(fmt::format("shape lists {} cases of one axis each; for one case write {}",
                                shape->second.size(), fmt::join(shape->second, "x")));
  }
}

// Crossed lists leave a key idle in some cases, which is no mistake while it matters in one.
void find_idle_keys(const Group& group, std::vector<std::string>& found) {
  std::set<std::string_view> open;
  for (const Axes* axes : all_axes(group)) {
    for (const Need& need : group.recipe().needs) {
      if (axes->contains(need.key)) open.insert(need.key);
    }
  }
  if (open.empty()) return;
  std::map<std::string_view, std::string_view> idle;
  visit_cases(group, {}, [&](const Keys& keys) {
    const Case test_case(keys, group.own);
    for (const Need& need : test_case.recipe().needs) {
      const auto given = keys.find(need.key);
      if (given == keys.end() || normalised(given->second) == "none") continue;
      if (need.is_met(test_case)) {
        open.erase(need.key);
      } else {
        idle[need.key] = need.otherwise;
      }
    }
    return !open.empty();
  });
  for (const auto& [key, otherwise] : idle) {
    if (open.contains(key)) found.push_back(fmt::format("{} {}", key, otherwise));
  }
}

void find_idle_tolerances(const Suite& suite, std::vector<std::string>& found) {
  std::map<Type, std::string> idle = suite.own_tolerances;
  for (const Group& group : suite.groups) {
    if (idle.empty()) return;
    visit_cases(group, {}, [&](const Keys& keys) {
      idle.erase(type_named(Case(keys, group.own).text("dtype")));
      return !idle.empty();
    });
  }
  for (const auto& [type, place] : idle)
    found.push_back(
        fmt::format("{}: no case is of {}, so its tolerance is unused", place, name_of(type)));
}

bool is_valid_somewhere(const std::string& key, const std::string& value, const Suite& suite) {
  const auto takes = [&](const Recipe& recipe) {
    try {
      require_case_key(recipe, key, value);
      return true;
    } catch (const BadInput&) {
      return false;
    }
  };
  return std::ranges::any_of(recipes(), takes) ||
         std::ranges::any_of(suite.own, [&](const OwnRecipe& own) { return takes(*own); });
}

std::optional<std::string> why_unmatched(const KnownFailure& known, const Suite& suite) {
  if (!known.is_specific()) return "its kernel or name is blank, or it names no case";
  const auto has_name = [&](const Group& group) {
    return !known.name || normalised(group.terms.name) == normalised(*known.name);
  };
  if (known.name && std::none_of(suite.groups.begin(), suite.groups.end(), has_name))
    return "no group is named " + in_quotes(*known.name);
  for (const auto& [key, value] : known.keys) {
    if (!is_valid_somewhere(key, value, suite))
      return fmt::format("{} cannot be {}", key, in_quotes(value));
  }
  return std::nullopt;
}

bool covers_a_case(const KnownFailure& known, const Suite& suite, const Axes& overrides) {
  return std::ranges::any_of(suite.groups, [&](const Group& group) {
    if (known.name && normalised(*known.name) != normalised(group.terms.name)) return false;
    bool found = false;
    try {
      visit_cases(group, overrides, [&](const Keys& keys) {
        const Job job{Case(keys, group.own), group.terms, keys};
        found = known.covers(job.test_case.wants_every_variant() && known.keys.contains("variant")
                                 ? job.with_variant(known.keys.at("variant"))
                                 : job);
        return !found;
      });
    } catch (const BadInput&) {
      return false;  // The overrides are for other groups.
    }
    return found;
  });
}

std::string excuses_nothing(const KnownFailure& known, std::string_view why) {
  return fmt::format("{}: this known failure excuses nothing: {}", known.place, why);
}

}  // namespace

std::vector<std::string> idle_known_failures(const Suite& suite, const Axes& overrides) {
  std::vector<std::string> all;
  if (suite.known_failures.empty() || case_count(suite, overrides) > most_cases) return all;
  for (const KnownFailure& known : suite.known_failures) {
    if (!why_unmatched(known, suite) && !covers_a_case(known, suite, {}) &&
        !covers_a_case(known, suite, overrides))
      all.push_back(excuses_nothing(known, "no case has its keys"));
  }
  return all;
}

std::vector<std::string> likely_mistakes(const Suite& suite) {
  std::vector<std::string> all;
  try {
    if (case_count(suite) > most_cases) return all;
    for (const Group& group : suite.groups) {
      if (group.is_imported) continue;
      std::vector<std::string> found;
      find_split_shapes(group, found);
      find_idle_keys(group, found);
      for (const std::string& text : found)
        all.push_back(group.place.empty() ? text : fmt::format("{}: {}", group.place, text));
    }
    find_idle_tolerances(suite, all);
  } catch (const BadInput&) {
    return all;
  }
  for (const KnownFailure& known : suite.known_failures) {
    if (const auto why = why_unmatched(known, suite)) all.push_back(excuses_nothing(known, *why));
  }
  return all;
}

}  // namespace ulpwise
