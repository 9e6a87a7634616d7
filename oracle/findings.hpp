// Everything that a verdict knows, as plain data for reports.
#pragma once

#include <ulpwise/contract.hpp>
#include <ulpwise/tensor.hpp>
#include <ulpwise/verdict.hpp>

#include <algorithm>
#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "oracle/conclusion.hpp"

namespace ulpwise {

struct Cause {
  std::string name;       // Stable, such as "prescaled-q".
  std::string evidence;   // One sentence for the reader.
  std::string edit = {};  // What the diagnosis found, as text that hold_causes() reads.
  double explained = 0;   // The share of the error that it accounts for, in all of the output.

  // Whether it says only what the errors look like, and not how they came about.
  bool only_describes() const {
    return name == "confined" || name == "unexpected-nan" || name == "faulty-step";
  }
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

// Where the errors lie. The last axis gives the columns and the one before it the rows (for
// attention, the queries); any other axes are laid on top of each other.
struct ErrorMap {
  static constexpr std::int64_t max_cells = 32;  // Along each side.

  std::int64_t rows = 0, columns = 0;            // In elements.
  std::int64_t cell_rows = 1, cell_columns = 1;  // Elements in a cell: powers of two.
  // Row-major, for each cell the largest share of budget used. It may be infinite.
  std::vector<float> worst;
};

// Bin 0 counts errors of at most half an ulp, bin k those of at most 2^(k-1) ulps, and the last
// all the rest.
constexpr std::size_t ulp_bins = 16;

// The usual rule, |got - reference| <= atol + rtol |reference|, on every output.
struct ToleranceFindings {
  double atol = 0;
  double rtol = 0;
  std::string reference;  // "fp32" or "fp64"
  Outcome outcome = Outcome::inconclusive;
  std::int64_t elements_off = 0;
  double used = 0;  // The largest share of the tolerance. 1 is the limit.
};

struct OutputFindings {
  std::string name;
  Type type = Type::fp32;
  Shape shape;
  std::int64_t elements = 0;
  std::int64_t elements_off = 0;
  std::int64_t wrong_class = 0;  // Of those off: NaN or infinite on one side only.
  std::int64_t zeros_off = 0;    // Of those off: zero in the output.
  Shape first_off, last_off;     // Corners of the smallest box that holds those off.
  std::optional<WorstElement> worst;

  // Each test's share of its limit.
  double element_used = 0;
  double aggregate_used = 0;
  double gain_used = 0;
  double gain = 0;  // The weighted mean signed relative error, in unit roundoffs of the type.
  double direction_used = 0;  // 0 where that test was not needed.
  // If it fails, and scaling one value leaves only rounding: that value, and by what share.
  std::string direction;
  double direction_gain = 0;

  // Over the elements whose got and exact values are both finite. In a large output, the rms
  // figures and the histogram come from a fixed sample of its rows.
  double max_error = 0;
  double rms_error = 0;
  double rms_exact = 0;
  double rms_budget = 0;  // Final rounding included.
  std::int64_t settled_by_mpfr = 0;

  // The tightest plain tolerance that admits all that the budget admits: rtol for the final
  // rounding, and atol for the widest budget.
  double justified_atol = 0;
  double justified_rtol = 0;

  // Of the elements that were judged: the share that a plainly wrong value would have failed, and
  // how far those may typically be off, against their size and with the final rounding. Both are
  // NaN in a record that does not hold them.
  double held_share = std::numeric_limits<double>::quiet_NaN();
  double held_to = std::numeric_limits<double>::quiet_NaN();

  // Only in a verdict that fails.
  ErrorMap map;
  std::vector<std::int64_t> ulp_histogram;

  double budget_used() const {
    return std::max({element_used, aggregate_used, gain_used, direction_used});
  }
  bool failed() const {
    return elements_off > 0 || aggregate_used > 1 || gain_used > 1 || direction_used > 1;
  }
};

struct Findings {
  Conclusion conclusion;
  double budget_used = 0;
  Contract contract;
  std::vector<OutputFindings> outputs;  // In the vocabulary's order.
  std::vector<Cause> causes;
  // Clauses that each make the failure a pass. That is a fact about its size, and no explanation.
  std::vector<std::string> passes_under;
  bool misbehaved = false;  // The runner saw more than wrong values.
  std::vector<std::string> notes;
  std::optional<ToleranceFindings> tolerance;  // Where one was given.
  std::string screened_on;                     // The GPU, if one screened it.
  double coverage = 1;                         // The share of the elements that was judged.
  // What was asked for and not checked, a sentence each. None of it changes the outcome.
  std::vector<std::string> gaps;

  Outcome outcome() const { return conclusion.outcome(); }
  const std::string& reason() const { return conclusion.reason(); }
};

}  // namespace ulpwise
