// The names that make up a problem. Captures, flags, suites, records and the manual all take them
// from here.
#pragma once

#include <ulpwise/problem.hpp>

#include <string_view>
#include <vector>

#include "oracle/problem/convention.hpp"

namespace ulpwise {

enum class Role { input, optional_input, output, optional_output };
// `numbers` are reals, or integers of up to 32 bits.
enum class Holds { reals, numbers, indices, flags };

struct TensorEntry {
  std::string name;
  Role role;
  std::string help;
  Holds holds = Holds::reals;

  bool holds_values() const { return holds == Holds::reals || holds == Holds::numbers; }
};

enum class KeyKind { number, integer, flag, choice, shorthand };

struct KeyEntry {
  std::string_view name;
  KeyKind kind;
  std::string_view fallback;  // Empty where the key may stay unset.
  std::string_view help;
  std::string_view choices = {};  // Separated by blanks.
  // It has no effect without one of these tensors, or KEY=VALUE. Separated by blanks.
  std::string_view needs = {};
};

struct Vocabulary {
  std::string name;
  std::vector<TensorEntry> tensors;
  std::vector<KeyEntry> keys;
  // Rewrites shorthands, and the convention's meanings, as plain keys. Names are already known.
  void (*expand)(Problem&, const Convention&) = nullptr;
  // Whether the keys turn an output into an input.
  bool (*reads_output)(const Problem&, std::string_view tensor) = nullptr;
};

const std::vector<Vocabulary>& vocabularies();
// Throws BadInput.
const Vocabulary& vocabulary_of(std::string_view op);
// The outputs that a resolved problem holds, in the vocabulary's order.
std::vector<std::string> output_names(const Problem& problem);
// A sentence for each key of a resolved problem that has no effect.
std::vector<std::string> idle_keys(const Problem& problem);
// The one that is meant where none is named.
const std::string& first_output(const Vocabulary& vocabulary);
// The type of a resolved problem's first input, by which the problem is known.
Type leading_type(const Problem& problem);

// `base` with `overrides` on top. A shorthand on either side gives way to what the overrides say.
Keys overlay(const Keys& base, const Keys& overrides);

}  // namespace ulpwise
