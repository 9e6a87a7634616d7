// Where an output's errors lie and how large they are, for reports.
#pragma once

#include "oracle/findings.hpp"

namespace ulpwise {

class ErrorPicture {
 public:
  explicit ErrorPicture(const Shape& shape);

  void add_to_map(std::int64_t index, double budget_used);
  // For a part of one row.
  void add_to_map(std::int64_t first, std::span<const double> budgets_used);
  void add_to_histogram(double ulps);
  void merge(const ErrorPicture& other);
  void draw(OutputFindings& output) const;

 private:
  std::size_t cells() const;
  // Those for the row of the output that holds this element.
  std::span<float> cells_along(std::int64_t index);

  ErrorMap map_;  // Its cells are made at the first error.
  std::vector<std::int64_t> histogram_ = std::vector<std::int64_t>(ulp_bins);
};

}  // namespace ulpwise
