#include "tests/support/plain_oracle.hpp"

#include <cmath>
#include <span>

namespace ulpwise::plain {
namespace {

using Index = std::int64_t;

// Broadcasts by NumPy's rules.
double at(const Problem& problem, const std::string& name, const Shape& position,
          double absent = NAN) {
  if (!problem.has(name)) return absent;
  const Tensor& tensor = problem.tensor(name);
  Index index = 0;
  for (int axis = 0; axis < tensor.rank(); ++axis) {
    const Index extent = tensor.shape()[axis];
    index = index * extent + (extent == 1 ? 0 : position[position.size() - tensor.rank() + axis]);
  }
  return tensor.at(index);
}

Index whole(const Problem& problem, const std::string& name, const Shape& position) {
  return static_cast<Index>(at(problem, name, position));
}

Big exp(const Big& x) { return apply(mpfr_exp, x); }
Big log(const Big& x) { return apply(mpfr_log, x); }
Big sqrt(const Big& x) { return apply(mpfr_sqrt, x); }

Big largest(const std::vector<Big>& values) {
  Big most(-INFINITY);
  for (const Big& value : values) most = most < value ? value : most;
  return most;
}

struct Row {
  std::vector<Big> scores;
  std::vector<std::vector<double>> values;

  void write(const Problem& problem, Outputs& outputs, Index o, Index lse, Index width,
             double factor) const {
    const Big max = largest(scores);
    const bool empty = max.to_double() == -INFINITY;
    std::vector<Big> weights;
    Big total;
    for (const Big& score : scores) total = total + weights.emplace_back(exp(score - max));
    for (Index c = 0; c < width && !empty; ++c) {
      Big sum;
      for (std::size_t j = 0; j < scores.size(); ++j) sum = sum + weights[j] * values[j][c];
      outputs["o"][o * width + c] = sum * factor / total;
    }
    if (!problem.has("lse")) return;
    const Big base = problem.text("lse_base") == "2" ? log(2) : Big(1);
    outputs["lse"][lse] = empty ? Big(problem.number("empty_lse")) : (max + log(total)) / base;
  }
};

class Attention {
 public:
  explicit Attention(const Problem& problem) : p_(problem) {}

  void write(Outputs& outputs) const {
    const Index batches = packed_ ? p_.tensor("q_offsets").size() - 1 : q_[0];
    const Index tokens = q_[packed_ ? 0 : 3 - head_axis("q")];
    for (Index b = 0; b < batches; ++b) {
      const Index first = packed_ ? whole(p_, "q_offsets", {b}) : 0;
      const Index queries = packed_ ? whole(p_, "q_offsets", {b + 1}) - first : tokens;
      for (Index h = 0; h < heads_; ++h) {
        for (Index i = 0; i < queries; ++i) {
          const Index lse = packed_ ? h * tokens + first + i : (b * heads_ + h) * tokens + i;
          const Index o = packed_               ? (first + i) * heads_ + h
                          : head_axis("q") == 2 ? (b * tokens + i) * heads_ + h
                                                : lse;
          row(b, h, i, first, queries)
              .write(p_, outputs, o, lse, width_, at(p_, "v_descale", {b, h / group_}, 1));
        }
      }
    }
  }

 private:
  int head_axis(const std::string& name) const {
    return p_.tensor(name).rank() == 4 && p_.text("layout") == "bshd" ? 2 : 1;
  }

  double element(const std::string& name, Index b, Index h, Index token, Index d) const {
    if (p_.tensor(name).rank() == 3) return at(p_, name, {token, h, d});
    return at(p_, name, head_axis(name) == 2 ? Shape{b, token, h, d} : Shape{b, h, token, d});
  }

  double cached(const std::string& name, Index b, Index h, Index key, Index d) const {
    if (p_.has("kv_offsets")) return element(name, b, h, whole(p_, "kv_offsets", {b}) + key, d);
    if (!p_.has("block_table")) return element(name, b, h, key, d);
    const Index page = p_.tensor(name).shape()[3 - head_axis(name)];
    return element(name, whole(p_, "block_table", {b, key / page}), h, key % page, d);
  }

  Row row(Index b, Index h, Index i, Index first, Index queries) const {
    const Index keys = p_.has("kv_lengths") ? whole(p_, "kv_lengths", {b})
                       : p_.has("kv_offsets")
                           ? whole(p_, "kv_offsets", {b + 1}) - whole(p_, "kv_offsets", {b})
                           : p_.tensor("k").shape()[3 - head_axis("k")];
    const Index diagonal = p_.text("align") == "top-left" ? i : i + keys - queries, g = h / group_;
    Row made{{at(p_, "sinks", {h}, -INFINITY)}, {std::vector<double>(width_)}};
    for (Index j = 0; j < keys; ++j) {
      if (p_.has("window_left") && diagonal - j > p_.integer("window_left")) continue;
      if (p_.has("window_right") && j - diagonal > p_.integer("window_right")) continue;
      if (at(p_, "mask", {b, h, i, j}, 1) == 0) continue;
      Big score;
      for (Index d = 0; d < q_.back(); ++d)
        score = score + Big(element("q", b, h, first + i, d)) * cached("k", b, g, j, d);
      score = score * p_.number("scale") * at(p_, "q_descale", {b, g}, 1) *
              at(p_, "k_descale", {b, g}, 1);
      if (p_.has("softcap"))
        score = apply(mpfr_tanh, score / p_.number("softcap")) * p_.number("softcap");
      made.scores.push_back(score + at(p_, "bias", {b, h, i, j}, 0) -
                            Big(at(p_, "alibi_slopes", {b, h}, 0)) *
                                static_cast<double>(std::abs(diagonal - j)));
      std::vector<double>& value = made.values.emplace_back();
      for (Index c = 0; c < width_; ++c) value.push_back(cached("v", b, g, j, c));
    }
    return made;
  }

