// One tile of some outputs, which computes only what the judge asks for: a screen of all its rows,
// and full budgets for a few at a time.
#pragma once

#include <deque>

#include "oracle/formula/result_groups.hpp"
#include "oracle/formula/tile_budgets.hpp"

namespace ulpwise::engine {

class JudgedTile {
 public:
  // The functions below count among `rows`, which are those of the box that are judged.
  JudgedTile(const Program& program, const Evaluator& evaluator, const ResultGroup& group,
             const Box& box, std::vector<std::int64_t> rows, Numbers numbers);

  // These are as in Patch, for one of the group's results.
  const Estimates& estimates(std::size_t result);
  void raise_floors(std::size_t result, std::span<const Cell> cells);
  void prepare(std::span<const std::int64_t> rows);
  void shed();
  Expectation expect(std::size_t result, std::int64_t row, std::int64_t column);
  // `tile` is this one's number among the plan's.
  std::vector<Branches> branches(std::size_t result, std::int64_t tile,
                                 std::span<const std::int64_t> rows);

  // A step's value for each row. It is cheapest from the screen, if there will be one.
  std::vector<double> by_row(int step, bool from_screen);

 private:
  // Some rows, with their full budgets.
  struct Batch {
    std::vector<std::int64_t> picks;
    Box box;
    std::vector<Evaluated> made;
    std::vector<TileBudgets> budgets;
    std::map<std::size_t, Array> doubts;  // By result, once in_doubt() has seen it.
  };
  struct Place {
    Batch* batch = nullptr;
    std::int64_t row = 0;
    bool is_wanted = true;
  };

  Box box_of(std::span<const std::int64_t> rows, std::vector<std::int64_t>& picks) const;
  std::vector<std::int64_t> rows_to_go_with(std::int64_t row) const;
  Batch& new_batch(std::int64_t row);
  void compute(Batch& batch) const;
  Batch& batch_of(std::int64_t row);
  // Those of `rows` that a choice in doubt may move, by their batches.
  std::map<const Batch*, std::vector<std::int64_t>> in_doubt(std::size_t result,
                                                             std::span<const std::int64_t> rows);
  std::vector<std::int64_t> columns_in_doubt(std::size_t result, const Batch& batch) const;
  Expect under(std::size_t result, std::span<const std::int64_t> moved, std::int64_t outcome,
               std::span<const std::int64_t> rows) const;
  Box box_of_rows();
  ScreenedTile& screen();
  void pick_rows(const Result& result, const Box& box, const Array& array,
                 const Matrix& picked) const;
  std::int64_t screened_row(std::int64_t row) const {
    return screened_picks_.empty() ? rows_[row] : row;
  }
  // In a box's own rows and columns of the result, which are not ours if it has no columns.
  Cell in_result(std::size_t result, const Box& box, Cell cell) const;
  std::int64_t columns(std::size_t result) const;

  const Program& program_;
  const Evaluator& evaluator_;
  const ResultGroup& group_;
  Box box_;
  std::vector<std::int64_t> rows_;
  Numbers numbers_;
  AxisSet row_axes_;
  int picked_axis_ = -1;  // Rows that differ along it alone can be computed apart from the rest.
  std::int64_t most_rows_ = 1;
  std::vector<Place> places_;
  std::deque<Batch> batches_;
  std::vector<std::int64_t> screened_picks_;
  std::optional<ScreenedTile> screen_;
  bool is_shed_ = false;  // The estimates then have all their floors.
  std::vector<std::optional<Estimates>> estimates_;
};

}  // namespace ulpwise::engine
