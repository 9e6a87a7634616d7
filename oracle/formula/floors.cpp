#include "oracle/formula/floors.hpp"

#include <numbers>
#include <utility>

#include "device/vectorised.hpp"
#include "oracle/formula/floor_rules.hpp"
#include "oracle/numbers/row_math.hpp"

namespace ulpwise::engine {
namespace {

constexpr std::int64_t longest_run = 1024;
ULPWISE_VECTORISED void add_leaf(std::span<const double> slopes, const double* spreads,
                                 const double* caps, double* variances, double* sizes) {
#pragma omp simd
  for (std::size_t i = 0; i < slopes.size(); ++i)
    floor_rules::add_floor(slopes[i], spreads[i], caps[i], variances[i], sizes[i]);
}

ULPWISE_VECTORISED void add_runs(std::span<const double> x, const double* y, double* sums) {
#pragma omp simd
  for (std::size_t i = 0; i < x.size(); ++i) sums[i] = x[i] + y[i];
}

ULPWISE_VECTORISED void take_roots(std::span<double> variances, double* sizes) {
#pragma omp simd
  for (std::size_t i = 0; i < variances.size(); ++i) floor_rules::take_root(variances[i], sizes[i]);
}

ULPWISE_VECTORISED void write_floors(std::span<const double> spreads, const double* caps,
                                     double* floors) {
#pragma omp simd
  for (std::size_t i = 0; i < spreads.size(); ++i)
    floors[i] = floor_rules::floor_from(spreads[i], caps[i]);
}

}  // namespace

// The elementwise steps that lead to a root, as far as they vary along some axes. It takes one
// reverse pass over them for a run of elements at a time.
class TileFloors::Region {
 public:
  Region(TileFloors& floors, int root, AxisSet varying, bool only_coarse)
      : floors_(floors), paths_(floors.program_, root, varying, only_coarse) {
    enter(root);
    for (auto next = entries_.begin(); next != entries_.end(); ++next)
      expand(next->first, next->second);
    slopes_.resize(std::ssize(entries_) + 2, longest_run);
    std::ranges::fill(slopes_.row(0), 1);
  }

  bool is_empty() const { return earliest < 0; }
  // Whether the root's own rounding is all, and no element is spared it.
  bool is_one_rounding() const {
    return entries_.size() == 1 && entries_.begin()->second.is_inexact;
  }

  // `runs` are of `arrays`.
  void write(const double* const* runs, std::int64_t count, double* variances, double* sizes) {
    std::fill_n(variances, count, 0);
    std::fill_n(sizes, count, 0);
    for (auto& [step, entry] : entries_) entry.slope = nullptr;
    entries_.begin()->second.slope = slopes_.data();
    for (auto& [step, entry] : entries_) {
      const double* const* own = runs + entry.first_array;
      if (entry.is_leaf) add_leaf(std::span(entry.slope, count), own[0], own[1], variances, sizes);
      if (entry.is_leaf || (!entry.errs && entry.into.empty())) continue;
      const Step& at = floors_.program_[step];
      ElementwiseCall call{at.node->function, at.node->type, count};
      for (std::size_t i = 0; entry.has_call && i < call.operands.size(); ++i)
        call.operands[i] = own[1 + (i < at.operands.size() ? i : 0)];
      // It is only read.
      if (entry.has_call) call.result = const_cast<double*>(own[0]);
      if (entry.errs)
        add_least_errors(call, floors_.program_.arithmetic_of(at), entry.is_inexact, entry.slope,
                         variances, sizes);
      for (const int which : entry.into)
        pass_on(entry, call, which, entries_.at(at.operands[which]));
    }
  }

  std::vector<Array> arrays;
  int earliest = -1;

 private:
  struct Entry {
    std::int64_t row = 0;  // Of its slopes.
    std::int64_t first_array = 0;
    bool is_leaf = false, errs = false, is_inexact = false, keeps_slope = false, has_call = false;
    std::vector<int> into;  // Which operands.
    const double* slope = nullptr;
  };

