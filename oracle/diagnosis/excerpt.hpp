// The search for a cause needs a formula of one stage. Of a longer one, such as a recurrence, an
// excerpt holds the first parts of an output that are wrong, and the steps just before them.
#pragma once

#include "oracle/judge/judge.hpp"

namespace ulpwise::engine {

// A traced reference reads the indices that a kernel selected as an input with this ending.
constexpr const char* chosen_suffix = "_chosen";

struct Excerpt {
  Question question;
  Judgement judgement;
  std::size_t output = 0;
  std::string first_part = {};  // Such as y[:, 3]. Empty where the output is whole.
  bool is_selection = false;    // The output holds the indices of a top-k, a sort or an argmax.
};

// A formula of one stage is its own excerpt. Throws BadInput.
Excerpt excerpt_of(const Question& question, const Judgement& judgement, std::size_t output);

}  // namespace ulpwise::engine
