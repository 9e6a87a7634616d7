// A layer of experts (Shazeer and others, 2017), each a gated feed-forward network. Every token
// goes to a few of them, and y is the weighted sum of what they give.
#include "oracle/definition.hpp"
#include "oracle/formula/library.hpp"
#include "oracle/problem/shape.hpp"
#include "oracle/problem/text.hpp"

namespace ulpwise {
namespace {

// The tokens sorted by expert, so that each expert's work is one product of matrices.
struct Queues {
  Tensor tokens;  // By expert and place. Those past the end of a queue are 0, and are never used.
  Tensor places;  // Of each entry of the routing table, in its expert's queue.
};

Queues queues_of(const Tensor& routing, std::int64_t experts) {
  const Tensor places(Type::int64, routing.shape());
  std::vector<std::vector<double>> queues(experts);
  std::int64_t longest = 1;
  for (std::int64_t i = 0; i < routing.size(); ++i) {
    const double expert = routing.at(i);
    if (expert < -1 || expert >= static_cast<double>(experts)) {
      refuse("routing{} is {}, but there are {} experts; -1 stands for none",
             shape_text(position_of(i, routing.shape())), expert, experts);
    }
    if (expert < 0) continue;
    std::vector<double>& queue = queues[static_cast<std::size_t>(expert)];
    places.set(i, static_cast<double>(queue.size()));
    const std::int64_t token = i / routing.shape().back();
    queue.push_back(static_cast<double>(token));
    longest = std::max(longest, std::ssize(queue));
  }
  const Tensor tokens(Type::int64, {experts, longest});
  for (std::int64_t expert = 0; expert < experts; ++expert) {
    for (std::int64_t place = 0; place < std::ssize(queues[expert]); ++place)
      tokens.set(expert * longest + place, queues[expert][place]);
  }
  return {tokens, places};
}

Formula moe_formula(const Problem& problem) {
  require_rank(problem, "x", 2, "T,H");
  require_rank(problem, "routing", 2, "T,top_k");
  require_rank(problem, "w_gate", 3, "E,I,H");
  const Shape &x_shape = problem.tensor("x").shape(),
              &gate_shape = problem.tensor("w_gate").shape();
  if (gate_shape[0] == 0) refuse("tensor 'w_gate' has no experts");
  require_within_limit(gate_shape[0], "the number of experts");
  const Queues queues = queues_of(problem.tensor("routing"), gate_shape[0]);

  Formula f(problem);
  const Axis t = f.axis("T", {x_shape[0]});
  const Axis choice = f.axis("top_k", {problem.tensor("routing").shape()[1]});
  const Axis e = f.axis("E", {gate_shape[0]}), queue = f.axis("queue", {queues.tokens.shape()[1]});
  const Axis i = f.axis("I", {gate_shape[1]});
  // Two axes of one length, since a sum uses up the first before the second appears.
  const Axis in = f.axis("H", {x_shape[1]}), out = f.axis("H", {x_shape[1]});
  const Value all = f.input("x", {t, in}), expert = f.input("routing", {t, choice});
  const Value x = gather(all, {{t, f.input("queued tokens", queues.tokens, {e, queue})}});

  // Unfused forms store every one of these, and fused ones some.
  const Type type = problem.tensor("x").type();
  const auto stored = [&](const Value& value, std::string name) {
    return value.held_in(bytes_per_element(type) == 1 ? Type::bf16 : type).named(std::move(name));
  };
  const Value gate = stored(dot(x, f.input("w_gate", {e, i, in}), in), "gate");
  const Value up = stored(dot(x, f.input("w_up", {e, i, in}), in), "up");
  const Value activated = stored(activation(problem.text("activation"), gate), "activation");
  const Value hidden = stored(activated * up, "hidden");
  const Value down = stored(dot(hidden, f.input("w_down", {e, out, i}), i), "down");

  const Value place = f.input("places in queues", queues.places, {t, choice});
  const Value chosen =
      gather(down, {{e, maximum(expert, 0)}, {queue, place}}).named("expert output");
  const Value weighted =
      stored(chosen * f.input("routing_weights", {t, choice}), "weighted output");
  return f.output("y", sum(where(expert < 0, 0, weighted), choice), {t, out});
}

}  // namespace

Definition define_moe() {
  using enum Role;
  return {
      {.name = "moe",
       .tensors = {{"x", input, "T,H"},
                   {"y", output, "T,H"},
                   {"routing", input, "T,top_k: each token's experts; -1 for none", Holds::indices},
                   {"routing_weights", input, "T,top_k; multiplies each expert's output"},
                   {"w_gate", input, "E,I,H; its product with x is activated"},
                   {"w_up", input, "E,I,H; its product with x multiplies the activation"},
                   {"w_down", input, "E,H,I"}},
       .keys = {{"activation", KeyKind::choice, "silu", "Applied to the gate",
                 "silu gelu-tanh gelu-erf relu"}},
       .expand = expand_activation},
      moe_formula};
}

}  // namespace ulpwise
