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

}  // namespace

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
  if (problem.has("scale_block")) block_ = problem.integer("scale_block");
  if (block_ < 1 || block_ > max_reduction)
    refuse("scale_block must be from 1 to 2^26, not {}", block_);
  read_scales(problem, "a_scale", true);
  read_scales(problem, "b_scale", false);
  if (alpha == 0) a_scale = b_scale = std::nullopt;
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
  d_shape = a.size() == 3 || b.size() == 3 ? Shape{batches, m, n} : Shape{m, n};
  element_count(d_shape);
  a_ = broadcast(problem, "a", {batches, a.end()[-2], a.back()}, "batch,M,K");
  b_ = broadcast(problem, "b", {batches, b.end()[-2], b.back()}, "batch,K,N");
  if (trans_a) a_ = transposed(*a_, 1, 2);
  if (!trans_b) b_ = transposed(*b_, 1, 2);
}

void GemmArguments::read_scales(const Problem& problem, std::string_view name, bool of_a) {
  if (!problem.has(name)) return;
  const Tensor& scales = problem.tensor(name);
  if (scales.rank() < 2) {
    (of_a ? a_scale : b_scale) = spread(problem, name, {batches, m, n}, of_a);
    return;
  }
  if (scales.type() == Type::fp64 || problem.tensor(of_a ? "a" : "b").type() == Type::fp64) {
    refuse("block scales, and the matrices that they scale, cannot be fp64");
  }
  const std::int64_t blocks = ceil_div(k, block_);
  if (of_a) {
    a_blocks_ = broadcast(problem, name, {batches, m, blocks}, "batch,M,K/scale_block");
  } else {
    b_blocks_ =
        transposed(broadcast(problem, name, {batches, blocks, n}, "batch,K/scale_block,N"), 1, 2);
  }
}

void GemmArguments::require_outputs(const Problem& problem) const {
  require_shape(problem, "d", d_shape, "M,N");
  if (problem.has("e") && !e) require_shape(problem, "e", d_shape, "M,N");
  if (problem.has("amax") && problem.tensor("amax").size() != 1)
    require_shape(problem, "amax", {}, "a scalar");
  if (problem.has("bias_grad")) {
    Shape sums{bias_grad_along_m() ? m : n};
    if (d_shape.size() == 3) sums.insert(sums.begin(), batches);
    require_shape(problem, "bias_grad", sums, bias_grad_along_m() ? "M" : "N");
  }
}

Operand GemmArguments::operand(const Tensor& all, const std::optional<Tensor>& scales,
                               std::int64_t batch, bool even_if_unused) const {
  const auto of_batch = [&](const Tensor& tensor, std::int64_t depth) {
    const Shape& strides = tensor.strides();
    return tensor.restrided({tensor.shape()[1], depth}, {strides[1], strides[2]},
                            batch * strides[0]);
  };
  Operand result{.lines = of_batch(all, alpha != 0 || even_if_unused ? k : 0), .block = block_};
  if (scales) result.block_scales = of_batch(*scales, scales->shape()[2]);
  return result;
}

Operand GemmArguments::a(std::int64_t batch, bool even_if_unused) const {
  return operand(*a_, a_blocks_, batch, even_if_unused);
}

Operand GemmArguments::b(std::int64_t batch, bool even_if_unused) const {
  return operand(*b_, b_blocks_, batch, even_if_unused);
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
