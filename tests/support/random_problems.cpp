#include "tests/support/random_problems.hpp"

#include <algorithm>
#include <cmath>

namespace ulpwise {
namespace {

using enum Type;
using Index = std::int64_t;

class Maker : public Random {
 public:
  Maker(const std::string& op, std::uint64_t seed) : Random(seed), problem(op) {}

  // Small integers make ties and exact zeros common.
  void input(const std::string& name, Type type, const Shape& shape, double spread = 1) {
    const Tensor values = integers_ ? filled(type, shape, [&](Index) { return below(5) - 2; })
                                    : normal(type, shape, spread);
    if (shape.size() < 2 || !one_in(3)) {
      problem.set(name, values);
      return;
    }
    Shape strides{2};  // Column-major, with gaps.
    for (const Index extent : shape) strides.push_back(strides.back() * (extent + 1));
    const Tensor room(type, {strides.back()});
    strides.pop_back();
    const Tensor spaced = room.restrided(shape, strides);
    for (Index i = 0; i < values.size(); ++i) spaced.set_code(i, values.code_at(i));
    problem.set(name, spaced);
  }
  void output(const std::string& name, Type type, const Shape& shape) {
    problem.set(name, Tensor(type, shape));
  }
  void factor(const std::string& name, const Shape& shape, Type type = fp32) {
    if (one_in(3))
      problem.set(name,
                  filled(type, shape, [&](Index) { return integers_ ? 0.5 : 0.5 + fraction(); }));
  }
  void key(const std::string& name, std::initializer_list<const char*> values) {
    problem.set(name, among(values));
  }
  Type any_input() { return among({fp64, fp32, fp16, fp16, bf16, bf16, e4m3, e5m2fnuz, e2m1}); }
  Type any_output() { return among({fp64, fp32, fp16, bf16, bf16, e5m2}); }

  Problem problem;

