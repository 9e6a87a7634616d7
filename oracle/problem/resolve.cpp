#include <fmt/ranges.h>

#include <algorithm>

#include "oracle/problem/stored.hpp"
#include "oracle/problem/text.hpp"
#include "oracle/problem/vocabulary.hpp"

namespace ulpwise {
namespace {

bool lists(std::string_view words, std::string_view word) {
  const auto all = split(words, " ");
  return std::find(all.begin(), all.end(), word) != all.end();
}

void require_type(const TensorEntry& entry, Type type) {
  const auto refuse_type = [&](std::string_view wanted) {
    refuse("tensor '{}' is {}, but must be {}", entry.name, name_of(type), wanted);
  };
  if (entry.holds == Holds::reals && !is_floating(type)) refuse_type("of a floating-point type");
  if (entry.holds == Holds::numbers && (type == Type::boolean || type == Type::int64)) {
    refuse_type("of a floating-point type, or an integer type of up to 32 bits");
  }
  if (entry.holds == Holds::indices && type != Type::int32 && type != Type::int64) {
    refuse_type("int32 or int64");
  }
  if (entry.holds == Holds::flags && type != Type::boolean && type != Type::uint8) {
    refuse_type("bool; an additive mask goes in 'bias'");
  }
}

std::string canonical_value(const KeyEntry& entry, std::string_view value) {
  if (entry.kind == KeyKind::number) return number_text(parse_number(value, entry.name));
  if (entry.kind == KeyKind::integer) return std::to_string(parse_integer(value, entry.name));
  if (entry.kind == KeyKind::flag) return parse_flag(value, entry.name) ? "true" : "false";
  std::string choice = normalised(value, '-');
  if (lists(entry.choices, choice)) return choice;
  const auto choices = split(entry.choices, " ");
  refuse_unknown(entry.name, value, {choices.begin(), choices.end()});
}

Convention convention_for(std::string_view name, std::string_view op) {
  const Convention& convention = entry_named(conventions(), name, "convention");
  // A library means the same in both passes of an operation.
  if (!lists(convention.ops, op) && !(op == "sdpa-backward" && lists(convention.ops, "sdpa")))
    refuse("convention '{}' has no {}", convention.name, op);
  return convention;
}

// Python's None, written out, leaves a key unset.
bool is_unset(std::string_view value) { return normalised(value) == "none"; }

}  // namespace

const Vocabulary& vocabulary_of(std::string_view op) {
  return entry_named(vocabularies(), op, "op");
}

Problem resolve(const Problem& problem) {
  if (stores_formula(problem)) return resolve_stored(problem);
  const Vocabulary& vocabulary = vocabulary_of(problem.op());
  Problem resolved{vocabulary.name};
  const auto first_use = [&](std::string_view name) {
    if (resolved.has(name)) refuse("'{}' is given twice, in different spellings", name);
    return std::string(name);
  };

  for (const auto& [name, tensor] : problem.tensors()) {
    const TensorEntry& entry = entry_named(vocabulary.tensors, name, resolved.op() + " tensor");
    require_type(entry, tensor.type());
    resolved.set(first_use(entry.name), tensor);
  }
  for (const TensorEntry& entry : vocabulary.tensors) {
    if (entry.role == Role::input) resolved.tensor(entry.name);
  }

  Convention convention;
  for (const auto& [key, value] : problem.keys()) {
    if (normalised(key) == "convention") {
      if (!is_unset(value)) convention = convention_for(value, vocabulary.name);
      continue;
    }
    const KeyEntry& entry = entry_named(vocabulary.keys, key, resolved.op() + " key");
    if (!is_unset(value) || lists(entry.choices, "none"))
      resolved.set(first_use(entry.name), value);
  }

  if (vocabulary.expand != nullptr) vocabulary.expand(resolved, convention);
  for (const KeyEntry& entry : vocabulary.keys) {
    if (resolved.has(entry.name)) {
      resolved.set(std::string(entry.name), canonical_value(entry, resolved.text(entry.name)));
    } else if (!entry.fallback.empty()) {
      resolved.set(std::string(entry.name), std::string(entry.fallback));
    }
  }
  return resolved;
}

std::vector<std::string> output_names(const Problem& problem) {
  if (stores_formula(problem)) return stored_outputs(problem);
  const Vocabulary& vocabulary = vocabulary_of(problem.op());
  std::vector<std::string> names;
  for (const TensorEntry& entry : vocabulary.tensors) {
    const bool written = entry.role == Role::output || entry.role == Role::optional_output;
    const bool read = vocabulary.reads_output && vocabulary.reads_output(problem, entry.name);
    if (written && !read && problem.has(entry.name)) names.emplace_back(entry.name);
  }
  return names;
}

std::vector<std::string> idle_keys(const Problem& problem) {
  if (stores_formula(problem)) return {};
  const auto is_met = [&](const std::string& need) {
    const std::vector<std::string> parts = split(need, "=");
    return problem.has(parts[0]) && (parts.size() == 1 || problem.text(parts[0]) == parts[1]);
  };
  std::vector<std::string> sentences;
  for (const KeyEntry& entry : vocabulary_of(problem.op()).keys) {
    const std::vector<std::string> needs = split(entry.needs, " ");
    if (problem.has(entry.name) && !needs.empty() && std::ranges::none_of(needs, is_met))
      sentences.push_back(
          fmt::format("{} has no effect without {}", entry.name, fmt::join(needs, " or ")));
  }
  return sentences;
}

const std::string& first_output(const Vocabulary& vocabulary) {
  return std::ranges::find_if(vocabulary.tensors,
                              [](const TensorEntry& entry) {
                                return entry.role == Role::output ||
                                       entry.role == Role::optional_output;
                              })
      ->name;
}

Type leading_type(const Problem& problem) {
  if (stores_formula(problem)) return stored_leading_type(problem);
  const std::vector<TensorEntry>& tensors = vocabulary_of(problem.op()).tensors;
  return problem.tensor(std::ranges::find(tensors, Role::input, &TensorEntry::role)->name).type();
}

Keys overlay(const Keys& base, const Keys& overrides) {
  Keys merged;
  for (const auto& [key, value] : base) {
    if (!merged.emplace(normalised(key), value).second) {
      refuse("{} is given twice, in different spellings", in_quotes(key));
    }
  }
  const auto names_alignment = [](const Keys& keys) {
    const auto causal = keys.find("causal");
    return causal != keys.end() && lists("top_left bottom_right", normalised(causal->second));
  };
  if (overrides.contains("align") || overrides.contains("window_right")) {
    if (names_alignment(merged)) {
      merged["align"] = merged["causal"];
      merged["causal"] = "true";
    }
    if (overrides.contains("window_right")) merged.erase("causal");
  }
  if (overrides.contains("causal")) {
    if (names_alignment(merged)) merged["align"] = merged["causal"];
    if (names_alignment(overrides)) merged.erase("align");
    merged.erase("window_right");
  }
  if (overrides.contains("mode")) {
    merged.erase("axis");
    merged.erase("flatten");
  }
  if (overrides.contains("axis") || overrides.contains("flatten")) merged.erase("mode");
  for (const std::string key : {"stride", "padding", "dilation", "output_padding"}) {
    if (!overrides.contains(key)) continue;
    for (const char* dimension : {"_d", "_h", "_w"}) merged.erase(key + dimension);
  }
  for (const auto& [key, value] : overrides) merged[normalised(key)] = value;
  return merged;
}

}  // namespace ulpwise
