// RMSNorm that writes scaled fp8, which ulpwise has no built-in operation for.
#pragma once

#include <ulpwise/operation.hpp>

inline ulpwise::Formula rms_norm_fp8_formula(const ulpwise::Problem& problem) {
  using ulpwise::Value;
  ulpwise::Formula f(problem);
  const auto [rows, n] = f.rows_and_columns("x");
  const Value x = f.input("x", {rows, n}), weight = f.input("weight", {n});
  const Value rstd = rsqrt(mean(square(x), n) + Value(problem.number("eps")).named("eps"));
  const Value y = x * rstd.named("rstd") * weight / f.input("scale", {});
  return f.output("y", -maximum(-maximum(y, -448), -448), {rows, n});  // The cast saturates.
}

inline const ulpwise::OwnOperation rms_norm_fp8{
    .name = "rms-norm-fp8",
    .sizes = {{"tokens", 12}, {"hidden", 256}},
    .types = {ulpwise::Type::bf16, ulpwise::Type::fp32},
    .scalars = {{"eps", 1e-5}},
    .inputs = {{"x", "tokens hidden"},
               {"weight", "hidden"},
               {"scale", "", ulpwise::Type::fp32, "0.015"}},
    .outputs = {{"y", "tokens hidden", ulpwise::Type::e4m3}},
    .formula = rms_norm_fp8_formula};
