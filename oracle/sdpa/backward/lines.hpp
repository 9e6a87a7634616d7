// Lines of the gradients: many at once with floors, or one with its budgets.
#pragma once

#include "oracle/sdpa/backward/heads.hpp"

namespace ulpwise::backward {

// Also fills in those rows' terms, which all the rest need. False if an input is not finite, or a
// P's relative error may pass `most_error`.
bool estimate_dq(Heads& heads, std::int64_t query_head, Range rows, double most_error,
                 Estimates* dq);
// Either may be null.
void estimate_dk_and_dv(const Heads& heads, std::int64_t key_head, Range keys, Estimates* dk,
                        Estimates* dv);

std::vector<Expectation> expect_dq(const Heads& heads, std::int64_t query_head, std::int64_t row);
std::vector<Expectation> expect_by_key(const Heads& heads, std::int64_t key_head, std::int64_t key,
                                       bool is_dk);

// fp64 takes the same steps as a kernel's fp32, at 2^-29 of the error, but for the worst case in
// place of the likely one: 2 sqrt(n) times more in a dot product of n, and n roundings in a sum,
// against the 16-bit rounding of each of its terms.
inline double radius_of(const Heads& heads, double drift, double worst, double terms) {
  const auto width =
      static_cast<double>(std::max(heads.arguments.head_size, heads.arguments.value_size));
  return 0x1p-29 * (2 * std::sqrt(width) + 16) * drift +
         4 * terms * fp64_roundoff / heads.rules.stored.unit_roundoff * worst;
}

// No sum has more terms.
inline double most_terms(const Heads& heads, std::int64_t key_head) {
  const auto& [queries, keys] = heads.arguments.sequences[heads.batch_of(key_head)];
  return static_cast<double>(queries.count * heads.arguments.group + keys.count + 16);
}

}  // namespace ulpwise::backward
