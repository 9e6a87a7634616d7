// The names that make up a problem. Captures, flags, suites, records and the manual all take them
// from here.
#pragma once

#include <ulpwise/problem.hpp>

#include <string_view>
#include <vector>

#include "oracle/problem/convention.hpp"

namespace ulpwise {

enum class Role { input, optional_input, output, optional_output };
enum class Holds { reals, indices, flags };

struct TensorEntry {
  std::string_view name;
  Role role;
  std::string_view help;
  Holds holds = Holds::reals;
};

enum class KeyKind { number, integer, flag, choice, shorthand };

struct KeyEntry {
  std::string_view name;
  KeyKind kind;
  std::string_view fallback;  // Empty where the key may stay unset.
  std::string_view help;
  std::string_view choices = {};  // Separated by blanks.
};

struct Vocabulary {
  std::string_view name;
  std::vector<TensorEntry> tensors;  // The first input, and then the main output, come first.
  std::vector<KeyEntry> keys;
  // Rewrites shorthands, and the convention's meanings, as plain keys. Names are already known.
  void (*expand)(Problem&, const Convention&);
  // Whether the keys turn an output into an input.
  bool (*reads_output)(const Problem&, std::string_view tensor) = nullptr;
};

const std::vector<Vocabulary>& vocabularies();
// Throws BadInput.
const Vocabulary& vocabulary_of(std::string_view op);
// The outputs that a resolved problem holds, the main one first.
std::vector<std::string> output_names(const Problem& problem);

// `base` with `overrides` on top. A shorthand on either side gives way to what the overrides say.
Keys overlay(const Keys& base, const Keys& overrides);

}  // namespace ulpwise