  const Problem& p_;
  Shape q_ = p_.tensor("q").shape();
  bool packed_ = p_.has("q_offsets");
  Index heads_ = q_[head_axis("q")], group_ = heads_ / p_.tensor("k").shape()[head_axis("k")];
  Index width_ = p_.tensor("v").shape().back();
};

void merge(const Problem& problem, Outputs& outputs) {
  const Tensor &values = problem.tensor("o_parts"), &scores = problem.tensor("lse_parts");
  const Index parts = values.shape()[0], width = values.shape().back(),
              rows = scores.size() / parts;
  for (Index r = 0; r < rows; ++r) {
    Row row;
    for (Index part = 0; part < parts; ++part) {
      if (scores.at(part * rows + r) == -INFINITY) continue;
      row.scores.push_back(Big(scores.at(part * rows + r)) *
                           (problem.text("lse_base") == "2" ? log(2) : Big(1)));
      std::vector<double>& value = row.values.emplace_back();
      for (Index c = 0; c < width; ++c) value.push_back(values.at((part * rows + r) * width + c));
    }
    row.write(problem, outputs, r, r, width, 1);
  }
}

void softmax(const Problem& problem, Outputs& outputs) {
  const bool forward = problem.op() == "softmax", logs = problem.flag("log");
  const Tensor& in = problem.tensor(forward ? "x" : "y");
  const Index axis = (problem.integer("axis") + in.rank()) % in.rank();
  Index length = in.shape()[axis], inner = 1;
  for (Index later = axis + 1; later < in.rank(); ++later)
    (problem.flag("flatten") ? length : inner) *= in.shape()[later];
  for (Index first = 0; first < in.size(); ++first) {
    if (first / inner % length != 0) continue;
    std::vector<Big> x;
    for (Index j = 0; j < length; ++j) x.emplace_back(in.at(first + j * inner));
    const auto dy = [&](Index j) { return Big(problem.tensor("dy").at(first + j * inner)); };
    const Big max = largest(x);
    Big sum;
    for (Index j = 0; j < length; ++j)
      sum = sum + (forward ? exp(x[j] - max) : logs ? dy(j) : x[j] * dy(j));
    for (Index j = 0; j < length; ++j) {
      Big y = forward ? (logs ? x[j] - max - log(sum) : exp(x[j] - max) / sum)
                      : (logs ? dy(j) - exp(x[j]) * sum : x[j] * (dy(j) - sum));
      y = y * problem.number("alpha");
      if (problem.number("beta") != 0)
        y = y + Big(problem.tensor("prior").at(first + j * inner)) * problem.number("beta");
      outputs[forward ? "y" : "dx"][first + j * inner] = y;
    }
  }
}

Big activated(const Problem& problem, const Big& t, double e) {
  const std::string& kind = problem.text("activation");
  const Big x = kind.starts_with('d') ? Big(e) : t;
  Big pi;
  mpfr_const_pi(pi.x, MPFR_RNDN);
  const Big root = sqrt(2 / pi), cubic = Big(44715) / 1000000;
  const Big tanh = apply(mpfr_tanh, root * (x + cubic * x * x * x));
  const Big cdf = (1 + apply(mpfr_erf, x / sqrt(2))) / 2;
  if (kind == "relu" || kind == "drelu") return 0 < x ? t : Big(0);
  if (kind == "gelu-tanh") return x * (1 + tanh) / 2;
  if (kind == "gelu-erf") return x * cdf;
  if (kind == "silu") return x / (1 + exp(0 - x));
  if (kind == "sigmoid") return 1 / (1 + exp(0 - x));
  if (kind == "dgelu-tanh")
    return t * (1 + tanh + x * (1 - tanh * tanh) * root * (1 + 3 * cubic * x * x)) / 2;
  if (kind == "dgelu-erf") return t * (cdf + x * exp(0 - x * x / 2) / sqrt(2 * pi));
  if (kind != "clamp") return t;
  const Big low = problem.number("clamp_min"), high = problem.number("clamp_max");
  return t < low ? low : high < t ? high : t;
}

void quantise(const Problem& p, Outputs& outputs) {
  const Index n = p.tensor("d").shape().back(), width = p.integer("d_block");
  const Index across = (n + width - 1) / width;
  const Type type = p.tensor("d_block_scale").type();
  const bool down = p.has("d_block_rounding") && p.text("d_block_rounding") == "down";
  const double most = largest_of(p.tensor("d").type());
  for (Index block = 0; block < p.tensor("d_block_scale").size(); ++block) {
    const Index first = block % across * width;
    const std::span run(&outputs["d"][block / across * n + first], std::min(width, n - first));
    Big amax = p.number("d_block_floor");
    for (const Big& x : run) amax = largest({amax, x, 0 - x});
    Big scale = amax / (down ? std::exp2(std::ilogb(most)) : most);
    if (type == Type::e8m0) {
      const double below = std::exp2(mpfr_get_exp(scale.x) - 1);
      scale = !down && below < scale ? 2 * below : below;
    }
    if (largest_of(type) < scale) scale = largest_of(type);
    outputs["d_block_scale"][block] = scale;
    const double stored = rounded(scale, type);
    for (Big& x : run) x = stored == 0 ? Big(0) : x / stored;
  }
}

void gemm(const Problem& p, Outputs& outputs) {
  const Shape& d = p.tensor("d").shape();
  const Index batches = d.size() == 3 ? d[0] : 1, m = d.end()[-2], n = d.back();
  const auto side = [&](const char* key) { return p.has(key) ? p.integer(key) : 1; };
  const Index depth = p.tensor("a").shape().end()[p.flag("trans_a") ? -2 : -1];
  const Index block = p.has("scale_block") ? p.integer("scale_block") : 32;
  const auto a = [&](Index b, Index i, Index k) {
    return at(p, "a", p.flag("trans_a") ? Shape{b, k, i} : Shape{b, i, k});
  };
  const auto b_of = [&](Index b, Index k, Index j) {
    return at(p, "b", p.flag("trans_b") ? Shape{b, j, k} : Shape{b, k, j});
  };
  const auto scale = [&](const std::string& name, Index line, const Shape& in_blocks,
                         double absent) {
    return p.has(name) && p.tensor(name).rank() > 1 ? at(p, name, in_blocks)
                                                    : at(p, name, {line}, absent);
  };
  const auto real = [&](const std::string& name, double code, Index line, const Shape& in_blocks) {
    return (Big(code) - scale(name + "_zero", line, in_blocks, 0)) *
           scale(name + "_scale", line, in_blocks, 1) * at(p, name + "_global_scale", {}, 1);
  };
  const std::string source = p.has("bias_source") ? p.text("bias_source") : "d";
  const bool on_m = p.text("bias_axis") == "m";
  for (Index index = 0; index < batches * m * n; ++index) {
    Index b = index / n / m;
    const Index i = index / n % m, j = index % n;
    while (p.has("m_offsets") && whole(p, "m_offsets", {b + 1}) <= i) ++b;
    Big t, a_sum, b_sum;
    for (Index k = 0; k < depth; ++k) {
      if (k < at(p, "k_offsets", {b}, 0) || k >= at(p, "k_offsets", {b + 1}, INFINITY)) continue;
      a_sum = a_sum + a(b, i, k);
      b_sum = b_sum + b_of(b, k, j);
      if (p.number("alpha") == 0) continue;
      t = t + real("a", a(b, i, k), i, {b, i / side("scale_block_m"), k / block}) *
                  real("b", b_of(b, k, j), j, {b, k / block, j / side("scale_block_n")});
    }
    t = t * p.number("alpha") + at(p, "bias", {b, on_m ? i : j}, 0);
    if (p.number("beta") != 0)
      t = t + Big(at(p, "c", {b, i, j})) * p.number("beta") * at(p, "c_scale", {}, 1);
    if (outputs.contains("e")) outputs["e"][index] = t * at(p, "e_scale", {}, 1);
    const Big u = activated(p, t, at(p, "e", {b, i, j}, 0));
    outputs["d"][index] = u * at(p, "d_scale", {}, 1);
    if (p.has("amax")) outputs["amax"][0] = largest({outputs["amax"][0], u, 0 - u});
    if (!p.has("bias_grad")) continue;
    Big& sum =
        outputs["bias_grad"][source == "a" || (source == "d" && on_m) ? b * m + i : b * n + j];
    sum = source == "a" ? a_sum : source == "b" ? b_sum : sum + outputs["d"][index];
  }
  if (p.has("d_block")) quantise(p, outputs);
}

}  // namespace

Outputs outputs_of(const Problem& problem) {
  Outputs outputs;
  for (const std::string name :
       {"o", "lse", "y", "dx", "d", "e", "bias_grad", "amax", "d_block_scale"}) {
    const bool is_input =
        (name == "y" && problem.op() != "softmax") ||
        (name == "e" && problem.has(name) && problem.text("activation").starts_with('d'));
    if (problem.has(name) && !is_input) outputs[name].resize(problem.tensor(name).size());
  }
  if (problem.op() == "sdpa") Attention(problem).write(outputs);
  if (problem.op() == "sdpa-merge") merge(problem, outputs);
  if (problem.op().starts_with("softmax")) softmax(problem, outputs);
  if (problem.op() == "gemm") gemm(problem, outputs);
  return outputs;
}

}  // namespace ulpwise::plain
