// dx = y (dy - S) with S = sum y dy; in the log form, dx = dy - exp(y) S with S = sum dy.
#include "oracle/budget/sum.hpp"
#include "oracle/numbers/interval.hpp"
#include "oracle/numbers/load.hpp"
#include "oracle/problem/shape.hpp"
#include "oracle/softmax/rows.hpp"
#include "oracle/softmax/softmax.hpp"

namespace ulpwise {
namespace {

class BackwardRow {
 public:
  BackwardRow(const SoftmaxRows& rows, const Line& line, const Tensor& y, const Tensor& dy)
      : rows_(rows), line_(line), y_(rows.values(y, line)), dy_(rows.values(dy, line)) {
    std::vector<double> terms(y_.size());
    double magnitude = 0;
    for (std::size_t j = 0; j < terms.size(); ++j) {
      const Bounded term = Bounded{dy_[j]} * Bounded{rows.log ? 1 : y_[j]};
      sum_ = rows.evaluation.working(sum_ + term);
      terms[j] = term.value;
      magnitude += std::abs(term.value);
    }
    Arithmetic arithmetic = rows.arithmetic.in_compute_type();
    arithmetic.accumulator.unit_roundoff = arithmetic.sum_roundoff;
    const auto count = static_cast<double>(terms.size());
    const double chain = std::min(count, rows.longest_chain());
    // A kernel may round each product before it adds it, which counts as a second step.
    Sum sum = Sum::unordered(2 * chain, sum_.value, magnitude);
    sum.effective_steps =
        effective_steps(terms, arithmetic.sum_roundoff * sum.bound, count / rows.longest_chain());
    if (arithmetic.sum_roundoff > arithmetic.u()) {
      sum.steps = std::min(sum.steps, most_narrow_steps);
      sum.effective_steps = std::min(sum.effective_steps, most_narrow_steps);
    }
    add_accumulation(of_sum_, sum, arithmetic);
    in_order_ = rows.error_in_order(terms, sum_.value, of_sum_.sigma());
  }

  Expectation expect(std::int64_t j) const {
    const Working working = rows_.evaluation.working;
    const double y = y_[j];
    Bounded weight{rows_.log ? std::exp(y) : y};
    if (rows_.log && std::isfinite(y) && y != 0) weight = working(with_roundings(weight.value, 8));
    const Bounded minus_sum{-sum_.value, sum_.radius};
    const Bounded dx = working(rows_.log ? Bounded{dy_[j]} + working(weight * minus_sum)
                                         : weight * working(Bounded{dy_[j]} + minus_sum));
    Budget budget;
    if (std::isfinite(dx.value)) {
      const Arithmetic& arithmetic = rows_.arithmetic;
      const double direct = std::abs(rows_.log ? dy_[j] : y * dy_[j]);
      const double shared = std::abs(weight.value * sum_.value);
      const double of_exp = rows_.log && std::isfinite(y) ? 2 * std::min(std::abs(y), 1e3) + 4 : 0;
      const double tiny = (rows_.log ? std::abs(sum_.value) : 0) * arithmetic.compute.min_normal;
      budget = of_sum_.scaled(weight.value);
      if (direct + shared > 0) {
        budget.add(at_most("difference", arithmetic.u() * (2 * direct + (2 + of_exp) * shared) +
                                             tiny + arithmetic.compute.min_positive));
      }
    }
    const std::int64_t index = line_.index(j);
    return {.exact = rows_.blend(dx, index),
            .budget = rows_.blend(budget, dx.value, index),
            .group = std::bit_cast<std::uint64_t>(sum_.value),
            .known_error = std::isfinite(dx.value) ? -weight.value * in_order_ * rows_.alpha() : 0};
  }

 private:
  const SoftmaxRows& rows_;
  Line line_;
  std::vector<double> y_, dy_;
  Bounded sum_;
  Budget of_sum_;
  double in_order_ = 0;
};

class SoftmaxBackward final : public Operation {
 public:
  SoftmaxBackward(const Problem& problem, const Evaluation& evaluation)
      : rows_(problem, "y", "dx", evaluation),
        y_(row_major(problem.tensor("y"))),
        dy_(row_major(problem.tensor("dy"))) {
    require_shape(problem, "dy", y_.shape(), "as y");
  }

  std::int64_t block_count() const override { return rows_.block_count(); }

  std::vector<Patch> evaluate(std::int64_t block) const override {
    const std::vector<Line> lines = rows_.lines_of(block);
    const auto made = std::make_shared<std::vector<BackwardRow>>();
    for (const Line& line : lines) made->emplace_back(rows_, line, y_, dy_);
    return {{"dx", lines, [=](std::int64_t i, std::int64_t j) { return (*made)[i].expect(j); }}};
  }

  PreciseOracle precise(int bits) const override {
    return [this, first = std::int64_t{-1}, sum = Interval(0, bits)](std::string_view,
                                                                     std::int64_t index) mutable {
      if (const Line line = rows_.line_through(index); line.first != first) {
        first = line.first;
        const auto weights =
            rows_.log ? std::vector<double>(line.count, 1) : rows_.values(y_, line);
        sum = dot(weights, rows_.values(dy_, line), sum.bits());
      }
      const Interval y = sum.constant(y_.at(index)), dy = sum.constant(dy_.at(index));
      return rows_.blend(rows_.log ? Precise(dy, -(exp(y) * sum)) : Precise(y * (dy - sum)), index);
    };
  }

 private:
  SoftmaxRows rows_;
  Tensor y_, dy_;
};

}  // namespace

std::unique_ptr<Operation> make_softmax_backward(const Problem& problem,
                                                 const Evaluation& evaluation) {
  return std::make_unique<SoftmaxBackward>(problem, evaluation);
}

}  // namespace ulpwise
