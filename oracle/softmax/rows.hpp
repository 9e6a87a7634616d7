// The rows that a softmax normalises, and the final blend alpha * result + beta * prior.
#pragma once

#include <optional>

#include "oracle/budget/arithmetic.hpp"
#include "oracle/operation.hpp"

namespace ulpwise {

class SoftmaxRows {
 public:
  // Throws BadInput.
  SoftmaxRows(const Problem& problem, const Evaluation& evaluation);

  std::int64_t length() const { return length_; }
  // The most entries that one thread may add in turn.
  double longest_chain() const;
  // Whether a row with this largest entry is all mask.
  bool is_hidden(double max) const;
  std::int64_t block_count() const;
  // Those of the block that are not skipped.
  std::vector<Line> lines_of(std::int64_t block) const;
  Line line_through(std::int64_t index) const;
  // Of a row-major tensor.
  std::vector<double> values(const Tensor& tensor, const Line& line) const;

  bool blends() const { return alpha_ != 1 || prior_; }
  double alpha() const { return alpha_; }
  Bounded blend(Bounded result, std::int64_t index) const;
  Budget blend(const Budget& budget, double result, std::int64_t index) const;

  const Arithmetic arithmetic;
  const Evaluation evaluation;
  const bool log;

 private:
  std::int64_t rows_ = 1, length_ = 1, step_ = 1, rows_per_block_ = 1;
  Type type_;
  double alpha_, beta_;
  std::optional<Tensor> prior_;
};

}  // namespace ulpwise
