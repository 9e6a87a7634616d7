// Attention's backward pass as fused kernels compute it (Dao et al., FlashAttention, appendix B):
//
//   P = exp(S - lse)   dP = dO V^T   delta = rowsum(dO * O)   dS = P (dP - delta)
//   dV = P^T dO        dQ = scale dS K                        dK = scale dS^T Q
//
// The forward formula's own gradient would take delta from P and dP. Kernels take it from the O
// that they stored, and where dP - delta cancels, that rounding is most of the error.
#include "oracle/formula/library.hpp"
#include "oracle/formula/node.hpp"
#include "oracle/operations/sdpa/graph.hpp"
#include "oracle/operations/sdpa/sdpa.hpp"

namespace ulpwise {
namespace {

using engine::error_of;
using engine::taken_as_exact;

// The fewest keys whose part of dQ a kernel adds at once.
constexpr std::int64_t atomic_tile = 32;

class BackwardFormula : AttentionGraph {
 public:
  explicit BackwardFormula(const Problem& problem)
      : AttentionGraph(problem, Heads::grouped),
        q_(by_query("q", d)),
        k_(by_key("k", d)),
        v_(by_key("v", dv)),
        do_(by_query("do", dv)),
        scores_(scores_of(q_, k_)),
        dp_(visible(kept(rescaled(dot(do_, v_, dv)))).named("dP")) {
    if (problem.has("sinks")) sink_ = broadcast_to("sinks", {h});
  }

  Formula build() {
    const SoftWeights forward = soft_weights(scores_, sink_);
    const Value lse = (problem.has("lse") ? given_lse(scores_) : forward.log_sum()).named("lse");
    const Value delta =
        (problem.has("o") ? dot(do_, by_query("o", dv), dv) : delta_after(forward)).named("delta");
    // The memory-efficient kernel forms dS from the rounded P.
    const Value p = exp(where(scores_.visible, shifted(scores_.masked, lse), -infinity))
                        .held_in(stored())
                        .named("rebuilt probabilities");
    const Value ds = visible(p * (dp_ - delta).named("dP - delta")).named("dS");

    add_dq_and_dk(ds);
    const Value of_values = weighted_sum(kept(rounded_again(p)), do_, i).named("dV of a head");
    add_by_key("dv", truncated(rescaled(of_values), 1), dv);
    if (problem.has("bias")) add_dbias(ds);
    if (sink_) {
      const Value share = exp(shifted(*sink_, lse)).named("sink probability");
      const Value counts = where(forward.is_empty, 0, position(i) < queries);
      f.output("dsinks", -sum(sum(where(counts, share * delta, 0), i), b), {kv_heads, *member});
    }
    engine::Access::set_traits(f, {.lines_may_cancel = true});
    return f;
  }

 private:
  Value visible(const Value& value) const { return where(scores_.visible, value, 0); }

  // From the O of a sound forward pass. An error in one of its weights moves a whole row of O, and
  // so reaches delta times dP, which is far less than the sum of |dO V| that O's budgets would
  // give.
  Value delta_after(const SoftWeights& forward) const {
    const Value mean =
        weighted_sum(kept(taken_as_exact(forward.weights)), v_, j) / taken_as_exact(forward.total);
    const Value o = where(forward.is_empty, 0, rescaled(mean)).held_in(stored()).named("stored O");
    const Value of_weights = sum(forward.weights * taken_as_exact(dp_), j) / forward.total;
    const Value delta = dot(do_, o, dv) + error_of(where(forward.is_empty, 0, of_weights));
    return truncated(delta.or_under("truncated-output", off_by(delta, delta)), 1);
  }

  Value off_by(const Value& value, const Value& size) const {
    return off_by_rounding_in(stored(), value, size, arguments.q_type);
  }

  // Truncation loses from 0 to 2 u of each term: a rounding to nearest, and u of them all.
  Value truncated(const Value& total, double conversions) const {
    return total.or_under("truncated-probabilities", off_by(total, conversions * total));
  }

  void add_dq_and_dk(Value ds) {
    if (const auto& bent = scores_.tanh)
      ds = visible(ds * (1 - square(*bent)).named("softcap slope"));
    // Kernels round dS before the scale or after it. The smaller of the two underflows first.
    const bool scales_first = std::abs(problem.number("scale")) < 1;
    ds = (scales_first ? ds * scale : ds).held_in(stored()).named("rounded dS");
    const auto finished = [&](const Value& total) {
      return truncated(scales_first ? total : total * scale, 2);
    };
    const Value dq = weighted_sum(ds, k_, j);
    add_by_query(
        finished(dq.or_under("16-bit-atomics", dq + error_of_atomics(ds, dq))).named("dQ"));
    add_by_key("dk", finished(weighted_sum(ds, q_, i)).named("dK of a head"), d);
  }

