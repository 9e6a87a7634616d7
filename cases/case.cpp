#include "cases/case.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>
#include <set>

#include "cases/inputs/generate.hpp"
#include "cases/per_tensor.hpp"
#include "cases/recipe.hpp"
#include "oracle/problem/text.hpp"
#include "oracle/problem/vocabulary.hpp"

namespace ulpwise {
namespace {

constexpr double most_work = 0x1p48;
constexpr std::size_t most_earlier_calls = 16;

template <typename Table>
const auto* find_named(const Table& table, std::string_view name) {
  const auto found = std::find_if(table.begin(), table.end(),
                                  [&](const auto& entry) { return entry.name == name; });
  return found == table.end() ? nullptr : &*found;
}

std::vector<CaseKey> own_keys(const Recipe& recipe) {
  std::vector<CaseKey> keys = recipe.keys;
  for (const std::span<const CaseKey> shared : {common_keys(), setting_keys()}) {
    for (const CaseKey& key : shared) {
      if (find_named(recipe.keys, key.name) == nullptr) keys.push_back(key);
    }
  }
  return keys;
}

const Recipe& recipe_for(const Keys& given) {
  for (const auto& [key, value] : given) {
    if (normalised(key) == "op") return recipe_of(value);
  }
  refuse("missing key 'op'");
}

[[noreturn]] void refuse_key(const Recipe& recipe, std::string_view key) {
  std::vector<std::string_view> known;
  for (const KeyEntry& entry : vocabulary_of(recipe).keys) known.push_back(entry.name);
  for (const CaseKey& entry : own_keys(recipe)) known.push_back(entry.name);
  refuse_unknown(fmt::format("{} key", recipe.name), key, known);
}

std::string spell_with(std::string_view text, const Vocabulary& vocabulary) {
  std::vector<TensorEntry> optional = vocabulary.tensors;
  std::erase_if(optional, [](const TensorEntry& entry) {
    return entry.role == Role::input || entry.role == Role::output;
  });
  std::set<std::string_view> names;
  for (const std::string& name : split(text, item_separators)) {
    if (normalised(name) == "none") continue;
    names.insert(entry_named(optional, name, "optional tensor in with").name);
  }
  return fmt::format("{}", fmt::join(names, "+"));
}

std::string spell_family(std::string_view name, const Recipe& recipe) {
  std::vector<std::string_view> known;
  for (const Family& family : recipe.families) known.push_back(family.name);
  for (const NamedPattern& pattern : patterns()) known.push_back(pattern.name);
  std::string wanted = normalised(name, '-');
  if (std::find(known.begin(), known.end(), wanted) != known.end()) return wanted;
  try {
    return spell_values(name);
  } catch (const BadInput&) {
    refuse_unknown(fmt::format("{} family in inputs", recipe.name), name, known);
  }
}

// Respells a key of the form "common+tensor:choice".
template <typename Common, typename Named>
void spell_per_tensor(Problem& keys, const Recipe& recipe, const std::string& key, Common common,
                      Named named) {
  if (!keys.has(key)) return;
  PerTensor choices = PerTensor::parse(keys.text(key), key);
  choices.common = common(choices.common);
  for (auto& [tensor, choice] : choices.named) {
    entry_named(vocabulary_of(recipe).tensors, tensor, "tensor in " + key);
    choice = named(choice);
  }
  keys.set(key, choices.text());
}

void spell_tensor_keys(Problem& keys, const Recipe& recipe) {
  const bool has_example = recipe.example != nullptr;
  const auto layout = [&](const std::string& name) {
    if (has_example && (name.empty() || normalised(name) == example_name))
      return std::string(example_name);
    return spell_layout(name.empty() ? "packed" : name);
  };
  spell_per_tensor(
      keys, recipe, "inputs",
      [&](const std::string& name) {
        return spell_family(!name.empty() ? name : has_example ? example_name : "normal", recipe);
      },
      spell_values);
  spell_per_tensor(keys, recipe, "strides", layout, layout);
  spell_per_tensor(
      keys, recipe, "types",
      [](const std::string& name) {
        if (!name.empty()) refuse("types takes TENSOR:TYPE, not {}", in_quotes(name));
        return name;
      },
      [](const std::string& name) { return std::string(name_of(type_named(name))); });
  if (keys.has("with")) keys.set("with", spell_with(keys.text("with"), vocabulary_of(recipe)));
}

std::vector<Keys> parse_calls(std::string_view after) {
  std::vector<Keys> calls;
  for (const std::string& call : split(after, ";")) {
    Keys& changes = calls.emplace_back();
    for (const std::string& change : split(call, " \t\n")) {
      const std::vector<std::string> halves = split(change, "=");
      if (halves.size() != 2) refuse("after takes KEY=VALUE, not {}", in_quotes(change));
      const std::string key = normalised(halves[0]);
      if (key == "op" || key == "after") refuse("after cannot change {}", key);
      changes[key] = halves[1];
    }
  }
  if (calls.size() > most_earlier_calls) refuse("after has over {} calls", most_earlier_calls);
  return calls;
}

std::string spell_calls(std::string_view after) {
  std::vector<std::string> calls;
  for (const Keys& changes : parse_calls(after)) calls.push_back(keys_text(changes));
  return fmt::format("{}", fmt::join(calls, "; "));
}

bool has_choice_none(const Recipe& recipe, std::string_view key) {
  const KeyEntry* entry = find_named(vocabulary_of(recipe).keys, key);
  const std::vector<std::string> choices = split(entry != nullptr ? entry->choices : "", " ");
  return std::find(choices.begin(), choices.end(), "none") != choices.end();
}

// The case's own keys in their one spelling, and the vocabulary's as they were given.
Problem spelt(const Keys& given, const Recipe& recipe) {
  const std::vector<CaseKey> own = own_keys(recipe);
  Problem keys{std::string(recipe.name)};
  for (const auto& [key, value] : overlay(given, {})) {
    const CaseKey* entry = find_named(own, key);
    if (!is_case_key(recipe, key)) refuse_key(recipe, key);
    if (normalised(value) == "none" && !has_choice_none(recipe, key)) continue;
    keys.set(key, entry != nullptr ? entry->spell(value, *entry) : value);
  }
  keys.set("op", std::string(recipe.name));
  if (keys.has("after")) keys.set("after", spell_calls(keys.text("after")));
  recipe.complete(keys);
  for (const CaseKey& key : own) {
    if (!keys.has(key.name)) keys.set(std::string(key.name), std::string(key.fallback));
  }
  spell_tensor_keys(keys, recipe);
  for (const CaseKey& key : own) {
    if (keys.text(key.name).empty()) keys.erase(key.name);
  }
  return keys;
}

}  // namespace

Case::Case(const Keys& given, OwnRecipe own)
    : Problem(spelt(given, own ? *own : recipe_for(given))), own_(std::move(own)) {
  if (const double work = recipe().work(*this); work > most_work) {
    refuse("the case needs {:.3g} multiplications; the limit is 2^48", work);
  }
  if (has("variant") && !wants_every_variant()) {
    for (const auto& [key, value] : keys_of_variant(text("variant"))) {
      if (is_case_key(recipe(), key))
        refuse("variant cannot set {}, which is a key of the case", key);
    }
  }
  const Problem resolved = outline(*this).problem;
  if (!own_) {
    for (const auto& [key, value] : problem_keys()) erase(key);
    for (const auto& [key, value] : resolved.keys()) set(key, value);
  }
  try {
    earlier_calls();
  } catch (const BadInput& error) {
    refuse("after: {}", error.what());
  }
}

const Recipe& Case::recipe() const { return own_ ? *own_ : recipe_of(op()); }

const Vocabulary& Case::vocabulary() const { return vocabulary_of(recipe()); }

Keys Case::essential_keys() const {
  Keys essential = keys();
  const auto drop_defaults = [&](const auto& table) {
    for (const auto& entry : table) {
      if (entry.name != "dtype" && has(entry.name) && text(entry.name) == entry.fallback) {
        essential.erase(std::string(entry.name));
      }
    }
  };
  drop_defaults(vocabulary().keys);
  drop_defaults(own_keys(recipe()));
  return essential;
}

Keys Case::problem_keys() const {
  Keys chosen = keys();
  std::erase_if(chosen, [&](const auto& key) {
    return key.first != "convention" && find_named(vocabulary().keys, key.first) == nullptr;
  });
  return chosen;
}

Keys Case::settings() const {
  Keys chosen = keys();
  std::erase_if(chosen, [](const auto& key) { return !find_named(setting_keys(), key.first); });
  if (has("variant") && !wants_every_variant()) chosen.merge(keys_of_variant(text("variant")));
  return chosen;
}

bool Case::wants_every_variant() const {
  return has("variant") && text("variant") == every_variant;
}

bool Case::includes(std::string_view tensor) const { return asks_for(*this, tensor); }

Case Case::changed(const Keys& changes) const { return with_keys(overlay(keys(), changes)); }

std::vector<Case> Case::earlier_calls() const {
  std::vector<Case> calls;
  if (!has("after")) return calls;
  for (Keys changes : parse_calls(text("after"))) {
    changes["after"] = "none";
    calls.push_back(changed(changes));
  }
  return calls;
}

bool is_case_key(const Recipe& recipe, std::string_view key) {
  return key == "op" || (key == "convention" && recipe.example == nullptr) ||
         find_named(own_keys(recipe), key) != nullptr ||
         find_named(vocabulary_of(recipe).keys, key) != nullptr;
}

void require_case_key(const Recipe& recipe, std::string_view key, std::string_view value) {
  if (!is_case_key(recipe, key)) refuse_key(recipe, key);
  if (normalised(value) == "none") return;
  const std::vector<CaseKey> own = own_keys(recipe);
  if (const CaseKey* entry = find_named(own, key)) {
    Problem alone(std::string(recipe.name), {}, {{std::string(key), entry->spell(value, *entry)}});
    spell_tensor_keys(alone, recipe);
  } else if (const KeyEntry* plain = find_named(vocabulary_of(recipe).keys, key)) {
    if (plain->kind == KeyKind::number || plain->kind == KeyKind::integer) parse_number(value, key);
  }
}

std::string keys_text(const Keys& keys) {
  std::vector<std::string> pairs;
  for (const auto& [key, value] : keys) pairs.push_back(fmt::format("{}={}", key, value));
  return fmt::format("{}", fmt::join(pairs, " "));
}

}  // namespace ulpwise
