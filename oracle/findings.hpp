// Everything that a verdict knows, as plain data for reports.
#pragma once

#include <ulpwise/contract.hpp>
#include <ulpwise/tensor.hpp>
#include <ulpwise/verdict.hpp>

#include <optional>
#include <string>
#include <vector>

namespace ulpwise {

struct Cause {
  std::string name;      // Stable, such as "prescaled-q".
  std::string evidence;  // One sentence for the reader.
};

struct WorstElement {
  Shape position;
  double got = 0;
  double exact = 0;
  double error_ulps = 0;  // |got - exact| in ulps of the output type
  double budget = 0;      // What it may be off by before the final rounding
  double budget_used = 0;
  std::string largest_term;
};

struct OutputFindings {
  std::string name;
  Type type = Type::fp32;
  Shape shape;
  std::int64_t elements = 0;
  std::int64_t elements_off = 0;
  std::int64_t wrong_class = 0;  // Of those off: NaN or infinite on one side only.
  Shape first_off, last_off;     // Corners of the smallest box that holds those off.
  std::optional<WorstElement> worst;

  // Each test's share of its limit.
  double element_used = 0;
  double aggregate_used = 0;
  double gain_used = 0;
  double gain = 0;  // The weighted mean signed relative error, in unit roundoffs of the type.

  // Over the elements whose got and exact values are both finite.
  double max_error = 0;
  double rms_error = 0;
  double rms_exact = 0;
  double rms_budget = 0;  // Final rounding included.
  std::int64_t settled_by_mpfr = 0;
};

struct Findings {
  Outcome outcome = Outcome::pass;
  double budget_used = 0;
  std::string reason;  // Why it was declined or inconclusive, or how it crashed.
  Contract contract;
  std::vector<OutputFindings> outputs;  // The main output first.
  std::vector<Cause> causes;
  std::vector<std::string> notes;
};

}  // namespace ulpwise
