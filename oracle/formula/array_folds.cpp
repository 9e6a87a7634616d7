// Sums and other folds along an array's axis.
#include <numeric>

#include "device/vectorised.hpp"
#include "oracle/formula/array.hpp"
#include "oracle/formula/functions.hpp"
#include "oracle/problem/shape.hpp"

namespace ulpwise::engine {
namespace {

template <typename Use>
void with_fold(Fold how, Use use) {
  if (how == Fold::sum) return use([](double x) { return x; });
  if (how == Fold::magnitudes) return use([](double x) { return std::abs(x); });
  if (how == Fold::squares) return use([](double x) { return x * x; });
  use([](double x) { return x != 0 ? 1. : 0.; });
}

ULPWISE_VECTORISED double fold_run(Fold how, std::span<const double> run) {
  if (how == Fold::quantum) {
    double quantum = infinity;
#pragma omp simd reduction(min : quantum)
    for (std::size_t i = 0; i < run.size(); ++i) {
      const double bit = lowest_bit(run[i]);
      quantum = bit < quantum ? bit : quantum;
    }
    return quantum;
  }
  double result = 0;
  with_fold(how, [&](auto term) {
    double sum = 0;
#pragma omp simd reduction(+ : sum) simdlen(16)
    for (std::size_t i = 0; i < run.size(); ++i) sum += term(run[i]);
    result = sum;
  });
  return result;
}

ULPWISE_VECTORISED void fold_rows(Fold how, Panel<double> rows, double* results) {
  const auto fold = [&](double start, auto next) {
    std::fill_n(results, rows.columns, start);
    for (std::int64_t i = 0; i < rows.rows; ++i) {
      const double* row = rows.data + i * rows.columns;
#pragma omp simd
      for (std::int64_t j = 0; j < rows.columns; ++j) results[j] = next(results[j], row[j]);
    }
  };
  if (how == Fold::quantum)
    return fold(infinity, [](double least, double x) {
      return lowest_bit(x) < least ? lowest_bit(x) : least;
    });
  with_fold(how, [&](auto term) { fold(0, [=](double sum, double x) { return sum + term(x); }); });
}

}  // namespace

double folded(std::span<const double> run, Fold how) { return fold_run(how, run); }

Array Box::total(const Array& x, int axis) const {
  const Array sums = folded(x, axis, Fold::sum);
  return sums ? dense(sums, sums.axes) : sums;
}

Array Box::folded(const Array& x, int axis, Fold how) const {
  if (!x) return x;
  Array along_axis = x;
  along_axis.axes |= only(axis);
  Order order = layout_of(along_axis);
  const Array lying = dense(x, order);
  std::int64_t inner = 1;
  for (auto later = order.rbegin(); *later != axis; ++later) inner *= count[*later];
  std::erase(order, axis);
  Array result = make(order);
  for (std::int64_t done = 0, all = size(result.axes); done < all; done += inner) {
    double* start = lying.data + done * count[axis];
    if (inner == 1) {
      result.data[done] = fold_run(how, std::span(start, count[axis]));
    } else {
      fold_rows(how, {start, count[axis], inner}, result.data + done);
    }
  }
  return result;
}

Array Box::running_total(const Array& x, int axis) const {
  return scanned(x, axis, [](std::span<const double> run, double* sums) {
    std::partial_sum(run.begin(), run.end(), sums);
  });
}

Array Box::by_index(const Array& x, const Array& index, int axis, int to,
                    const std::function<double(std::span<const double>)>& function) const {
  if (!x) return x;
  const AxisSet outer = (x.axes | index.axes) & ~only(axis);
  const Array terms = dense(x, innermost(outer, axis)),
              places = dense(index, innermost(outer, axis));
  const Array result = make(innermost(outer, to));
  // Sorted by counting: each place's run ends where `ends` says.
  std::vector<std::int64_t> ends(count[to] + 1);
  std::vector<double> sorted(count[axis]);
  double* next = result.data;
  for (std::int64_t row = 0; row < size(outer); ++row) {
    const auto for_each_term = [&](auto visit) {
      for (std::int64_t i = row * count[axis]; i < (row + 1) * count[axis]; ++i) {
        const double place = places.data[i] - static_cast<double>(first[to]);
        if (place >= 0 && place < static_cast<double>(count[to]))
          visit(static_cast<std::size_t>(place), terms.data[i]);
      }
    };
    std::ranges::fill(ends, 0);
    for_each_term([&](std::size_t place, double) { ++ends[place + 1]; });
    std::partial_sum(ends.begin(), ends.end(), ends.begin());
    for_each_term([&](std::size_t place, double term) { sorted[ends[place]++] = term; });
    for (std::int64_t place = 0, start = 0; place < count[to]; start = ends[place++])
      *next++ = function(std::span(sorted).subspan(start, ends[place] - start));
  }
  return dense(result, result.axes);
}

}  // namespace ulpwise::engine
