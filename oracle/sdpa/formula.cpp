#include "oracle/formula/library.hpp"
#include "oracle/formula/node.hpp"
#include "oracle/problem/shape.hpp"
#include "oracle/problem/text.hpp"
#include "oracle/sdpa/arguments.hpp"
#include "oracle/sdpa/quantised_cache.hpp"
#include "oracle/sdpa/sdpa.hpp"

namespace ulpwise {
namespace {

// The mean of values under the softmax of scores. A score of -inf hides its value.
struct SoftMean {
  SoftMean(const Value& scores, const Value& values, const Axis& keys, Type probabilities,
           const LseForm& form, const std::optional<Value>& sink = std::nullopt) {
    const Value top =
        (sink ? maximum(max(scores, keys), *sink) : max(scores, keys)).named("maximum");
    const Value shift = where(equal(top, -infinity), 0, top).without_gradient();
    // Kernels scale the score and the maximum by log2 e, each on its own, before they subtract.
    const Value exponent = (scores - shift).off_by_rounding(2 * (abs(scores) + abs(shift)));
    const Value p = exp(exponent.named("exponent")).held_in(probabilities).named("probabilities");
    const Value total =
        (sink ? sum(p, keys) + exp(*sink - shift) : sum(p, keys)).named("denominator");
    is_empty = equal(total, 0).named("empty rows");
    mean = weighted_sum(p, values, keys).named("weighted sum") / total;
    const Value natural = shift + log(total);
    lse = where(is_empty, form.when_empty, form.base_two ? natural / log(Value(2)) : natural);
  }

  Value is_empty = 0, mean = 0, lse = 0;
};

class AttentionFormula {
 public:
  explicit AttentionFormula(const Problem& problem)
      : problem_(problem),
        arguments_(problem),
        f_(problem),
        b_(f_.axis("B", {std::ssize(arguments_.sequences)})),
        h_(f_.axis("Hq", {arguments_.heads})),
        i_(f_.axis("Sq", {extent_of(&Sequence::queries, "q", problem.has("q_offsets"))})),
        j_(f_.axis("Skv", {extent_of(&Sequence::keys, "k", is_scattered())})),
        d_(f_.axis("D", {arguments_.head_size})),
        dv_(f_.axis("Dv", {arguments_.value_size})),
        kv_heads_(f_.axis("Hkv", {arguments_.heads / arguments_.group})),
        kv_head_(quotient(position(h_), static_cast<double>(arguments_.group)).named("key head")),
        queries_(per_sequence("query counts", [](const Sequence& s) { return s.queries.count; })),
        keys_(per_sequence("key counts", [](const Sequence& s) { return s.keys.count; })),
        in_use_(position(j_) < keys_) {}

  Formula build() {
    const Value q = load_queries();
    const auto [k, v] = load_keys_and_values();
    std::optional<Value> sink;
    if (problem_.has("sinks")) sink = f_.input("sinks", {h_});
    const Type stored = bytes_per_element(arguments_.v_type) == 1 ? Type::bf16 : arguments_.v_type;
    const SoftMean result(scores_of(q, k), v, j_, stored, arguments_.lse, sink);
    f_.output("o", where(result.is_empty, 0, descaled(result.mean, "v_descale")),
              in_layout(b_, h_, i_, dv_, problem_.has("q_offsets")));
    return f_.logarithm("lse", result.lse, {b_, h_, i_});
  }

 private:
  using Sequence = AttentionArguments::Sequence;

  bool is_scattered() const { return problem_.has("kv_offsets") || problem_.has("block_table"); }
  bool has_heads_last() const { return problem_.text("layout") == "bshd"; }

  std::int64_t extent_of(Range Sequence::*tokens, std::string_view tensor, bool ragged) const {
    std::int64_t longest = ragged ? 0 : problem_.tensor(tensor).shape()[has_heads_last() ? 1 : 2];
    for (const Sequence& each : arguments_.sequences)
      longest = std::max(longest, (each.*tokens).count);
    return longest;
  }

  std::vector<Axis> in_layout(const Axis& outer, const Axis& heads, const Axis& tokens,
                              const Axis& size, bool packed = false) const {
    if (packed || has_heads_last()) return {outer, tokens, heads, size};
    return {outer, heads, tokens, size};
  }

  Value per_sequence(const std::string& name, std::int64_t (*of)(const Sequence&)) {
    const Tensor tensor(Type::int64, {b_.extent()});
    for (std::int64_t i = 0; i < tensor.size(); ++i)
      tensor.set(i, static_cast<double>(of(arguments_.sequences[i])));
    return f_.input(name, tensor, {b_});
  }

  // By NumPy's rules, which the arguments have checked. Its tensor may be longer than the axes.
  Value broadcast_to(const std::string& name, const std::vector<Axis>& axes) {
    const Tensor& tensor = problem_.tensor(name);
    std::vector<Axis> varying;
    Shape shape, strides;
    for (int dim = 0; dim < tensor.rank(); ++dim) {
      if (tensor.shape()[dim] == 1) continue;
      varying.push_back(axes[axes.size() - tensor.rank() + dim]);
      shape.push_back(varying.back().extent());
      strides.push_back(tensor.strides()[dim]);
    }
    return f_.input(name, tensor.restrided(shape, strides), varying);
  }

  Value descaled(const Value& value, const std::string& name) {
    if (!problem_.has(name)) return value;
    return value * gather(repeated(broadcast_to(name, {b_, kv_heads_}), kv_heads_),
                          {{kv_heads_, kv_head_}});
  }

