// The oracle library: judge a kernel's outputs, or compute what they should be.
#pragma once

#include <ulpwise/contract.hpp>
#include <ulpwise/error.hpp>
#include <ulpwise/problem.hpp>
#include <ulpwise/verdict.hpp>

#include <optional>

namespace ulpwise {

enum class Precision {
  fp32,  // What a usual reference would say, errors and all.
  fp64,  // With a bound on its own error; MPFR settles the elements that it leaves open.
  mpfr,  // Every element in MPFR.
};

// The usual rule, |got - reference| <= atol + rtol |reference|, for teams that have such a gate.
struct Tolerance {
  double atol = 0;
  double rtol = 0;
  Precision reference = Precision::fp64;
};

struct CheckOptions {
  Precision precision = Precision::fp64;
  // On a failure, search for the edit of the formula that explains it.
  bool diagnose = true;
  // Gives a second verdict, beside the budget's.
  std::optional<Tolerance> tolerance;
  // Below 1, about this share of the rows is judged: those at the edges of tiles and masks, and
  // others chosen by `seed`. All are still scanned for NaN.
  double sample = 1;
  std::uint64_t seed = 0;
};

// Judges every output tensor of `problem`. Throws BadInput.
Verdict check(const Problem& problem, const Contract& contract = {},
              const CheckOptions& options = {});

// `problem`, resolved, with new output tensors of the same types that hold the exact results
// rounded once to nearest even. A missing first output is added, in the type of the first input.
Problem reference(const Problem& problem, Precision precision = Precision::fp64);

}  // namespace ulpwise
