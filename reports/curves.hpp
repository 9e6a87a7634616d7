// What a sweep's records say about each kernel: where it passes, and how its error grows.
#pragma once

#include <span>

#include "reports/record.hpp"

namespace ulpwise {

struct CurvePoint {
  double value = 0;
  Outcome outcome = Outcome::pass;
  // The rms error and rms budget of telling_output(), over its rms value; NaN where there is none.
  double error = 0, budget = 0;
  bool bisected = false;
  double budget_used = 0;
};

struct Curve {
  std::string key, series, kernel;
  std::vector<CurvePoint> points;  // By rising value.
  std::string title;               // The series in words, such as "in bf16, head dim 64".

  // Such as "Error against scale, in bf16".
  std::string heading() const;
  // Such as "passes from 2^-64 to 0.0071; fails from 0.0078 to 16, except at 0.69".
  std::string ranges(int digits = 5) const;
  // Such as "error growth: flat (slope 0.02); budget growth: square root (slope 0.48)".
  std::string growth() const;
};

// A large or small power of two reads 2^-64.
std::string swept_value_text(double value, int digits = 5);

std::vector<Curve> curves_in(std::span<const Record> records);

}  // namespace ulpwise
