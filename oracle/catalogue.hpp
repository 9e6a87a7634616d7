// From a problem, or a user's own formula, to what the judge works on.
#pragma once

#include "oracle/formula/precise.hpp"
#include "oracle/operation.hpp"

namespace ulpwise {

// For a resolved problem, which need not hold its outputs. Throws BadInput.
Formula formula_of(const Problem& problem);

// What is judged: a resolved problem of the catalogue, or a formula and the problem that it reads,
// which may be the one that stores it.
class Question {
 public:
  Question(Problem problem);
  Question(const Formula& formula);

  const Problem& problem() const { return problem_; }
  bool is_in_catalogue() const { return !own_; }
  Formula formula() const;
  // Those that the problem holds, in order. Throws BadInput if one that it must hold is missing.
  std::vector<std::string> outputs() const;
  // With these in place of the outputs of the same names.
  Question with(const Tensors& outputs) const;
  // With its first output added, in the type of its first input, if outputs() would throw.
  Question with_an_output() const;

 private:
  Problem problem_;
  std::shared_ptr<const Formula> own_;
};

// Checks shapes, indices and keys, and throws BadInput.
std::unique_ptr<Operation> make_operation(const Question& question, const Evaluation& evaluation);

// It refers to the question.
PreciseFormula precise_formula_of(const Question& question);

}  // namespace ulpwise
