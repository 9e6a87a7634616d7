#include "oracle/formula/tile_budgets.hpp"

#include "device/vectorised.hpp"
#include "oracle/formula/functions.hpp"

namespace ulpwise::engine {
namespace {

struct FloorSums {
  double *squares, *bias, *cap;
};

// A step of 0 repeats a source's numbers.
ULPWISE_VECTORISED void add_to_floors(std::span<const double> factor,
                                      const std::array<const double*, 3>& parts, std::int64_t step,
                                      FloorSums sums) {
  const auto add = [&](auto place) {
    const double *sigma = parts[0], *bias = parts[1], *worst = parts[2];
#pragma omp simd
    for (std::size_t i = 0; i < factor.size(); ++i) {
      const double size = std::abs(factor[i]), own = influence(size, sigma[place(i)]);
      sums.squares[i] += own * own;
      sums.bias[i] += influence(size, bias[place(i)]);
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
    const double usual = floor_share * (usual_sigmas * sigma + sums.bias[i]);
    const double floor = usual < sums.cap[i] ? usual : sums.cap[i];
    floors[i] = floor < infinity ? floor : 0;
  }
}

constexpr std::int64_t budgets_at_once = 256;

// What is added up for each element of a run. The sigmas are added in quadrature as shares of the
// largest, which neither overflows nor underflows. The first four are of one origin.
enum Total : std::int64_t {
  own_sigma,
  own_bias,
  own_worst,
  own_correlated,
  squared_shares,
  all_bias,
  all_worst,
  all_correlated,
  widest_sigma,
  of_widest_sigma,
  largest_term,
  of_largest_term,
  known_error,
  spare,
  spare_factors,
  total_count
};

// A step of 0 repeats one number.
struct Strided {
  const double* data = nullptr;
  std::int64_t step = 0;
};

ULPWISE_VECTORISED void add_part(const double* factors, Strided part, std::span<double> sums) {
  const auto add = [&](auto of_source) {
#pragma omp simd
    for (std::size_t j = 0; j < sums.size(); ++j)
      sums[j] +=
          influence(factors[j] == factors[j] ? std::abs(factors[j]) : infinity, of_source(j));
  };
  if (part.step == 0) return add([same = *part.data](std::size_t) { return same; });
  add([=](std::size_t j) { return part.data[j]; });
}

double lesser(double x, double y) { return y < x ? y : x; }

// As Budget::add, for the origin that ends with that share.
ULPWISE_VECTORISED void add_term(double share, const Matrix& totals, std::int64_t count) {
  double* first = totals.data();
  constexpr std::int64_t step = budgets_at_once;
  const auto add = [=](std::int64_t j) {
    const auto at = [=](Total which) -> double& { return first[which * step + j]; };
    const bool counts = at(own_worst) > 0;
    const double sigma = counts ? at(own_sigma) : 0, one_sided = counts ? at(own_bias) : 0;
    const double cap = counts ? lesser(at(own_worst), most_sigmas * sigma + one_sided) : 0;
    const double size = lesser(cap, usual_sigmas * sigma + one_sided), before = at(widest_sigma);
    const bool is_widest = sigma > before, is_largest = size > at(largest_term);
    const double ratio =
        sigma > 0 ? (is_widest ? before : sigma) / (is_widest ? sigma : before) : 0;
    at(squared_shares) =
        is_widest ? 1 + at(squared_shares) * ratio * ratio : at(squared_shares) + ratio * ratio;
    at(widest_sigma) = is_widest ? sigma : before;
    at(of_widest_sigma) = is_widest ? share : at(of_widest_sigma);
    at(of_largest_term) = is_largest ? share : at(of_largest_term);
    at(largest_term) = is_largest ? size : at(largest_term);
    at(all_bias) += one_sided;
    at(all_worst) += cap;
    at(all_correlated) += counts ? at(own_correlated) : 0;
    at(own_sigma) = at(own_bias) = at(own_worst) = at(own_correlated) = 0;
  };
#pragma omp simd
  for (std::int64_t j = 0; j < count; ++j) add(j);
}

}  // namespace

TileBudgets::TileBudgets(const Box& box, AxisSet axes, Errors errors)
    : box_(box),
      axes_(axes),
      outer_(order_of(without_last(axes))),
      last_(std::max(static_cast<int>(std::bit_width(axes)) - 1, 0)),
      errors_(std::move(errors)) {
  std::ranges::stable_sort(errors_, {}, [](const Share& share) { return share.source->origin; });
}

Array TileBudgets::floors() const {
  const std::int64_t count = box_.size(axes_);
  const Matrix sums(3, count, 0);
  const FloorSums into{&sums(0, 0), &sums(1, 0), &sums(2, 0)};
  for (const Share& share : errors_) {
    const Source& source = *share.source;
    // An element that needs it must be seen to, since it is then not held.
    if (source.name == either_side_term) continue;
    const bool are_alike = box_.size(source.sigma.axes | source.bias.axes | source.worst.axes) == 1;
    const AxisSet spread = are_alike ? 0 : axes_;
    const Array factor = box_.dense(share.factor, axes_), sigma = box_.dense(source.sigma, spread);
    const Array bias = box_.dense(source.bias, spread), worst = box_.dense(source.worst, spread);
    add_to_floors(std::span(factor.data, count), {sigma.data, bias.data, worst.data},
                  are_alike ? 0 : 1, into);
  }
  Array made = box_.make(axes_);
  finish_floors(into, std::span(made.data, count));
  return made;
}

const double* TileBudgets::place_in(const Array& array, std::int64_t row,
                                    std::int64_t column) const {
  const double* place = array.data + column * array.strides[last_];
  for (auto axis = outer_.rbegin(); axis != outer_.rend() && row > 0; row /= box_.count[*axis++])
    place += row % box_.count[*axis] * array.strides[*axis];
  return place;
}

void TileBudgets::go_to(std::int64_t row, std::int64_t column) {
  row_ = row;
  run_ = Range::piece(column / budgets_at_once, budgets_at_once, box_.size(std::bit_floor(axes_)));
  totals_.resize(total_count, budgets_at_once);
  for (std::int64_t which = 0; which < spare; ++which)
    std::fill_n(&totals_(which, 0), run_.count, 0);
  const auto written_out = [&](const Array& array, Total into) {
    const double* first = place_in(array, row, run_.first);
    for (std::int64_t j = 0; j < run_.count; ++j)
      totals_(into, j) = first[j * array.strides[last_]];
    return &totals_(into, 0);
  };
  for (std::size_t i = 0; i < errors_.size(); ++i) {
    const Source& source = *errors_[i].source;
    const Array& factor = errors_[i].factor;
    if (factor && errors_[i].source == known_source()) written_out(factor, known_error);
    const double* factors = !factor                      ? nullptr
                            : factor.strides[last_] == 1 ? place_in(factor, row, run_.first)
                                                         : written_out(factor, spare_factors);
    for (std::size_t which = 0; factors != nullptr && which < source_parts.size(); ++which) {
      const Array& part = source.*source_parts[which];
      if (!part) continue;
      const std::int64_t step = part.strides[last_];
      add_part(factors,
               {step == 0 || step == 1 ? place_in(part, row, run_.first) : written_out(part, spare),
                step},
               totals_.row(own_sigma + static_cast<std::int64_t>(which)).first(run_.count));
    }
    if (i + 1 == errors_.size() || errors_[i + 1].source->origin != source.origin)
      add_term(static_cast<double>(i), totals_, run_.count);
  }
}

// An element shares its error most with those whose largest source rounds alike.
void TileBudgets::fill(Expectation& expected, std::int64_t row, std::int64_t column) {
  if (row != row_ || column < run_.first || column >= run_.end()) go_to(row, column);
  const auto total = [&](Total which) { return totals_(which, column - run_.first); };
  const auto source = [&](Total which) {
    return errors_[static_cast<std::size_t>(total(which))].source.get();
  };
  if (std::isfinite(total(known_error))) expected.known_error = total(known_error);
  if (!(total(all_worst) > 0)) return;
  const double sigma = total(widest_sigma) < infinity
                           ? total(widest_sigma) * std::sqrt(total(squared_shares))
                           : infinity;
  expected.budget = Budget({source(of_largest_term)->name, sigma, total(all_bias), total(all_worst),
                            total(all_correlated)},
                           total(largest_term));
  const Source& widest = *source(of_widest_sigma);
  if (sigma > 0 && widest.key)
    expected.group = key_of(*place_in(widest.key, row, column), widest.key_bits);
}

}  // namespace ulpwise::engine
