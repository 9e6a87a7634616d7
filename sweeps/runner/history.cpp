#include "sweeps/runner/history.hpp"

#include <fmt/ranges.h>
#include <ulpwise/error.hpp>

#include "sweeps/bench/bench.hpp"

namespace ulpwise {
namespace {

// `earlier` as one entry of the key `after`.
std::string changes_to(const Case& earlier, const Case& test_case) {
  Keys changes;
  for (const auto& [key, value] : test_case.keys()) {
    if (!earlier.has(key)) changes[key] = "none";
  }
  for (const auto& [key, value] : earlier.keys()) {
    if (!test_case.has(key) || test_case.text(key) != value) changes[key] = value;
  }
  changes.erase("after");
  if (changes.empty()) changes["seed"] = earlier.text("seed");
  return keys_text(changes);
}

std::optional<Case> preceded_by(std::span<const Case> history, const Case& test_case) {
  std::vector<std::string> calls;
  for (const Case& earlier : history) {
    for (const Case& call : earlier.earlier_calls()) calls.push_back(changes_to(call, test_case));
    calls.push_back(changes_to(earlier, test_case));
  }
  if (test_case.has("after")) calls.push_back(test_case.text("after"));
  try {
    return test_case.changed({{"after", fmt::format("{}", fmt::join(calls, "; "))}});
  } catch (const BadInput&) {
    return std::nullopt;  // They are too many.
  }
}

}  // namespace

std::optional<Dependence> dependence_of(const Case& failing, std::span<const Case> history,
                                        const FailsAfresh& fails) {
  if (fails({}, failing)) return std::nullopt;
  if (history.empty() || !fails(history, failing)) {
    return Dependence{{cause::not_repeatable,
                       "the case does not fail again in a fresh worker, alone or after the same "
                       "earlier cases"}};
  }
  while (history.size() > 1) {
    const auto older = history.first(history.size() / 2), newer = history.subspan(older.size());
    if (fails(older, failing)) {
      history = older;
    } else if (fails(newer, failing)) {
      history = newer;
    } else {
      break;
    }
  }
  const std::string passes = "the case passes in a fresh worker, and fails after";
  if (const auto whole = preceded_by(history, failing); whole && fails({}, *whole)) {
    return Dependence{
        {cause::depends_on_history, fmt::format("{} a call with {}", passes, whole->text("after"))},
        whole};
  }
  return Dependence{{cause::depends_on_history,
                     fmt::format("{} {} earlier cases, of which the first has {}; its replay line "
                                 "cannot hold them",
                                 passes, history.size(), changes_to(history.front(), failing))}};
}

}  // namespace ulpwise
