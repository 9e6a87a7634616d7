// Cuts a GEMM into blocks: tiles of d and e, then runs of the bias gradient, then amax.
#include "oracle/gemm/gemm.hpp"
#include "oracle/gemm/quantised_tile.hpp"
#include "oracle/gemm/reductions.hpp"
#include "oracle/problem/shape.hpp"

namespace ulpwise {
namespace {

constexpr std::int64_t largest_tile = 272;
constexpr std::int64_t bias_grad_run = 32;

// Equal pieces, so that no block is a sliver.
std::int64_t even_piece(std::int64_t total, std::int64_t most) {
  return total == 0 ? 1 : ceil_div(total, ceil_div(total, most));
}

Patch patch_of(std::string_view output, std::int64_t first, std::vector<Expectation> elements) {
  const Line line{.first = first, .count = std::ssize(elements)};
  return {output, {line}, [elements = std::move(elements)](std::int64_t, std::int64_t column) {
            return elements[column];
          }};
}

class Gemm final : public Operation {
 public:
  Gemm(const Problem& problem, const Evaluation& evaluation)
      : arguments_(problem),
        evaluation_(evaluation),
        arithmetic_(matrix_arithmetic(evaluation.contract, problem.tensor("a").type(),
                                      problem.tensor("b").type(), problem.tensor("d").type())),
        reductions_(arguments_, arithmetic_),
        writes_e_(problem.has("e") && !arguments_.e),
        saturates_(problem.flag("saturate")) {
    arguments_.require_outputs(problem);
    cut_into_tiles();
    const std::int64_t batches = arguments_.batches;
    if (problem.has("bias_grad")) runs_ = ceil_div(reductions_.bias_grad_length(), bias_grad_run);
    block_count_ = tiles_ + batches * runs_ + (problem.has("amax") ? 1 : 0);
  }

  std::int64_t block_count() const override { return block_count_; }

  std::vector<Patch> evaluate(std::int64_t block) const override {
    if (block < tiles_) return tile(block);
    block -= tiles_;
    if (block == arguments_.batches * runs_) return {patch_of("amax", 0, {reductions_.amax()})};
    const std::int64_t batch = block / runs_, length = reductions_.bias_grad_length();
    const Range entries = Range::piece(block % runs_, bias_grad_run, length);
    return {patch_of("bias_grad", batch * length + entries.first,
                     reductions_.bias_grad(batch, entries))};
  }

  bool saturates(std::string_view output) const override {
    if (arguments_.d_blocks && output.starts_with('d')) return true;
    return saturates_ && (output == "d" || output == "e");
  }

 private:
  // Some rows of one batch.
  struct Band {
    std::int64_t batch;
    Range rows;
  };

  void cut_into_tiles() {
    const bool by_rows = arguments_.grouping == Grouping::by_rows;
    const std::int64_t m = arguments_.m, n = arguments_.n;
    const std::int64_t batches = by_rows ? 1 : arguments_.batches;
    const auto cut_columns = [&](std::int64_t most) {
      const std::int64_t unit = arguments_.d_blocks ? arguments_.d_blocks->width : 1;
      width_ = unit * even_piece(ceil_div(n, unit), std::max<std::int64_t>(most / unit, 1));
      across_ = ceil_div(n, width_);
    };
    cut_columns(largest_tile);
    // Each block converts its columns of b anew, so few rows cost nearly as much as 32.
    const std::int64_t most_rows = std::max<std::int64_t>(
        rows_per_block(2 * m * across_ * batches, largest_tile, evaluation_), 32);
    height_ = even_piece(m, most_rows);
    down_ = ceil_div(m, height_);
    for (std::int64_t group = 0; by_rows && group < arguments_.batches; ++group) {
      const Range rows = arguments_.groups[group];
      const std::int64_t height = even_piece(rows.count, most_rows);
      for (std::int64_t first = rows.first; first < rows.end(); first += height)
        bands_of_groups_.push_back({group, Range{first, height}.within(rows)});
    }
    const std::int64_t bands = by_rows ? std::ssize(bands_of_groups_) : batches * down_;
    if (bands == 1) cut_columns(std::clamp<std::int64_t>(n / 16, 32, largest_tile));
    tiles_ = bands * across_;
  }

