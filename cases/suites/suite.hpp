// A suite: groups of keys, whose lists of values are crossed into cases.
#pragma once

#include <ulpwise/contract.hpp>
#include <ulpwise/oracle.hpp>

#include <functional>

#include "cases/case.hpp"

namespace ulpwise {

constexpr int suite_format = 1;

// One of runs, declined, inconclusive and anything, in that spelling. Throws BadInput.
std::string expect_named(std::string_view name);

using Axes = std::map<std::string, std::vector<std::string>, std::less<>>;

// Whether all that meets `strict` meets `loose`.
bool implies(const std::optional<Tolerance>& strict, const std::optional<Tolerance>& loose);

// What a suite says of a case besides its keys.
struct Terms {
  std::string name;                  // Of its group.
  std::vector<std::string> kernels;  // If any, the only ones that it is for, with their faults.
  bool is_named = true;              // By the user, and not by a built-in suite.
  // Empty, or that the kernel `runs` it or has `declined` it, or that it may be `inconclusive`, or
  // `anything`: that or declined.
  std::string expect;
  bool ignore_limits = false;
  Contract contract;
  std::optional<Tolerance> tolerance;
  // Nobody knew beforehand whether it has a right answer that a sound kernel gives.
  bool is_speculative = false;

  bool may_be_inconclusive() const { return expect == "inconclusive" || expect == "anything"; }
};

struct Group {
  Terms terms;
  Axes axes;
  std::vector<Axes> each;    // Alternatives, each of which is laid over `axes` in turn.
  std::int64_t pick = 0;     // If set, so many cases in place of the whole cross.
  bool in_pairs = false;     // Or else few cases that cross any two keys.
  std::string place;         // Such as "mine.yaml:12", for errors.
  bool is_imported = false;  // An importer chose its keys, and not a person.
  OwnRecipe own;

  const Recipe& recipe() const;
};

struct Job;

struct KnownFailure {
  std::optional<std::string> kernel, name;  // One that is left out matches any.
  std::string reason;
  Keys keys;
  std::vector<std::string> outcomes = {"fail"};  // Those that it excuses.
  std::string place;

  // False if the kernel or the name is blank, or if nothing at all is named. It excuses nothing
  // then.
  bool is_specific() const;
  // By its group and its keys, whatever the kernel.
  bool covers(const Job& job) const;
};

struct Suite {
  std::string name;
  std::vector<Group> groups;
  std::vector<KnownFailure> known_failures;
  std::map<Type, Tolerance> tolerances;        // By dtype.
  std::map<Type, std::string> own_tolerances;  // The places of those that no included file gave.
  std::vector<std::string> kernels;            // To run where none is named.
  std::string swept_key;                       // Set in a sweep.
  std::vector<std::string> notes;              // For the reader, such as what an importer ignored.
  // Mistakes with which the suite runs, and is not green: a sentence each, with its file and line.
  std::vector<std::string> warnings;
  std::vector<OwnRecipe> own;  // The operations that it may name beside the catalogue's.

  // For the groups that say nothing, and for all if it is `runs` or `declined`. Throws BadInput.
  void expect(std::string_view name);
};

struct Job {
  Case test_case;
  Terms terms;
  Keys given;  // The keys as the suite gave them, from which others follow.
  // Another job has this case too, under a tolerance that does not imply this one's.
  bool tolerance_sets_apart = false;
  std::vector<std::string> requests;  // As in a Record.

  // The same on any machine and for any kernel.
  Keys identity() const;
  Job with_variant(const std::string& variant) const;
  // Whether the user gave this key its value.
  bool names(const std::string& key) const;
};

constexpr std::int64_t most_cases = 1000000;
// With those that occur twice. Cheap however many they are.
double case_count(const Suite& suite, const Axes& overrides = {});
// Calls `visit` with the keys of each of the group's cases, until it returns false.
void visit_cases(const Group& group, const Axes& overrides,
                 const std::function<bool(const Keys&)>& visit);

// Every distinct case, in order. A case that occurs twice is held to both of its tolerances.
// `overrides` replace the values of their keys in each group whose operation has them. Throws
// BadInput, naming the place.
std::vector<Job> jobs_of(const Suite& suite, const Axes& overrides = {});

// "builtin:attention" is listed for that kernel alone, and "attention" for a user's of that name
// too.
inline constexpr std::string_view builtin_prefix = "builtin:";
bool lists_kernel(std::string_view listed, std::string_view kernel);

// Why the job is known to have this outcome on this kernel, if it is. Any entry is news of a pass.
std::optional<std::string> known_failure(const Suite& suite, const Job& job,
                                         std::string_view kernel, Outcome outcome);

}  // namespace ulpwise
