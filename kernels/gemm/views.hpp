// A GEMM's tensors and keys as the kernel sees them.
#pragma once

#include <algorithm>
#include <cmath>

#include "kernels/gemm/arguments.hpp"
#include "kernels/views.hpp"

namespace ulpwise {

inline device::Index integer_or(device::Index absent, const Problem& problem,
                                std::string_view key) {
  return problem.has(key) ? problem.integer(key) : absent;
}

// A scalar and a vector are grids of one block along K.
inline device::BlockView block_view_of(const Problem& problem, const std::string& name) {
  constexpr device::Index all_of_k = device::Index{1} << 40;
  if (!problem.has(name)) return {};
  const Tensor& tensor = problem.tensor(name);
  if (tensor.rank() < 2) return {view_of(problem, name, {no_axis, -1}), 1, all_of_k};
  const bool of_a = name.starts_with('a');
  const int depth = of_a ? -1 : -2;
  return {view_of(problem, name, {-3, -3 - depth, depth}),
          integer_or(1, problem, of_a ? "scale_block_m" : "scale_block_n"),
          extent_of(tensor, depth) == 1 ? all_of_k : integer_or(32, problem, "scale_block")};
}

// Whether the operand's scale changes along K or spans lines, so that the epilogue cannot apply it.
inline bool has_block_scales(const Problem& problem, const std::string& operand) {
  const std::string name = operand + "_scale";
  if (!problem.has(name) || problem.tensor(name).rank() < 2) return false;
  return extent_of(problem.tensor(name), operand == "a" ? -1 : -2) != 1 ||
         block_view_of(problem, name).height > 1;
}

inline device::OperandView operand_view_of(const Problem& problem, const std::string& name,
                                           int depth) {
  return {.values = view_of(problem, name, {-3, -3 - depth, depth}),
          .zeros = block_view_of(problem, name + "_zero"),
          .scales = has_block_scales(problem, name) ? block_view_of(problem, name + "_scale")
                                                    : device::BlockView{},
          .global_scale = view_of(problem, name + "_global_scale", {}),
          .lines = extent_of(problem.tensor(name), -3 - depth),
          .pairs_along_k = depth == -1};
}

// Both 16-bit types hold every type of one byte, and the difference of two integers of one such
// type.
inline Type multiplied_type(const Problem& problem) {
  Type widest = Type::int8;
  for (const std::string name : {"a", "b"}) {
    const Type type = problem.tensor(name).type();
    if (problem.has(name + "_zero") &&
        (is_floating(type) || problem.tensor(name + "_zero").type() != type))
      return Type::fp32;
    if (bytes_per_element(type) > 1)
      widest = widest == Type::int8 || widest == type ? type : Type::fp32;
  }
  return widest == Type::int8 ? Type::fp16 : widest;
}

inline void choose_arithmetic(const Problem& problem, device::GemmArguments& a) {
  const auto are_integers = [&](std::initializer_list<std::string_view> names) {
    return std::ranges::all_of(names, [&](std::string_view name) {
      return !problem.has(name) || !is_floating(problem.tensor(name).type());
    });
  };
  a.multiplied = multiplied_type(problem);
  a.integer_sums = are_integers({"a", "b", "a_zero", "b_zero"}) &&
                   !has_block_scales(problem, "a") && !has_block_scales(problem, "b");
  const auto is_small_whole = [](double x) { return x == std::trunc(x) && std::abs(x) <= 0x1p24; };
  // Scales are never integers, so this asks that there be none.
  a.integer_epilogue =
      a.integer_sums && is_small_whole(problem.number("alpha")) &&
      is_small_whole(problem.number("beta")) &&
      are_integers({"c", "d", "e", "bias", "a_scale", "b_scale", "a_global_scale", "b_global_scale",
                    "c_scale", "d_scale", "e_scale", "d_block_scale"});
}

// All but the activation, the plan and the workspace.
inline device::GemmArguments views_of_gemm(const Problem& problem) {
  const int a_depth = problem.flag("trans_a") ? -2 : -1;
  const bool on_m = problem.text("bias_axis") == "m";
  device::GemmArguments a{};
  a.a = operand_view_of(problem, "a", a_depth);
  a.b = operand_view_of(problem, "b", problem.flag("trans_b") ? -1 : -2);
  a.c = view_of(problem, "c", {-3, -2, -1});
  a.d = view_of(problem, "d", {-3, -2, -1});
  a.e = view_of(problem, "e", {-3, -2, -1});
  a.bias = view_of(problem, "bias", {-2, on_m ? -1 : no_axis, on_m ? no_axis : -1});
  if (!has_block_scales(problem, "a")) a.a_scale = block_view_of(problem, "a_scale").view;
  if (!has_block_scales(problem, "b")) a.b_scale = block_view_of(problem, "b_scale").view;
  std::swap(a.b_scale.stride[1], a.b_scale.stride[2]);
  a.c_scale = view_of(problem, "c_scale", {});
  a.d_scale = view_of(problem, "d_scale", {});
  a.e_scale = view_of(problem, "e_scale", {});
  a.m_offsets = view_of(problem, "m_offsets", {-1});
  a.k_offsets = view_of(problem, "k_offsets", {-1});
  a.groups = extent_of(problem.tensor("b"), -3);
  a.m = a.a.lines;
  a.n = a.b.lines;
  a.alpha = problem.number("alpha");
  a.beta = problem.number("beta");
  a.k = a.alpha == 0 ? 0 : extent_of(problem.tensor("a"), a_depth);
  a.drops_nan = problem.text("activation_nan") == "drop";
  a.saturates = problem.flag("saturate");
  choose_arithmetic(problem, a);
  return a;
}

inline device::QuantiseArguments quantise_arguments(const Problem& problem, const float* values) {
  const Tensor& d = problem.tensor("d");
  return {
      .values = values,
      .d = view_of(problem, "d", {-3, -2, -1}),
      .scales = view_of(problem, "d_block_scale", {-3, -2, -1}),
      .batches = extent_of(d, -3),
      .m = extent_of(d, -2),
      .n = extent_of(d, -1),
      .width = problem.integer("d_block"),
      .least_amax =
          problem.has("d_block_floor") ? static_cast<float>(problem.number("d_block_floor")) : 0,
      .rounds_down = problem.has("d_block_rounding") && problem.text("d_block_rounding") == "down"};
}

}  // namespace ulpwise
