// What a front end records of a reference: operators on whole tensors. Lowering turns that into a
// stored formula, and decides all that bears on a budget: what may be rounded, which ties may go
// either way, and where the stages end. docs/how-it-works/architecture.md has the outline.
#pragma once

#include <ulpwise/tensor.hpp>

#include <optional>
#include <string>
#include <variant>
#include <vector>

namespace ulpwise::lowering {

// Tensors are numbered in the order of the results that they are.
using TensorId = std::int64_t;

using TensorList = std::vector<std::optional<TensorId>>;
// Any number is a double, be it a size or a flag.
using Argument =
    std::variant<std::monostate, TensorId, double, std::string, std::vector<double>, TensorList>;

struct Operator {
  std::string rule;    // One of those in the tables of this folder.
  std::string name;    // As the reference calls it.
  std::string source;  // Its file and line.
  std::vector<Argument> arguments;
  // Each type is a Type's name, one like int16 or uint32, or empty for no result.
  std::vector<std::pair<std::string, Shape>> results;
};

struct Output {
  std::string name;
  TensorId tensor = 0;
  std::string type;  // That of the kernel's.
  bool has_minus_infinity = false;
};

struct Lowered {
  std::string formula;
  std::vector<std::string> read;  // The inputs that it reads.
  // Outputs that are the indices of a selection. Each must also be given as the input NAME_chosen.
  std::vector<std::string> choices;
  // Outputs that need another, NAME_masked, which says where they are -inf. It is an input too.
  std::vector<std::string> masks;
  // Outputs that are a set along a dimension, and whether they must be given in descending order.
  std::vector<std::tuple<std::string, int, bool>> sets;
};

// For each tensor, the operator that makes it.
std::vector<std::size_t> makers_of(const std::vector<Operator>& graph);
// The rules' names.
std::vector<std::string> rule_names();
// Throws BadInput, which names the operator and its line.
Lowered lower(std::vector<Operator> graph, std::vector<Output> outputs);

}  // namespace ulpwise::lowering
