#include <numbers>

#include "oracle/formula/library.hpp"
#include "oracle/formula/node.hpp"
#include "oracle/operations/sdpa/graph.hpp"
#include "oracle/operations/sdpa/sdpa.hpp"
#include "oracle/problem/shape.hpp"
#include "oracle/problem/text.hpp"

namespace ulpwise {
namespace {

// As Line::hidden, from a row's largest bias.
Value hidden_by(const Value& largest, double lowest, Hidden if_lowest) {
  const auto number = [](Hidden hidden) { return Value(static_cast<double>(hidden)); };
  return where(equal(largest, -infinity), number(Hidden::still_judged),
               where(lowest < largest, number(Hidden::no), number(if_lowest)));
}

engine::Traits traits_of(const AttentionGraph& g, const AttentionGraph::Scores& scores,
                         const Value& is_alone) {
  const Problem& problem = g.problem;
  engine::Traits traits;
  const auto has_no_keys = [](const auto& sequence) { return sequence.keys.count == 0; };
  if (problem.has("bias") || problem.has("mask") || problem.has("window_left") ||
      (problem.has("window_right") && problem.text("align") == "bottom-right") ||
      std::ranges::any_of(g.arguments.sequences, has_no_keys))
    traits.hidden =
        where(is_alone, hidden_by(scores.largest_bias, g.lowest_bias(), Hidden::unjudged), 0);
  // A window meets an end of the keys at or next to the row.
  for (const auto& [key, sign] : {std::pair{"window_left", -1}, {"window_right", 1}}) {
    if (!problem.has(key)) continue;
    const Value end = scores.diagonal + sign * std::min(problem.number(key), 0x1p52);
    traits.is_edge = traits.is_edge.value_or(0) + (abs(end) < 2) + (abs(end + 1 - g.keys) < 2);
  }
  return traits;
}

}  // namespace

Formula sdpa_formula(const Problem& problem) {
  AttentionGraph g(problem, AttentionGraph::Heads::flat);
  if (g.query_tokens) {
    engine::Packing packing{g.b, g.i, {}, g.query_tokens->extent()};
    for (const auto& each : g.arguments.sequences) packing.sequences.push_back(each.queries);
    engine::Access::pack(g.f, std::move(packing));
  }
  const Value q = g.by_query("q", g.d), k = g.by_key("k", g.d), v = g.by_key("v", g.dv);
  std::optional<Value> sink;
  if (problem.has("sinks")) sink = g.f.input("sinks", {g.h});
  const Value is_alone = sink ? equal(*sink, -infinity) : 1;
  const AttentionGraph::Scores scores = g.scores_of(q, k, is_alone);
  const SoftWeights soft = g.soft_weights(scores, sink);
  // Truncation loses from 0 to 2 u of each weight: a rounding to nearest, and u of them all.
  const auto truncated = [&](const Value& value, const Value& size) {
    const Value cut = off_by_rounding_in(g.stored(), value, size, g.arguments.q_type)
                          .or_under("fp8-probabilities", off_by_rounding_in(Type::e4m3, value, size,
                                                                            g.arguments.q_type));
    return value.or_under("truncated-probabilities", cut);
  };
  const Value mean =
      engine::dot_in_parts(g.kept(soft.weights), v, g.j, true).named("weighted sum") / soft.total;
  const Value o = g.rescaled(truncated(mean, mean));
  g.f.output("o", where(soft.is_empty, 0, g.descaled(o, "v_descale")),
             g.in_layout(g.b, {g.h}, g.i, g.dv, g.query_tokens.has_value()));
  engine::Access::set_traits(g.f, traits_of(g, scores, is_alone));
  std::optional<Value> more = scores.taken_out;
  if (scores.lse_shift) more = more ? *more + *scores.lse_shift : scores.lse_shift;
  const Value lse = soft.lse(g.arguments.lse, more);
  return g.f.logarithm("lse", truncated(lse, g.arguments.lse.base_two ? std::numbers::log2e : 1),
                       {g.b, g.h, g.i});
}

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
  const double lowest = -format_of(problem.tensor("lse_parts").type()).max_finite / 2;
  engine::Access::set_traits(
      f, {.hidden = hidden_by(max(where(equal(scores, scores), scores, 0), parts), lowest,
                              Hidden::still_judged)});
  if (form.base_two) scores = scores * log(Value(2));
  const SoftWeights soft(scores.named("scores"), parts, Type::fp64);
  const Value mean =
      engine::dot_in_parts(soft.weights, values, parts, true).named("weighted sum") / soft.total;
  return f.output("o", where(soft.is_empty, 0, mean), {rows, dv})
      .logarithm("lse", soft.lse(form), {rows});
}

}  // namespace ulpwise
