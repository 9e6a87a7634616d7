// A failure may be due to what earlier cases left in the worker, such as a cache with the wrong
// key. Its case would then pass when replayed alone.
#pragma once

#include <functional>
#include <optional>
#include <span>

#include "cases/case.hpp"
#include "oracle/findings.hpp"

namespace ulpwise {

struct Dependence {
  Cause cause;
  // The same case with the earlier ones in its key `after`, if it was seen to fail so.
  std::optional<Case> whole;
};

// Whether the case fails in a fresh worker that first runs the earlier ones.
using FailsAfresh = std::function<bool(std::span<const Case> earlier, const Case&)>;

// Empty if `failing` fails alone too.
std::optional<Dependence> dependence_of(const Case& failing, std::span<const Case> history,
                                        const FailsAfresh& fails);

}  // namespace ulpwise
