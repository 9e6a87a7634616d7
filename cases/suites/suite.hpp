// A suite: groups of keys, whose lists of values are crossed into cases.
#pragma once

#include <ulpwise/contract.hpp>
#include <ulpwise/oracle.hpp>

#include "cases/case.hpp"

namespace ulpwise {

constexpr int suite_format = 1;

enum class Expect { anything, declined, runs };
// Throws BadInput.
Expect expect_named(std::string_view name);

using Axes = std::map<std::string, std::vector<std::string>, std::less<>>;

// What a suite says of a case besides its keys.
struct Terms {
  std::string name;                  // Of its group.
  std::vector<std::string> kernels;  // If any, the only ones that it is for, with their faults.
  Expect expect = Expect::anything;
  bool ignore_limits = false;
  Contract contract;
  std::optional<Tolerance> tolerance;
};

struct Group {
  Terms terms;
  Axes axes;
  std::vector<Axes> each;  // Alternatives, each of which is laid over `axes` in turn.
  std::int64_t pick = 0;   // If set, so many cases in place of the whole cross.
  std::string place;       // Such as "mine.yaml:12", for errors.
};

struct KnownFailure {
  std::string kernel, name, reason;  // An empty kernel or name matches any.
  Keys keys;
};

struct Suite {
  std::string name;
  std::vector<Group> groups;
  std::vector<KnownFailure> known_failures;
  std::map<Type, Tolerance> tolerances;  // By dtype.
  std::vector<std::string> kernels;      // To run where none is named.
  std::string swept_key;                 // Set in a sweep.
  std::vector<std::string> notes;        // For the reader, such as what an importer ignored.
  // What is probably a mistake, though the suite opens: a sentence each, with its file and line.
  std::vector<std::string> warnings;
};

struct Job {
  Case test_case;
  Terms terms;
  Keys given;  // The keys as the suite gave them, from which others follow.

  // The same on any machine and for any kernel.
  Keys identity() const;
};

// Every distinct case, in order. `overrides` replace the values of their keys in each group whose
// operation has them. Throws BadInput, naming the place.
std::vector<Job> jobs_of(const Suite& suite, const Axes& overrides = {});

// "builtin:attention" is listed for that kernel alone, and "attention" for a user's of that name
// too.
inline constexpr std::string_view builtin_prefix = "builtin:";
bool lists_kernel(std::string_view listed, std::string_view kernel);

// Why the job is known to fail on this kernel, if it is.
std::optional<std::string> known_failure(const Suite& suite, const Job& job,
                                         std::string_view kernel);

}  // namespace ulpwise
