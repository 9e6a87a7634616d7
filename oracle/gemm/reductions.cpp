#include "oracle/gemm/reductions.hpp"

#include <numeric>

namespace ulpwise {
namespace {

constexpr std::int64_t tile_size = 128;

// The summands' errors may all be alike, so they add linearly.
struct Summands {
  std::vector<double> values;
  Bounded total;
  Term carried{.name = "summands"};

  void add(Bounded value, const Budget& budget) {
    values.push_back(value.value);
    total = total + value;
    carried.sigma += budget.sigma();
    carried.drift += budget.drift();
    carried.lean += budget.bias() - std::min(budget.bias(), budget.drift());
  }

  Expectation expectation(const Arithmetic& arithmetic) const {
    Sum sum = Sum::unordered(static_cast<double>(values.size()), total.value, 0, infinity);
    for (const double value : values) {
      sum.magnitude += std::abs(value);
      sum.quantum = std::min(sum.quantum, lowest_bit(value));
    }
    if (!std::isfinite(sum.magnitude)) return {total};
    sum = Sum::unordered(sum.steps, total.value, sum.magnitude, sum.quantum);
    sum.effective_steps = effective_steps(values, arithmetic.accumulator.unit_roundoff * sum.bound);
    Budget budget = Budget().add(carried);
    if (budget.limit(1) > 0 || !arithmetic.sums_exactly(sum.magnitude, sum.quantum)) {
      add_accumulation(budget, sum, arithmetic);
    }
    return {total, budget, std::bit_cast<std::uint64_t>(std::abs(total.value))};
  }
};

}  // namespace

template <typename Visit>
void GemmReductions::for_each_cell(std::int64_t batch, Range rows, Range columns,
                                   Visit visit) const {
  for (std::int64_t top = rows.first; top < rows.end(); top += tile_size) {
    std::vector<std::int64_t> some_rows(Range{top, tile_size}.within(rows).count);
    std::iota(some_rows.begin(), some_rows.end(), top);
    for (std::int64_t left = columns.first; left < columns.end(); left += tile_size) {
      const Range some_columns = Range{left, tile_size}.within(columns);
      const GemmTile tile(arguments_, arithmetic_, batch, {some_rows, some_rows}, some_columns);
      for (std::int64_t i = 0; i < std::ssize(some_rows); ++i) {
        for (std::int64_t j = 0; j < some_columns.count; ++j) {
          visit(tile, i, j, Cell{batch, top + i, left + j});
        }
      }
    }
  }
}

std::vector<double> GemmReductions::operand_line(std::int64_t batch, std::int64_t entry) const {
  const Operand source =
      arguments_.bias_source == "a" ? arguments_.a(batch, true) : arguments_.b(batch, true);
  return Operand{source.lines}.whole_line(entry);
}

std::vector<Expectation> GemmReductions::bias_grad(std::int64_t batch, Range entries) const {
  std::vector<Summands> sums(entries.count);
  if (arguments_.bias_source == "d") {
    const bool along_m = arguments_.bias_grad_along_m();
    for_each_cell(batch, along_m ? entries : Range{0, arguments_.m},
                  along_m ? Range{0, arguments_.n} : entries,
                  [&](const GemmTile& tile, std::int64_t i, std::int64_t j, Cell at) {
                    sums[(along_m ? at.row : at.column) - entries.first].add(
                        tile.value(Stage::d, i, j), tile.budget(Stage::d, i, j));
                  });
  } else {
    for (std::int64_t i = 0; i < entries.count; ++i) {
      for (const double x : operand_line(batch, entries.first + i)) sums[i].add({x}, {});
    }
  }
  std::vector<Expectation> expected;
  expected.reserve(sums.size());
  for (const Summands& sum : sums) expected.push_back(sum.expectation(arithmetic_));
  return expected;
}

// A maximum moves by no more than the elements that can reach it do.
Expectation GemmReductions::amax() const {
  Bounded largest;
  double reach = 0;      // The highest that an element can go.
  double top_limit = 0;  // Of the largest element.
  for (std::int64_t batch = 0; batch < arguments_.batches; ++batch) {
    for_each_cell(batch, {0, arguments_.m}, {0, arguments_.n},
                  [&](const GemmTile& tile, std::int64_t i, std::int64_t j, Cell /*at*/) {
                    const Bounded u = tile.value(Stage::u, i, j);
                    const double size = std::abs(u.value);
                    largest.radius = std::max(largest.radius, u.radius);
                    const double limit = tile.budget(Stage::u, i, j, size > largest.value).limit(7);
                    reach = std::max(reach, size + limit);
                    if (size > largest.value) top_limit = limit;
                    largest.value = std::max(largest.value, size);
                  });
  }
  return {largest,
          Budget().add(at_most("largest element", std::max(top_limit, reach - largest.value)))};
}

}  // namespace ulpwise
