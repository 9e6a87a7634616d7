// What attention's forward and backward formulas share: their axes, inputs, scores and softmax.
#pragma once

#include <ulpwise/formula.hpp>

#include "oracle/operations/sdpa/arguments.hpp"

namespace ulpwise {

// The softmax of scores, before its division. A score of -inf has a weight of zero.
struct SoftWeights {
  SoftWeights(const Value& scores, const Axis& keys, Type stored,
              const std::optional<Value>& sink = std::nullopt, bool rounds_twice = false);
  Value log_sum() const { return shift + log(total); }
  Value lse(const LseForm& form, const std::optional<Value>& more = std::nullopt) const;

  Value top = 0, shift = 0, weights = 0, total = 0, is_empty = 0;
};

// `scores` less `shift`. Kernels scale each by log2 e, on its own, before they subtract.
Value shifted(const Value& scores, const Value& shift);

class AttentionGraph {
 public:
  // Values run along the query heads, or along the key heads and the members of their groups.
  enum class Heads { flat, grouped };
  using Sequence = AttentionArguments::Sequence;

  struct Scores {
    Value masked, visible;
    std::optional<Value> tanh;       // Of a softcap.
    Value diagonal, largest_bias;    // Of each row; the second among the keys that it sees.
    std::optional<Value> taken_out;  // Of each row's scores.
    std::optional<Value> lse_shift;  // In the LSE of a kernel whose ALiBi adds slope * key.
  };

  AttentionGraph(const Problem& problem, Heads heads);

  // A tensor that is laid out as q is, or as k is, with `size` for its last axis.
  Value by_query(const std::string& name, const Axis& size);
  Value by_key(const std::string& name, const Axis& size);
  Value given_lse(const Scores& scores);
  // By NumPy's rules, which the arguments have checked.
  Value broadcast_to(const std::string& name, const std::vector<Axis>& axes);
  std::vector<Axis> varying_axes(const std::string& name, const std::vector<Axis>& axes) const;
  std::vector<Axis> in_layout(const Axis& outer, const std::vector<Axis>& heads, const Axis& tokens,
                              const Axis& size, bool packed = false) const;
  Value descaled(const Value& value, const std::string& name);
  // Of whole numbers.
  Value table(const std::string& name, const Axis& axis,
              const std::function<std::int64_t(std::int64_t)>& at);

  // Scaled, then capped, then biased, then masked. Beside a bias of the lowest number fp64 would
  // lose the scores, so where a row has no other it is taken out, if the row `is_alone` with no
  // sink.
  Scores scores_of(const Value& q, const Value& k,
                   const std::optional<Value>& is_alone = std::nullopt);
  SoftWeights soft_weights(const Scores& scores, const std::optional<Value>& sink) const;
  // A bias that is no higher is meant as a mask. Some models halve the lowest number.
  double lowest_bias() const;
  // Zero where dropout drops it.
  Value kept(const Value& value) const { return keep_ ? where(*keep_, value, 0) : value; }
  Value rescaled(const Value& value) const { return keep_ ? value * rescale_ : value; }
  Value rounded_again(const Value& p) const { return rescale_rounds_ ? p.held_in(stored()) : p; }
  // That in which probabilities meet the values.
  Type stored() const {
    return bytes_per_element(arguments.v_type) == 1 ? Type::bf16 : arguments.v_type;
  }

  const Problem& problem;
  const AttentionArguments arguments;
  Formula f;
  // Those of packed tensors.
  const std::optional<Axis> query_tokens, key_tokens;
  const Axis b, kv_heads;
  const std::optional<Axis> member;
  const Axis h, i, j, d, dv;
  const Value scale, queries, keys;  // The last two count each sequence's.

 private:
  std::optional<Axis> tokens_of(const char* name, const char* offsets, const char* tensor);
  std::int64_t longest(Range Sequence::*tokens, std::string_view tensor, bool ragged) const;
  bool has_heads_last() const { return problem.text("layout") == "bshd"; }
  Value read(const Value& input, std::vector<std::pair<Axis, Value>> place = {}) const;
  void place_keys();

  // The query head of each member of a group, or the key head of each query head.
  Value head_;
  std::optional<Value> keep_;
  Value rescale_ = 1;
  // A kernel may hold that in the probabilities' type, and round their product with it.
  bool rescale_rounds_ = false;
  std::vector<std::pair<Axis, Value>> query_place_, key_place_;
  std::vector<Axis> key_axes_;  // Of k's tensor.
};

}  // namespace ulpwise
