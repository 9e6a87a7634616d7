#include "oracle/catalogue.hpp"

#include <array>

#include "oracle/problem/text.hpp"

namespace ulpwise {
namespace {

struct Entry {
  Vocabulary (*vocabulary)();
  Shape (*output_shape)(const Problem&);
  std::unique_ptr<Operation> (*make)(const Problem&, const Evaluation&);
};

constexpr std::array catalogue{
    Entry{sdpa_vocabulary, sdpa_output_shape, make_sdpa},
    Entry{sdpa_merge_vocabulary, sdpa_merge_output_shape, make_sdpa_merge},
    Entry{softmax_vocabulary, softmax_output_shape, make_softmax},
    Entry{softmax_backward_vocabulary, softmax_backward_output_shape, make_softmax_backward},
    Entry{gemm_vocabulary, gemm_output_shape, make_gemm},
};

const Entry& entry_of(const Problem& problem) {
  return catalogue[&vocabulary_of(problem.op()) - vocabularies().data()];
}

}  // namespace

const std::vector<Vocabulary>& vocabularies() {
  static const std::vector<Vocabulary> all = [] {
    std::vector<Vocabulary> made;
    made.reserve(catalogue.size());
    for (const Entry& entry : catalogue) made.push_back(entry.vocabulary());
    return made;
  }();
  return all;
}

Shape main_output_shape(const Problem& problem) { return entry_of(problem).output_shape(problem); }

std::unique_ptr<Operation> make_operation(const Problem& problem, const Evaluation& evaluation) {
  for (const std::string& name : output_names(problem)) {
    if (problem.tensor(name).type() == Type::e8m0) refuse("output '{}' cannot be e8m0", name);
  }
  return entry_of(problem).make(problem, evaluation);
}

void require_within_limit(std::int64_t length, std::string_view what) {
  if (length > max_reduction) refuse("{} is {}, over the limit of 2^26", what, length);
}

double finite_number(const Problem& problem, std::string_view key) {
  const double value = problem.number(key);
  if (!std::isfinite(value)) refuse("{} must be finite, not {}", key, number_text(value));
  return value;
}

}  // namespace ulpwise
