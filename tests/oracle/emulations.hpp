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
  float offset = 0;         // Added to the maximum.
  bool normalised = false;  // The probabilities are divided by their sum before they are rounded.
  Type scores = Type::fp32, accumulator = Type::fp32;
};

// One head, with no mask but a bias of Sq,Skv.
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
      s = round_to(style.scores, static_cast<float>(round_to(style.scores, s)) * scale);
      if (cap != 0)
        s = cap * round_to(style.coarse_tanh ? Type::fp16 : Type::fp32, std::tanh(s / cap));
      if (problem.has("bias"))
        s = round_to(style.scores, s + problem.tensor("bias").at(i * keys + j));
      scores[style.reversed ? keys - 1 - j : j] = s;
    }
    float max = problem.has("sinks") ? problem.tensor("sinks").at(0) : -INFINITY,
          total = problem.has("sinks") ? 1 : 0;
    if (style.normalised) {
      const float top = *std::max_element(scores.begin(), scores.end());
      float sum = 0;
      for (const float score : scores) sum += std::exp(score - top);
      max = top + std::log(sum);
    }
    for (int j = 0; j < keys; ++j) {
      const float next =
          j % style.tile == 0
              ? *std::max_element(&scores[j], &scores[j] + std::min(style.tile, keys - j)) +
                    style.offset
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
        sums[c] = round_to(style.accumulator,
                           std::fma(narrow, static_cast<float>(v.at(key * width + c)), sums[c]));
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

struct SoftmaxStyle {
  int lanes = 1;
  bool contiguous = false;  // A lane takes a run of the row, and not every so many entries.
  bool online = false;
  bool log = false;
  Type sums = Type::fp32, denominator = Type::fp32;
  std::int64_t dropped = 0;  // Columns at the end that are not summed.
};

inline Problem emulate_softmax(const Tensor& x, const SoftmaxStyle& style = {}) {
  const Tensor y(x.type(), x.shape());
  const std::int64_t n = x.shape().back();
  std::vector<float> row(n);
  for (std::int64_t first = 0; first < x.size(); first += n) {
    for (std::int64_t j = 0; j < n; ++j) row[j] = x.at(first + j);
    const float max = *std::max_element(row.begin(), row.end());
    std::vector<float> tops(style.lanes, style.online ? -INFINITY : max), sums(style.lanes);
    for (std::int64_t j = 0; j < n - style.dropped; ++j) {
      const std::int64_t lane = style.contiguous ? j * style.lanes / n : j % style.lanes;
      const float next = std::max(tops[lane], row[j]);
      sums[lane] =
          round_to(style.sums, sums[lane] * std::exp(tops[lane] - next) + std::exp(row[j] - next));
      tops[lane] = next;
    }
    float sum = 0;
    for (int lane = 0; lane < style.lanes; ++lane) sum += sums[lane] * std::exp(tops[lane] - max);
    sum = round_to(style.denominator, sum);
    for (std::int64_t j = 0; j < n; ++j)
      y.set(first + j, style.log ? row[j] - max - std::log(sum) : std::exp(row[j] - max) / sum);
  }
  return Problem("softmax", {{"x", x}, {"y", y}}).set("log", style.log ? "true" : "false");
}

}  // namespace ulpwise
