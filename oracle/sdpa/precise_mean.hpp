// A weighted mean in MPFR, in a form that decides exact ties and exact zeros.
//
// Exponentials of different rationals are linearly independent (Lindemann and Weierstrass). So once
// equal scores are grouped, the mean is rational only if every group has the same mean, and the
// head below is then all of it.
#pragma once

#include <functional>
#include <vector>

#include "oracle/numbers/interval.hpp"
#include "oracle/sdpa/arguments.hpp"

namespace ulpwise {

class PreciseMean {
 public:
  struct Entry {
    std::int64_t key;
    Interval score;
  };
  // Scores of -inf are left out.
  PreciseMean(std::vector<Entry> entries, int bits);

  bool is_empty() const { return groups_.empty(); }
  Precise o(const std::function<double(std::int64_t key)>& value) const;
  Precise lse(const LseForm& form) const;

 private:
  struct Group {
    Interval score, weight;
    std::vector<std::int64_t> keys;
  };

  std::vector<Group> groups_;        // From the highest score down.
  Interval rest_;                    // The denominator, less the first key's 1.
  std::optional<Interval> unknown_;  // NaN, or everything where the scores need more bits.
};

}  // namespace ulpwise
