#include "oracle/formula/idle_clauses.hpp"

#include <fmt/ranges.h>

#include <algorithm>

#include "oracle/budget/clauses.hpp"
#include "oracle/budget/rewrite.hpp"
#include "oracle/problem/spelling.hpp"

namespace ulpwise::engine {
namespace {

// Valid names that are one slip apart are short, as tan and tanh are. GEMM's product and
// attention's products are the exception.
bool misspells_step(const std::string& subject, const std::string& step) {
  return std::min(subject.size(), step.size()) > 3 && is_misspelling(subject, step) &&
         subject != "product" && subject != "products";
}

std::set<std::string> clauses_meant_by(const std::string& clause, Stages& stages) {
  const std::vector<Rewrite> rewrites = rewrites_of(clause, Type::bf16);
  if (rewrites.size() != 1 || std::ranges::count(all_clauses(), clause, &Clause::name) > 0)
    return {};
  const std::string& subject = rewrites[0].subject;
  if (!clause.ends_with(subject)) return {};
  const std::string prefix = clause.substr(0, clause.size() - subject.size());
  const bool names_function = rewrites[0].loss == Rewrite::Loss::inexact;

  std::set<std::string> steps{std::string(Rewrite::arithmetic), std::string(Rewrite::terms)};
  std::set<std::string> fixed;
  for (const Clause& each : all_clauses()) fixed.emplace(each.name);
  for (const Program* program : stages.programs()) {
    for (int i = 0; i < program->size(); ++i) {
      const Step& step = (*program)[i];
      if (!names_function) steps.insert({slug_of(step.name), slug_of(step.name, true)});
      if (step.node->kind == Kind::elementwise && is_approximate(step.node->function))
        fixed.insert(fmt::format("inexact-{}", name_of(step.node->function)));
    }
  }
  if (steps.contains(subject) || fixed.contains(clause)) return {};
  std::set<std::string> meant;
  for (const std::string& step : steps) {
    if (misspells_step(subject, step)) meant.insert(prefix + step);
  }
  // As in bf16-acc and bf16-accumulation.
  const std::string stem = prefix + subject.substr(0, 5);
  for (const std::string& name : fixed) {
    if ((subject.size() > 2 && name.starts_with(stem)) || is_misspelling(clause, name))
      meant.insert(name);
  }
  return meant;
}

}  // namespace

std::vector<std::string> notes_on_idle_clauses(Stages& stages) {
  std::vector<std::string> notes;
  for (const std::string& clause : stages.last().contract().clauses()) {
    const auto matches = [&](const Program* program) { return program->matches(clause); };
    if (std::ranges::any_of(stages.programs(), matches)) continue;
    if (const std::set<std::string> meant = clauses_meant_by(clause, stages); !meant.empty()) {
      throw MisspeltClause(fmt::format("unknown contract clause '{}'; did you mean '{}'?", clause,
                                       fmt::join(meant, "' or '")));
    }
    notes.push_back("the contract's " + clause + " matches no step here, so it has no effect");
  }
  return notes;
}

}  // namespace ulpwise::engine
