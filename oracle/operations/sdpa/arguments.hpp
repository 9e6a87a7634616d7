// Attention's tensors and keys, checked: dense, packed or paged.
#pragma once

#include <ulpwise/problem.hpp>

#include "oracle/operation.hpp"

namespace ulpwise {

// How an LSE is written.
struct LseForm {
  explicit LseForm(const Problem& problem)
      : base_two(problem.text("lse_base") == "2"), when_empty(problem.number("empty_lse")) {}

  bool base_two;
  double when_empty;
};

class AttentionArguments {
 public:
  // Tokens of one sequence, counted from the start of a packed tensor, or else from 0.
  struct Sequence {
    Range queries, keys;
  };

  // For a resolved problem, which need not hold its outputs. Throws BadInput.
  explicit AttentionArguments(const Problem& problem);

  std::vector<Sequence> sequences;
  std::int64_t heads = 0, group = 1, head_size = 0, value_size = 0;
  Type q_type, v_type;
  double softcap = 0;  // 0 for none.
  LseForm lse;

 private:
  Shape by_token(const Problem& problem, std::string_view name, bool packed) const;
  void read_sequences(const Problem& problem);
  void check_pages(const Problem& problem) const;
  void check_extras(const Problem& problem) const;

  bool heads_last_, packed_queries_, packed_keys_;
  Shape q_, k_;  // By batch or page, head, token and element.
};

}  // namespace ulpwise
