#include "oracle/formula/tile_budgets.hpp"

#include "oracle/formula/functions.hpp"
#include "oracle/vectorised.hpp"

namespace ulpwise::engine {
namespace {

// The share of the budget that a floor may be.
constexpr double floor_share = 0.66;

struct FloorSums {
  double *squares, *drift, *cap;
};

// A step of 0 repeats a source's numbers.
ULPWISE_VECTORISED void add_to_floors(std::span<const double> factor,
                                      const std::array<const double*, 3>& parts, std::int64_t step,
                                      FloorSums sums) {
  const auto add = [&](auto place) {
    const double *sigma = parts[0], *drift = parts[1], *worst = parts[2];
#pragma omp simd
    for (std::size_t i = 0; i < factor.size(); ++i) {
      const double size = std::abs(factor[i]), own = influence(size, sigma[place(i)]);
      sums.squares[i] += own * own;
      sums.drift[i] += influence(size, drift[place(i)]);
      sums.cap[i] += influence(size, worst[place(i)]);
    }
  };
  if (step == 0) return add([](std::size_t) { return 0; });
  add([](std::size_t i) { return i; });
}

// Squares that overflow say nothing, and ones that underflow only lower the floor.
ULPWISE_VECTORISED void finish_floors(FloorSums sums, std::span<double> floors) {
#pragma omp simd
  for (std::size_t i = 0; i < floors.size(); ++i) {
    const double sigma = sums.squares[i] < infinity ? std::sqrt(sums.squares[i]) : 0;
    const double usual = floor_share * (usual_sigmas * sigma + sums.drift[i]);
    const double floor = usual < sums.cap[i] ? usual : sums.cap[i];
    floors[i] = floor < infinity ? floor : 0;
  }
}

}  // namespace

TileBudgets::TileBudgets(const Box& box, AxisSet axes, Errors errors)
    : box_(box), axes_(axes), errors_(std::move(errors)), rows_(errors_.size()) {
  std::ranges::stable_sort(errors_, {}, [](const Share& share) { return share.source->origin; });
}

void TileBudgets::write_floors(Matrix& floors) const {
  const std::int64_t count = box_.size(axes_);
  const Matrix sums(3, count, 0);
  const FloorSums into{&sums(0, 0), &sums(1, 0), &sums(2, 0)};
  for (const Share& share : errors_) {
    const Source& source = *share.source;
    // An element that needs it must be seen to, since it is then not held.
    if (source.name == either_side_term) continue;
    const bool are_alike =
        box_.size(source.sigma.axes | source.drift.axes | source.worst.axes) == 1;
    const AxisSet spread = are_alike ? 0 : axes_;
    const Array factor = box_.dense(share.factor, axes_), sigma = box_.dense(source.sigma, spread);
    const Array drift = box_.dense(source.drift, spread), worst = box_.dense(source.worst, spread);
    add_to_floors(std::span(factor.data, count), {sigma.data, drift.data, worst.data},
                  are_alike ? 0 : 1, into);
  }
  finish_floors(into, floors.values());
}

void TileBudgets::go_to(std::int64_t row) {
  row_ = row;
  Order outer = order_of(axes_);
  const int last = outer.empty() ? 0 : outer.back();
  if (!outer.empty()) outer.pop_back();
  const auto cursor = [&](const Array& array) {
    if (!array) return Cursor{};
    const double* start = array.data;
    std::int64_t rest = row;
    for (auto axis = outer.rbegin(); axis != outer.rend(); rest /= box_.count[*axis++])
      start += rest % box_.count[*axis] * array.strides[*axis];
    return Cursor{start, array.strides[last]};
  };
  for (std::size_t i = 0; i < errors_.size(); ++i) {
    const Source& source = *errors_[i].source;
    rows_[i] = {cursor(errors_[i].factor), cursor(source.sigma), cursor(source.drift),
                cursor(source.worst),      cursor(source.lean),  cursor(source.key)};
  }
}

// An element shares its error most with those whose largest source rounds alike.
void TileBudgets::fill(Expectation& expected, std::int64_t row, std::int64_t column) {
  if (row != row_) go_to(row);
  Term term{.worst = 0};
  double largest_sigma = 0;
  for (std::size_t i = 0; i < errors_.size(); ++i) {
    const Source& source = *errors_[i].source;
    const ShareRow& at = rows_[i];
    const double factor = at.factor[column],
                 size = std::isnan(factor) ? infinity : std::abs(factor);
    if (errors_[i].source == known_source() && std::isfinite(factor)) expected.known_error = factor;
    term.name = source.name;
    term.sigma += influence(size, at.sigma[column]);
    term.drift += influence(size, at.drift[column]);
    term.worst += influence(size, at.worst[column]);
    term.lean += influence(size, at.lean[column]);
    if (i + 1 < errors_.size() && errors_[i + 1].source->origin == source.origin) continue;
    if (term.sigma > largest_sigma) {
      largest_sigma = term.sigma;
      expected.group = key_of(at.key[column], source.key_bits);
    }
    if (term.worst > 0) expected.budget.add(term);
    term = {.worst = 0};
  }
}

}  // namespace ulpwise::engine
