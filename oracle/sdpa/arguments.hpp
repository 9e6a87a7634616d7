// Attention's tensors and keys, checked, with dense, packed and paged storage behind one view.
#pragma once

#include <ulpwise/problem.hpp>

#include <optional>

#include "oracle/operation.hpp"

namespace ulpwise {

struct Query {
  std::int64_t batch = 0, head = 0, row = 0;  // The row counts within its sequence.

  bool operator==(const Query&) const = default;
};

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

  std::int64_t diagonal(const Query& query) const;
  // The keys that the windows leave visible. A mask may hide some of them too.
  Range band(const Query& query) const;
  // Whether a window meets an end of the keys at or next to this row.
  bool is_mask_edge(const Query& query) const;

  void load_query(const Query& query, std::span<double> out) const;
  void load_key(const Query& query, std::int64_t key, std::span<double> out) const;
  void load_value(const Query& query, std::int64_t key, std::span<double> out) const;
  // The bias of each key from `first` on, or 0; and -inf where the mask hides the key.
  void load_bias(const Query& query, std::int64_t first, std::span<double> out) const;
  bool has_bias() const { return bias_ || mask_; }
  // The largest bias of a row that has no sink and whose every key is masked or has a bias of the
  // lowest number: -inf if all are masked.
  std::optional<double> hiding_bias(const Query& query) const;

  // The scale and the two descales.
  std::array<double, 3> score_factors(const Query& query) const;
  double value_factor(const Query& query) const;
  double slope(const Query& query) const;
  double sink(const Query& query) const;  // -inf for none.

  std::int64_t o_index(const Query& query) const;
  std::int64_t lse_index(const Query& query) const;
  Query query_of(std::string_view output, std::int64_t index) const;

  std::vector<Sequence> sequences;
  std::int64_t heads = 0, group = 1, head_size = 0, value_size = 0;
  Type q_type, k_type, v_type;
  Shape o_shape, lse_shape;
  double softcap = 0;  // 0 for none.
  LseForm lse;

 private:
  Tensor by_token(const Problem& problem, std::string_view name, bool packed) const;
  void read_sequences(const Problem& problem);
  void read_pages(const Problem& problem);
  void read_extras(const Problem& problem);
  std::int64_t key_offset(const Tensor& cache, const Query& query, std::int64_t key) const;

  bool heads_last_, packed_queries_, packed_keys_;
  Tensor q_, k_, v_;  // By batch or page, head, token and element.
  std::optional<Tensor> block_table_, bias_, mask_, sinks_, slopes_;
  std::optional<Tensor> q_descale_, k_descale_, v_descale_;
  double scale_;
  bool bottom_right_;
  std::int64_t window_left_, window_right_;
};

}  // namespace ulpwise
