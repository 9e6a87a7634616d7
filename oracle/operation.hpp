// What an operation gives the judge: for each output element, its exact value and its budget.
// The work comes in blocks whose bounds depend on the problem alone, so results are the same bits
// at any thread count, and nothing of the size of all the scores is ever held.
#pragma once

#include <ulpwise/contract.hpp>
#include <ulpwise/problem.hpp>

#include <functional>
#include <memory>

#include "oracle/budget/budget.hpp"
#include "oracle/numbers/bounded.hpp"

namespace ulpwise {

struct Precise;

struct Expectation {
  std::int64_t index = 0;  // Row-major, in the output tensor.
  Bounded exact;
  Budget budget;
  // Elements with the same group may share their rounding errors.
  std::uint64_t group = 0;
};

// Some elements of one output.
struct Patch {
  std::string_view output;
  std::int64_t row_length = 1;  // The elements come in rows that belong together.
  std::vector<Expectation> elements;
  // If set: a costlier budget for elements[i] that is never narrower.
  std::function<Budget(std::size_t i)> close_budget;
};

struct Evaluation {
  Contract contract;
  Working working;
  bool budgets = true;  // Without, an operation may leave them empty.
};

// Encloses one element in MPFR. It may keep state between calls, so it serves one thread.
using PreciseOracle = std::function<Precise(std::string_view output, std::int64_t index)>;

class Operation {
 public:
  virtual ~Operation() = default;

  virtual std::int64_t block_count() const = 0;
  virtual std::vector<Patch> evaluate(std::int64_t block) const = 0;
  virtual PreciseOracle precise(int bits) const = 0;
  virtual bool saturates(std::string_view /*output*/) const { return false; }
};

// For a resolved problem that holds its main output. Checks shapes, indices and keys, and throws
// BadInput.
std::unique_ptr<Operation> make_operation(const Problem& problem, const Evaluation& evaluation);

// The shape that a resolved problem's main output must have.
Shape main_output_shape(const Problem& problem);

// No row of a softmax, sequence or dot product may be longer.
constexpr std::int64_t max_reduction = std::int64_t{1} << 26;
void require_within_limit(std::int64_t length, std::string_view what);
double finite_number(const Problem& problem, std::string_view key);

}  // namespace ulpwise
