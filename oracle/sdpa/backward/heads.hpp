// Attention's inputs head by head, in fp64, and the panels of P and dP that are made from them.
#pragma once

#include "oracle/sdpa/arguments.hpp"
#include "oracle/sdpa/backward/terms.hpp"

namespace ulpwise::backward {

// The rows that a gradient sums.
struct Summed {
  Matrix values;
  NarrowMatrix sizes, squares;
};

struct QueryHead {
  Query first;
  Summed q, d_o;
  Matrix o;                 // If it is given.
  std::vector<double> lse;  // The same.
  QueryTermsOf<std::vector<double>> terms;
  // 1 for a query whose scores are so large that a kernel's P may be anything.
  std::vector<char> is_unbounded;

  QueryTerms terms_of(std::int64_t row) const;
  QueryTermsOf<const double*> terms_from(std::int64_t row) const;
};

struct KeyHead {
  Summed k;
  Matrix v;
  NarrowMatrix narrow_k, narrow_v;
  std::vector<double> k_norms;
  double k_norm = 0, v_norm = 0;  // Of the longest rows.
};

// A row for each query and a column for each key, or the other way round.
struct Pairs {
  Matrix p, dp;
};

class Heads {
 public:
  Heads(const Problem& problem, const Contract& contract);

  // By sequence and then head, as are the vectors.
  std::int64_t key_head_of(std::int64_t query_head) const { return query_head / arguments.group; }
  std::int64_t batch_of(std::int64_t key_head) const {
    return queries[key_head * arguments.group].first.batch;
  }
  // The keys that any of these queries sees, and the queries that see any of these keys.
  Range keys_seen(const QueryHead& head, Range rows) const;
  Range queries_seeing(const QueryHead& head, Range keys) const;

  // All from the first to the last that an unbounded query sees.
  Range unbounded_keys(std::int64_t key_head) const;

  // Leaves masked scores in `p`. `dp` is skipped unless it is wanted.
  void multiply_pairs(std::int64_t query_head, Range rows, Range keys, bool by_key, bool with_dp,
                      Pairs& pairs) const;

  AttentionArguments arguments;
  Rules rules;
  std::vector<QueryHead> queries;
  std::vector<KeyHead> keys;
};

// Turns scores into exp(score - lse). A step of 0 repeats one LSE.
void to_probabilities(std::span<double> scores, const double* lse, std::int64_t step);

}  // namespace ulpwise::backward
