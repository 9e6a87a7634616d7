// The oracle library: judge a kernel's outputs, or compute what they should be.
#pragma once

#include <ulpwise/contract.hpp>
#include <ulpwise/error.hpp>
#include <ulpwise/gpu.hpp>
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

// What screens the elements. The CPU decides in any case.
enum class Oracle {
  automatic,  // The GPU that holds the tensors, where one does and the problem is large.
  cpu,
  gpu,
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
  Oracle oracle = Oracle::automatic;
  // For Oracle::gpu, where no tensor is on one.
  std::shared_ptr<Gpu> gpu = {};
};

// Judges every output tensor of `problem`. Throws BadInput.
Verdict check(const Problem& problem, const Contract& contract = {},
              const CheckOptions& options = {});

// One reference for many kernels. Its values and budgets are computed at the first check and kept,
// so the inputs must stay as they are. Copies share them.
class Expected {
 public:
  struct State;
  explicit Expected(std::shared_ptr<State> state) : state_(std::move(state)) {}

  // As check(), for outputs with the names, types and shapes of the problem's own. Throws BadInput.
  Verdict check(const Tensors& outputs) const;

 private:
  std::shared_ptr<State> state_;
};

// The problem's outputs lend only their types and shapes; a missing first one has the first input's
// type. Every element is judged, whatever `sample` is. Throws BadInput.
Expected expect(const Problem& problem, const Contract& contract = {},
                const CheckOptions& options = {});

// `problem`, resolved, with new output tensors of the same types that hold the exact results
// rounded once to nearest even. A missing first output is added, in the type of the first input.
Problem reference(const Problem& problem, Precision precision = Precision::fp64);

}  // namespace ulpwise
