#include "oracle/softmax/rows.hpp"

#include "oracle/numbers/interval.hpp"
#include "oracle/numbers/load.hpp"
#include "oracle/problem/shape.hpp"
#include "oracle/problem/text.hpp"

namespace ulpwise {

SoftmaxRows::SoftmaxRows(const Problem& problem, std::string_view input, std::string_view output,
                         const Evaluation& evaluation)
    : arithmetic(scalar_arithmetic(evaluation.contract, problem.tensor(input).type(),
                                   problem.tensor(output).type())),
      evaluation(evaluation),
      log(problem.flag("log")),
      type_(problem.tensor(input).type()),
      alpha_(finite_number(problem, "alpha")),
      beta_(finite_number(problem, "beta")) {
  const Shape& shape = problem.tensor(input).shape();
  const std::string same = fmt::format("as {}", input);
  require_shape(problem, output, shape, same);
  if (beta_ != 0) {
    require_shape(problem, "prior", shape, same);
    prior_ = problem.tensor("prior");
  }
  const std::int64_t rank = std::ssize(shape), axis = problem.integer("axis");
  if (axis < -rank || axis >= rank) {
    refuse("axis={} is outside tensor '{}', of shape {}", axis, input, shape_text(shape));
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

// A CPU's vectors have 8 lanes, and a GPU's waves more. Along any axis but the last, libraries put
// their lanes across the rows instead.
double SoftmaxRows::longest_chain() const {
  constexpr double fewest_lanes = 8, short_row = 1024;
  const auto length = static_cast<double>(length_);
  return arithmetic.sequential_sum || step_ > 1 ? length
                                                : std::max(short_row, length / fewest_lanes);
}

double SoftmaxRows::error_in_order(std::span<const double> terms, double sum, double sigma) const {
  if (static_cast<double>(terms.size()) <= longest_chain() || arithmetic.compute.bits() != 32)
    return 0;
  float chain = 0;
  for (const double term : terms) chain += static_cast<float>(term);
  return std::isfinite(chain) && std::abs(chain - sum) > sigma ? chain - sum : 0;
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
  const Working working = evaluation.working;
  result = working(result * Bounded{alpha_});
  return prior_ ? working(result + working(Bounded{prior_->at(index)} * Bounded{beta_})) : result;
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

Precise SoftmaxRows::blend(const Precise& result, std::int64_t index) const {
  const Precise scaled = result * result.head.constant(alpha_);
  return prior_ ? scaled + Precise(result.head.constant(prior_->at(index)) * beta_) : scaled;
}

}  // namespace ulpwise
