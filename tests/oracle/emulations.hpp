// Ways in which sound, and unsound, kernels order and round their work, in plain fp32.
#pragma once

#include <cmath>

#include "tests/support/tensors.hpp"

namespace ulpwise {

struct AttentionStyle {
  int tile = 64;
  float slack = 0;  // For lazy rescaling.
  bool reversed = false;
  bool sums_rounded = false;  // The denominator is summed after the probabilities are rounded.
  bool coarse_tanh = false;
  Conversion probabilities = {}, output = {};
};

// One head, with no mask.
inline Problem emulate_attention(Problem problem, const AttentionStyle& style = {}) {
  problem = resolve(problem);
  const Tensor q = problem.tensor("q"), k = problem.tensor("k"), v = problem.tensor("v");
  const int d = q.shape()[3], keys = k.shape()[2], width = v.shape()[3];
  const auto scale = static_cast<float>(problem.number("scale"));
  const auto cap = static_cast<float>(problem.has("softcap") ? problem.number("softcap") : 0);
  const Tensor o(q.type(), {1, 1, q.shape()[2], width});
  for (int i = 0; i < q.shape()[2]; ++i) {
    std::vector<float> scores(keys), sums(width);
    for (int j = 0; j < keys; ++j) {
      float s = 0;
      for (int c = 0; c < d; ++c)
        s = std::fma(static_cast<float>(q.at(i * d + c)), static_cast<float>(k.at(j * d + c)), s);
      s *= scale;
      if (cap != 0)
        s = cap * round_to(style.coarse_tanh ? Type::fp16 : Type::fp32, std::tanh(s / cap));
      scores[style.reversed ? keys - 1 - j : j] = s;
    }
    float max = problem.has("sinks") ? problem.tensor("sinks").at(0) : -INFINITY,
          total = problem.has("sinks") ? 1 : 0;
    for (int j = 0; j < keys; ++j) {
      const float next =
          j % style.tile == 0
              ? *std::max_element(&scores[j], &scores[j] + std::min(style.tile, keys - j))
              : max;
      if (next > max + style.slack) {
        total *= std::exp(max - next);
        for (float& sum : sums) sum *= std::exp(max - next);
        max = next;
      }
      const float p = std::exp(scores[j] - max),
                  narrow = round_to(v.type(), p, style.probabilities);
      total += style.sums_rounded ? narrow : p;
      const int key = style.reversed ? keys - 1 - j : j;
      for (int c = 0; c < width; ++c)
        sums[c] = std::fma(narrow, static_cast<float>(v.at(key * width + c)), sums[c]);
    }
    for (int c = 0; c < width; ++c) o.set(i * width + c, sums[c] * (1 / total), style.output);
  }
  return problem.set("o", o);
}

struct GemmStyle {
  Type result = Type::fp32;
  int interleaved = 1, splits = 1;
  Type partials = Type::fp32, operands = Type::fp32;
  bool truncating = false;  // Once for every 8 products.
  Conversion output = {};
};

inline Problem emulate_gemm(const Tensor& a, const Tensor& b, const GemmStyle& style = {}) {
  const int m = a.shape()[0], depth = a.shape()[1], n = b.shape()[1];
  const Tensor d(style.result, {m, n});
  for (int index = 0; index < m * n; ++index) {
    std::vector<double> parts(style.interleaved * style.splits);
    for (int k = 0; k < depth; ++k) {
      double& sum = parts[k * style.splits / depth * style.interleaved + k % style.interleaved];
      sum += round_to(style.operands, a.at(index / n * depth + k)) *
             round_to(style.operands, b.at(k * n + index % n));
      if (!style.truncating || k % 8 == 7)
        sum = round_to(Type::fp32, sum,
                       {style.truncating ? Rounding::toward_zero : Rounding::nearest_even});
    }
    float total = 0;
    for (const double part : parts) total += static_cast<float>(round_to(style.partials, part));
    d.set(index, total, style.output);
  }
  return Problem("gemm", {{"a", a}, {"b", b}, {"d", d}});
}

// One thread sums each row in order.
inline Problem emulate_softmax(const Tensor& x, bool online = false) {
  const Tensor y(x.type(), x.shape());
  const std::int64_t n = x.shape().back();
  for (std::int64_t first = 0; first < x.size(); first += n) {
    float max = -INFINITY, sum = 0;
    for (std::int64_t j = first; j < first + n && !online; ++j) max = std::max<float>(max, x.at(j));
    for (std::int64_t j = first; j < first + n; ++j) {
      const float value = x.at(j), next = std::max(max, value);
      sum = sum * std::exp(max - next) + std::exp(value - next);
      max = next;
    }
    for (std::int64_t j = first; j < first + n; ++j)
      y.set(j, std::exp(static_cast<float>(x.at(j)) - max) / sum);
  }
  return Problem("softmax", {{"x", x}, {"y", y}});
}

}  // namespace ulpwise
