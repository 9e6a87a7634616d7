#include <ulpwise/verdict.hpp>

#include "oracle/findings.hpp"

namespace ulpwise {

std::string_view name_of(Outcome outcome) {
  switch (outcome) {
    case Outcome::pass: return "pass";
    case Outcome::fail: return "fail";
    case Outcome::inconclusive: return "inconclusive";
    case Outcome::declined: return "declined";
    case Outcome::crashed: break;
  }
  return "crashed";
}

Verdict::Verdict(Findings findings)
    : findings_(std::make_shared<const Findings>(std::move(findings))) {}

Outcome Verdict::outcome() const { return findings_->outcome(); }

double Verdict::budget_used() const { return findings_->budget_used; }

std::optional<Outcome> Verdict::tolerance_outcome() const {
  return findings_->tolerance ? std::optional(findings_->tolerance->outcome) : std::nullopt;
}

std::vector<std::string> Verdict::causes() const {
  std::vector<std::string> names;
  for (const Cause& cause : findings_->causes) names.push_back(cause.name);
  return names;
}

}  // namespace ulpwise
