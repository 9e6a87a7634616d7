#include "oracle/gemm/tile.hpp"

#include "oracle/numbers/interval.hpp"

namespace ulpwise {
namespace {

// One rounding for the product, and one more if the factor itself is not a number of the type.
double roundings_of(double factor, const Format& compute) {
  if (factor == 0 || lowest_bit(factor) == std::abs(factor)) return 0;
  return compute.round(factor) == factor ? 1 : 2;
}

}  // namespace

GemmTile::GemmTile(const GemmArguments& arguments, const Arithmetic& arithmetic, Working working,
                   std::int64_t batch, const std::vector<std::int64_t>& rows, Range columns)
    : arguments_(arguments),
      arithmetic_(arithmetic),
      working_(working),
      batch_(batch),
      rows_(rows),
      columns_(columns),
      dots_(arguments.a(batch), arguments.b(batch), rows, columns, arithmetic, working) {}

GemmTile::Inputs GemmTile::inputs_at(std::int64_t i, std::int64_t j) const {
  const Cell at{batch_, rows_[i], columns_.first + j};
  return {load_cell(arguments_.a_scale, at, 1), load_cell(arguments_.b_scale, at, 1),
          load_cell(arguments_.c, at, 0), load_cell(arguments_.bias, at, 0),
          load_cell(arguments_.e, at, 0)};
}

GemmTile::Parts GemmTile::parts(const Inputs& inputs, std::int64_t i, std::int64_t j) const {
  Parts made;
  made.factor =
      working_(Bounded{arguments_.alpha} * Bounded{inputs.a_scale} * Bounded{inputs.b_scale});
  made.t = made.product = working_.stored(dots_.value(i, j) * made.factor);
  if (arguments_.c) {
    made.from_c =
        working_(Bounded{inputs.c} * Bounded{arguments_.beta} * Bounded{arguments_.c_scale});
    made.t = working_.stored(made.t + made.from_c);
  }
  if (arguments_.bias) made.t = working_.stored(made.t + Bounded{inputs.bias});
  return made;
}

Bounded GemmTile::finish(Stage stage, Bounded t, double e) const {
  if (stage == Stage::e) return working_(t * Bounded{arguments_.e_scale});
  const Bounded u = working_(arguments_.activation.value(t, e));
  return stage == Stage::u ? u : working_(u * Bounded{arguments_.d_scale});
}

Bounded GemmTile::value(Stage stage, std::int64_t i, std::int64_t j) const {
  const Inputs inputs = inputs_at(i, j);
  return finish(stage, parts(inputs, i, j).t, inputs.e);
}

Budget GemmTile::budget_of_t(const Inputs& inputs, const Parts& parts, std::int64_t i,
                             std::int64_t j, bool close) const {
  const Sum sum = dots_.facts(i, j);
  const double factor = std::abs(parts.factor.value);
  const double product = std::abs(parts.product.value), from_c = std::abs(parts.from_c.value);
  const double addends = from_c + std::abs(inputs.bias);
  const double of_products = sum.magnitude == 0 ? infinity : sum.quantum * lowest_bit(factor);
  const double quantum = std::min({of_products, lowest_bit(from_c), lowest_bit(inputs.bias)});
  const bool exact = parts.factor.radius + parts.from_c.radius == 0 &&
                     arithmetic_.sums_exactly(sum.magnitude, sum.quantum) &&
                     arithmetic_.sums_exactly(factor * sum.magnitude + addends, quantum);

  // A kernel may start its accumulator from c or the bias.
  const SumContext context{.addend = factor > 0 ? addends / factor : 0, .exact = exact};
  Budget budget =
      (close ? dots_.close_budget(i, j, context) : dots_.budget(i, j, context)).scaled(factor);
  if (exact) return budget;

  const Format& compute = arithmetic_.compute;
  const auto count = [&](std::initializer_list<double> factors) {
    double roundings = 0;
    for (const double each : factors) roundings += roundings_of(each, compute);
    return roundings;
  };
  const double additions = (from_c > 0 ? 1 : 0) + (inputs.bias != 0 ? 1 : 0);
  const double rounded = product * count({arguments_.alpha, inputs.a_scale, inputs.b_scale}) +
                         from_c * count({arguments_.beta, arguments_.c_scale}) +
                         (product + addends) * additions;
  const double tiny = arithmetic_.flushes_sums ? compute.min_normal : compute.min_positive;
  if (rounded > 0) budget.add(at_most("epilogue", arithmetic_.u() * rounded + 4 * tiny));
  return budget;
}

Budget GemmTile::budget(Stage stage, std::int64_t i, std::int64_t j, bool close) const {
  const Inputs inputs = inputs_at(i, j);
  const Parts made = parts(inputs, i, j);
  if (!std::isfinite(made.t.value)) return {};
  Budget budget = budget_of_t(inputs, made, i, j, close);
  if (stage != Stage::e) {
    budget = arguments_.activation.budget(budget, made.t.value, inputs.e, arithmetic_);
  }
  const double scale = stage == Stage::e   ? arguments_.e_scale
                       : stage == Stage::d ? arguments_.d_scale
                                           : 1;
  if (scale == 1) return budget;
  const Bounded result = finish(stage, made.t, inputs.e);
  const bool exact = budget.limit(1) + result.radius == 0 &&
                     arithmetic_.compute.round(result.value) == result.value;
  if (exact || !std::isfinite(result.value)) return {};
  return budget.scaled(scale).add(at_most("epilogue", arithmetic_.compute.ulp(result.value)));
}

const Estimates& GemmTile::estimates(Stage stage) {
  const auto [entry, is_new] = estimates_.try_emplace(stage);
  Estimates& made = entry->second;
  if (!is_new) return made;
  made.value.resize(std::ssize(rows_), columns_.count);
  made.radius.resize(std::ssize(rows_), columns_.count);
  const Matrix inputs(5, columns_.count, 0);
  for (std::int64_t i = 0; i < std::ssize(rows_); ++i) {
    const Cell first{batch_, rows_[i], columns_.first};
    load_cells(arguments_.a_scale, first, 1, inputs.row(0));
    load_cells(arguments_.b_scale, first, 1, inputs.row(1));
    load_cells(arguments_.c, first, 0, inputs.row(2));
    load_cells(arguments_.bias, first, 0, inputs.row(3));
    load_cells(arguments_.e, first, 0, inputs.row(4));
    for (std::int64_t j = 0; j < columns_.count; ++j) {
      const Inputs at{inputs(0, j), inputs(1, j), inputs(2, j), inputs(3, j), inputs(4, j)};
      const Bounded result = finish(stage, parts(at, i, j).t, at.e);
      made.value(i, j) = result.value;
      made.radius(i, j) = result.radius;
    }
  }
  return made;
}

Precise precise_cell(const GemmArguments& arguments, Stage stage, Cell at, int bits) {
  Interval t = dot(arguments.a(at.batch).whole_line(at.row),
                   arguments.b(at.batch).whole_line(at.column), bits) *
               arguments.alpha * load_cell(arguments.a_scale, at, 1) *
               load_cell(arguments.b_scale, at, 1);
  if (arguments.c)
    t = t + t.constant(load_cell(arguments.c, at, 0)) * arguments.beta * arguments.c_scale;
  t = t + load_cell(arguments.bias, at, 0);
  if (stage == Stage::e) return Precise(t * arguments.e_scale);
  const Precise u = arguments.activation.precise(Precise(t), load_cell(arguments.e, at, 0));
  return stage == Stage::u ? u : u * t.constant(arguments.d_scale);
}

}  // namespace ulpwise
