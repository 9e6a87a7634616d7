// What an operation gives the judge: for each output element, its exact value and its budget.
// The work comes in blocks whose bounds depend on the problem alone, so results are the same bits
// at any thread count, and nothing of the size of all the scores is ever held.
#pragma once

#include <ulpwise/contract.hpp>
#include <ulpwise/problem.hpp>

#include <functional>
#include <memory>

#include "oracle/budget/budget.hpp"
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

// Of an output whose lines have that length. More would hardly sharpen the aggregate and gain
// tests, whose errors add linearly within a line.
inline double elements_to_study(std::int64_t length) {
  return std::max(0x1p15, 64 * static_cast<double>(length));
}

// Elements of one output that belong together, by their row-major indices.
struct Line {
  std::int64_t first = 0;
  std::int64_t step = 1;
  std::int64_t count = 0;
  Care care = Care::study;
  std::int64_t key = -1;  // Lines with one key are chosen together.
  Hidden hidden = Hidden::no;
  std::string_view output = {};
  // Whether ordinary inputs make some whole lines cancel to far below their terms, as the first
  // rows of a causal dQ do. Their wide budgets are then a gap, and block no pass unless many are.
  bool may_cancel = false;
  // How many times as likely to be studied as in an even sample. See StudiedLines.
  double prominence = 1;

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
  // As in Bounded. Zero where it is negligible beside the budget, as for any kernel in fp32.
  Matrix radius;
  Matrix floor;  // At most two thirds of each element's budget, or its cap.

  void resize(std::int64_t rows, std::int64_t columns) {
    for (Matrix* matrix : {&value, &radius, &floor}) matrix->resize(rows, columns);
  }
  RowEstimates row(std::int64_t i) const { return {value.row(i), radius.row(i), floor.row(i)}; }
};

struct Cell {
  std::int64_t row = 0, column = 0;
};

using Expect = std::function<Expectation(std::int64_t row, std::int64_t column)>;

// Where a comparison, a rounding or an order is in doubt, a budget spans all its outcomes. A kernel
// takes one of them, and must match that.
struct Branches {
  std::vector<std::int64_t> rows, columns;  // Those that a choice in doubt may reach.
  // With each such choice made one way, as the number seeds it. 0 makes them as exact values do.
  // It is for those columns of some of those rows.
  std::function<Expect(std::int64_t outcome, std::span<const std::int64_t> rows)> under;
  bool are_searched = false;  // Whether it is worth trying any but that one.
  bool may_pack = false;      // Whether its integers may be words of several fields.
};

// Some lines of one output, all of one length. Its functions may cache, so it serves one thread.
struct Patch {
  std::string_view output;
  std::vector<Line> lines;
  Expect expect;
  std::function<const Estimates&()> estimate;
  // The estimates' floors may be zero until they are asked for: by their cells, or all with none.
  std::function<void(std::span<const Cell>)> raise_floors;
  // Names the rows that `expect` will be asked about, in order. Together they cost far less.
  std::function<void(std::span<const std::int64_t> rows)> prepare;
  // For a patch that is kept for later answers, and those of its block: finishes the estimates, and
  // frees what led to them.
  std::function<void()> shed;
  // Whether the kernel computes in less than fp64, and so errs 2^29 times as much as the values do.
  bool is_far_finer = false;
  // Whether the values are logarithms, which are plainly wrong when off by a half, whatever they
  // are.
  bool logarithm = false;
  // Whether the formula itself puts infinities in the output, as a mask does.
  bool has_masks = false;
  // For rows that were prepared. Empty unless the formula has choices that can be made another way.
  std::function<std::vector<Branches>(std::span<const std::int64_t> rows)> branches = {};
};

struct Evaluation {
  Contract contract;
  bool budgets = true;  // Without, an operation may leave them empty.
  // Chooses among the lines. An edge is a line at the border of a tile or a mask.
  std::function<Care(const Line&, bool edge)> choose;
  bool skips_lines = false;  // Whether it may skip any.
  // Whether budgets allow for all that is costly to find out, and seldom matters: which products
  // round alike, and every error of what is kept. They are never narrower for it.
  bool looks_closely = false;
};

// The key of the line of that output which starts at `first`.
std::int64_t key_of_line(std::string_view output, std::int64_t first);

// Some elements of one output, with the lanes of their errors and how each direction moves them.
struct Tangents {
  std::string output;
  std::vector<std::int64_t> indices;
  std::vector<double> exact;
  Matrix drawn, along;  // A row for each element; a column for each lane, or each direction.
};

struct DirectionSample {
  std::vector<std::string> names;
  std::vector<bool> may_be_scaled;  // A constant may multiply the step that each moves.
  double admitted_gain = 0;         // A sound kernel may be off by so much along any one of those.
  double spreads = 0;               // The limit, in spreads of the lanes.
  std::vector<Tangents> parts;
};

class Operation {
 public:
  virtual ~Operation() = default;

  virtual std::int64_t block_count() const = 0;
  virtual std::vector<Patch> evaluate(std::int64_t block) const = 0;
  virtual bool saturates(std::string_view output) const = 0;
  // Whether its budgets could be wider under Evaluation::looks_closely.
  virtual bool may_look_closer(std::string_view output) const = 0;
  // For any verdict on it.
  virtual std::vector<std::string> notes() const = 0;
  // Empty where the other tests see all that these would.
  virtual DirectionSample directions() const { return {}; }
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

}  // namespace ulpwise
