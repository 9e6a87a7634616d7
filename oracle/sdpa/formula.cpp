#include "oracle/formula/node.hpp"
#include "oracle/problem/shape.hpp"
#include "oracle/problem/text.hpp"
#include "oracle/sdpa/graph.hpp"
#include "oracle/sdpa/sdpa.hpp"

namespace ulpwise {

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
  const SoftWeights soft(g.scores_of(q, k).masked, g.j, g.stored(), sink);
  const Value mean = weighted_sum(g.kept(soft.weights), v, g.j).named("weighted sum") / soft.total;
  g.f.output("o", where(soft.is_empty, 0, g.descaled(g.rescaled(mean), "v_descale")),
             g.in_layout(g.b, {g.h}, g.i, g.dv, g.query_tokens.has_value()));
  return g.f.logarithm("lse", soft.lse(g.arguments.lse), {g.b, g.h, g.i});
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
  if (form.base_two) scores = scores * log(Value(2));
  const SoftWeights soft(scores.named("scores"), parts, Type::fp64);
  const Value mean = weighted_sum(soft.weights, values, parts).named("weighted sum") / soft.total;
  return f.output("o", where(soft.is_empty, 0, mean), {rows, dv})
      .logarithm("lse", soft.lse(form), {rows});
}

}  // namespace ulpwise
