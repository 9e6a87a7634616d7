#include "oracle/gemm/arguments.hpp"

#include "oracle/numbers/load.hpp"
#include "oracle/operation.hpp"
#include "oracle/problem/shape.hpp"
#include "oracle/problem/text.hpp"

namespace ulpwise {
namespace {

const Shape& matrix_shape(const Problem& problem, std::string_view name) {
  const Shape& shape = problem.tensor(name).shape();
  if (shape.size() != 2 && shape.size() != 3) {
    refuse("tensor '{}' has shape {}, but must be a matrix or a batch of them", name,
           shape_text(shape));
  }
  return shape;
}

double scalar_or_one(const Problem& problem, std::string_view name) {
  if (!problem.has(name)) return 1;
  const Tensor& tensor = problem.tensor(name);
  if (tensor.size() != 1) {
    refuse("tensor '{}' has shape {}, but must be a scalar", name, shape_text(tensor.shape()));
  }
  return tensor.at(0);
}

// A vector, or one for each batch, repeated across the other axis of d.
Tensor spread(const Problem& problem, std::string_view name, const Shape& cells, bool along_m) {
  const Tensor vectors =
      broadcast(problem, name, {cells[0], cells[along_m ? 1 : 2]}, along_m ? "batch,M" : "batch,N");
  const Shape& strides = vectors.strides();
  return vectors.restrided(cells, {strides[0], along_m ? strides[1] : 0, along_m ? 0 : strides[1]});
}

bool is_whole_or_absent(const std::optional<Tensor>& tensor) {
  return !tensor || is_integer(tensor->type());
}

// The type of the other operand if that has 16 bits, or else the output's, or else bf16.
std::optional<Type> dequantised_type(const Problem& problem, const std::string& name) {
  const Type other = problem.tensor(name == "a" ? "b" : "a").type();
  const bool is_scaled = problem.has(name + "_scale") || problem.has(name + "_global_scale") ||
                         problem.has(name + "_zero");
  if (!is_scaled || bytes_per_element(problem.tensor(name).type()) > 1 ||
      bytes_per_element(other) > 2)
    return std::nullopt;
  if (bytes_per_element(other) == 2) return other;
  return problem.has("d") && problem.tensor("d").type() == Type::fp16 ? Type::fp16 : Type::bf16;
}

}  // namespace

std::int64_t block_side(const Problem& problem, std::string_view key, std::int64_t if_unset) {
  const std::int64_t side = problem.has(key) || if_unset == 0 ? problem.integer(key) : if_unset;
  if (side < 1 || side > max_reduction) refuse("{} must be from 1 to 2^26, not {}", key, side);
  return side;
}

GemmArguments::GemmArguments(const Problem& problem)
    : alpha(finite_number(problem, "alpha")),
      beta(finite_number(problem, "beta")),
      c_scale(scalar_or_one(problem, "c_scale")),
      d_scale(scalar_or_one(problem, "d_scale")),
      e_scale(scalar_or_one(problem, "e_scale")),
      bias_on_m(problem.text("bias_axis") == "m"),
      bias_source(problem.has("bias_source") ? problem.text("bias_source") : "d"),
      activation(problem) {
  read_operands(problem);
  const Shape cells{batches, m, n};
  if (beta != 0) c = broadcast(problem, "c", cells, "batch,M,N");
  if (problem.has("bias")) bias = spread(problem, "bias", cells, bias_on_m);
  if (activation.is_gradient()) e = broadcast(problem, "e", cells, "batch,M,N");
  read_quantisation(problem, true);
  read_quantisation(problem, false);
  for (const char* name : {"d_block", "d_block_scale", "d_block_rounding", "d_block_floor"}) {
    if (problem.has(name) && !d_blocks) d_blocks.emplace(problem);
  }
  is_whole = problem.has("d") && is_integer(problem.tensor("d").type()) && all_a.is_whole() &&
             all_b.is_whole() && !a_scale && !b_scale && all_a.global_scale == 1 &&
             all_b.global_scale == 1 && c_scale == 1 && alpha == std::trunc(alpha) &&
             beta == std::trunc(beta) && is_whole_or_absent(c) && is_whole_or_absent(bias);
}

void GemmArguments::read_operands(const Problem& problem) {
  const Shape& a = matrix_shape(problem, "a");
  const Shape& b = matrix_shape(problem, "b");
  const bool trans_a = problem.flag("trans_a"), trans_b = problem.flag("trans_b");
  m = a.end()[trans_a ? -1 : -2];
  k = a.end()[trans_a ? -2 : -1];
  n = b.end()[trans_b ? -2 : -1];
  if (b.end()[trans_b ? -1 : -2] != k) {
    refuse("tensors 'a' {} and 'b' {} disagree on K; trans_a={} and trans_b={}", shape_text(a),
           shape_text(b), trans_a, trans_b);
  }
  require_within_limit(k, "K");
  for (const Shape* shape : {&a, &b}) {
    if (shape->size() == 3 && batches == 1) batches = shape->front();
  }
  if (a.size() == 3 || b.size() == 3) batch_shape = {batches};
  if (problem.has("m_offsets") || problem.has("k_offsets")) read_groups(problem);
  d_shape =
      batch_shape.empty() || grouping == Grouping::by_rows ? Shape{m, n} : Shape{batches, m, n};
  element_count(d_shape);
  all_a.lines = broadcast(problem, "a", {batches, a.end()[-2], a.back()}, "batch,M,K");
  all_b.lines = broadcast(problem, "b", {batches, b.end()[-2], b.back()}, "batch,K,N");
  if (trans_a) all_a.lines = transposed(all_a.lines, 1, 2);
  if (!trans_b) all_b.lines = transposed(all_b.lines, 1, 2);
}

void GemmArguments::read_groups(const Problem& problem) {
  const bool by_rows = problem.has("m_offsets");
  const std::string name = by_rows ? "m_offsets" : "k_offsets";
  for (const char* other : {"k_offsets", "bias_grad", "amax"}) {
    if (by_rows && problem.has(other)) refuse("'m_offsets' cannot go with '{}'", other);
  }
  grouping = by_rows ? Grouping::by_rows : Grouping::by_depth;
  require_rank(problem, "a", 2, "M,K, with " + name);
  require_rank(problem, "b", by_rows ? 3 : 2, (by_rows ? "G,K,N, with " : "K,N, with ") + name);
  const Tensor& offsets = problem.tensor(name);
  if (!by_rows) {
    const bool d_tells = problem.has("d") && problem.tensor("d").rank() == 3;
    batches =
        d_tells ? problem.tensor("d").shape()[0] : std::max<std::int64_t>(offsets.size() - 1, 0);
  }
  batch_shape = {batches};
  require_shape(problem, name, {batches + 1},
                "G+1: where each group starts, and where the last ends");
  const auto total = static_cast<double>(by_rows ? m : k);
  for (std::int64_t group = 0; group < batches; ++group) {
    const double first = offsets.at(group), end = offsets.at(group + 1);
    if (end < first)
      refuse("'{}' decreases from {} to {} at entry {}", name, first, end, group + 1);
    if (first < 0 || end > total) {
      refuse("'{}' holds {}, outside 0 to {} = {}", name, first < 0 ? first : end,
             by_rows ? "M" : "K", total);
    }
    groups.push_back(
        Range::between(static_cast<std::int64_t>(first), static_cast<std::int64_t>(end)));
  }
}

// A scalar and a vector are grids of one block along K.
BlockGrid GemmArguments::grid_of(const Problem& problem, const std::string& name, bool of_a) const {
  const Tensor& tensor = problem.tensor(name);
  const std::int64_t lines = of_a ? m : n, depth = block_side(problem, "scale_block", 32);
  const char* height_key = of_a ? "scale_block_m" : "scale_block_n";
  const std::int64_t height = block_side(problem, height_key, 1);
  Shape cells{batches, ceil_div(lines, height), ceil_div(k, depth)};
  if (!of_a) std::swap(cells[1], cells[2]);
  try {
    if (tensor.rank() < 2)
      return {transposed(broadcast(problem, name, {batches, 1, lines}, ""), 1, 2), 1,
              max_reduction};
    const Tensor grid = broadcast(problem, name, cells, "");
    const bool varies_along_k = tensor.shape().end()[of_a ? -1 : -2] != 1;
    return {of_a ? grid : transposed(grid, 1, 2), height, varies_along_k ? depth : max_reduction};
  } catch (const BadInput&) {
    refuse(
        "tensor '{}' has shape {}, but must be a scalar, {} ({}), or {} ({} and {} is {}; any of "
        "these may be 1){}",
        name, shape_text(tensor.shape()), shape_text({lines}), of_a ? "M" : "N",
        shape_text({cells.begin() + (batch_shape.empty() ? 1 : 0), cells.end()}),
        fmt::format("{}, where scale_block is {}",
                    of_a ? "M/scale_block_m,K/scale_block" : "K/scale_block,N/scale_block_n",
                    depth),
        height_key, height,
        problem.flag(of_a ? "trans_a" : "trans_b") ? "; it is not transposed with its matrix" : "");
  }
}

void GemmArguments::read_quantisation(const Problem& problem, bool of_a) {
  const std::string name = of_a ? "a" : "b";
  Operand& all = of_a ? all_a : all_b;
  all.dequantised_to = dequantised_type(problem, name);
  all.global_scale = scalar_or_one(problem, name + "_global_scale");
  if (alpha == 0) all.global_scale = 1;
  block_side(problem, "scale_block", 32);
  if (problem.has(name + "_zero")) all.zeros = grid_of(problem, name + "_zero", of_a);
  if (!problem.has(name + "_scale")) return;
  const BlockGrid scales = grid_of(problem, name + "_scale", of_a);
  if (scales.height > 1 || scales.depth < max_reduction) {
    if (scales.cells.type() == Type::fp64 || all.lines.type() == Type::fp64)
      refuse("block scales, and the matrices that they scale, cannot be fp64");
    all.block_scales = scales;
  } else if (alpha != 0) {
    all.line_scales = scales;
    const Shape& steps = scales.cells.strides();
    (of_a ? a_scale : b_scale) = scales.cells.restrided(
        {batches, m, n}, {steps[0], of_a ? steps[1] : 0, of_a ? 0 : steps[1]});
  }
}

void GemmArguments::require_outputs(const Problem& problem) const {
  require_shape(problem, "d", d_shape, "M,N");
  if (problem.has("e") && !e) require_shape(problem, "e", d_shape, "M,N");
  if (d_blocks) {
    Shape scales = d_shape;
    scales.back() = ceil_div(n, d_blocks->width);
    require_shape(problem, "d_block_scale", scales, "M,N/d_block");
  }
  if (problem.has("amax") && problem.tensor("amax").size() != 1)
    require_shape(problem, "amax", {}, "a scalar");
  if (problem.has("bias_grad")) {
    Shape sums{bias_grad_along_m() ? m : n};
    if (d_shape.size() == 3) sums.insert(sums.begin(), batches);
    require_shape(problem, "bias_grad", sums, bias_grad_along_m() ? "M" : "N");
  }
}

Operand GemmArguments::operand(Operand all, std::int64_t batch, bool even_if_unused) const {
  const Range depths = grouping == Grouping::by_depth ? groups[batch] : Range{0, k};
  const Shape strides = all.lines.strides();
  all.lines =
      all.lines.restrided({all.lines.shape()[1], alpha != 0 || even_if_unused ? depths.count : 0},
                          {strides[1], strides[2]}, batch * strides[0] + depths.first * strides[2]);
  all.batch = batch;
  all.first_depth = depths.first;
  return all;
}

Operand GemmArguments::a(std::int64_t batch, bool even_if_unused) const {
  return operand(all_a, batch, even_if_unused);
}

Operand GemmArguments::b(std::int64_t batch, bool even_if_unused) const {
  return operand(all_b, batch, even_if_unused);
}

void load_cells(const std::optional<Tensor>& view, Cell first, double absent,
                std::span<double> out) {
  if (!view) return std::fill(out.begin(), out.end(), absent);
  const Shape& strides = view->strides();
  load(*view, first.batch * strides[0] + first.row * strides[1] + first.column * strides[2],
       strides[2], out);
}

double load_cell(const std::optional<Tensor>& view, Cell at, double absent) {
  double value = absent;
  if (view) load_cells(view, at, absent, {&value, 1});
  return value;
}

}  // namespace ulpwise
