// The one place where outcomes combine. Evidence can only make an outcome worse, and no evidence is
// no pass.
#pragma once

#include <ulpwise/verdict.hpp>

#include <string>
#include <utility>

namespace ulpwise {

inline bool went_wrong(Outcome outcome) {
  return outcome == Outcome::fail || outcome == Outcome::crashed;
}

class Conclusion {
 public:
  Conclusion() = default;
  explicit Conclusion(Outcome outcome, std::string reason = {}) { add(outcome, std::move(reason)); }

  // Of two outcomes that are as bad, the earlier keeps its reason.
  Conclusion& add(Outcome outcome, std::string reason = {}) {
    if (has_evidence_ && severity(outcome) <= severity(outcome_)) return *this;
    has_evidence_ = true;
    outcome_ = outcome;
    reason_ = std::move(reason);
    return *this;
  }
  Conclusion& add(const Conclusion& other) {
    return other.has_evidence_ ? add(other.outcome_, other.reason_) : *this;
  }

  Outcome outcome() const { return outcome_; }
  // Why it was declined or inconclusive, or how it crashed.
  const std::string& reason() const { return reason_; }

 private:
  static int severity(Outcome outcome) {
    switch (outcome) {
      case Outcome::pass: return 0;
      case Outcome::declined: return 1;
      case Outcome::inconclusive: return 2;
      case Outcome::fail: return 3;
      case Outcome::crashed: break;
    }
    return 4;
  }

  bool has_evidence_ = false;
  Outcome outcome_ = Outcome::inconclusive;
  std::string reason_ = "nothing was checked";
};

}  // namespace ulpwise