 private:
  bool integers_ = one_in(3);
};

Tensor offsets(const Shape& lengths) {
  Index total = 0;
  return filled(int32, {std::ssize(lengths) + 1},
                [&](Index i) { return total += i == 0 ? 0 : lengths[i - 1]; });
}

void attention(Maker& m) {
  const Index b = 1 + m.below(3), hk = 1 + m.below(2), h = hk * (1 + m.below(2)), d = m.below(7),
              dv = 1 + m.below(3);
  const Index sq = m.below(5), skv = m.one_in(8) ? 140 : m.below(12);
  const bool bshd = m.one_in(2);
  const auto tokens = [&](Index outer, Index heads, Index count, Index width) {
    return bshd ? Shape{outer, count, heads, width} : Shape{outer, heads, count, width};
  };
  Shape q = tokens(b, h, sq, d), k = tokens(b, hk, skv, d), lse{b, h, sq}, q_lengths{sq},
        k_lengths{skv};
  while (std::ssize(q_lengths) < b) {
    q_lengths.push_back(m.below(sq + 1));
    k_lengths.push_back(m.below(skv + 1));
  }
  const Index storage = m.below(5);
  if (storage == 1 || storage == 2)
    m.problem.set("kv_lengths", filled(int64, {b}, [&](Index i) { return k_lengths[i]; }));
  if (storage == 2) {
    k = tokens(5, hk, 3, d);
    m.problem.set("block_table",
                  filled(int32, {b, (skv + 2) / 3}, [&](Index) { return m.below(5); }));
  } else if (storage == 3) {
    m.problem.set("q_offsets", offsets(q_lengths)).set("kv_offsets", offsets(k_lengths));
    q = {static_cast<Index>(offsets(q_lengths).at(b)), h, d};
    k = {static_cast<Index>(offsets(k_lengths).at(b)), hk, d};
    lse = {h, q[0]};
  }
  const Type type = m.any_input();
  m.input("q", type, q);
  m.input("k", type, k);
  q.back() = k.back() = dv;
  m.input("v", type, k);
  m.output("o", m.any_output(), q);
  if (m.one_in(2)) m.output("lse", m.among({fp32, bf16, fp64}), lse);
  if (storage != 2 && m.one_in(3))
    m.input("bias", fp32, m.one_in(2) ? Shape{b, h, sq, skv} : Shape{sq, skv});
  if (storage != 2 && m.one_in(3))
    m.problem.set("mask", filled(boolean, {b, 1, sq, skv}, [&](Index) { return m.below(3); }));
  if (m.one_in(3)) m.input("sinks", fp32, {h});
  m.factor("alibi_slopes", m.one_in(2) ? Shape{h} : Shape{b, h});
  for (const char* name : {"q_descale", "k_descale", "v_descale"})
    m.factor(name, m.one_in(2) ? Shape{} : Shape{b, hk});
  m.problem.set("layout", bshd ? "bshd" : "bhsd");
  m.key("scale", {"none", "none", "0", "-0.7", "2^-64", "3"});
  m.key("align", {"top-left", "bottom-right"});
  m.key("window_left", {"none", "none", "0", "3"});
  m.key("window_right", {"none", "0", "2"});
  m.key("softcap", {"none", "none", "1.5"});
  m.key("lse_base", {"e", "2"});
  m.key("empty_lse", {"-inf", "inf", "0"});
}

void merge(Maker& m) {
  const Index parts = 1 + m.below(5), rows = 1 + m.below(4), width = 1 + m.below(4);
  m.input("o_parts", m.among({fp32, bf16}), {parts, 2, rows, width});
  m.problem.set("lse_parts", filled(fp32, {parts, 2, rows}, [&](Index) {
                  return m.one_in(3) ? -INFINITY : 3 * m.normal();
                }));
  m.output("o", m.any_output(), {2, rows, width});
  m.output("lse", fp32, {2, rows});
  m.key("lse_base", {"e", "2"});
}

void softmax(Maker& m) {
  const Shape shape{1 + m.below(3), m.below(9), 1 + m.below(6)};
  const bool forward = m.problem.op() == "softmax";
  m.input(forward ? "x" : "y", m.any_input(), shape, forward ? m.among({1., 20.}) : 1);
  if (!forward) m.input("dy", fp16, shape);
  m.input("prior", fp32, shape);
  m.output(forward ? "y" : "dx", m.any_output(), shape);
  m.key("axis", {"0", "1", "-1"});
  for (const char* flag : {"flatten", "log"}) m.key(flag, {"false", "true"});
  m.key("alpha", {"1", "1", "-0.3"});
  m.key("beta", {"0", "0", "0.5"});
}

void gemm(Maker& m) {
  const Index rows = m.below(5), columns = 1 + m.below(5), depth = m.among({0, 1, 5, 19, 40}),
              batches = m.below(3);
  const auto batched = [&](Shape shape) {
    if (batches > 0) shape.insert(shape.begin(), batches);
    return shape;
  };
  const bool trans_a = m.one_in(2), trans_b = m.one_in(2), on_m = m.one_in(2);
  const Type type = m.any_input(), result = m.any_output();
  m.input("a", type, batched(trans_a ? Shape{depth, rows} : Shape{rows, depth}), 0.5);
  m.input("b", type, trans_b ? Shape{columns, depth} : Shape{depth, columns}, 0.5);
  m.input("c", result, batched({rows, columns}));
  m.output("d", result, batched({rows, columns}));
  if (m.one_in(2)) m.input("bias", fp32, {on_m ? rows : columns});
  const Index scaling = m.below(type == fp64 ? 2 : 3), blocks = (depth + 7) / 8;
  m.factor("a_scale", m.among<Shape>({Shape{}, scaling == 2 ? Shape{rows, blocks} : Shape{rows}}),
           scaling == 2 ? e8m0 : fp32);
  m.factor("b_scale", scaling == 2 ? Shape{blocks, columns} : Shape{columns});
  for (const char* name : {"c_scale", "d_scale", "e_scale"}) m.factor(name, {});
  m.key("activation", {"none", "relu", "gelu-tanh", "gelu-erf", "silu", "sigmoid", "clamp", "drelu",
                       "dgelu-tanh", "dgelu-erf"});
  if (m.problem.text("activation").starts_with('d') || m.one_in(2))
    m.input("e", result, batched({rows, columns}));
  if (m.one_in(3)) m.output("amax", fp32, {});
  if (m.one_in(3)) {
    m.key("bias_source", {"a", "b", "d"});
    const std::string& source = m.problem.text("bias_source");
    m.output("bias_grad", result,
             batched({source == "a" || (source == "d" && on_m) ? rows : columns}));
    if (rows == 0) m.problem.erase("bias_grad");
  }
  m.problem.set("trans_a", trans_a).set("trans_b", trans_b).set("bias_axis", on_m ? "m" : "n");
  m.problem.set("scale_block", 8).set("clamp_min", -0.3).set("clamp_max", 1);
  m.key("alpha", {"0.25", "0.25", "0", "-0.3"});
  m.key("beta", {"0", "1", "0.7"});
}

// Integers, zero points, grids of scales, groups and quantised outputs.
void served_gemm(Maker& m) {
  const Index rows = m.below(6), columns = 1 + m.below(5), depth = m.among({0, 5, 11, 19});
  const Index groups = 1 + m.below(3), grouping = m.below(3);
  const bool by_rows = grouping == 1, trans_b = m.one_in(2);
  const auto grouped = [&](bool is_grouped, Shape shape) {
    if (is_grouped) shape.insert(shape.begin(), groups);
    return shape;
  };
  const auto values = [&](const std::string& name, Type type, const Shape& shape) {
    if (is_floating(type)) return m.input(name, type, shape);
    const Index lowest = type == uint4 || type == uint8 ? 0 : -8;
    m.problem.set(name, filled(type, shape, [&](Index) { return lowest + m.below(16); }));
  };
  if (grouping > 0) {
    Shape lengths(groups);
    for (Index i = 0; i < (by_rows ? rows : depth); ++i) ++lengths[m.below(groups) / 2 * 2];
    m.problem.set(by_rows ? "m_offsets" : "k_offsets", offsets(lengths));
  }
  const Index blocks = (depth + 7) / 8, height = m.among({1, 3}), width = m.among({1, 2});
  for (const std::string name : {"a", "b"}) {
    const bool of_a = name == "a";
    const Type type =
        m.among({of_a ? fp16 : e2m1, of_a ? bf16 : e4m3, int8, uint8, int4, uint4, int32});
    values(name, type,
           of_a ? Shape{rows, depth}
                : grouped(by_rows, trans_b ? Shape{columns, depth} : Shape{depth, columns}));
    const auto form = [&] {
      return m.among<Shape>({{},
                             {of_a ? rows : columns},
                             of_a ? Shape{(rows + height - 1) / height, blocks}
                                  : grouped(by_rows, {blocks, (columns + width - 1) / width})});
    };
    m.factor(name + "_scale", form(), m.among({fp32, e4m3}));
    m.factor(name + "_global_scale", {});
    if (m.one_in(3)) values(name + "_zero", m.one_in(4) ? fp16 : type, form());
  }
  if (m.one_in(3)) values("bias", m.among({fp32, int32}), grouped(by_rows, {columns}));
  const bool quantises = m.one_in(4);
  m.output(
      "d",
      quantises ? m.among({e4m3, int8, e2m1}) : m.among({fp64, fp32, bf16, int32, int8, uint4}),
      grouped(grouping == 2, {rows, columns}));
  if (quantises) {
    const Type type = m.among({fp32, e4m3, e8m0});
    m.output("d_block_scale", type, grouped(grouping == 2, {rows, (columns + 2) / 3}));
    m.problem.set("d_block", 3).set("d_block_floor", 0.75);
    if (type == e8m0) m.key("d_block_rounding", {"up", "down"});
  }
  m.problem.set("trans_b", trans_b).set("scale_block", 8);
  m.problem.set("scale_block_m", height).set("scale_block_n", width);
  m.key("activation", {"none", "none", "relu"});
  m.key("alpha", {"1", "1", "0.5", "-0.3"});
}

}  // namespace

Problem random_problem(const std::string& op, std::uint64_t seed) {
  Maker maker(op == "served-gemm" ? "gemm" : op, seed);
  if (op == "served-gemm") {
    served_gemm(maker);
    return resolve(maker.problem);
  }
  (op == "sdpa" ? attention : op == "sdpa-merge" ? merge : op == "gemm" ? gemm : softmax)(maker);
  return resolve(maker.problem);
}

}  // namespace ulpwise
