#include "oracle/judge/error_picture.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

#include "oracle/numbers/matrix.hpp"
#include "oracle/numbers/row_math.hpp"
#include "oracle/problem/shape.hpp"

namespace ulpwise {

ErrorPicture::ErrorPicture(const Shape& shape) {
  const auto cell = [](std::int64_t count) {
    return static_cast<std::int64_t>(
        std::bit_ceil<std::uint64_t>(ceil_div(count, ErrorMap::max_cells)));
  };
  map_.rows = shape.size() < 2 ? 1 : shape.end()[-2];
  map_.columns = shape.empty() ? 1 : shape.back();
  map_.cell_rows = cell(map_.rows);
  map_.cell_columns = cell(map_.columns);
}

std::size_t ErrorPicture::cells() const {
  return ceil_div(map_.rows, map_.cell_rows) * ceil_div(map_.columns, map_.cell_columns);
}

std::span<float> ErrorPicture::cells_along(std::int64_t index) {
  if (map_.worst.empty()) map_.worst.resize(cells());
  const std::int64_t row = index / map_.columns % map_.rows / map_.cell_rows;
  const std::int64_t across = ceil_div(map_.columns, map_.cell_columns);
  return std::span(map_.worst).subspan(row * across, across);
}

void ErrorPicture::add_to_map(std::int64_t index, double budget_used) {
  float& cell = cells_along(index)[index % map_.columns / map_.cell_columns];
  cell = std::max(cell, static_cast<float>(budget_used));
}

void ErrorPicture::add_to_map(std::int64_t first, std::span<const double> budgets_used) {
  const std::span<float> cells = cells_along(first);
  const Range columns{first % map_.columns, std::ssize(budgets_used)};
  const std::int64_t width = map_.cell_columns;
  for (std::int64_t cell = columns.first / width; cell * width < columns.end(); ++cell) {
    const Range part = Range{cell * width, width}.within(columns);
    const double most = largest(budgets_used.subspan(part.first - columns.first, part.count));
    cells[cell] = std::max(cells[cell], static_cast<float>(most));
  }
}

void ErrorPicture::add_to_histogram(double ulps) {
  std::size_t bin = 0;
  for (double most = 0.5; !(ulps <= most) && bin + 1 < ulp_bins; most *= 2) ++bin;
  ++histogram_[bin];
}

void ErrorPicture::merge(const ErrorPicture& other) {
  if (map_.worst.empty()) map_.worst.resize(other.map_.worst.size());
  for (std::size_t i = 0; i < other.map_.worst.size(); ++i) {
    map_.worst[i] = std::max(map_.worst[i], other.map_.worst[i]);
  }
  for (std::size_t i = 0; i < ulp_bins; ++i) histogram_[i] += other.histogram_[i];
}

void ErrorPicture::draw(OutputFindings& output) const {
  output.map = map_;
  output.map.worst.resize(cells());
  output.ulp_histogram = histogram_;
}

}  // namespace ulpwise
