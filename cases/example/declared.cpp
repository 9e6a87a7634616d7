// docs/reference/files.md has the lines of a declaration, and what a saved operation holds.
#include "cases/example/declared.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>

#include "cases/example/example.hpp"
#include "cases/files/safetensors.hpp"
#include "cases/inputs/generate.hpp"
#include "oracle/problem/stored.hpp"
#include "oracle/problem/text.hpp"
#include "oracle/stored/stored.hpp"

namespace ulpwise {
namespace {

void declare_tensor(const std::vector<std::string>& words, Example& example) {
  ExampleTensor tensor{.name = words[1],
                       .dims = {words.begin() + 4, words.end()},
                       .is_output = words[0] == "output",
                       .values = words[3]};
  if (std::ranges::count(example.tensors, tensor.name, &ExampleTensor::name) > 0)
    refuse("two tensors are called {}", in_quotes(tensor.name));
  if (words[2] != "dtype") tensor.type = type_named(words[2]);
  const auto is_size = [&](const std::string& name) {
    return std::ranges::count(example.sizes, name, &FreeSize::name) > 0;
  };
  for (const std::string& dim : tensor.dims) {
    if (std::isdigit(dim[0]) == 0 && !is_size(dim.substr(0, dim.find_first_of("*/"))))
      refuse("the shape of '{}' has {}, which is none of the sizes", tensor.name, in_quotes(dim));
  }
  tensor.keeps_values = words[0] == "fixed" || (tensor.type && !is_floating(*tensor.type)) ||
                        std::isalpha(tensor.values[0]) == 0 || is_size(tensor.values);
  example.tensors.push_back(std::move(tensor));
}

Example example_declared_in(std::string_view declaration) {
  Example example;
  for (const std::string& line : split(declaration, "\n")) {
    const std::vector<std::string> words = split(line, " ");
    const std::string& verb = words[0];
    if (verb == "operation" && words.size() == 2) {
      example.op = normalised(words[1], '-');
    } else if (verb == "dtype" && words.size() == 2) {
      example.types.push_back(type_named(words[1]));
    } else if (verb == "size" && words.size() == 4) {
      example.sizes.push_back(
          {words[1], parse_integer(words[2], line), parse_integer(words[3], line)});
    } else if (verb == "scalar" && words.size() == 3) {
      example.scalars[words[1]] = number_text(parse_number(words[2], line));
    } else if ((verb == "input" || verb == "fixed" || verb == "output") && words.size() >= 4) {
      declare_tensor(words, example);
    } else {
      refuse("{} is no line of an operation's declaration", in_quotes(line));
    }
  }
  if (example.op.empty() || example.types.empty() ||
      std::ranges::none_of(example.tensors, &ExampleTensor::is_output))
    refuse("an operation needs a name, a type and an output");
  if (std::ranges::count(recipes(), example.op, &Recipe::name) > 0)
    refuse("{} is a built-in operation; give yours another name", in_quotes(example.op));
  return example;
}

std::string question_for(const Problem& problem) {
  std::string text;
  for (const auto& [key, value] : problem.keys()) text += fmt::format("{} {}\n", key, value);
  for (const auto& [name, tensor] : problem.tensors()) {
    text += fmt::format("tensor {} {} {}\n", name, name_of(tensor.type()),
                        fmt::join(tensor.shape(), " "));
  }
  return text;
}

// Its example must be a case, and each output that a kernel is given must be judged.
OwnRecipe checked_recipe(Example example) {
  OwnRecipe own = recipe_from(std::move(example));
  const std::vector<std::string> defined =
      stored_outputs(outline(Case({{"op", own->example->op}}, own)).problem);
  for (const ExampleTensor& tensor : own->example->tensors) {
    if (tensor.is_output != (std::ranges::count(defined, tensor.name) > 0))
      refuse("'{}' must be an output of both the operation and its formula", tensor.name);
  }
  return own;
}

// As it follows a name in a saved operation, such as " rows=12 cols=256".
std::string suffix_for(const Problem& problem, const Example& example) {
  std::string suffix;
  for (const FreeSize& size : example.sizes) {
    for (const ExampleTensor& tensor : example.tensors) {
      const auto dim = std::ranges::find(tensor.dims, size.name);
      if (dim == tensor.dims.end()) continue;
      const Shape& shape = problem.tensor(tensor.name).shape();
      suffix += fmt::format(" {}={}", size.name, shape[dim - tensor.dims.begin()]);
      break;
    }
  }
  return suffix;
}

OwnRecipe recipe_saved_in(const Safetensors& saved) {
  if (!saved.metadata.contains("operation"))
    refuse("it is no saved operation; ulpwise.save_operation() writes one");
  Example example = example_declared_in(saved.metadata.at("operation"));
  const Problem all("", saved.tensors);
  for (ExampleTensor& tensor : example.tensors) {
    if (tensor.is_output) continue;
    const Tensor& given = tensor.given.emplace(all.tensor(tensor.name).clone());
    if (given.type() != tensor.type || given.rank() != std::ssize(tensor.dims) || given.size() == 0)
      refuse("tensor '{}' is not what the operation declares", tensor.name);
  }
  const Example declared = example;
  example.formula = [saved, declared](const Problem& problem) {
    const std::string suffix = suffix_for(problem, declared);
    if (!saved.metadata.contains("formula" + suffix))
      refuse("{} was not traced at{}; give save_operation() that size", declared.op, suffix);
    return saved.metadata.at("formula" + suffix);
  };
  example.constants = [saved, declared](const Problem& problem) {
    const std::string suffix = suffix_for(problem, declared);
    Tensors constants;
    for (const auto& [name, tensor] : saved.tensors) {
      const std::size_t blank = name.find(' ');
      if (blank != name.npos && name.substr(blank) == suffix)
        constants.emplace(name.substr(0, blank), tensor);
    }
    return constants;
  };
  return checked_recipe(std::move(example));
}

}  // namespace

OwnRecipe declared_recipe(const std::function<std::string(const std::string&)>& ask) {
  const auto answer_to = [ask](const std::string& question) {
    std::string answer = ask(question);
    if (answer.starts_with(refusal_mark))
      refuse("in your operation: {}", printable(answer.substr(refusal_mark.size())));
    return answer;
  };
  Example example = example_declared_in(answer_to(""));
  // A case is outlined several times in a row, and each question may go to a worker.
  const auto last = std::make_shared<std::pair<std::string, std::string>>();
  example.formula = [answer_to, last](const Problem& problem) {
    const std::string question = question_for(problem);
    if (question != last->first) *last = {question, answer_to(question)};
    return last->second;
  };
  return checked_recipe(std::move(example));
}

OwnRecipe saved_recipe(const std::filesystem::path& file) {
  return naming_file(file, [&] { return recipe_saved_in(parse_safetensors(map_file(file))); });
}

}  // namespace ulpwise
