// Row-major blocks of numbers. Their product is in the widest vectors that the CPU has.
#pragma once

#include <span>

#include "oracle/numbers/bounded.hpp"
#include "oracle/numbers/panel.hpp"
#include "oracle/numbers/spare_blocks.hpp"

namespace ulpwise {

struct Range {
  std::int64_t first = 0;
  std::int64_t count = 0;

  std::int64_t end() const { return first + count; }
  static Range between(std::int64_t first, std::int64_t end) {
    return {first, std::max<std::int64_t>(end - first, 0)};
  }
  // Piece number `index` when `total` is cut into pieces of `size`.
  static Range piece(std::int64_t index, std::int64_t size, std::int64_t total) {
    return between(index * size, std::min(total, (index + 1) * size));
  }
  Range within(Range other) const {
    return between(std::max(first, other.first), std::min(end(), other.end()));
  }
  // Without the indices at either end that `is_spare` holds for.
  template <typename Predicate>
  Range trimmed(Predicate is_spare) const {
    std::int64_t from = first, past = end();
    while (from < past && is_spare(from)) ++from;
    while (from < past && is_spare(past - 1)) --past;
    return between(from, past);
  }
};

template <typename T>
class MatrixOf {
 public:
  MatrixOf() = default;
  MatrixOf(std::int64_t rows, std::int64_t columns, T value) {
    resize(rows, columns);
    std::fill_n(values_, size(), value);
  }

  // Keeps its memory where that is enough. The elements are then unspecified.
  void resize(std::int64_t rows, std::int64_t columns) {
    rows_ = rows;
    columns_ = columns;
    if (size() <= capacity_) return;
    capacity_ = size();
    memory_ = take_block(capacity_ * sizeof(T));
    values_ = static_cast<T*>(aligned_start(memory_.get()));
  }

  std::int64_t rows() const { return rows_; }
  std::int64_t columns() const { return columns_; }
  std::int64_t size() const { return rows_ * columns_; }
  T* data() const { return values_; }
  T& operator()(std::int64_t i, std::int64_t j) const { return values_[i * columns_ + j]; }
  std::span<T> values() const { return {data(), static_cast<std::size_t>(size())}; }
  std::span<T> row(std::int64_t i) const { return values().subspan(i * columns_, columns_); }

  Panel<T> panel(Range rows) const {
    return {data() + rows.first * columns_, rows.count, columns_};
  }
  operator Panel<T>() const { return panel({0, rows_}); }

  template <typename To = T, typename Function>
  MatrixOf<To> mapped(Function function) const {
    MatrixOf<To> result;
    result.resize(rows_, columns_);
    std::transform(data(), data() + size(), result.data(), function);
    return result;
  }
  MatrixOf copy() const {
    return mapped([](T x) { return x; });
  }

 private:
  std::int64_t rows_ = 0;
  std::int64_t columns_ = 0;
  std::int64_t capacity_ = 0;
  SpareBlock memory_;
  T* values_ = nullptr;
};

using Matrix = MatrixOf<double>;
// For budget terms, which need few digits.
using NarrowMatrix = MatrixOf<float>;

// On the calling thread. `out` has its shape already, and any further columns of b are left out.
void multiply(Panel<double> a, Panel<double> b, Panel<double> out, Product form,
              Extremes<double> extremes = {});
void multiply(Panel<float> a, Panel<float> b, Panel<float> out, Product form);

}  // namespace ulpwise
