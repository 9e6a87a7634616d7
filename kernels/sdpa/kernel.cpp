// What the attention kernels support, and how a call becomes their arguments.
#include <algorithm>
#include <numbers>
#include <utility>

#include "kernels/builtin.hpp"
#include "kernels/sdpa/backward_arguments.hpp"
#include "kernels/settings.hpp"
#include "kernels/support.hpp"
#include "kernels/views.hpp"

namespace ulpwise {
namespace {

using device::AttentionArguments;
using device::Index;

enum class AttentionForm { fused, persistent, decode };

// Below this range a masked score of -2^99 no longer lies far below every real one. Above it, raw
// scores of 1e6 leave a residue that lifts P past fp16 under lazy rescaling.
constexpr double smallest_fused_scale = 0x1p-64;
constexpr double largest_fused_scale = 16;
constexpr Index default_splits = 4;

// Counted from the end. Packed tensors are token, head, element.
struct Axes {
  int head, token;
};

Axes axes_of(const Problem& problem, std::string_view name) {
  const bool tokens_first = problem.tensor(name).rank() == 3 || problem.text("layout") == "bshd";
  return tokens_first ? Axes{-2, -3} : Axes{-3, -2};
}

Index window(const Problem& problem, std::string_view key) {
  constexpr Index unbounded = Index{1} << 48;
  return problem.has(key) ? std::min(problem.integer(key), unbounded) : unbounded;
}

device::View by_token(const Problem& problem, std::string_view name) {
  if (!problem.has(name)) return {};
  const Axes axes = axes_of(problem, name);
  return view_of(problem, name, {-4, axes.head, axes.token, -1});
}

void set_tensors(AttentionArguments& a, const Problem& problem) {
  a.q = by_token(problem, "q");
  a.k = by_token(problem, "k");
  a.v = by_token(problem, "v");
  a.o = by_token(problem, "o");
  const Axes of_keys = axes_of(problem, "k");
  a.k_scale = view_of(problem, "k_scale", {-3, of_keys.head + 1, of_keys.token + 1});
  a.v_scale = view_of(problem, "v_scale", {-3, of_keys.head + 1, of_keys.token + 1});
  a.lse = view_of(problem, "lse", {-3, -2, -1});
  a.bias = view_of(problem, "bias", {-4, -3, -2, -1});
  a.mask = view_of(problem, "mask", {-4, -3, -2, -1});
  a.keep = view_of(problem, "keep", {-4, -3, -2, -1});
  a.sinks = view_of(problem, "sinks", {no_axis, -1});
  a.slopes = view_of(problem, "alibi_slopes", {-2, -1});
  a.q_descale = view_of(problem, "q_descale", {-2, -1});
  a.k_descale = view_of(problem, "k_descale", {-2, -1});
  a.v_descale = view_of(problem, "v_descale", {-2, -1});
  a.kv_lengths = view_of(problem, "kv_lengths", {-1});
  a.q_offsets = view_of(problem, "q_offsets", {-1});
  a.kv_offsets = view_of(problem, "kv_offsets", {-1});
  a.block_table = view_of(problem, "block_table", {-2, -1});
}

void set_sizes(AttentionArguments& a, const Problem& problem) {
  const Tensor& q = problem.tensor("q");
  const Tensor& k = problem.tensor("k");
  a.batches = problem.has("q_offsets") ? problem.tensor("q_offsets").size() - 1 : extent_of(q, -4);
  a.heads = extent_of(q, axes_of(problem, "q").head);
  a.group = a.heads / std::max<Index>(extent_of(k, axes_of(problem, "k").head), 1);
  a.queries = extent_of(q, axes_of(problem, "q").token);
  a.keys = extent_of(k, axes_of(problem, "k").token);
  a.head_size = extent_of(q, -1);
  a.value_size = extent_of(problem.tensor("v"), -1);
}

void set_keys(AttentionArguments& a, const Problem& problem) {
  a.scale = problem.number("scale");
  a.softcap = problem.has("softcap") ? problem.number("softcap") : 0;
  a.keep_factor = problem.has("dropout") ? 1 / (1 - problem.number("dropout")) : 1;
  a.bottom_right = problem.text("align") == "bottom-right";
  a.window_left = window(problem, "window_left");
  a.window_right = window(problem, "window_right");
  a.lse_factor = problem.text("lse_base") == "2" ? std::numbers::log2e : 1;
  a.empty_lse = problem.number("empty_lse");
}

// Whether a score is just a product and the scale, so that the scale can wait for the exp2.
bool has_plain_scores(const Problem& problem) {
  const Support::Names extras{"softcap",   "bias",      "alibi_slopes",
                              "q_descale", "k_descale", "k_scale"};
  return std::none_of(extras.begin(), extras.end(), [&](auto name) { return problem.has(name); });
}

class AttentionKernel final : public Builtin {
 public:
  AttentionKernel(AttentionForm form, const device::Machine& machine)
      : form_(form), machine_(machine) {}

