#include "oracle/definition.hpp"

#include "oracle/problem/text.hpp"

namespace ulpwise {

Definition backward_of(Definition forward, std::initializer_list<std::string_view> trained) {
  Vocabulary& vocabulary = forward.vocabulary;
  const std::string result = first_output(vocabulary);
  std::erase_if(vocabulary.tensors, [](const TensorEntry& entry) {
    return entry.role == Role::output || entry.role == Role::optional_output;
  });
  std::vector<TensorEntry> added;
  for (const std::string_view name : trained) {
    added.push_back({fmt::format("d{}", name), Role::optional_output,
                     fmt::format("The gradient of {}, in its shape", name)});
  }
  added.push_back({"d" + result, Role::input, fmt::format("The gradient of {}", result)});
  vocabulary.tensors.insert(vocabulary.tensors.begin() + 1, added.begin(), added.end());
  vocabulary.name += "-backward";
  return {std::move(vocabulary), [formula = std::move(forward.formula)](const Problem& problem) {
            return formula(problem).backward();
          }};
}

}  // namespace ulpwise
