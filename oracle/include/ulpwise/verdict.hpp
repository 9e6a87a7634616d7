#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace ulpwise {

enum class Outcome {
  pass,
  fail,
  inconclusive,  // The budget is so wide that a plainly wrong output would pass too.
  declined,      // The kernel does not support the case.
  crashed,
};

std::string_view name_of(Outcome outcome);

struct Findings;

class Verdict {
 public:
  explicit Verdict(Findings findings);

  Outcome outcome() const;
  // The largest share of its limit that any test used. 1 is the limit.
  double budget_used() const;
  // What the plain tolerance says, where one was given.
  std::optional<Outcome> tolerance_outcome() const;
  // Names of what explains a failure, likeliest first.
  std::vector<std::string> causes() const;
  // For ulpwise's own reports. The type is not part of the public interface.
  const Findings& findings() const { return *findings_; }

 private:
  std::shared_ptr<const Findings> findings_;
};

}  // namespace ulpwise
