#include "oracle/operations/gemm/arguments.hpp"

#include "oracle/formula/library.hpp"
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

// A key that counts the elements along one side of a block; required if `if_unset` is 0.
std::int64_t block_side(const Problem& problem, std::string_view key, std::int64_t if_unset) {
  const std::int64_t side = problem.has(key) || if_unset == 0 ? problem.integer(key) : if_unset;
  if (side < 1 || side > max_reduction) refuse("{} must be from 1 to 2^26, not {}", key, side);
  return side;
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

OutputBlocks::OutputBlocks(const Problem& problem)
    : width(block_side(problem, "d_block", 0)),
      scale_type(problem.tensor("d_block_scale").type()),
      rounds_down(problem.has("d_block_rounding") && problem.text("d_block_rounding") == "down"),
      least_amax(problem.has("d_block_floor") ? size_from(problem, "d_block_floor") : 0),
      divisor(format_of(problem.tensor("d").type()).max_finite) {
  const Type type = problem.tensor("d").type();
  if (bytes_per_element(type) > 1 || !format_of(type).has_sign())
    refuse("d_block needs a signed d of 8 bits or fewer, not {}", name_of(type));
  if (problem.has("d_block_rounding") && scale_type != Type::e8m0)
    refuse("d_block_rounding is for e8m0 scales; {} rounds to nearest", name_of(scale_type));
  // The OCP's rule aligns the two exponents, and lets the block's largest saturate.
  if (rounds_down) divisor = binade(divisor);
}

GemmArguments::GemmArguments(const Problem& problem)
    : alpha(finite_number(problem, "alpha")),
      beta(finite_number(problem, "beta")),
      bias_on_m(problem.text("bias_axis") == "m"),
      is_gradient(problem.text("activation").starts_with('d')),
      bias_source(problem.has("bias_source") ? problem.text("bias_source") : "d") {
  for (const char* name : {"c_scale", "d_scale", "e_scale", "a_global_scale", "b_global_scale"}) {
    if (problem.has(name) && problem.tensor(name).size() != 1)
      refuse("tensor '{}' has shape {}, but must be a scalar", name,
             shape_text(problem.tensor(name).shape()));
  }
  const auto bound = [&](const char* key, double absent) {
    return problem.has(key) ? problem.number(key) : absent;
  };
  const double low = bound("clamp_min", -infinity), high = bound("clamp_max", infinity);
  if (problem.text("activation") == "clamp" && !(low <= high))
    refuse("clamp_min={} is not below clamp_max={}", low, high);
  read_operands(problem);
  if (beta != 0) broadcast(problem, "c", {batches, m, n}, "batch,M,N");
  if (problem.has("bias"))
    broadcast(problem, "bias", {batches, bias_on_m ? m : n}, bias_on_m ? "batch,M" : "batch,N");
  if (is_gradient) broadcast(problem, "e", {batches, m, n}, "batch,M,N");
  of_a = quantisation_of(problem, "a");
  of_b = quantisation_of(problem, "b");
  for (const char* name : {"d_block", "d_block_scale", "d_block_rounding", "d_block_floor"}) {
    if (problem.has(name) && !d_blocks) d_blocks.emplace(problem);
  }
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
  element_count({grouping == Grouping::by_rows ? 1 : batches, m, n});
  broadcast(problem, "a", {batches, a.end()[-2], a.back()}, "batch,M,K");
  broadcast(problem, "b", {batches, b.end()[-2], b.back()}, "batch,K,N");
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
BlockGrid GemmArguments::grid_of(const Problem& problem, const std::string& name) const {
  const bool is_a = name.starts_with('a');
  const Tensor& tensor = problem.tensor(name);
  const std::int64_t lines = is_a ? m : n, depth = block_side(problem, "scale_block", 32);
  const char* height_key = is_a ? "scale_block_m" : "scale_block_n";
  const std::int64_t height = block_side(problem, height_key, 1);
  Shape cells{batches, ceil_div(lines, height), ceil_div(k, depth)};
  if (!is_a) std::swap(cells[1], cells[2]);
  try {
    broadcast(problem, name, tensor.rank() < 2 ? Shape{batches, 1, lines} : cells, "");
    if (tensor.rank() < 2) return {1, max_reduction};
    return {height, tensor.shape().end()[is_a ? -1 : -2] != 1 ? depth : max_reduction};
  } catch (const BadInput&) {
    refuse(
        "tensor '{}' has shape {}, but must be a scalar, {} ({}), or {} ({} and {} is {}; any of "
        "these may be 1){}",
        name, shape_text(tensor.shape()), shape_text({lines}), is_a ? "M" : "N",
        shape_text({cells.begin() + (batch_shape.empty() ? 1 : 0), cells.end()}),
        fmt::format("{}, where scale_block is {}",
                    is_a ? "M/scale_block_m,K/scale_block" : "K/scale_block,N/scale_block_n",
                    depth),
        height_key, height,
        problem.flag(is_a ? "trans_a" : "trans_b") ? "; it is not transposed with its matrix" : "");
  }
}

Quantisation GemmArguments::quantisation_of(const Problem& problem, const std::string& name) const {
  Quantisation made{.dequantised_to = dequantised_type(problem, name)};
  block_side(problem, "scale_block", 32);
  if (problem.has(name + "_zero")) made.zeros = grid_of(problem, name + "_zero");
  if (!problem.has(name + "_scale")) return made;
  const BlockGrid scales = grid_of(problem, name + "_scale");
  const bool is_by_block = scales.height > 1 || scales.depth < max_reduction;
  if (is_by_block && widest_type(problem, {name, name + "_scale"}) == Type::fp64)
    refuse("block scales, and the matrices that they scale, cannot be fp64");
  (is_by_block ? made.block_scales : made.line_scales) = scales;
  return made;
}

}  // namespace ulpwise
