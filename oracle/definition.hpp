// All that an operation gives the catalogue.
#pragma once

#include <ulpwise/formula.hpp>

#include "oracle/operation.hpp"
#include "oracle/problem/vocabulary.hpp"

namespace ulpwise {

struct Definition {
  Vocabulary vocabulary;
  // For a resolved problem, which need not hold its outputs.
  std::function<Formula(const Problem&)> formula;
};

// NAME-backward, which takes the first output's gradient and gives those of `trained`.
Definition backward_of(Definition forward, std::initializer_list<std::string_view> trained);

}  // namespace ulpwise
