// What an operation gives the judge: for each output element, its exact value and its budget.
// The work comes in blocks whose bounds depend on the problem alone, so results are the same bits
// at any thread count, and nothing of the size of all the scores is ever held.
#pragma once

#include <ulpwise/contract.hpp>
#include <ulpwise/problem.hpp>

#include <functional>
#include <memory>

#include "oracle/budget/budget.hpp"
#include "oracle/numbers/double_double.hpp"
#include "oracle/numbers/matrix.hpp"

namespace ulpwise {

enum class Care {
  skip,
  screen,  // Every element takes the element test.
  study,   // They also enter the aggregate and gain tests.
};

// Whether a mask hides all that a line is made of. Such a line is reported, and blocks no pass.
enum class Hidden {
  no,
  still_judged,
  unjudged,  // Kernels differ on it, as under a bias of the lowest number: any finite value passes.
};

// Whether a bias or a logit of that type is meant as a mask. Some models halve the lowest number.
inline bool is_lowest(double value, Type type) { return value <= -format_of(type).max_finite / 2; }

// Elements of one output that belong together, by their row-major indices.
struct Line {
  std::int64_t first = 0;
  std::int64_t step = 1;
  std::int64_t count = 0;
  Care care = Care::study;
  // Lines with one key are chosen together. One with -1 is always studied.
  std::int64_t key = -1;
  Hidden hidden = Hidden::no;
  std::string_view output = {};  // As given to Evaluation::line.
  bool may_cancel = false;       // As in Evaluation.

  std::int64_t index(std::int64_t column) const { return first + column * step; }
};

struct Expectation {
  Bounded exact;
  Budget budget;
  // Elements with the same group may share their rounding errors.
  std::uint64_t group = 0;
  // 1 or -1 where the exact value may be too small for fp64 but its sign is certain.
  int sign = 0;
  // The error of one sound order of work that the budget leaves out because it can be computed.
  // An output may have that error or none, each within the budget, and nothing in between.
  double known_error = 0;
};

struct RowEstimates {
  std::span<double> value, radius, floor;
};

// A whole patch at the price of a bare reference. Most elements need nothing more.
struct Estimates {
  Matrix value;
  Matrix radius;  // As in Bounded.
  Matrix floor;   // At most two thirds of each element's budget, or its cap.

  void resize(std::int64_t rows, std::int64_t columns) {
    for (Matrix* matrix : {&value, &radius, &floor}) matrix->resize(rows, columns);
  }
  RowEstimates row(std::int64_t i) const { return {value.row(i), radius.row(i), floor.row(i)}; }
};

// Some lines of one output, all of one length. Its functions may cache, so it serves one thread.
struct Patch {
  std::string_view output;
  std::vector<Line> lines;
  std::function<Expectation(std::int64_t row, std::int64_t column)> expect;
  std::function<const Estimates&()> estimate;  // Optional.
  // Optional: tries for higher floors in one row of the estimates, and says whether it could.
  std::function<bool(std::int64_t row)> raise_floors;
  // Optional: a row for an fp64 output, sooner than the formula gives it; or nothing.
  std::function<std::vector<Refined>(std::int64_t row)> refine;
  // Optional: a costlier budget that is never narrower.
  std::function<Budget(std::int64_t row, std::int64_t column)> close_budget;
  // Whether the budgets are all about the same multiple of their floors.
  bool floors_track_budgets = false;
  // Whether all its full budgets together cost only about as much as its estimates.
  bool budgets_are_cheap = false;
  // Whether the values are logarithms, which are plainly wrong when off by a half, whatever they
  // are.
  bool logarithm = false;
};

struct Evaluation {
  Contract contract;
  bool budgets = true;  // Without, an operation may leave them empty.
  // Chooses among the lines. An edge is a line at the border of a tile or a mask.
  std::function<Care(const Line&, bool edge)> choose;
  // The share of lines that are not skipped, so that blocks can be made larger to match.
  double share = 1;
  // Whether ordinary inputs make some whole lines cancel to far below their terms, as the first
  // rows of a causal dQ do. Their wide budgets are then a gap, and block no pass unless many are.
  bool lines_may_cancel = false;

  // The line of `output` that starts at `first`, chosen on its own. With no name it is a line of
  // the first output, whose care and key other outputs' lines may copy.
  Line line(std::int64_t first, std::int64_t step, std::int64_t count, bool edge,
            std::string_view output = {}) const;
};

class Operation {
 public:
  virtual ~Operation() = default;

  virtual std::int64_t block_count() const = 0;
  virtual std::vector<Patch> evaluate(std::int64_t block) const = 0;
  virtual bool saturates(std::string_view /*output*/) const { return false; }
};

// The shape that an output of a resolved problem must have. Throws BadInput.
Shape output_shape(const Problem& problem, std::string_view name);

// No row of a softmax, sequence or dot product may be longer.
constexpr std::int64_t max_reduction = std::int64_t{1} << 26;
void require_within_limit(std::int64_t length, std::string_view what);
// Only a scale may be e8m0, which has no sign and no zero. Throws BadInput.
void require_output_type(std::string_view name, Type type);
double finite_number(const Problem& problem, std::string_view key);

// Whether a row is the first or last of `count`, or borders on the first or last tile of a usual
// size.
bool is_tile_edge(std::int64_t row, std::int64_t count);
// How many of `total` rows a block spans: at most `most` after sampling, and few enough to keep
// many cores busy.
std::int64_t rows_per_block(std::int64_t total, std::int64_t most, const Evaluation& evaluation);

}  // namespace ulpwise
