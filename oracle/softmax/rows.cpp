#include "oracle/softmax/rows.hpp"

#include "oracle/budget/sum.hpp"
#include "oracle/numbers/load.hpp"
#include "oracle/problem/shape.hpp"
#include "oracle/problem/text.hpp"

namespace ulpwise {

SoftmaxRows::SoftmaxRows(const Problem& problem, const Evaluation& evaluation)
    : arithmetic(scalar_arithmetic(evaluation.contract, problem.tensor("x").type(),
                                   problem.tensor("y").type())),
      evaluation(evaluation),
      log(problem.flag("log")),
      type_(problem.tensor("x").type()),
      alpha_(finite_number(problem, "alpha")),
      beta_(finite_number(problem, "beta")) {
  const Shape& shape = problem.tensor("x").shape();
  require_shape(problem, "y", shape, "as x");
  if (beta_ != 0) {
    require_shape(problem, "prior", shape, "as x");
    prior_ = problem.tensor("prior");
  }
  const std::int64_t rank = std::ssize(shape), axis = problem.integer("axis");
  if (axis < -rank || axis >= rank) {
    refuse("axis={} is outside tensor 'x', of shape {}", axis, shape_text(shape));
  }
  const std::int64_t first = (axis + rank) % rank;
  const std::int64_t last = problem.flag("flatten") ? rank - 1 : first;
  for (std::int64_t i = 0; i < rank; ++i) {
    (first <= i && i <= last ? length_ : rows_) *= shape[i];
    if (i > last) step_ *= shape[i];
  }
  require_within_limit(length_, "the length of a row");
  if (length_ == 0) rows_ = 0;
  constexpr std::int64_t elements_in_cache = 1 << 14;
  rows_per_block_ =
      rows_per_block(rows_, elements_in_cache / std::max<std::int64_t>(length_, 1), evaluation);
}

double SoftmaxRows::longest_chain() const {
  return ulpwise::longest_chain(length_, step_ == 1, arithmetic);
}

// Logits of the lowest number are like any others, unless they are rounded again.
bool SoftmaxRows::is_hidden(double max) const {
  return max == -infinity || (arithmetic.score_roundoff > 0 && is_lowest(max, type_));
}

std::int64_t SoftmaxRows::block_count() const { return ceil_div(rows_, rows_per_block_); }

std::vector<Line> SoftmaxRows::lines_of(std::int64_t block) const {
  std::vector<Line> lines;
  const Range rows = Range::piece(block, rows_per_block_, rows_);
  for (std::int64_t row = rows.first; row < rows.end(); ++row) {
    const Line line = evaluation.line(row / step_ * step_ * length_ + row % step_, step_, length_,
                                      is_tile_edge(row, rows_));
    if (line.care != Care::skip) lines.push_back(line);
  }
  return lines;
}

Line SoftmaxRows::line_through(std::int64_t index) const {
  return {index - index / step_ % length_ * step_, step_, length_};
}

std::vector<double> SoftmaxRows::values(const Tensor& tensor, const Line& line) const {
  std::vector<double> row(length_);
  load(tensor, line.first, line.step, row);
  return row;
}

Bounded SoftmaxRows::blend(Bounded result, std::int64_t index) const {
  result = result * Bounded{alpha_};
  return prior_ ? result + Bounded{prior_->at(index)} * Bounded{beta_} : result;
}

// Each side is rounded three times: its factor, the product and the sum.
Budget SoftmaxRows::blend(const Budget& budget, double result, std::int64_t index) const {
  if (!blends()) return budget;
  const double sides =
      std::abs(alpha_ * result) + (prior_ ? std::abs(beta_ * prior_->at(index)) : 0);
  if (!std::isfinite(sides) || sides == 0) return budget.scaled(alpha_);
  return budget.scaled(alpha_).add(
      at_most("blend", 3 * arithmetic.u() * sides + 2 * arithmetic.compute.min_positive));
}

}  // namespace ulpwise
