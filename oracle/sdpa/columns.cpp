#include "oracle/sdpa/columns.hpp"

#include <array>
#include <utility>

#include "oracle/budget/sum.hpp"
#include "oracle/parallel.hpp"
#include "oracle/problem/shape.hpp"
#include "oracle/vectorised.hpp"

namespace ulpwise {
namespace {

// So many keys are added at once, while a column's sums are in registers.
constexpr std::int64_t batch = 4;

ULPWISE_VECTORISED void add_keys(const ColumnSums& sums, std::array<double, batch> p,
                                 const Matrix& values, double floor, double smallest_normal) {
  const double* v = values.data();
  const std::int64_t width = values.columns();
#pragma omp simd
  for (std::int64_t c = 0; c < width; ++c) {
    double sum = 0, magnitude = 0, non_finite = 0, subnormal = 0, largest = sums.largest[c];
    ULPWISE_WHOLE_ROW
    for (std::int64_t j = 0; j < batch; ++j) {
      const double value = v[j * width + c];
      const double x = std::abs(value) < infinity ? value : 0;
      const double size = std::abs(x), tiny = size < smallest_normal ? size : 0;
      non_finite += value - x;
      sum += p[j] * x;
      // This is aligned_size(), which would compare each size a second time.
      magnitude += p[j] * (tiny > 0 && floor > 0 ? floor : size);
      largest = size > largest ? size : largest;
      subnormal += p[j] * tiny;
    }
    sums.non_finite[c] += non_finite;
    sums.segment_sum[c] += sum;
    sums.segment_magnitude[c] += magnitude;
    sums.largest[c] = largest;
    sums.subnormal[c] += subnormal;
  }
}

ULPWISE_VECTORISED void end_segment(const ColumnSums& sums) {
  const std::int64_t width = sums.all.columns();
#pragma omp simd
  for (std::int64_t c = 0; c < width; ++c) {
    const double sum = sums.sum[c] + sums.segment_sum[c], magnitude = sums.segment_magnitude[c];
    sums.sum[c] = sum;
    sums.lowest[c] = sum < sums.lowest[c] ? sum : sums.lowest[c];
    sums.highest[c] = sum > sums.highest[c] ? sum : sums.highest[c];
    sums.widest[c] = magnitude > sums.widest[c] ? magnitude : sums.widest[c];
    sums.magnitude[c] += magnitude;
    sums.segment_sum[c] = sums.segment_magnitude[c] = 0;
  }
}

void append(ColumnSums& sums, ColumnSums& later) {
  if (sums.all.size() == 0) return std::swap(sums, later);
  for (std::int64_t c = 0; c < sums.all.columns(); ++c) {
    sums.lowest[c] = std::min(sums.lowest[c], sums.sum[c] + later.lowest[c]);
    sums.highest[c] = std::max(sums.highest[c], sums.sum[c] + later.highest[c]);
    sums.sum[c] += later.sum[c];
    sums.magnitude[c] += later.magnitude[c];
    sums.widest[c] = std::max(sums.widest[c], later.widest[c]);
    sums.largest[c] = std::max(sums.largest[c], later.largest[c]);
    sums.non_finite[c] += later.non_finite[c];
    sums.subnormal[c] += later.subnormal[c];
  }
}

struct BatchWeights {
  std::array<double, batch> moved{}, rounded{}, most{}, keeps_bin{};
};

ULPWISE_VECTORISED void add_keys(const ColumnErrors& errors, BatchWeights weights,
                                 const Matrix& values, const double* o) {
  const double* v = values.data();
  const std::int64_t width = values.columns();
#pragma omp simd
  for (std::int64_t c = 0; c < width; ++c) {
    double moved = 0, squares = 0, centred_squares = 0, cross = 0, centred_cross = 0;
    double worst = 0, centred_worst = 0, bin = errors.bin[c], centred_bin = errors.centred_bin[c];
    ULPWISE_WHOLE_ROW
    for (std::int64_t j = 0; j < batch; ++j) {
      const double unit = errors.inverse_unit[c], centred = (v[j * width + c] - o[c]) * unit;
      const double by_score = weights.moved[j] * centred;
      const double before = weights.rounded[j] * (v[j * width + c] * unit);
      const double after = weights.rounded[j] * centred;
      moved += by_score * by_score;
      squares += before * before;
      centred_squares += after * after;
      bin *= weights.keeps_bin[j];
      centred_bin *= weights.keeps_bin[j];
      cross += before * bin;
      centred_cross += after * centred_bin;
      bin += before;
      centred_bin += after;
      worst += weights.most[j] * std::abs(v[j * width + c] * unit);
      centred_worst += weights.most[j] * std::abs(centred);
    }
    errors.moved[c] += moved;
    errors.squares[c] += squares;
    errors.centred_squares[c] += centred_squares;
    errors.cross[c] += cross;
    errors.centred_cross[c] += centred_cross;
    errors.bin[c] = bin;
    errors.centred_bin[c] = centred_bin;
    errors.worst[c] += worst;
    errors.centred_worst[c] += centred_worst;
  }
}

// For a key whose score's error is not small, or whose probability may vanish.
ULPWISE_VECTORISED void add_extreme_key(const ColumnErrors& errors, double moved, double vanished,
                                        std::span<const double> v, const double* o) {
#pragma omp simd
  for (std::size_t c = 0; c < v.size(); ++c) {
    const double distance = std::abs(v[c] - o[c]);
    errors.moved[c] += moved * distance * errors.inverse_unit[c];
    errors.farthest[c] = distance > errors.farthest[c] ? distance : errors.farthest[c];
    errors.vanished[c] += vanished * (std::abs(v[c]) + std::abs(o[c]));
  }
}

ColumnErrors measure_run(const MeanInputs& inputs, std::span<const Weight> run, bool small_errors,
                         const ColumnSums& sums) {
  ColumnErrors errors(inputs.width);
  for (std::int64_t c = 0; c < inputs.width; ++c)
    errors.inverse_unit[c] = 1 / std::max({sums.magnitude[c], sums.largest[c] * 1e-140, 1e-300});
  const Matrix v(batch, inputs.width, 0);
  BatchWeights weights;
  std::int64_t held = 0;
  for (const Weight& weight : run) {
    if (weight.p == 0 && weight.moved == 0) continue;
    load_or_clear(inputs, weight.key, v.row(held));
    if (!small_errors || weight.vanished > 0) {
      add_extreme_key(errors, small_errors ? 0 : weight.moved, weight.vanished, v.row(held),
                      sums.sum);
    }
    weights.moved[held] = small_errors ? weight.moved : 0;
    weights.rounded[held] = weight.rounded;
    weights.most[held] = weight.most;
    weights.keeps_bin[held] = weight.like_previous ? 1 : 0;
    if (++held < batch) continue;
    add_keys(errors, std::exchange(weights, {}), v, sums.sum);
    held = 0;
  }
  if (held > 0) add_keys(errors, weights, v, sums.sum);
  return errors;
}

void append(ColumnErrors& errors, ColumnErrors& later) {
  if (errors.all.size() == 0) return std::swap(errors, later);
  for (std::int64_t c = 0; c < errors.all.columns(); ++c) {
    errors.farthest[c] = std::max(errors.farthest[c], later.farthest[c]);
    for (std::int64_t i = ColumnErrors::first_sum; i < errors.all.rows(); ++i)
      errors.all(i, c) += later.all(i, c);
  }
}

}  // namespace

void load_or_clear(const MeanInputs& inputs, std::int64_t key, std::span<double> v) {
  if (key != no_key) return inputs.load_value(key, v);
  std::fill(v.begin(), v.end(), 0);
}

ColumnSums sum_columns(const MeanInputs& inputs, std::span<const double> p,
                       const Arithmetic& arithmetic) {
  const std::int64_t length = segment_length(inputs.steps), count = std::ssize(p);
  const std::int64_t run_length = keys_per_run / length * length;
  const double floor = alignment_floor(inputs.value_type, arithmetic);
  const double smallest_normal = format_of(inputs.value_type).min_normal;
  const auto sum_run = [&](std::int64_t index) {
    const Range run = Range::piece(index, run_length, count);
    ColumnSums sums(inputs.width);
    const Matrix v(batch, inputs.width, 0);
    for (std::int64_t start = run.first; start < run.end(); start += length) {
      const std::int64_t end = std::min(start + length, run.end());
      for (std::int64_t first = start; first < end; first += batch) {
        std::array<double, batch> weights{};
        for (std::int64_t j = first; j < first + batch; ++j) {
          load_or_clear(inputs, j < end ? inputs.scores[j].key : no_key, v.row(j - first));
          weights[j - first] = j < end ? p[j] : 0;
        }
        add_keys(sums, weights, v, floor, smallest_normal);
      }
      end_segment(sums);
    }
    return sums;
  };
  ColumnSums total;
  map_then_fold(ceil_div(count, run_length), sum_run, [&](ColumnSums& run) { append(total, run); });
  return total;
}

ColumnErrors measure_columns(const MeanInputs& inputs, const Weights& weights,
                             const ColumnSums& sums) {
  const std::span<const Weight> sorted = weights.sorted;
  // No run starts within a bin.
  std::vector<std::size_t> starts{0};
  for (std::size_t j = 0; j < sorted.size(); ++j) {
    if (j >= starts.back() + keys_per_run && !sorted[j].like_previous) starts.push_back(j);
  }
  starts.push_back(sorted.size());
  ColumnErrors total;
  map_then_fold(
      std::ssize(starts) - 1,
      [&](std::int64_t i) {
        return measure_run(inputs, sorted.subspan(starts[i], starts[i + 1] - starts[i]),
                           weights.small_errors, sums);
      },
      [&](ColumnErrors& run) { append(total, run); });
  return total;
}

}  // namespace ulpwise
