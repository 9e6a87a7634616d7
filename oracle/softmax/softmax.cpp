// y = exp(x - max) / sum exp(x - max), or its logarithm. A row that holds NaN or +inf, or only
// -inf, is NaN throughout.
#include "oracle/softmax/softmax.hpp"
#include "oracle/budget/sum.hpp"
#include "oracle/numbers/load.hpp"
#include "oracle/numbers/row_math.hpp"
#include "oracle/softmax/refined_row.hpp"
#include "oracle/softmax/rows.hpp"
#include "oracle/vectorised.hpp"

namespace ulpwise {
namespace {

// What all elements of a row share.
struct RowErrors {
  double max = 0, sum = 1;
  bool exact = false;  // With one finite entry, every step is exact.
  Budget denominator;  // Relative.
  std::uint64_t group = 0;
  double in_order = 0;  // What one thread's sum of the row does to it; relative, as above.
};

RowErrors row_errors(const std::vector<double>& x, const SoftmaxRows& rows) {
  const Arithmetic& arithmetic = rows.arithmetic;
  RowErrors row{.max = largest(x)};
  std::vector<double> terms;
  double sum = 0, distances = 0, rescaled = 0, running_max = -infinity;
  for (const double value : x) {
    if (value == -infinity) continue;
    // An online kernel rescales its sum at each new maximum, and may err alike each time.
    if (value > running_max) rescaled += sum;
    running_max = std::max(running_max, value);
    sum += terms.emplace_back(std::exp(value - row.max));
    if (terms.back() > 0) distances += terms.back() * (row.max - value);
  }
  row.exact = terms.size() <= 1;
  if (row.exact || !std::isfinite(sum)) return row;
  const double u = arithmetic.u();
  const double chains = static_cast<double>(terms.size()) / rows.longest_chain();
  double sigma = u * (std::sqrt(effective_steps(terms, u * sum, chains) / 3) + 2 + distances / sum);
  if (const double narrow = arithmetic.sum_roundoff; narrow > u)
    sigma +=
        narrow * std::sqrt(std::min(effective_steps(terms, narrow * sum), most_narrow_steps) / 3);
  row.denominator.add({.name = "denominator", .sigma = sigma, .lean = sigma})
      .add(at_most("rescaling", 3 * u * rescaled / sum));
  const double excess = error_in_order(terms, sum, sigma * sum, rows.longest_chain(), arithmetic);
  row.in_order = rows.log ? -std::log1p(excess / sum) : -excess / (sum + excess);
  row.sum = sum;
  row.group = std::bit_cast<std::uint32_t>(static_cast<float>(sum));
  return row;
}

Budget element_budget(double x, double y, const RowErrors& row, const SoftmaxRows& rows) {
  if (row.exact || x == -infinity || !std::isfinite(y)) return {};
  const Arithmetic& arithmetic = rows.arithmetic;
  const double distance = std::min(row.max - x, 1e300);
  const double sigma = arithmetic.u() * (distance + 2 + (rows.log ? -y - distance : 0));
  Budget budget = Budget(row.denominator).add({.name = "exponent", .sigma = sigma, .lean = sigma});
  if (arithmetic.score_roundoff > 0) {
    const double moved =
        arithmetic.score_roundoff * (std::abs(x) + 2 * std::abs(row.max) + distance);
    budget.add(at_most("rounded logits", rows.log ? moved : std::expm1(std::min(moved, 700.))));
  }
  if (rows.log) return budget;
  budget = budget.scaled(y);
  if (const auto& stored = arithmetic.exponentials) {
    budget.add(at_most("rounded exponentials",
                       std::max(stored->unit_roundoff * y, stored->min_positive / 2 / row.sum)));
  }
  // Hardware exp2 may flush, and so may the product with the reciprocal.
  const Format& compute = arithmetic.compute;
  if (y < 2 * compute.min_normal) budget.add(at_most("underflow", y + 2 * compute.min_positive));
  return budget;
}

// The difference x - max is rounded once, which moves a term by at most 700 roundoffs.
ULPWISE_VECTORISED void finish_row(std::span<const double> x, double max, double sum,
                                   const SoftmaxRows& rows, RowEstimates out) {
  const Arithmetic& arithmetic = rows.arithmetic;
  const bool log = rows.log;
  const std::int64_t n = std::ssize(x);
  double finite = 0;
#pragma omp simd reduction(+ : finite)
  for (std::int64_t j = 0; j < n; ++j) finite += x[j] > -infinity ? 1.0 : 0.0;
  const double relative = (static_cast<double>(n) - 2 * lowest_exponent + 32) * fp64_roundoff;
  const double stored =
      arithmetic.exponentials && !log ? arithmetic.exponentials->unit_roundoff : 0;
  const double drift = stored + std::min(2 * arithmetic.score_roundoff * std::abs(max), 1.0);
  const double floor =
      finite > 1
          ? 4 * arithmetic.u() * (2 + std::sqrt(std::min(finite, rows.longest_chain()) / 3)) +
                0.66 * drift
          : 0;
  const double inverse = 1 / sum, log_sum = std::log(sum);
  const double inexact = finite > 1 ? 1 : 0;
  // One loop for each kind: with a test inside, GCC leaves it scalar.
  const auto fill = [&](auto value_of, auto radius_of, auto floor_of) {
#pragma omp simd
    for (std::int64_t j = 0; j < n; ++j) {
      const double y = value_of(j), radius = radius_of(y) * inexact;
      out.radius[j] = x[j] > -infinity ? radius : 0;
      out.floor[j] = floor_of(y);
      out.value[j] = y;
    }
  };
  if (log) {
    fill([&](std::int64_t j) { return (x[j] - max) - log_sum; },
         [&](double y) { return relative - 12 * fp64_roundoff * y; },
         [&](double) { return floor; });
  } else {
    fill([&](std::int64_t j) { return out.value[j] * inverse; },
         [&](double y) { return relative * y + lost_exponential; },
         [&](double y) { return floor * y; });
  }
}

class SoftmaxBlock {
 public:
  SoftmaxBlock(const SoftmaxRows& rows, const Tensor& x, const std::vector<Line>& lines)
      : rows_(rows), lines_(lines), errors_(lines.size()) {
    x_.resize(std::ssize(lines), rows.length());
    plain_.resize(std::ssize(lines), rows.length());
    for (std::int64_t i = 0; i < std::ssize(lines); ++i) {
      load(x, lines[i].first, lines[i].step, x_.row(i));
      const double max = largest(x_.row(i));
      estimate_row(x_.row(i), max, plain_.row(i));
      if (rows.is_hidden(max) &&
          std::ranges::none_of(x_.row(i), [](double x) { return std::isnan(x); }))
        lines_[i].hidden = Hidden::still_judged;
    }
    if (rows.blends()) blend();
  }