  Value load_queries() {
    if (!problem_.has("q_offsets")) return f_.input("q", in_layout(b_, h_, i_, d_));
    const Axis tokens = f_.axis("query tokens", {problem_.tensor("q").shape()[0]});
    engine::Packing packing{b_, i_, {}, tokens.extent()};
    for (const Sequence& each : arguments_.sequences) packing.sequences.push_back(each.queries);
    engine::Access::pack(f_, std::move(packing));
    const Value first =
        per_sequence("first queries", [](const Sequence& s) { return s.queries.first; });
    return gather(f_.input("q", {tokens, h_, d_}),
                  {{tokens, where(position(i_) < queries_, first + position(i_), 0)}});
  }

  std::pair<Value, Value> load_keys_and_values() {
    const Shape& shape = problem_.tensor("k").shape();
    std::vector<std::pair<Axis, Value>> place{{kv_heads_, kv_head_}};
    std::vector<Axis> axes = in_layout(b_, kv_heads_, j_, d_);
    if (problem_.has("kv_offsets")) {
      const Axis tokens = f_.axis("key tokens", {shape[0]});
      const Value first =
          per_sequence("first keys", [](const Sequence& s) { return s.keys.first; });
      place.emplace_back(tokens, where(in_use_, first + position(j_), 0));
      axes = {tokens, kv_heads_, d_};
    } else if (problem_.has("block_table")) {
      const Axis pages = f_.axis("pages", {shape[0]});
      const Axis slots = f_.axis("slots", {shape[has_heads_last() ? 1 : 2]});
      const Axis entries = f_.axis("entries", {problem_.tensor("block_table").shape()[1]});
      const auto page_size = static_cast<double>(slots.extent());
      const Value entry = quotient(position(j_), page_size);
      const Value page = gather(f_.input("block_table", {b_, entries}), {{entries, entry}});
      place.emplace_back(pages, where(in_use_, page, 0));
      place.emplace_back(slots, position(j_) - entry * page_size);
      axes = in_layout(pages, kv_heads_, slots, d_);
    }
    const auto load = [&](const std::string& name, const Axis& size) {
      const std::vector<Axis> of_tokens(axes.begin(), axes.end() - 1);
      axes.back() = size;
      const Value cache = gather(f_.input(name, axes), place);
      if (!problem_.has(name + "_scale")) return cache;
      return dequantised_tokens(problem_, name, cache,
                                gather(f_.input(name + "_scale", of_tokens), place));
    };
    return {load("k", d_), load("v", dv_)};
  }

  // Scaled, then capped, then biased, then masked.
  Value scores_of(const Value& q, const Value& k) {
    const auto narrow = [&](const Value& value) {
      return value.held_in(sixteen_bit(arguments_.q_type), "16-bit-scores");
    };
    const Value scale = Value(problem_.number("scale")).named("scale");
    Value scores = narrow(narrow(dot(q, k, d_)).named("products") *
                          descaled(descaled(scale, "q_descale"), "k_descale"))
                       .named("scaled scores");
    if (arguments_.softcap != 0) {
      const Value cap = Value(arguments_.softcap).named("softcap");
      scores = (tanh(scores / cap) * cap).named("capped scores");
    }
    const bool at_bottom = problem_.text("align") == "bottom-right";
    const Value diagonal = at_bottom ? position(i_) + keys_ - queries_ : position(i_);
    const Value ahead = position(j_) - diagonal.named("diagonal");
    Value visible = in_use_;
    if (problem_.has("bias")) {
      const Value bias = broadcast_to("bias", {b_, h_, i_, j_});
      scores = narrow(scores + bias).named("biased scores");
      visible = where(equal(bias, -infinity), 0, visible);
    }
    if (problem_.has("alibi_slopes"))
      scores = scores - broadcast_to("alibi_slopes", {b_, h_}) * abs(ahead);
    if (problem_.has("mask")) visible = where(broadcast_to("mask", {b_, h_, i_, j_}), visible, 0);
    for (const auto& [key, distance] :
         {std::pair{"window_left", -ahead}, {"window_right", ahead}}) {
      if (!problem_.has(key)) continue;
      visible =
          where(Value(std::min(problem_.number(key), 0x1p52)).named(key) < distance, 0, visible);
    }
    return where(visible.named("visible keys"), scores, Value(-infinity).named("masked score")).named("scores");
  }

  const Problem& problem_;
  AttentionArguments arguments_;
  Formula f_;
  Axis b_, h_, i_, j_, d_, dv_, kv_heads_;
  Value kv_head_, queries_, keys_, in_use_;
};

}  // namespace

Formula sdpa_formula(const Problem& problem) { return AttentionFormula(problem).build(); }

Formula sdpa_merge_formula(const Problem& problem) {
  const Shape& shape = problem.tensor("o_parts").shape();
  if (shape.size() < 2)
    refuse("tensor 'o_parts' has shape {}, but must be P,...,Dv", shape_text(shape));
  Formula f(problem);
  const Axis rows = f.axis("rows", {shape.begin() + 1, shape.end() - 1});
  const Axis parts = f.axis("P", {shape.front()}), dv = f.axis("Dv", {shape.back()});
  const Value values = f.input("o_parts", {parts, rows, dv});
  const LseForm form(problem);
  Value scores = f.input("lse_parts", {parts, rows});
  // A library that writes +inf for an empty row does so for an empty part too.
  if (form.when_empty == infinity) scores = where(equal(scores, infinity), -infinity, scores);
  if (form.base_two) scores = scores * log(Value(2));
  const SoftMean result(scores.named("scores"), values, parts, Type::fp64, form);
  return f.output("o", where(result.is_empty, 0, result.mean), {rows, dv})
      .logarithm("lse", result.lse, {rows});
}

}  // namespace ulpwise
