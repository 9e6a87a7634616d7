// Cuts attention into blocks: runs of rows of one head of one sequence.
#include "oracle/sdpa/sdpa.hpp"
#include "oracle/formula/operation.hpp"
#include "oracle/numbers/row_math.hpp"
#include "oracle/problem/shape.hpp"
#include "oracle/sdpa/estimate.hpp"
#include "oracle/sdpa/quantised_cache.hpp"
#include "oracle/sdpa/refined_rows.hpp"
#include "oracle/sdpa/repeated_keys.hpp"

namespace ulpwise {
namespace {

constexpr std::int64_t most_rows = 256;

// Computes only what the judge asks for.
class AttentionBlock {
 public:
  AttentionBlock(const AttentionArguments& arguments, const AttentionArithmetic& arithmetic,
                 const Evaluation& evaluation, std::vector<Query> queries)
      : arguments_(arguments),
        arithmetic_(arithmetic),
        evaluation_(evaluation),
        queries_(std::move(queries)),
        rows_(queries_.size()),
        repeated_(arguments) {}

  const Estimates& estimates(bool of_lse) {
    if (!estimates_) estimates_ = estimate_rows(arguments_, queries_, arithmetic_, evaluation_);
    return of_lse ? estimates_->lse : estimates_->o;
  }

  bool raise_floors(std::int64_t row) {
    const Estimates& o = estimates(false);
    return largest(o.radius.row(row)) < infinity &&
           repeated_.raise_floors(queries_[row], arithmetic_.of_values, o.floor.row(row));
  }

  std::vector<Refined> refined(bool of_lse, std::int64_t row) {
    estimates(of_lse);
    if (refined_.empty()) refined_ = refine_rows(arguments_, queries_, *estimates_);
    return of_lse ? refined_[row].lse : refined_[row].o;
  }

  Expectation expect(bool of_lse, std::int64_t row, std::int64_t column) {
    std::optional<WeightedMean>& mean = rows_[row];
    if (!mean) {
      mean = attend(arguments_, queries_[row], arithmetic_, evaluation_.budgets,
                    estimates_ ? estimates_->far_keys[row] : FarKeys());
    }
    return of_lse ? mean->lse : mean->o[column];
  }

 private:
  const AttentionArguments& arguments_;
  const AttentionArithmetic& arithmetic_;
  const Evaluation& evaluation_;
  std::vector<Query> queries_;
  std::vector<std::optional<WeightedMean>> rows_;
  std::optional<AttentionEstimates> estimates_;
  std::vector<RefinedRow> refined_;
  RepeatedKeys repeated_;
};

class Attention final : public Operation {
 public:
  Attention(const Problem& problem, const Evaluation& evaluation)
      : arguments_(problem),
        evaluation_(evaluation),
        arithmetic_{matrix_arithmetic(evaluation.contract, arguments_.q_type, arguments_.k_type,
                                      problem.tensor("o").type())
                        .in_compute_type(),
                    matrix_arithmetic(evaluation.contract, arguments_.q_type, arguments_.v_type,
                                      problem.tensor("o").type())},
        has_lse_(problem.has("lse")) {
    require_shape(problem, "o", arguments_.o_shape, "as q, with Dv for D");
    if (has_lse_)
      require_shape(problem, "lse", arguments_.lse_shape, "B,Hq,Sq, or Hq,T when packed");
    if (!has_lse_ && arguments_.value_size == 0) return;
    block_rows_ = rows_per_block(element_count(arguments_.lse_shape), most_rows, evaluation);
    for (const auto& sequence : arguments_.sequences) {
      first_blocks_.push_back(first_blocks_.back() +
                              arguments_.heads * ceil_div(sequence.queries.count, block_rows_));
    }
  }

  std::int64_t block_count() const override { return first_blocks_.back(); }

  std::vector<Patch> evaluate(std::int64_t block) const override {
    const std::int64_t batch = std::upper_bound(first_blocks_.begin(), first_blocks_.end(), block) -
                               first_blocks_.begin() - 1;
    const std::int64_t count = arguments_.sequences[batch].queries.count;
    const std::int64_t runs = ceil_div(count, block_rows_);
    block -= first_blocks_[batch];
    // Under a causal mask the last rows cost most, so they go first.
    const Range rows = Range::piece(runs - 1 - block % runs, block_rows_, count);

    std::vector<Query> queries;
    Patch o{"o"}, lse{.output = "lse", .logarithm = true};
    for (Query query{batch, block / runs, rows.first}; query.row < rows.end(); ++query.row) {
      Line line =
          evaluation_.line(arguments_.o_index(query), 1, arguments_.value_size,
                           is_tile_edge(query.row, count) || arguments_.is_mask_edge(query));
      if (line.care == Care::skip) continue;
      if (const auto bias = arguments_.hiding_bias(query))
        line.hidden = *bias == -infinity ? Hidden::still_judged : Hidden::unjudged;
      queries.push_back(query);
      o.lines.push_back(line);
      lse.lines.push_back({arguments_.lse_index(query), 1, 1, line.care, line.key, line.hidden});
    }
    if (queries.empty()) return {};
    const auto made =
        std::make_shared<AttentionBlock>(arguments_, arithmetic_, evaluation_, std::move(queries));
    for (Patch* patch : {&o, &lse}) {
      const bool of_lse = patch == &lse;
      patch->expect = [=](std::int64_t row, std::int64_t column) {
        return made->expect(of_lse, row, column);
      };
      patch->estimate = [=]() -> const Estimates& { return made->estimates(of_lse); };
      patch->refine = [=](std::int64_t row) { return made->refined(of_lse, row); };
      patch->floors_track_budgets = true;
    }
    o.raise_floors = [=](std::int64_t row) { return made->raise_floors(row); };
    return has_lse_ ? std::vector{o, lse} : std::vector{o};
  }

 private:
  AttentionArguments arguments_;
  Evaluation evaluation_;
  AttentionArithmetic arithmetic_;
  bool has_lse_;
  std::int64_t block_rows_ = 1;
  std::vector<std::int64_t> first_blocks_{0};  // Of each sequence, and then their count.
};

}  // namespace

std::unique_ptr<Operation> make_sdpa(const Problem& problem, const Evaluation& evaluation) {
  if (has_quantised_cache(problem) || problem.has("keep"))
    return make_formula_operation(sdpa_formula(problem), evaluation);
  return std::make_unique<Attention>(problem, evaluation);
}

}  // namespace ulpwise