  const std::vector<Line>& lines() const { return lines_; }
  const Estimates& estimates() const { return rows_.blends() ? blended_ : plain_; }

  std::vector<Refined> refined(std::int64_t i) const {
    return rows_.blends() ? std::vector<Refined>() : refined_softmax(x_.row(i), rows_.log);
  }

  Expectation expect(std::int64_t i, std::int64_t j) {
    const Bounded exact{estimates().value(i, j), estimates().radius(i, j)};
    const bool is_positive = !rows_.log && !rows_.blends() && x_(i, j) > -infinity;
    if (!rows_.evaluation.budgets) return {.exact = exact, .sign = is_positive ? 1 : 0};
    std::optional<RowErrors>& row = errors_[i];
    if (!row) row = row_errors({x_.row(i).begin(), x_.row(i).end()}, rows_);
    const double y = plain_.value(i, j);
    const double in_order = rows_.log ? row->in_order : row->in_order * y;
    return {.exact = exact,
            .budget = rows_.blend(element_budget(x_(i, j), y, *row, rows_), y, lines_[i].index(j)),
            .group = row->group,
            .known_error = std::isfinite(y) ? in_order * rows_.alpha() : 0};
  }

 private:
  void estimate_row(std::span<const double> x, double max, RowEstimates out) const {
    std::copy(x.begin(), x.end(), out.value.begin());
    const double sum = exponentiate(out.value, max);
    finish_row(x, max, sum, rows_, out);
    if (std::isnan(sum)) std::fill(out.radius.begin(), out.radius.end(), 0);
  }

  void blend() {
    blended_ = {Matrix(x_.rows(), x_.columns(), 0), Matrix(x_.rows(), x_.columns(), 0),
                plain_.floor.mapped([&](double floor) { return floor * std::abs(rows_.alpha()); })};
    for (std::int64_t i = 0; i < x_.rows(); ++i) {
      for (std::int64_t j = 0; j < x_.columns(); ++j) {
        const Bounded y =
            rows_.blend(Bounded{plain_.value(i, j), plain_.radius(i, j)}, lines_[i].index(j));
        blended_.value(i, j) = y.value;
        blended_.radius(i, j) = y.radius;
      }
    }
  }

  const SoftmaxRows& rows_;
  std::vector<Line> lines_;
  Matrix x_;
  Estimates plain_, blended_;
  std::vector<std::optional<RowErrors>> errors_;
};

class Softmax final : public Operation {
 public:
  Softmax(const Problem& problem, const Evaluation& evaluation)
      : rows_(problem, evaluation), x_(row_major(problem.tensor("x"))) {}

  std::int64_t block_count() const override { return rows_.block_count(); }

  std::vector<Patch> evaluate(std::int64_t block) const override {
    const auto made = std::make_shared<SoftmaxBlock>(rows_, x_, rows_.lines_of(block));
    return {{.output = "y",
             .lines = made->lines(),
             .expect = [=](std::int64_t i, std::int64_t j) { return made->expect(i, j); },
             .estimate = [=]() -> const Estimates& { return made->estimates(); },
             .refine = [=](std::int64_t i) { return made->refined(i); },
             .floors_track_budgets = true,
             .logarithm = rows_.log && !rows_.blends()}};
  }

 private:
  SoftmaxRows rows_;
  Tensor x_;
};

}  // namespace

std::unique_ptr<Operation> make_softmax(const Problem& problem, const Evaluation& evaluation) {
  return std::make_unique<Softmax>(problem, evaluation);
}

}  // namespace ulpwise