  std::vector<Patch> tile(std::int64_t block) const {
    const bool by_rows = arguments_.grouping == Grouping::by_rows;
    const std::int64_t band = block / across_;
    const auto [batch, span] =
        by_rows ? bands_of_groups_[band]
                : Band{band / down_, Range::piece(band % down_, height_, arguments_.m)};
    const Range all_rows = by_rows ? arguments_.groups[batch] : Range{0, arguments_.m};
    const Range columns = Range::piece(block % across_, width_, arguments_.n);
    ChosenRows rows;
    std::vector<Line> lines;
    for (std::int64_t row = span.first; row < span.end(); ++row) {
      const Line line =
          evaluation_.line(arguments_.index_of({batch, row, columns.first}), 1, columns.count,
                           is_tile_edge(row - all_rows.first, all_rows.count));
      if (line.care == Care::skip) continue;
      rows.all.push_back(row);
      if (line.care == Care::study && evaluation_.budgets) rows.studied.push_back(row);
      lines.push_back(line);
    }
    if (lines.empty()) return {};

    const auto made = std::make_shared<GemmTile>(arguments_, arithmetic_, batch, rows, columns);
    const auto patch = [&](std::string_view output, Stage stage) {
      return Patch{.output = output,
                   .lines = lines,
                   // Equal values come from equal operands, which round alike.
                   .expect =
                       [=, budgets = evaluation_.budgets](std::int64_t i, std::int64_t j) {
                         const Bounded exact = made->value(stage, i, j);
                         if (!budgets)
                           return Expectation{.exact = exact, .sign = made->sign(stage, i, j)};
                         return Expectation{exact, made->budget(stage, i, j),
                                            std::bit_cast<std::uint64_t>(std::abs(exact.value))};
                       },
                   .estimate = [=]() -> const Estimates& { return made->estimates(stage); },
                   .refine = [=](std::int64_t i) { return made->refined(stage, i); },
                   .close_budget = [=](std::int64_t i,
                                       std::int64_t j) { return made->budget(stage, i, j, true); },
                   .floors_track_budgets = true,
                   .budgets_are_cheap = true};
    };
    std::vector<Patch> patches =
        arguments_.d_blocks ? quantised(made, lines) : std::vector{patch("d", Stage::d)};
    if (writes_e_) patches.push_back(patch("e", Stage::e));
    return patches;
  }

  // A line of scales is chosen with its line of d.
  std::vector<Patch> quantised(std::shared_ptr<GemmTile> tile,
                               const std::vector<Line>& lines) const {
    const auto made =
        std::make_shared<QuantisedTile>(std::move(tile), *arguments_.d_blocks, arithmetic_);
    const std::int64_t width = arguments_.d_blocks->width, n = arguments_.n;
    std::vector<Line> of_scales = lines;
    for (Line& line : of_scales) {
      line.first = line.first / n * ceil_div(n, width) + line.first % n / width;
      line.count = ceil_div(line.count, width);
    }
    const auto patch = [&](std::string_view output, const std::vector<Line>& own, auto value,
                           auto budget, const Estimates* estimates) {
      return Patch{
          .output = output,
          .lines = own,
          .expect =
              [=, budgets = evaluation_.budgets](std::int64_t i, std::int64_t j) {
                const Bounded exact = std::invoke(value, made, i, j);
                return Expectation{exact,
                                   budgets ? std::invoke(budget, made, i, j, false) : Budget(),
                                   std::bit_cast<std::uint64_t>(std::abs(exact.value))};
              },
          .estimate = [=]() -> const Estimates& { return *estimates; },
          .close_budget = [=](std::int64_t i,
                              std::int64_t j) { return std::invoke(budget, made, i, j, true); }};
    };
    return {patch("d", lines, &QuantisedTile::value, &QuantisedTile::budget, &made->estimates()),
            patch("d_block_scale", of_scales, &QuantisedTile::scale, &QuantisedTile::scale_budget,
                  &made->scale_estimates())};
  }

  GemmArguments arguments_;
  Evaluation evaluation_;
  Arithmetic arithmetic_;
  GemmReductions reductions_;
  bool writes_e_, saturates_;
  std::int64_t height_ = 1, width_ = 1, down_ = 0, across_ = 0;
  std::vector<Band> bands_of_groups_;
  std::int64_t tiles_ = 0, runs_ = 0, block_count_ = 0;
};

}  // namespace

std::unique_ptr<Operation> make_gemm(const Problem& problem, const Evaluation& evaluation) {
  return std::make_unique<Gemm>(problem, evaluation);
}

}  // namespace ulpwise
