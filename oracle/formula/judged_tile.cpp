#include "oracle/formula/judged_tile.hpp"

#include <numeric>
#include <utility>

#include "oracle/formula/choices.hpp"
#include "oracle/formula/masks.hpp"
#include "oracle/numbers/row_math.hpp"
#include "oracle/parallel.hpp"

namespace ulpwise::engine {
namespace {

// In elements of one array of a batch, which holds some dozens. A product needs more rows at once.
constexpr std::int64_t batch_elements = 1 << 13, multiplied_batch_elements = 1 << 15;
// In elements computed. A search among outcomes takes some dozens of times that, so a large output
// has only some of its tiles searched, spread evenly.
constexpr double most_work_searched = 4e6;

// How far the choices in doubt may move each element. The lanes do not tell those from the rest.
Array doubt_in(const Box& box, Errors errors) {
  std::erase_if(errors, [](const Share& share) {
    return share.source->name != either_side_term && share.source->origin != origin_of_lanes;
  });
  return reach_of(box, errors);
}

bool ranks(const Program& program, const Plan& plan, std::int64_t least = 0) {
  return std::ranges::any_of(plan.steps, [&](int step) {
    return program[step].node->kind == Kind::order &&
           program[step].node->along[0].extent() >= least;
  });
}

// One along which the box's places can be computed apart, or -1. The last comes last.
int axis_to_pick(const Program& program, const Plan& plan, const Box& box, AxisSet axes) {
  if (box.picked_axis >= 0) return box.picked_axis;
  AxisSet free = 0;
  for (const int axis : order_of(axes)) free |= box.count[axis] > 1 ? only(axis) : 0;
  for (const int step : plan.steps) free &= ~program.used_up(step);
  const AxisSet rows = free & without_last(axes);
  return static_cast<int>(std::bit_width(rows != 0 ? rows : free)) - 1;
}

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
  std::vector<Batch*> due;
  for (const std::int64_t row : rows) {
    if (places_[row].batch == nullptr) due.push_back(&new_batch(row));
  }
  if (due.size() > 1) parallel_for(std::ssize(due), [&](std::int64_t i) { compute(*due[i]); });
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

JudgedTile::Batch& JudgedTile::new_batch(std::int64_t row) {
  Batch& batch = batches_.emplace_back();
  const std::vector<std::int64_t> rows = rows_to_go_with(row);
  batch.box = rows.empty() ? box_ : box_of(rows, batch.picks);
  for (std::int64_t i = 0; i < std::ssize(rows); ++i) places_[rows[i]] = {&batch, i};
  for (std::size_t i = 0; rows.empty() && i < rows_.size(); ++i) places_[i] = {&batch, rows_[i]};
  return batch;
}

void JudgedTile::compute(Batch& batch) const {
  batch.made = evaluator_.run_all(*group_.plan, batch.box);
  for (std::size_t i = 0; i < batch.made.size(); ++i) {
    const AxisSet axes = group_.results[i]->axes;
    Evaluated& made = batch.made[i];
    made.value = batch.box.dense(made.value, axes);
    made.radius = batch.box.dense(made.radius, axes);
    made.lanes = {};
    batch.budgets.emplace_back(batch.box, axes, made.errors);
  }
}

JudgedTile::Batch& JudgedTile::batch_of(std::int64_t row) {
  Batch& batch = places_[row].batch != nullptr ? *places_[row].batch : new_batch(row);
  if (batch.made.empty()) compute(batch);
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

std::map<const JudgedTile::Batch*, std::vector<std::int64_t>> JudgedTile::in_doubt(
    std::size_t result, std::span<const std::int64_t> rows) {
  std::map<const Batch*, std::vector<std::int64_t>> found;
  const std::int64_t length = columns(result);
  const bool gives_indices = ranks(program_, *group_.plan) && !program_.samples();
  for (const std::int64_t row : rows) {
    Batch& batch = batch_of(row);
    const Evaluated& made = batch.made[result];
    if (!made.is_in_doubt) continue;
    Array& doubt = batch.doubts[result];
    if (!doubt) doubt = batch.box.dense(doubt_in(batch.box, made.errors), made.value.axes);
    const auto largest_in = [&](const Array& array) {
      return largest_magnitude(std::span(array.data + places_[row].row * length, length));
    };
    // A step of a fine grid is left to the budget. An index is wrong however near it is, and a
    // step of a word's field spans all the fields below it.
    const double size = largest_in(made.value), most = largest_in(doubt);
    const bool are_integers =
        std::ranges::all_of(std::span(made.value.data + places_[row].row * length, length),
                            [](double x) { return x == std::floor(x); });
    if (std::isinf(size) || most > (gives_indices ? 0 : size / 8) || (are_integers && most >= 2))
      found[&batch].push_back(row);
  }
  return found;
}

// A single line, such as an argmax's, has rows of the formula's for its columns.
std::vector<std::int64_t> JudgedTile::columns_in_doubt(std::size_t result,
                                                       const Batch& batch) const {
  const bool are_told_apart = row_axes_ == 0 && !has_masks(program_, *group_.results[result]);
  std::vector<std::int64_t> found;
  for (std::int64_t j = 0; j < columns(result); ++j) {
    if (!are_told_apart || batch.doubts.at(result).data[j] != 0 ||
        !std::isfinite(batch.made[result].value.data[j]))
      found.push_back(j);
  }
  return found;
}

// The rows are of one batch. Only their places along one axis are computed.
Expect JudgedTile::under(std::size_t result, std::span<const std::int64_t> moved,
                         std::int64_t outcome, std::span<const std::int64_t> rows) const {
  const Batch& batch = *places_[rows.front()].batch;
  const AxisSet axes = group_.results[result]->axes;
  const std::int64_t length = columns(result);
  const int axis = axis_to_pick(program_, *group_.plan, batch.box, axes);
  const std::int64_t inner = axis < 0 ? 1 : batch.box.size(axes & ~(2 * only(axis) - 1));
  const std::int64_t count = axis < 0 ? 1 : batch.box.count[axis];
  std::vector<std::int64_t> slots(count, -1), picks;  // Each place's among those that are picked.
  for (const std::int64_t row : rows) {
    for (const std::int64_t column : moved)
      slots[(places_[row].row * length + column) / inner % count] = 0;
  }
  const Array places = axis < 0 ? scalar(0) : batch.box.positions(axis);
  for (std::int64_t i = 0; i < count; ++i) {
    if (slots[i] < 0) continue;
    slots[i] = std::ssize(picks);
    picks.push_back(static_cast<std::int64_t>(places.data[i]));
  }
  const Box box = axis < 0 ? batch.box : batch.box.picking(axis, picks);
  Evaluated chosen = std::move(evaluator_.run_all(*group_.plan, box, outcome)[result]);
  const auto budgets = std::make_shared<TileBudgets>(box, axes, std::move(chosen.errors));
  return [=, this, exact = box.dense(chosen.value, axes), picked = std::ssize(picks),
          last = box.size(std::bit_floor(axes))](std::int64_t row, std::int64_t column) {
    const std::int64_t whole = places_[row].row * length + column,
                       slot = slots[whole / inner % count];
    const std::int64_t at = (whole / inner / count * picked + slot) * inner + whole % inner;
    Expectation expected{{exact.data[at]}};
    if (std::isfinite(expected.exact.value)) budgets->fill(expected, at / last, at % last);
    return expected;
  };
}

std::vector<Branches> JudgedTile::branches(std::size_t result, std::int64_t tile,
                                           std::span<const std::int64_t> rows) {
  const Plan& plan = *group_.plan;
  std::vector<Branches> all;
  for (auto& [batch, own] : in_doubt(result, rows)) {
    const Box& box = batch->box;
    double work = 0;
    for (const int step : plan.steps)
      work += static_cast<double>(box.size(program_[step].axes) * box.count[lane_axis]);
    // A long order has so many ties in a row that the draws would miss some of their outcomes.
    const double share = (ranks(program_, plan, 8192) ? 0
                          : ranks(program_, plan)     ? 8
                                                      : 1) *
                         most_work_searched / (work * static_cast<double>(plan.tile_count));
    const std::vector<std::int64_t> moved = columns_in_doubt(result, *batch);
    all.push_back({std::move(own), moved, std::bind_front(&JudgedTile::under, this, result, moved),
                   std::floor(share * static_cast<double>(tile + 1)) >
                       std::floor(share * static_cast<double>(tile)),
                   !ranks(program_, plan)});
  }
  return all;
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
  if (!group_.can_branch) return made;
  // These floors may span several outcomes, so such rows are unknown to the screen.
  std::vector<std::int64_t> all(rows_.size());
  std::iota(all.begin(), all.end(), 0);
  for (const auto& [of_batch, rows] : in_doubt(result, all)) {
    for (const std::int64_t row : rows) std::ranges::fill(made.radius.row(row), infinity);
  }
  return made;
}

void JudgedTile::raise_floors(std::size_t result, std::span<const Cell> cells) {
  if (is_shed_ || !group_.schedule || !group_.schedule->has_floors) return;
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

void JudgedTile::shed() {
  for (std::size_t result = 0; screen_ && result < estimates_.size(); ++result)
    raise_floors(result, {});
  if (screen_) is_shed_ = true;
  screen_.reset();
}

std::vector<double> JudgedTile::by_row(int step, bool from_screen) {
  std::optional<TileValues> fresh;
  TileValues& values =
      from_screen && group_.schedule
          ? screen().values
          : fresh.emplace(program_, trimmed(program_, box_of_rows(), *group_.plan), Numbers::fp64);
  const Array all = values.box.dense(values.of(step), row_axes_);
  std::vector<double> found;
  for (std::int64_t i = 0; i < std::ssize(rows_); ++i) found.push_back(all.data[screened_row(i)]);
  return found;
}

}  // namespace ulpwise::engine
