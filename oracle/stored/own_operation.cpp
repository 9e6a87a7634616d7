// An operation's side of the questions that cases/example/declared.cpp asks. Both are text, so that
// no C++ object crosses from a plug-in, and no code of a plug-in runs beside the judge.
#include <fmt/ranges.h>
#include <ulpwise/operation.hpp>

#include <bit>

#include "oracle/problem/text.hpp"
#include "oracle/stored/stored.hpp"

namespace ulpwise {
namespace {

const std::string& one_word(const std::string& text) {
  if (text.empty() || text.find_first_of(" \t\n") != text.npos)
    refuse("{} must be one word", in_quotes(text));
  return text;
}

std::string declaration_of(const OwnOperation& operation) {
  std::string text = fmt::format("operation {}\n", one_word(operation.name));
  for (const Type type : operation.types) text += fmt::format("dtype {}\n", name_of(type));
  for (const auto& [name, usual, step] : operation.sizes)
    text += fmt::format("size {} {} {}\n", one_word(name), usual, step);
  for (const auto& [name, value] : operation.scalars)
    text += fmt::format("scalar {} {}\n", one_word(name), number_text(value));
  const auto add = [&](std::string_view role, const OwnTensor& tensor) {
    text += fmt::format("{} {} {} {} {}\n", role, one_word(tensor.name),
                        tensor.type ? name_of(*tensor.type) : "dtype", one_word(tensor.values),
                        fmt::join(split(tensor.shape, " ,\t\n"), " "));
  };
  for (const OwnTensor& input : operation.inputs) add(input.is_fixed ? "fixed" : "input", input);
  for (const OwnTensor& output : operation.outputs) add("output", output);
  return text;
}

// Each line is "KEY VALUE", or "TENSOR TYPE EXTENT..." after the word `tensor`.
Problem problem_in(const OwnOperation& operation, std::string_view question) {
  Problem problem(operation.name);
  for (const std::string& line : split(question, "\n")) {
    const std::vector<std::string> words = split(line, " ");
    if (words.size() == 2) {
      problem.set(words[0], words[1]);
      continue;
    }
    Shape shape;
    for (std::size_t i = 3; i < words.size(); ++i) shape.push_back(parse_integer(words[i], line));
    // Addresses that no memory has, and far enough apart to tell whose a view is.
    const std::uintptr_t address = (problem.tensors().size() + 1) << 48;
    problem.set(words.at(1),
                Tensor::view(type_named(words.at(2)), shape, std::bit_cast<const void*>(address)));
  }
  return problem;
}

}  // namespace

const char* answer_for(const OwnOperation& operation, const char* question) {
  thread_local std::string answer;
  try {
    if (!operation.formula) refuse("it has no formula");
    answer = *question == 0 ? declaration_of(operation)
                            : stored_text(operation.formula(problem_in(operation, question)));
  } catch (const std::exception& error) {
    answer = fmt::format("{}{}", refusal_mark, error.what());
  }
  return answer.c_str();
}

}  // namespace ulpwise
