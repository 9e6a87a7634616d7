#include "oracle/catalogue.hpp"

#include <array>

#include "oracle/problem/text.hpp"

namespace ulpwise {
namespace {

struct Entry {
  Vocabulary (*vocabulary)();
  Shape (*output_shape)(const Problem&);
  std::unique_ptr<Operation> (*make)(const Problem&, const Evaluation&);
  std::vector<Rival> (*rivals)(const Symptoms&) = nullptr;
};

constexpr std::array catalogue{
    Entry{sdpa_vocabulary, sdpa_output_shape, make_sdpa, sdpa_rivals},
    Entry{sdpa_merge_vocabulary, sdpa_merge_output_shape, make_sdpa_merge},
    Entry{softmax_vocabulary, softmax_output_shape, make_softmax, softmax_rivals},
    Entry{softmax_backward_vocabulary, softmax_backward_output_shape, make_softmax_backward},
    Entry{gemm_vocabulary, gemm_output_shape, make_gemm, gemm_rivals},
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

std::vector<Rival> rivals_of(const Symptoms& symptoms) {
  const auto rivals = entry_of(symptoms.problem).rivals;
  return rivals == nullptr ? std::vector<Rival>{} : rivals(symptoms);
}

}  // namespace ulpwise
