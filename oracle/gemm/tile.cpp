#include "oracle/gemm/tile.hpp"

#include "oracle/vectorised.hpp"

namespace ulpwise {
namespace {

// One rounding for the product, and one more if the factor itself is not a number of the type.
double roundings_of(double factor, const Format& compute) {
  if (factor == 0 || lowest_bit(factor) == std::abs(factor)) return 0;
  return compute.round(factor) == factor ? 1 : 2;
}

// The last step of a row. Where anything is not finite, the estimate says nothing.
ULPWISE_VECTORISED void scale_estimates(RowEstimates row, double scale) {
  const double size = std::abs(scale), rounded = scale == 1 ? 0 : 1;
#pragma omp simd
  for (std::size_t j = 0; j < row.value.size(); ++j) {
    const double value = row.value[j] * scale;
    const double own = std::abs(value) * fp64_roundoff + (row.value[j] != 0 ? 0x1p-1000 : 0);
    const double radius = row.radius[j] * size + rounded * own;
    const bool finite = std::abs(value) + radius < infinity;
    row.value[j] = value;
    row.radius[j] = finite ? radius : infinity;
    row.floor[j] = finite ? row.floor[j] * size : 0;
  }
}

}  // namespace

GemmTile::GemmTile(const GemmArguments& arguments, const Arithmetic& arithmetic, std::int64_t batch,
                   const ChosenRows& rows, Range columns)
    : arguments_(arguments),
      arithmetic_(arithmetic),
      common_factor_(Bounded{arguments.alpha} * Bounded{arguments.all_a.global_scale} *
                     Bounded{arguments.all_b.global_scale}),
      batch_(batch),
      rows_(rows.all),
      columns_(columns),
      dots_(arguments.a(batch), arguments.b(batch), rows, columns, arithmetic) {}

GemmTile::Inputs GemmTile::inputs_at(std::int64_t i, std::int64_t j) const {
  const Cell at{batch_, rows_[i], columns_.first + j};
  return {load_cell(arguments_.a_scale, at, 1), load_cell(arguments_.b_scale, at, 1),
          load_cell(arguments_.c, at, 0), load_cell(arguments_.bias, at, 0),
          load_cell(arguments_.e, at, 0)};
}

GemmTile::Parts GemmTile::parts(const Inputs& inputs, std::int64_t i, std::int64_t j) const {
  Parts made;
  made.factor = common_factor_ * Bounded{inputs.a_scale} * Bounded{inputs.b_scale};
  made.t = made.product = dots_.value(i, j) * made.factor;
  if (arguments_.c) {
    made.from_c = Bounded{inputs.c} * Bounded{arguments_.beta} * Bounded{arguments_.c_scale};
    made.t = made.t + made.from_c;
  }
  if (arguments_.bias) made.t = made.t + Bounded{inputs.bias};
  return made;
}

double GemmTile::scale_of(Stage stage) const {
  return stage == Stage::e ? arguments_.e_scale : stage == Stage::d ? arguments_.d_scale : 1;
}

Bounded GemmTile::finish(Stage stage, Bounded t, double e) const {
  if (stage == Stage::e) return t * Bounded{arguments_.e_scale};
  const Bounded u = arguments_.activation.value(t, e);
  return stage == Stage::u ? u : u * Bounded{arguments_.d_scale};
}

Bounded GemmTile::value(Stage stage, std::int64_t i, std::int64_t j) const {
  const Inputs inputs = inputs_at(i, j);
  return finish(stage, parts(inputs, i, j).t, inputs.e);
}

// No term passes through more than ten roundings of 2^-64.
std::vector<Refined> GemmTile::refined(Stage stage, std::int64_t i) const {
  if (stage != Stage::e && !arguments_.activation.is_none()) return {};
  const long double scale = scale_of(stage);
  const long double of_sum =
      scale * arguments_.alpha * arguments_.all_a.global_scale * arguments_.all_b.global_scale;
  const long double of_c = scale * arguments_.beta * arguments_.c_scale;
  std::vector<Refined> line;
  for (std::int64_t j = 0; j < columns_.count; ++j) {
    const Inputs inputs = inputs_at(i, j);
    const auto [sum, radius] = dots_.refined(i, j);
    const long double factor = of_sum * inputs.a_scale * inputs.b_scale;
    const long double product = sum * factor, from_c = of_c * inputs.c, bias = scale * inputs.bias;
    const long double sizes = std::abs(product) + std::abs(from_c) + std::abs(bias);
    line.push_back(
        {in_two_doubles(product + from_c + bias),
         static_cast<double>(1.01 * radius * std::abs(factor) + 0x1.5p-61 * sizes + 0x1p-1000)});
  }
  return if_finite(std::move(line));
}

int GemmTile::sign(Stage stage, std::int64_t i, std::int64_t j) const {
  if (stage == Stage::e || scale_of(stage) == 0) return 0;
  return arguments_.activation.sign(parts(inputs_at(i, j), i, j).t) *
         (scale_of(stage) < 0 ? -1 : 1);
}

Budget GemmTile::budget_of_t(const Inputs& inputs, const Parts& parts, std::int64_t i,
                             std::int64_t j, bool close) const {
  if (arguments_.is_whole && dots_.are_whole()) return {};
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
  double rounded =
      product * count({arguments_.alpha, arguments_.all_a.global_scale,
                       arguments_.all_b.global_scale, inputs.a_scale, inputs.b_scale}) +
      from_c * count({arguments_.beta, arguments_.c_scale}) + (product + addends) * additions;
  if (dots_.are_whole()) {
    const auto is_converted = [&](double whole) { return compute.round(whole) != whole; };
    rounded += (is_converted(sum.magnitude) ? product : 0) + (is_converted(inputs.c) ? from_c : 0) +
               (is_converted(inputs.bias) ? std::abs(inputs.bias) : 0);
  }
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
  const double scale = scale_of(stage);
  if (scale == 1) return budget;
  const Bounded result = finish(stage, made.t, inputs.e);
  const bool exact = budget.limit(1) + result.radius == 0 &&
                     arithmetic_.compute.round(result.value) == result.value;
  if (exact || !std::isfinite(result.value)) return {};
  return budget.scaled(scale).add(at_most("epilogue", arithmetic_.compute.ulp(result.value)));
}

// No term passes through more than seven roundings, and a factor may have underflowed halfway.
ULPWISE_VECTORISED void GemmTile::estimate_t(const Matrix& inputs, RowEstimates out) const {
  const double *a_scale = &inputs(0, 0), *b_scale = &inputs(1, 0);
  const double *c = &inputs(2, 0), *bias = &inputs(3, 0), *dequantising = &inputs(5, 0);
  const double alpha = common_factor_.value, beta = arguments_.beta, c_scale = arguments_.c_scale;
  const double rate = dots_.floor_rate();
#pragma omp simd
  for (std::size_t j = 0; j < out.value.size(); ++j) {
    const double factor = alpha * a_scale[j] * b_scale[j];
    const double product = out.value[j] * factor, from_c = c[j] * beta * c_scale;
    const double addends = std::abs(from_c) + std::abs(bias[j]);
    const double lost = (1 + std::abs(a_scale[j])) * (1 + std::abs(b_scale[j])) *
                        (1 + std::abs(out.value[j]) + out.radius[j]);
    const double floor = out.floor[j] * std::abs(factor);
    out.radius[j] = 1.01 * out.radius[j] * std::abs(factor) +
                    8 * fp64_roundoff * (std::abs(product) + addends) +
                    0x1p-1000 * (lost + std::abs(c_scale));
    out.value[j] = product + from_c + bias[j];
    const double of_sum = floor > 0 ? floor + rate * addends : 0;
    const double of_operands = dequantising[j] * std::abs(factor);
    out.floor[j] = of_sum > of_operands ? of_sum : of_operands;
  }
}

// Integer sums have only the epilogue's budget: a rounding for each scale that is not a power of
// two, unless the product is short enough to be exact.
ULPWISE_VECTORISED void GemmTile::estimate_whole_floors(const Matrix& inputs,
                                                        std::span<const double> sums,
                                                        RowEstimates out) const {
  const double *a_scale = &inputs(0, 0), *b_scale = &inputs(1, 0), *bias = &inputs(3, 0);
  const double alpha = common_factor_.value, u = 0.99 * arithmetic_.u();
#pragma omp simd
  for (std::size_t j = 0; j < sums.size(); ++j) {
    const double factor = alpha * a_scale[j] * b_scale[j], product = std::abs(sums[j] * factor);
    const double scalings = (lowest_bit(a_scale[j]) == std::abs(a_scale[j]) ? 0. : 1.) +
                            (lowest_bit(b_scale[j]) == std::abs(b_scale[j]) ? 0. : 1.);
    const double rounded = product * scalings + (bias[j] != 0 ? product + std::abs(bias[j]) : 0);
    const bool is_inexact = u * product > lowest_bit(sums[j]) * lowest_bit(factor);
    out.floor[j] = (is_inexact & (scalings > 0)) ? u * rounded : 0;
  }
}

void GemmTile::estimate_row(Stage stage, const Matrix& inputs, std::int64_t i,
                            RowEstimates out) const {
  dots_.estimate(i, out);
  dots_.write_dequantising_floors(i, inputs.row(5));
  std::vector<double> whole_sums;
  if (dots_.are_whole()) whole_sums.assign(out.value.begin(), out.value.end());
  estimate_t(inputs, out);
  if (dots_.are_whole()) estimate_whole_floors(inputs, whole_sums, out);
  if (stage != Stage::e) {
    scale_estimates(out, 1);
    arguments_.activation.estimate(out, inputs.row(4), arithmetic_);
  }
  scale_estimates(out, scale_of(stage));
}

const Estimates& GemmTile::estimates(Stage stage) {
  const auto [entry, is_new] = estimates_.try_emplace(stage);
  Estimates& made = entry->second;
  if (!is_new) return made;
  made.resize(std::ssize(rows_), columns_.count);
  const Matrix inputs(6, columns_.count, 0);
  for (std::int64_t i = 0; i < std::ssize(rows_); ++i) {
    const Cell first{batch_, rows_[i], columns_.first};
    load_cells(arguments_.a_scale, first, 1, inputs.row(0));
    load_cells(arguments_.b_scale, first, 1, inputs.row(1));
    load_cells(arguments_.c, first, 0, inputs.row(2));
    load_cells(arguments_.bias, first, 0, inputs.row(3));
    load_cells(arguments_.e, first, 0, inputs.row(4));
    estimate_row(stage, inputs, i, made.row(i));
  }
  return made;
}

}  // namespace ulpwise