  void enter(int step) { entries_.try_emplace(step, Entry{.row = std::ssize(entries_) + 2}); }

  void expand(int index, Entry& entry) {
    if (!paths_.counts(index)) return;
    TileValues& values = floors_.values_;
    const Program& program = floors_.program_;
    const Step& step = program[index];
    entry.first_array = std::ssize(arrays);
    if (!values.computes(index)) return;
    values.of(index);
    if (step.node->kind != Kind::elementwise || step.node->constant ||
        floors_.floors_.contains(index)) {
      const Floor& floor = floors_.of(index);
      entry.is_leaf = static_cast<bool>(floor.spread);
      if (entry.is_leaf) earliest = index;
      arrays.insert(arrays.end(), {floor.spread, floor.cap});
      return;
    }
    const int side = values.side_taken(index);
    const FloorPaths::Role role = paths_.role_of(index);
    for (const int which : role.into) {
      if (side != 0 && which != side) continue;
      entry.into.push_back(which);
      enter(step.operands[which]);
    }
    entry.keeps_slope = side != 0 || passes_value_on(*step.node);
    entry.errs = role.errs;
    entry.is_inexact = role.is_inexact;
    entry.has_call = entry.errs || (!entry.keeps_slope && !entry.into.empty());
    if (entry.errs) earliest = index;
    if (!entry.has_call) return;
    arrays.push_back(values.of(index));
    for (const int operand : step.operands) arrays.push_back(values.of(operand));
  }

  void pass_on(const Entry& from, const ElementwiseCall& call, int which, Entry& to) {
    double *own = &slopes_(to.row, 0), *fresh = to.slope == nullptr ? own : &slopes_(1, 0);
    if (!from.keeps_slope) times_slope(call, which, from.slope, fresh);
    const double* more = from.keeps_slope ? from.slope : fresh;
    if (to.slope != nullptr) add_runs(std::span(more, call.count), to.slope, own);
    to.slope = to.slope == nullptr ? more : own;
  }

