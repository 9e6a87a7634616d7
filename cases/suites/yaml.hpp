// YAML as a tree that knows its lines, so that only yaml.cpp compiles the parser.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace ulpwise {

struct YamlNode {
  enum class Kind { null, scalar, list, map } kind = Kind::null;
  std::string place;  // "FILE:LINE"
  std::string key;    // In its map.
  std::string scalar;
  std::vector<YamlNode> children;  // A map's include those that `<<` merges in.
  bool spelt_null = false;         // As `null` or `~`, and not by leaving the value out.
  bool is_referred_to = false;     // Of the root's entries: a later one has an alias into it.

  // Throws BadInput, which names the place. So do the rest, for a node of another kind.
  [[noreturn]] void refuse_here(std::string_view message) const;
  const std::string& text() const;
  // The same, but `null` is "none".
  std::string text_or_none() const;
  // A single value counts as a list of one.
  std::span<const YamlNode> values() const;
  std::vector<std::string> texts() const;
  const std::vector<YamlNode>& items() const;
  const std::vector<YamlNode>& entries() const;
  // In any letter case. Null if there is none.
  const YamlNode* find(std::string_view name) const;
};

// Throws BadInput.
YamlNode parse_yaml(std::string_view text, std::string_view file);

}  // namespace ulpwise