  std::optional<std::string> declines(const Call& call) const override {
    validate_settings(call.settings);
    const Problem& problem = call.problem;
    Support support(problem, "sdpa");
    if (problem.op() != "sdpa") return support.objection();

    constexpr Type cache_types[] = {Type::fp16,     Type::bf16,     Type::e4m3, Type::e5m2,
                                    Type::e4m3fnuz, Type::e5m2fnuz, Type::int8};
    support.tensors({"q"}, half_types)
        .tensors({"k", "v"}, cache_types)
        .tensors({"k_scale", "v_scale"}, wide_types)
        .tensors({"o", "lse", "bias", "sinks", "alibi_slopes"}, wide_types)
        .tensors({"q_descale", "k_descale", "v_descale"}, wide_types)
        .tensors({"kv_lengths", "q_offsets", "kv_offsets", "block_table"}, index_types)
        .tensors({"mask", "keep"}, flag_types)
        .keys({"scale", "align", "window_left", "window_right", "layout", "lse_base", "empty_lse"})
        .fp32_keys({"softcap", "dropout"});
    for (const std::string_view name : {"k", "v"}) {
      const Tensor& tensor = problem.tensor(name);
      support
          .require(
              tensor.type() == problem.tensor("q").type() || bytes_per_element(tensor.type()) == 1,
              "k and v must be fp8, int8, or of q's type")
          .require(extent_of(tensor, -1) <= device::largest_head, "heads go up to 256 elements");
    }
    if (call.ignore_limits) return support.objection();

    const double scale = problem.number("scale");
    if (form_ == AttentionForm::fused) {
      support.require(scale >= smallest_fused_scale && scale <= largest_fused_scale,
                      "the fused form takes scales from 2^-64 to 16, not " + problem.text("scale"));
    }
    return support.fp32_keys({"scale"}).objection();
  }

  Workspace workspace(const Call& call) const override {
    if (form_ != AttentionForm::decode) return {};
    const AttentionArguments a = arguments(call);
    return {.bytes = part_rows(call, a) * (a.value_size + 1) * sizeof(float)};
  }

  void launch_with(const Call& call, void* workspace, void* stream,
                   const Defect& defect) const override {
    AttentionArguments a = arguments(call);
    Index workgroups = a.query_blocks() * a.splits;
    if (workgroups == 0) return;
    if (form_ == AttentionForm::persistent) {
      workgroups = count_or(machine_.compute_units, call.settings, "workgroups");
    }
    if (form_ == AttentionForm::decode) {
      auto* parts = static_cast<float*>(workspace);
      const Index batch = a.q_offsets ? 0 : a.heads * a.splits * a.queries;
      const Index width = a.value_size;
      a.lse_parts = {parts, Type::fp32, {batch, a.queries, 1, 0}};
      a.o_parts = {
          parts + part_rows(call, a), Type::fp32, {batch * width, a.queries * width, width, 1}};
    }
    device::launch_attention(a, workgroups, machine_, defect, stream);
  }

 private:
  AttentionArguments arguments(const Call& call) const {
    AttentionArguments a{};
    set_tensors(a, call.problem);
    set_sizes(a, call.problem);
    set_keys(a, call.problem);
    if (form_ == AttentionForm::fused && has_plain_scores(call.problem)) {
      a.fused_scale = call.problem.number("scale") * std::numbers::log2e;
    }
    a.rescale_slack = chosen(call.settings, "rescale") == "lazy" ? 8 : 0;
    a.splits =
        form_ == AttentionForm::decode ? count_or(default_splits, call.settings, "splits") : 1;
    return a;
  }

  static Index part_rows(const Call& call, const AttentionArguments& a) {
    return extent_of(call.problem.tensor("q"), -4) * a.heads * a.splits * a.queries;
  }