  TileFloors& floors_;
  FloorPaths paths_;
  std::map<int, Entry, std::greater<>> entries_;  // By step.
  Matrix slopes_;                                 // After a row of ones, and one to work in.
};

Floor floor_of(const Box& box, const Errors& errors) {
  Floor floor;
  for (const Share& share : errors) {
    const Array size = box.magnitude(share.factor), sigma = box.times(size, share.source->sigma);
    if (!sigma) continue;
    floor.spread = box.map(floor.spread, sigma, in_quadrature);
    floor.cap = box.plus(floor.cap, box.map(box.times(size, share.source->worst), sigma,
                                            [](double worst, double own) {
                                              return std::min(worst, usual_sigmas * own);
                                            }));
  }
  return floor;
}

Floor TileFloors::of_elementwise(int step) {
  Region region(*this, step, 0, false);
  if (region.is_empty()) return {};
  const Order order = box_.layout_of(values_.of(step));
  Floor floor{box_.make(order), box_.make(order)};
  box_.for_each_run(order, region.arrays,
                    [&](const double* const* runs, std::int64_t count, std::int64_t done) {
                      region.write(runs, count, floor.spread.data + done, floor.cap.data + done);
                      take_roots(std::span(floor.spread.data + done, count), floor.cap.data + done);
                    });
  return floor;
}

const TileFloors::Variances& TileFloors::entering(int operand, int axis, bool only_coarse) {
  const auto [entry, is_new] = entering_.try_emplace({operand, only_coarse});
  if (!is_new || program_[operand].is_exact) return entry->second;
  Region region(*this, operand, only(axis), only_coarse);
  if (region.is_empty()) return entry->second;
  if (region.is_one_rounding())
    return entry->second = {{}, operand, format_of(program_[operand].node->type).unit_roundoff};
  const Order order = box_.layout_of(values_.of(operand));
  const Sums terms{box_.make(order), box_.make(order)};
  box_.for_each_run(order, region.arrays,
                    [&](const double* const* runs, std::int64_t count, std::int64_t done) {
                      region.write(runs, count, terms.variance.data + done, terms.size.data + done);
                    });
  return entry->second = {terms, region.earliest};
}

// It may move as far as its largest element does.
Floor TileFloors::of_max(int index) {
  const Step& step = program_[index];
  if (!values_.value[step.operands[0]]) return {};
  const Array caps = of(step.operands[0]).cap;
  if (!caps) return {};
  const Array is_largest =
      box_.map(values_.value[step.operands[0]], values_.of(index), std::equal_to());
  const Array cap = box_.along(box_.times(is_largest, caps), step.along[0], largest_magnitude);
  return {box_.times(cap, scalar(1 / usual_sigmas)), cap};
}

const Floor& TileFloors::of(int index) {
  if (const auto known = floors_.find(index); known != floors_.end()) return known->second;
  const Step& step = program_[index];
  const Kind kind = step.node->kind;
  Floor floor;
  if (step.is_exact || step.node->whole || program_.reads(index)) return floors_[index];
  if (step.node->constant) {
    floor.cap = box_.map(values_.of(index),
                         [&](double value) { return error_of_constant(program_, index, value); });
    floor.spread = box_.times(floor.cap, scalar(std::numbers::inv_sqrt3));
  } else if (kind == Kind::elementwise) {
    floor = of_elementwise(index);
  } else if (kind == Kind::sum || kind == Kind::dot) {
    if (!terms_.contains(index)) add_terms(index, *this);
    floor = kind == Kind::sum ? of_sum(index) : of_dot(index);
  } else if (kind == Kind::max) {
    floor = of_max(index);
  } else if (kind == Kind::gather) {
    const Floor& all = of(step.operands[0]);
    floor = {values_.gathered(step, all.spread), values_.gathered(step, all.cap)};
  }
  return floors_[index] = std::move(floor);
}

Array TileFloors::all_of(int step) {
  const Floor& floor = of(step);
  if (!floor.spread) return {};
  const Array spreads = box_.dense(floor.spread, program_[step].axes),
              caps = box_.dense(floor.cap, spreads.axes);
  Array floors = box_.make(spreads.axes);
  write_floors(std::span(spreads.data, box_.size(spreads.axes)), caps.data, floors.data);
  return floors;
}

std::vector<double> TileFloors::at(int step, AxisSet axes, std::span<const Cell> cells) {
  std::vector<double> floors(cells.size());
  Region region(*this, step, 0, false);
  if (region.is_empty()) return floors;
  Order outer = order_of(axes);
  const int last = outer.empty() ? 0 : outer.back();
  if (!outer.empty()) outer.pop_back();
  const std::size_t count = region.arrays.size();
  std::vector<std::vector<std::int64_t>> row_starts(count);
  for (std::size_t i = 0; i < count; ++i)
    box_.for_each_offset(outer, region.arrays[i].strides,
                         [&](std::int64_t start) { row_starts[i].push_back(start); });

  Matrix picked;
  picked.resize(static_cast<std::int64_t>(count) + 1, longest_run);
  std::vector<const double*> runs(count);
  for (std::int64_t first = 0; first < std::ssize(cells); first += longest_run) {
    const auto some = cells.subspan(first, std::min(longest_run, std::ssize(cells) - first));
    for (std::size_t i = 0; i < count; ++i) {
      const Array& array = region.arrays[i];
      double* next = &picked(static_cast<std::int64_t>(i) + 1, 0);
      runs[i] = next;
      if (!array) continue;
      for (const Cell& cell : some)
        *next++ = array.data[row_starts[i][cell.row] + cell.column * array.strides[last]];
    }
    const std::span spreads(floors.data() + first, some.size());
    region.write(runs.data(), std::ssize(some), spreads.data(), picked.data());
    take_roots(spreads, picked.data());
    write_floors(spreads, picked.data(), spreads.data());
  }
  return floors;
}

}  // namespace ulpwise::engine
