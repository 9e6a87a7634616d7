// The cases of a TensileLite test: each group's sizes and arguments, on each of its schedules.
#include <algorithm>

#include "cases/importers/tensilelite_case.hpp"
#include "oracle/problem/text.hpp"

namespace ulpwise {
namespace tensilelite {
namespace {

std::set<std::string> distinct(const std::vector<std::string>& values) {
  return {values.begin(), values.end()};
}

std::set<std::string> meanings(const Settings& forks, const char* name, const std::string& fallback,
                               const Keys& table) {
  std::set<std::string> all;
  for (const std::string& value : forks.all(name, fallback))
    all.insert(forks.meaning(name, value, table));
  return all;
}

std::set<std::string> reductions_in(const Settings& forks) {
  const auto either = [&](const char* name, const char* off, const char* on) {
    return meanings(forks, name, "0", {{"0", off}, {"false", off}, {"1", on}, {"true", on}});
  };
  std::set<std::string> all = either("StreamKAtomic", "fix-up", "atomic");
  if (all.erase("fix-up") > 0) all.merge(either("StreamKFixupTreeReduction", "linear", "tree"));
  return all;
}

// Each as a schedule and its assignment. StreamK's number is the older way to name both.
std::set<std::pair<std::string, std::string>> strategies_in(const Settings& forks) {
  std::set<std::pair<std::string, std::string>> all;
  const Keys numbered{{"0", "data-parallel none"},  {"1", "stream-k none"},
                      {"2", "stream-k none"},       {"3", "stream-k none"},
                      {"4", "stream-k work-queue"}, {"5", "stream-k hybrid"}};
  const bool is_named = !forks.one("TileProcessingStrategy", "").empty();
  const std::set<std::string> strategies =
      is_named ? meanings(forks, "TileProcessingStrategy", "",
                          {{"streamk", numbered.at("3")}, {"dataparallel", numbered.at("0")}})
               : meanings(forks, "StreamK", "0", numbered);
  const Keys assignments{{"unset", "none"},
                         {"staticgrid", "static"},
                         {"dynamicworkqueue", "work-queue"},
                         {"hybrid", "hybrid"}};
  for (const std::string& strategy : strategies) {
    const std::vector<std::string> own = split(strategy, " ");
    for (const std::string& assignment : meanings(forks, "WorkAssignment", "unset", assignments)) {
      const bool assigned = assignment != "none";
      all.emplace(assigned && own[0] == "data-parallel" ? "persistent" : own[0],
                  assigned ? assignment : own[1]);
    }
  }
  return all;
}

std::vector<Keys> schedules_in(const Settings& forks) {
  std::vector<Keys> all;
  for (const auto& [schedule, assignment] : strategies_in(forks)) {
    for (const std::string& reduction :
         schedule == "stream-k" ? reductions_in(forks) : distinct({"none"})) {
      for (const std::string& depth : distinct(forks.all("DepthU", "-1"))) {
        all.push_back({{"schedule", schedule},
                       {"assignment", assignment},
                       {"reduction", reduction},
                       {"depth_u", depth == "-1" ? "none" : depth}});
      }
    }
  }
  return all;
}

// UseBias and UseScaleAlphaVec are 1 for along M, 2 for along N, and 3 for either.
std::set<bool> factor_axes(const Settings& type, const Settings& arguments) {
  const std::set<std::string> uses{type.one("UseBias", "0"), type.one("UseScaleAlphaVec", "0")};
  const std::set<std::string> listed = distinct(arguments.all("FactorDimArgs", ""));
  if (!uses.contains("3")) return {uses.contains("2")};
  return listed.size() == 1 && !listed.contains("") ? std::set{listed.contains("1")}
                                                    : std::set{false, true};
}

// Without their sizes.
std::vector<Choice> choices_in(const Settings& type, const Settings& arguments) {
  std::vector<std::string> bias_types = arguments.all("BiasTypeArgs", "");
  if (bias_types[0].empty()) bias_types = type.all("BiasDataTypeList", "s");
  if (const std::string use = normalised(type.one("UseBias", "0")); use == "0" || use == "false")
    bias_types.resize(1);
  std::vector<std::string> activations = arguments.all("ActivationArgs", "none");
  if (!type.is_set("Activation")) activations.resize(1);
  std::vector<Choice> all;
  for (const std::string& bias_type : distinct(bias_types)) {
    for (const bool along_n : factor_axes(type, arguments)) {
      for (const std::string& activation : distinct(activations))
        all.push_back({{}, activation, bias_type, along_n});
    }
  }
  return all;
}

void read_group(const Settings& globals, const Settings& type, const SizeGroup& group,
                Import& imported) {
  const std::vector<Keys> schedules = schedules_in(group.forks);
  std::vector<Choice> choices = choices_in(type, group.arguments);
  const auto for_each_size = static_cast<double>(schedules.size() * choices.size());
  for (const Entry& entry : group.sizes) {
    try {
      const std::vector<Shape> all_sizes = sizes_in(entry);
      const double count = for_each_size * static_cast<double>(all_sizes.size());
      if (imported.count() + count > most_imported_cases) {
        imported.refuse_cases(entry.place, "a test may have up to 100,000 cases", count);
        continue;
      }
      for (const Shape& sizes : all_sizes) {
        for (Choice& choice : choices) {
          choice.sizes = sizes;
          for (const Keys& schedule : schedules) {
            imported.attempt(entry.place, "tensilelite", [&](Terms& terms) {
              Keys keys = keys_of(choice, globals, type, group.arguments, terms, imported);
              keys.insert(schedule.begin(), schedule.end());
              return keys;
            });
          }
        }
      }
    } catch (const BadInput& error) {
      imported.refuse_cases(entry.place, error.what(), for_each_size);
    }
  }
  for (const Entry* entry : group.forks.unasked()) imported.ignore(entry->name);
}

}  // namespace
}  // namespace tensilelite

void read_tensilelite(std::string_view text, const std::string& file, Import& imported) {
  const tensilelite::Test test = tensilelite::parse_test(text, file);
  for (const tensilelite::ProblemType& problem : test.problems) {
    const double before = imported.count();
    for (const tensilelite::SizeGroup& group : problem.groups) {
      try {
        tensilelite::read_group(test.globals, problem.settings, group, imported);
      } catch (const BadInput& error) {
        imported.refuse_cases(group.place, error.what(), static_cast<double>(group.sizes.size()));
      }
      if (group.sizes.empty() && !group.arguments.unasked().empty())
        imported.refuse_cases(group.place, "the group has no Exact or Range sizes", 1);
    }
    if (imported.count() == before)
      imported.refuse_cases(problem.place, "the problem has no Exact or Range sizes", 1);
  }
  for (const tensilelite::Entry* entry : test.globals.unasked()) imported.ignore(entry->name);
}

}  // namespace ulpwise