  AttentionForm form_;
  device::Machine machine_;
};

// It runs a forward pass of its own, unless it is given `o` and `lse`.
class BackwardKernel final : public Builtin {
 public:
  BackwardKernel(bool uses_atomics, const device::Machine& machine)
      : uses_atomics_(uses_atomics), machine_(machine) {}

  std::optional<std::string> declines(const Call& call) const override {
    const Problem& problem = call.problem;
    Support support(problem, "sdpa-backward");
    if (problem.op() != "sdpa-backward") return support.objection();
    constexpr Type fp32[] = {Type::fp32};
    support.tensors({"q", "k", "v", "do"}, half_types)
        .tensors({"o", "bias", "sinks", "alibi_slopes"}, wide_types)
        .tensors({"dq", "dk", "dv", "dbias", "dsinks"}, wide_types)
        .tensors({"lse"}, fp32)
        .tensors({"kv_lengths", "q_offsets", "kv_offsets"}, index_types)
        .tensors({"mask", "keep"}, flag_types)
        .keys({"align", "window_left", "window_right", "layout", "lse_base", "empty_lse"})
        .fp32_keys({"scale", "softcap", "dropout"})
        .require(problem.has("o") == problem.has("lse"), "it takes both o and lse, or neither");
    for (const std::string_view name : {"k", "v", "do"}) {
      const Tensor& tensor = problem.tensor(name);
      support
          .require(tensor.type() == problem.tensor("q").type(), "k, v and do must be of q's type")
          .require(extent_of(tensor, -1) <= device::largest_backward_head,
                   "heads go up to 128 elements");
    }
    if (problem.has("dbias")) {
      AttentionArguments a{};
      set_sizes(a, problem);
      support.require(
          problem.tensor("dbias").shape() == Shape{a.batches, a.heads, a.queries, a.keys},
          "it does not sum dbias over broadcast axes");
    }
    return support.objection();
  }

  Promises promises(const Call& /*call*/) const override {
    return {.deterministic = !uses_atomics_};
  }

  // Each row's LSE, delta, sums for dQ, and O.
  Workspace workspace(const Call& call) const override {
    AttentionArguments a{};
    set_sizes(a, call.problem);
    const Index rows = extent_of(call.problem.tensor("q"), -4) * a.heads * a.queries;
    return {.bytes = rows * (2 + a.head_size + a.value_size) * sizeof(float)};
  }

  void launch_with(const Call& call, void* workspace, void* stream,
                   const Defect& defect) const override {
    const Problem& problem = call.problem;
    device::BackwardArguments a{};
    set_tensors(a, problem);
    set_sizes(a, problem);
    set_keys(a, problem);
    if (a.heads == 0) return;
    a.splits = 1;
    a.d_o = by_token(problem, "do");
    a.dq = by_token(problem, "dq");
    a.dk = by_token(problem, "dk");
    a.dv = by_token(problem, "dv");
    a.dbias = view_of(problem, "dbias", {-4, -3, -2, -1});
    a.dsinks = view_of(problem, "dsinks", {no_axis, -1});
    a.query_batches = extent_of(problem.tensor("q"), -4);
    a.key_batches = extent_of(problem.tensor("k"), -4);

    auto* free = static_cast<float*>(workspace);
    const auto take = [&](Index width, Type type = Type::fp32) {
      const Index head = a.queries * width, batch = a.heads * head;
      return device::View{std::exchange(free, free + a.query_batches * batch),
                          type,
                          {a.q_offsets ? 0 : batch, head, width, 1}};
    };
    a.delta = take(1);
    if (uses_atomics_ && a.dq) a.dq_sums = take(a.head_size);
    if (!problem.has("o")) {
      a.lse = take(1);
      a.o = take(a.value_size, a.q.type);
      if (a.query_blocks() > 0) device::launch_attention(a, a.query_blocks(), machine_, {}, stream);
    }
    device::launch_attention_backward(a, machine_, defect, stream);
  }

 private:
  bool uses_atomics_;
  device::Machine machine_;
};

}  // namespace

std::unique_ptr<Builtin> make_sdpa(std::string_view name, const device::Machine& machine) {
  if (name.starts_with("attention-backward"))
    return std::make_unique<BackwardKernel>(name == "attention-backward", machine);
  const AttentionForm form = name == "attention"          ? AttentionForm::fused
                             : name == "attention-decode" ? AttentionForm::decode
                                                          : AttentionForm::persistent;
  return std::make_unique<AttentionKernel>(form, machine);
}

}  // namespace ulpwise
