#include "oracle/operations/sdpa/graph.hpp"

#include "oracle/formula/library.hpp"
#include "oracle/formula/node.hpp"
#include "oracle/numbers/load.hpp"
#include "oracle/numbers/row_math.hpp"

namespace ulpwise {
namespace {

// By an offset of 3 ln 2, on a maximum that was rounded up to a multiple of ln 2.
constexpr double most_lowered = 16;

// Whether a finite element is so low. It looks at each stored row once.
bool reaches_down_to(const Tensor& tensor, double lowest) {
  Shape shape = tensor.shape();
  for (int dim = 0; dim < tensor.rank(); ++dim)
    shape[dim] = tensor.strides()[dim] == 0 ? std::min<std::int64_t>(shape[dim], 1) : shape[dim];
  const Tensor stored = row_major(tensor.restrided(shape, tensor.strides()));
  std::vector<double> run;
  for (std::int64_t first = 0; first < stored.size(); first += std::ssize(run)) {
    run.resize(std::min<std::int64_t>(1024, stored.size() - first));
    load(stored, first, 1, run);
    if (largest_magnitude(run) >= -lowest &&
        std::ranges::any_of(run, [&](double x) { return x <= lowest && x > -infinity; }))
      return true;
  }
  return false;
}

}  // namespace

Value shifted(const Value& scores, const Value& shift) {
  return (scores - shift).off_by_rounding(2 * (abs(scores) + abs(shift)));
}

SoftWeights::SoftWeights(const Value& scores, const Axis& keys, Type stored,
                         const std::optional<Value>& sink, bool rounds_twice) {
  top = (sink ? maximum(max(scores, keys), *sink) : max(scores, keys)).named("maximum");
  shift = where(equal(top, -infinity), 0, top).without_gradient();
  const Value exact = exp(shifted(scores, shift).named("exponent"));
  const auto held = [&](Type type, double scale) {
    return (exact * scale).held_in(type) * (1 / scale);
  };
  weights = exact.held_in(stored);
  if (stored != Type::fp64) {
    const Value in_fp8 =
        held(Type::e4m3, 0x1p8).or_under("offset-maximum", held(Type::e4m3, 0x1p8 / most_lowered));
    weights = weights.or_under("offset-maximum", held(stored, 1 / most_lowered))
                  .or_under("fp8-probabilities", in_fp8);
  }
  weights = (rounds_twice ? weights.held_in(stored) : weights).named("probabilities");
  total =
      (sink ? sum(weights, keys) + exp(*sink - shift) : sum(weights, keys)).named("denominator");
  is_empty = equal(total, 0).named("empty rows");
}

Value SoftWeights::lse(const LseForm& form, const std::optional<Value>& more) const {
  const Value natural = more ? log_sum() + *more : log_sum();
  return where(is_empty, form.when_empty, form.base_two ? natural / log(Value(2)) : natural);
}

AttentionGraph::AttentionGraph(const Problem& problem, Heads heads)
    : problem(problem),
      arguments(problem),
      f(problem),
      query_tokens(tokens_of("query tokens", "q_offsets", "q")),
      key_tokens(tokens_of("key tokens", "kv_offsets", "k")),
      b(f.axis("B", {std::ssize(arguments.sequences)})),
      kv_heads(f.axis("Hkv", {arguments.heads / arguments.group})),
      member(heads == Heads::flat
                 ? std::nullopt
                 : std::optional(engine::Access::subdivision(f, "group", arguments.group))),
      h(f.axis("Hq", {arguments.heads})),
      i(f.axis("Sq", {longest(&Sequence::queries, "q", query_tokens.has_value())})),
      j(f.axis("Skv", {longest(&Sequence::keys, "k", key_tokens || problem.has("block_table"))})),
      d(f.axis("D", {arguments.head_size})),
      dv(f.axis("Dv", {arguments.value_size})),
      scale(Value(problem.number("scale")).named("scale")),
      queries(
          table("query counts", b, [&](auto at) { return arguments.sequences[at].queries.count; })),
      keys(table("key counts", b, [&](auto at) { return arguments.sequences[at].keys.count; })),
      head_(0) {
  const auto group = static_cast<double>(arguments.group);
  head_ = member ? (position(kv_heads) * group + position(*member)).named("query head")
                 : quotient(position(h), group).named("key head");
  if (query_tokens) {
    const Value first =
        table("first queries", b, [&](auto at) { return arguments.sequences[at].queries.first; });
    query_place_ = {{*query_tokens, where(position(i) < queries, first + position(i), 0)}};
  }
  place_keys();
  if (!problem.has("keep")) return;
  keep_ = broadcast_to("keep", {b, h, i, j}).named("kept");
  rescale_ = 1 / (1 - Value(problem.number("dropout")));
  const double factor = 1 / (1 - problem.number("dropout"));
  rescale_rounds_ = format_of(stored()).bits() == 16 && factor != binade(factor);
  if (rescale_rounds_) rescale_ = rescale_ + engine::error_of(number_in(stored(), factor));
  rescale_ = rescale_.named("dropout rescale");
}

SoftWeights AttentionGraph::soft_weights(const Scores& scores,
                                         const std::optional<Value>& sink) const {
  return {scores.masked, j, stored(), sink, rescale_rounds_};
}

std::optional<Axis> AttentionGraph::tokens_of(const char* name, const char* offsets,
                                              const char* tensor) {
  if (!problem.has(offsets)) return std::nullopt;
  return f.axis(name, {problem.tensor(tensor).shape()[0]});
}

std::int64_t AttentionGraph::longest(Range Sequence::*tokens, std::string_view tensor,
                                     bool ragged) const {
  std::int64_t most = ragged ? 0 : problem.tensor(tensor).shape()[has_heads_last() ? 1 : 2];
  for (const Sequence& each : arguments.sequences) most = std::max(most, (each.*tokens).count);
  return most;
}

void AttentionGraph::place_keys() {
  const Value in_use = position(j) < keys;
  if (!member) key_place_ = {{kv_heads, head_}};
  key_axes_ = in_layout(b, {kv_heads}, j, d);
  if (key_tokens) {
    const Value first =
        table("first keys", b, [&](auto at) { return arguments.sequences[at].keys.first; });
    key_place_.emplace_back(*key_tokens, where(in_use, first + position(j), 0));
    key_axes_ = {*key_tokens, kv_heads, d};
  } else if (problem.has("block_table")) {
    const Shape& shape = problem.tensor("k").shape();
    const Axis pages = f.axis("pages", {shape[0]});
    const Axis slots = f.axis("slots", {shape[has_heads_last() ? 1 : 2]});
    const Axis entries = f.axis("entries", {problem.tensor("block_table").shape()[1]});
    const auto page_size = static_cast<double>(slots.extent());
    const Value entry = quotient(position(j), page_size);
    const Value page = gather(f.input("block_table", {b, entries}), {{entries, entry}});
    key_place_.emplace_back(pages, where(in_use, page, 0));
    key_place_.emplace_back(slots, position(j) - entry * page_size);
    key_axes_ = in_layout(pages, {kv_heads}, slots, d);
  }
}

Value AttentionGraph::read(const Value& input, std::vector<std::pair<Axis, Value>> place) const {
  if (member && engine::has_axis(engine::Access::node(input)->axes, h))
    place.emplace_back(h, head_);
  return place.empty() ? input : gather(input, place);
}

Value AttentionGraph::by_query(const std::string& name, const Axis& size) {
  return read(f.input(name, query_tokens ? std::vector{*query_tokens, h, size}
                                         : in_layout(b, {h}, i, size)),
              query_place_);
}

Value AttentionGraph::by_key(const std::string& name, const Axis& size) {
  std::vector<Axis> axes = key_axes_;
  axes.back() = size;
  Value cache = read(f.input(name, axes), key_place_);
  if (!problem.has(name + "_scale")) return cache;
  axes.pop_back();
  // A kernel may fold V's scale into the probability before it rounds that, which errs no more than
  // rounding each of the two.
  const Type narrow = sixteen_bit(arguments.q_type);
  Value by = read(f.input(name + "_scale", axes), key_place_).named(name + " token scale");
  if (name == "v") by = by.held_in(narrow);
  return (cache * by).held_in(narrow, "dequantised-operands").named("scaled " + name);
}

Value AttentionGraph::given_lse(const Scores& scores) {
  const Value lse =
      read(f.input("lse", query_tokens ? std::vector{h, *query_tokens} : std::vector{b, h, i}),
           query_place_);
  const Value natural = arguments.lse.base_two ? lse * log(Value(2)) : lse;
  return scores.lse_shift ? natural - *scores.lse_shift : natural;
}

std::vector<Axis> AttentionGraph::varying_axes(const std::string& name,
                                               const std::vector<Axis>& axes) const {
  const Tensor& tensor = problem.tensor(name);
  std::vector<Axis> varying;
  for (int dim = 0; dim < tensor.rank(); ++dim) {
    if (tensor.shape()[dim] != 1) varying.push_back(axes[axes.size() - tensor.rank() + dim]);
  }
  return varying;
}

// Its tensor may be longer than the axes.
Value AttentionGraph::broadcast_to(const std::string& name, const std::vector<Axis>& axes) {
  const Tensor& tensor = problem.tensor(name);
  const std::vector<Axis> varying = varying_axes(name, axes);
  Shape strides;
  for (int dim = 0; dim < tensor.rank(); ++dim) {
    if (tensor.shape()[dim] != 1) strides.push_back(tensor.strides()[dim]);
  }
  return read(f.input(name, tensor.restrided(engine::shape_of(varying), strides), varying));
}

std::vector<Axis> AttentionGraph::in_layout(const Axis& outer, const std::vector<Axis>& heads,
                                            const Axis& tokens, const Axis& size,
                                            bool packed) const {
  std::vector<Axis> axes{outer, tokens, size};
  axes.insert(axes.begin() + (packed || has_heads_last() ? 2 : 1), heads.begin(), heads.end());
  return axes;
}

Value AttentionGraph::descaled(const Value& value, const std::string& name) {
  if (!problem.has(name)) return value;
  return value * gather(repeated(broadcast_to(name, {b, kv_heads}), kv_heads), {{kv_heads, head_}});
}

Value AttentionGraph::table(const std::string& name, const Axis& axis,
                            const std::function<std::int64_t(std::int64_t)>& at) {
  const Tensor tensor(Type::int64, {axis.extent()});
  for (std::int64_t n = 0; n < tensor.size(); ++n) tensor.set(n, static_cast<double>(at(n)));
  return f.input(name, tensor, {axis});
}

double AttentionGraph::lowest_bias() const {
  double most =
      format_of(problem.has("bias") ? problem.tensor("bias").type() : Type::fp64).max_finite;
  if (bytes_per_element(arguments.q_type) > 1)
    most = std::min(most, format_of(arguments.q_type).max_finite);
  return -most / 2;
}

AttentionGraph::Scores AttentionGraph::scores_of(const Value& q, const Value& k,
                                                 const std::optional<Value>& is_alone) {
  const bool at_bottom = problem.text("align") == "bottom-right";
  const Value diagonal = (at_bottom ? position(i) + keys - queries : position(i)).named("diagonal");
  const Value ahead = position(j) - diagonal;
  const Value bias = problem.has("bias") ? broadcast_to("bias", {b, h, i, j}) : 0;
  Value visible = position(j) < keys;
  if (member && query_tokens) visible = where(position(i) < queries, visible, 0);
  if (problem.has("bias")) visible = where(equal(bias, -infinity), 0, visible);
  if (problem.has("mask")) visible = where(broadcast_to("mask", {b, h, i, j}), visible, 0);
  for (const auto& [key, distance] : {std::pair{"window_left", -ahead}, {"window_right", ahead}}) {
    if (!problem.has(key)) continue;
    visible = where(Value(std::min(problem.number(key), 0x1p52)).named(key) < distance, 0, visible);
  }
  visible = visible.named("visible keys");
  Scores made{0, visible, {}, diagonal, max(where(visible, bias, -infinity), j), {}};

  const auto narrow = [&](const Value& value) {
    return value.held_in(sixteen_bit(arguments.q_type), "16-bit-scores");
  };
  Value scores = narrow(narrow(dot(q, k, d)).named("products") *
                        descaled(descaled(scale, "q_descale"), "k_descale"))
                     .named("scaled scores");
  if (arguments.softcap != 0) {
    const Value cap = Value(arguments.softcap).named("softcap");
    made.tanh = tanh(scores / cap);
    scores = narrow(*made.tanh * cap).named("capped scores");
  }
  if (is_alone && problem.has("bias") && reaches_down_to(problem.tensor("bias"), lowest_bias())) {
    const Value is_low = where(lowest_bias() < made.largest_bias, 0, -infinity < made.largest_bias);
    made.taken_out = where(where(*is_alone, is_low, 0), made.largest_bias, 0);
  }
  if (problem.has("bias"))
    scores =
        narrow(scores + (made.taken_out ? bias - *made.taken_out : bias)).named("biased scores");
  if (problem.has("alibi_slopes")) {
    // Some kernels add slope * key, which differs by a constant of the row.
    const Value slope = broadcast_to("alibi_slopes", {b, h});
    scores = narrow((scores - slope * abs(ahead))
                        .off_by_rounding(2 * slope * maximum(position(j), abs(diagonal))));
    if (problem.has("alibi_shifts_lse")) made.lse_shift = (slope * diagonal).named("LSE shift");
  }
  made.masked = where(visible, scores, Value(-infinity).named("masked score")).named("scores");
  return made;
}

}  // namespace ulpwise
