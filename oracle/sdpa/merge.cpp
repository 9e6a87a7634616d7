// The merge of partial results: a mean of the parts' outputs, with their LSEs as the scores.
#include <numbers>

#include "oracle/numbers/load.hpp"
#include "oracle/problem/shape.hpp"
#include "oracle/problem/text.hpp"
#include "oracle/sdpa/arguments.hpp"
#include "oracle/sdpa/sdpa.hpp"
#include "oracle/sdpa/weighted_mean.hpp"

namespace ulpwise {
namespace {

class Merge final : public Operation {
 public:
  Merge(const Problem& problem, const Evaluation& evaluation)
      : values_(row_major(problem.tensor("o_parts"))),
        scores_(row_major(problem.tensor("lse_parts"))),
        form_(problem),
        evaluation_(evaluation),
        arithmetic_(
            scalar_arithmetic(evaluation.contract, values_.type(), problem.tensor("o").type())),
        has_lse_(problem.has("lse")) {
    const Shape o_shape = output_shape(problem, "o");
    const Shape rows(o_shape.begin(), o_shape.end() - 1);
    require_shape(problem, "lse_parts", {values_.shape().begin(), values_.shape().end() - 1},
                  "P,...");
    require_shape(problem, "o", o_shape, "...,Dv");
    if (has_lse_) require_shape(problem, "lse", rows, "as o, without Dv");
    parts_ = values_.shape().front();
    width_ = o_shape.back();
    rows_ = width_ > 0 || has_lse_ ? element_count(rows) : 0;
    require_within_limit(parts_, "the number of parts");
    block_rows_ = rows_per_block(rows_, 64, evaluation);
  }

  std::int64_t block_count() const override { return ceil_div(rows_, block_rows_); }

  std::vector<Patch> evaluate(std::int64_t block) const override {
    const auto means = std::make_shared<std::vector<WeightedMean>>();
    Patch o{"o", {}, [=](std::int64_t i, std::int64_t j) { return (*means)[i].o[j]; }};
    Patch lse{"lse", {}, [=](std::int64_t i, std::int64_t) { return (*means)[i].lse; }};
    lse.logarithm = true;
    const Range rows = Range::piece(block, block_rows_, rows_);
    for (std::int64_t row = rows.first; row < rows.end(); ++row) {
      Line line = evaluation_.line(row * width_, 1, width_, is_tile_edge(row, rows_));
      if (line.care == Care::skip) continue;
      if (is_hidden(row)) line.hidden = Hidden::still_judged;
      o.lines.push_back(line);
      lse.lines.push_back({row, 1, 1, line.care, line.key, line.hidden});
      means->push_back(mean_of(row));
    }
    return has_lse_ ? std::vector{o, lse} : std::vector{o};
  }

 private:
  // A library that writes +inf for an empty row does so for an empty part too.
  double score_of(std::int64_t part, std::int64_t row) const {
    const double score = scores_.at(part * rows_ + row);
    return score == infinity && form_.when_empty == infinity ? -infinity : score;
  }

  bool is_hidden(std::int64_t row) const {
    for (std::int64_t part = 0; part < parts_; ++part) {
      if (!is_lowest(score_of(part, row), scores_.type())) return false;
    }
    return true;
  }

  WeightedMean mean_of(std::int64_t row) const {
    MeanInputs inputs{.steps = parts_,
                      .width = width_,
                      .value_type = values_.type(),
                      .load_value = [&](std::int64_t part, std::span<double> out) {
                        load(values_, (part * rows_ + row) * width_, 1, out);
                      }};
    const Bounded to_natural = form_.base_two ? with_roundings(std::numbers::ln2, 1) : Bounded{1};
    for (std::int64_t part = 0; part < parts_; ++part) {
      const double score = score_of(part, row);
      if (score != -infinity) inputs.scores.push_back({part, Bounded{score} * to_natural});
    }
    WeightedMean mean = weighted_mean(std::move(inputs), arithmetic_, evaluation_.budgets);
    mean.lse = written_as(form_, mean.lse, arithmetic_);
    return mean;
  }

  Tensor values_, scores_;
  LseForm form_;
  Evaluation evaluation_;
  Arithmetic arithmetic_;
  bool has_lse_;
  std::int64_t parts_ = 0, rows_ = 0, width_ = 0, block_rows_ = 1;
};

}  // namespace

std::unique_ptr<Operation> make_sdpa_merge(const Problem& problem, const Evaluation& evaluation) {
  return std::make_unique<Merge>(problem, evaluation);
}

}  // namespace ulpwise
