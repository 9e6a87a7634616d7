#include "oracle/formula/judged_tile.hpp"

#include <numeric>
#include <utility>

#include "oracle/formula/masks.hpp"

namespace ulpwise::engine {
namespace {

// In elements of one array of a batch, which holds some dozens. A product needs more rows at once.
constexpr std::int64_t batch_elements = 1 << 13, multiplied_batch_elements = 1 << 15;

}  // namespace

JudgedTile::JudgedTile(const Program& program, const Evaluator& evaluator, const ResultGroup& group,
                       const Box& box, std::vector<std::int64_t> rows, Numbers numbers)
    : program_(program),
      evaluator_(evaluator),
      group_(group),
      box_(box),
      rows_(std::move(rows)),
      numbers_(numbers),
      row_axes_(group.row_axes()),
      places_(rows_.size()),
      estimates_(group.results.size()) {
  AxisSet summed = 0;
  std::int64_t per_row = 1;
  bool multiplies = false;
  for (const int index : group.plan->steps) {
    const Step& step = program[index];
    summed |= program.used_up(index);
    multiplies = multiplies || step.node->kind == Kind::dot;
    if (!step.is_exact && (step.axes & row_axes_) == row_axes_)
      per_row = std::max(per_row, box.size(step.axes & ~row_axes_));
  }
  most_rows_ =
      std::max<std::int64_t>((multiplies ? multiplied_batch_elements : batch_elements) / per_row,
                             multiplies && per_row <= multiplied_batch_elements ? 8 : 1);
  for (const int axis : order_of(row_axes_)) {
    if (box.count[axis] > 1) picked_axis_ = axis;
    if (box.count[axis] > 1 && ((summed & only(axis)) != 0 || !group.schedule)) {
      picked_axis_ = -1;
      break;
    }
  }
}

std::int64_t JudgedTile::columns(std::size_t result) const {
  return box_.size(group_.results[result]->axes & ~row_axes_);
}

Cell JudgedTile::in_result(std::size_t result, const Box& box, Cell cell) const {
  const AxisSet axes = group_.results[result]->axes;
  if (axes != row_axes_) return cell;
  const std::int64_t length = box.size(std::bit_floor(axes));
  return {cell.row / length, cell.row % length};
}

// Of rows that differ along the picked axis alone.
Box JudgedTile::box_of(std::span<const std::int64_t> rows, std::vector<std::int64_t>& picks) const {
  const std::int64_t length = box_.count[picked_axis_];
  for (const std::int64_t row : rows)
    picks.push_back(box_.first[picked_axis_] + rows_[row] % length);
  Box box = box_.picking(picked_axis_, picks);
  std::int64_t rest = rows_[rows.front()] / length;
  const Order outer = order_of(row_axes_ & ~only(picked_axis_));
  for (auto axis = outer.rbegin(); axis != outer.rend(); rest /= box_.count[*axis++])
    box = box.slice(*axis, {rest % box_.count[*axis], 1});
  return box;
}

void JudgedTile::prepare(std::span<const std::int64_t> rows) {
  for (Place& place : places_) place.is_wanted = false;
  for (const std::int64_t row : rows) places_[row].is_wanted = true;
}

// None, if the whole box is best.
std::vector<std::int64_t> JudgedTile::rows_to_go_with(std::int64_t row) const {
  if (picked_axis_ < 0) return {};
  const auto is_due = [](const Place& place) { return place.is_wanted && place.batch == nullptr; };
  const std::int64_t all = box_.size(row_axes_), length = box_.count[picked_axis_];
  const std::int64_t due = std::ranges::count_if(places_, is_due);
  if (all <= most_rows_ && (due == all || (all > length && 4 * due >= all))) return {};
  std::vector<std::int64_t> rows{row};
  for (std::int64_t next = row + 1;
       places_[row].is_wanted && std::ssize(rows) < most_rows_ && next < std::ssize(rows_) &&
       rows_[next] / length == rows_[row] / length;
       ++next) {
    if (is_due(places_[next])) rows.push_back(next);
  }
  return rows;
}

JudgedTile::Batch& JudgedTile::batch_of(std::int64_t row) {
  if (places_[row].batch != nullptr) return *places_[row].batch;
  Batch& batch = batches_.emplace_back();
  const std::vector<std::int64_t> rows = rows_to_go_with(row);
  batch.box = rows.empty() ? box_ : box_of(rows, batch.picks);
  batch.made = evaluator_.run_all(*group_.plan, batch.box);
  for (std::size_t i = 0; i < batch.made.size(); ++i) {
    const AxisSet axes = group_.results[i]->axes;
    Evaluated& made = batch.made[i];
    made.value = batch.box.dense(made.value, axes);
    made.radius = batch.box.dense(made.radius, axes);
    batch.budgets.emplace_back(batch.box, axes, made.errors);
  }
  for (std::int64_t i = 0; i < std::ssize(rows); ++i) places_[rows[i]] = {&batch, i};
  for (std::size_t i = 0; rows.empty() && i < rows_.size(); ++i) places_[i] = {&batch, rows_[i]};
  return batch;
}

Expectation JudgedTile::expect(std::size_t result, std::int64_t row, std::int64_t column) {
  Batch& batch = batch_of(row);
  const Evaluated& made = batch.made[result];
  const std::int64_t at = places_[row].row * columns(result) + column;
  Expectation expected{{made.value.data[at], made.radius.data[at]}};
  if (!std::isfinite(expected.exact.value)) return expected;
  const Cell cell = in_result(result, batch.box, {places_[row].row, column});
  batch.budgets[result].fill(expected, cell.row, cell.column);
  const bool has_underflowed = expected.exact.radius > 0 &&
                               std::abs(expected.exact.value) + expected.exact.radius < 0x1p-800;
  if (group_.results[result]->keeps_sign && has_underflowed)
    expected.sign = std::signbit(expected.exact.value) ? -1 : 1;
  return expected;
}

// Only the rows that are judged, if they lie along one axis and are not nearly all.
Box JudgedTile::box_of_rows() {
  const std::int64_t all = box_.size(row_axes_);
  if (picked_axis_ < 0 || all != box_.count[picked_axis_] || 8 * std::ssize(rows_) > 7 * all)
    return box_;
  std::vector<std::int64_t> rows(rows_.size());
  std::iota(rows.begin(), rows.end(), 0);
  screened_picks_.clear();
  return box_of(rows, screened_picks_);
}

ScreenedTile& JudgedTile::screen() {
  return screen_ ? *screen_ : screen_.emplace(*group_.schedule, box_of_rows(), numbers_);
}

void JudgedTile::pick_rows(const Result& result, const Box& box, const Array& array,
                           const Matrix& picked) const {
  if (!array) return static_cast<void>(std::ranges::fill(picked.values(), 0));
  const Array all = box.dense(array, result.axes);
  for (std::int64_t i = 0; i < picked.rows(); ++i)
    std::copy_n(all.data + screened_row(i) * picked.columns(), picked.columns(), &picked(i, 0));
}

const Estimates& JudgedTile::estimates(std::size_t result) {
  if (estimates_[result]) return *estimates_[result];
  Estimates& made = estimates_[result].emplace();
  const Result& of = *group_.results[result];
  const std::int64_t length = columns(result);
  made.resize(std::ssize(rows_), length);
  if (group_.schedule) {
    TileValues& values = screen().values;
    pick_rows(of, values.box, values.of(of.step), made.value);
    pick_rows(of, values.box, values.radius[of.step], made.radius);
    pick_rows(of, values.box, {}, made.floor);
    return made;
  }
  const Batch& batch = batch_of(0);
  pick_rows(of, box_, batch.made[result].value, made.value);
  pick_rows(of, box_, batch.made[result].radius, made.radius);
  pick_rows(of, box_, batch.budgets[result].floors(), made.floor);
  return made;
}

void JudgedTile::raise_floors(std::size_t result, std::span<const Cell> cells) {
  if (!group_.schedule || !group_.schedule->has_floors) return;
  const Matrix& floors = estimates(result).floor;
  const Result& of = *group_.results[result];
  if (cells.empty())
    return pick_rows(of, screen_->values.box, screen_->floors.all_of(of.step), floors);
  std::vector<Cell> own;
  own.reserve(cells.size());
  for (const Cell& cell : cells)
    own.push_back(in_result(result, screen_->values.box, {screened_row(cell.row), cell.column}));
  const std::vector<double> found = screen_->floors.at(of.step, of.axes, own);
  for (std::size_t i = 0; i < cells.size(); ++i) floors(cells[i].row, cells[i].column) = found[i];
}

std::vector<double> JudgedTile::by_row(int step, bool from_screen) {
  std::optional<TileValues> fresh;
  TileValues& values =
      from_screen && group_.schedule
          ? screen().values
          : fresh.emplace(program_, trimmed(program_, box_of_rows(), group_.plan->along),
                          Numbers::fp64);
  const Array all = values.box.dense(values.of(step), row_axes_);
  std::vector<double> found;
  for (std::int64_t i = 0; i < std::ssize(rows_); ++i) found.push_back(all.data[screened_row(i)]);
  return found;
}

}  // namespace ulpwise::engine