  // Each of n tiles is rounded, and so is the sum that it joins. In any order, neither passes the
  // larger of the positive and the negative tiles' totals.
  Value error_of_atomics(const Value& ds, const Value& dq) {
    const Axis tiles = f.axis("key tiles", {(j.extent() + atomic_tile - 1) / atomic_tile});
    const Axis within = f.axis("keys of a tile", {atomic_tile});
    const Value key = position(tiles) * atomic_tile + position(within);
    const Value exists = key < static_cast<double>(j.extent());
    const auto by_tile = [&](const Value& value) {
      return gather(taken_as_exact(value), {{j, where(exists, key, 0)}});
    };
    const Value parts = weighted_sum(where(exists, by_tile(ds), 0), by_tile(k_), within);
    const Value bound = taken_as_exact((sum(abs(parts), tiles) + abs(dq)) * 0.5);
    const double roundings = std::sqrt(2 * static_cast<double>(tiles.extent()));
    return error_of(bound.held_in(sixteen_bit(arguments.q_type)) * roundings).named("atomics");
  }

  void add_by_query(const Value& dq) {
    if (!query_tokens) {
      f.output("dq", dq, in_layout(b, {kv_heads, *member}, i, d));
      return;
    }
    f.output("dq", packed(dq, "dq", i, *query_tokens, &Sequence::queries),
             {*query_tokens, kv_heads, *member, d});
  }

  // Several libraries store each query head's part, and add them up afterwards.
  void add_by_key(const std::string& name, const Value& of_head, const Axis& size) {
    const Type type = problem.has(name) ? problem.tensor(name).type() : stored();
    const bool is_narrow = arguments.group > 1 && bytes_per_element(type) > 1;
    const Value total = sum(is_narrow ? of_head.held_in(type) : of_head, *member);
    if (key_tokens) {
      f.output(name, packed(total, name, j, *key_tokens, &Sequence::keys),
               {*key_tokens, kv_heads, size});
    } else {
      f.output(name, total, in_layout(b, {kv_heads}, j, size));
    }
  }

  // Tokens that belong to no sequence get zeros.
  Value packed(const Value& padded, const std::string& name, const Axis& rows, const Axis& tokens,
               Range Sequence::*side) {
    if (rows.extent() == 0) return 0;
    std::vector<std::int64_t> sequence_of(tokens.extent()), row_of(tokens.extent(), -1);
    for (std::int64_t batch = 0; batch < b.extent(); ++batch) {
      const Range range = arguments.sequences[batch].*side;
      for (std::int64_t row = 0; row < range.count; ++row) {
        sequence_of[range.first + row] = batch;
        row_of[range.first + row] = row;
      }
    }
    const Value sequence =
        table(name + " sequences", tokens, [&](auto at) { return sequence_of[at]; });
    const Value row = table(name + " rows", tokens, [&](auto at) { return row_of[at]; });
    return where(row < 0, 0, gather(padded, {{b, sequence}, {rows, maximum(row, 0)}}));
  }

  // Kernels store dS in the input type, and it is then summed wherever the bias is broadcast.
  void add_dbias(const Value& ds) {
    std::vector<Axis> axes;
    for (const Axis& axis : varying_axes("bias", {b, h, i, j})) {
      const bool is_head = engine::has_axis({h}, axis);
      axes.push_back(is_head ? kv_heads : axis);
      if (is_head) axes.push_back(*member);
    }
    Value total = ds.held_in(stored());
    for (const Axis& axis : {j, i, *member, kv_heads, b}) {
      if (engine::has_axis(axes, axis)) continue;
      if (axis.extent() == 1) {
        axes.insert(axes.begin(), axis);
      } else {
        total = sum(total, axis);
      }
    }
    f.output("dbias", truncated(total, 2), axes);
  }

  Value q_, k_, v_, do_;
  Scores scores_;
  Value dp_;
  std::optional<Value> sink_;
};

}  // namespace

Formula sdpa_backward_formula(const Problem& problem) { return BackwardFormula(problem).build(); }

}  // namespace ulpwise
