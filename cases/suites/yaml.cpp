#include "cases/suites/yaml.hpp"

#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <set>
#include <utility>

#include "oracle/problem/text.hpp"

namespace ulpwise {
namespace {

constexpr std::size_t most_bytes = 4 << 20;

// YAML writes .inf, -.inf and .nan.
std::string without_yaml_dot(const std::string& scalar) {
  const std::size_t dot = scalar.starts_with('-') || scalar.starts_with('+') ? 1 : 0;
  const std::string word = normalised(scalar.substr(dot));
  return word == ".inf" || word == ".nan" ? scalar.substr(0, dot) + word.substr(1) : scalar;
}

// Aliases can make a small file stand for a huge, or an endless, tree.
class Converter {
 public:
  Converter(std::string_view text, std::string_view file) : text_(text), file_(file) {
    if (text_.starts_with("\xef\xbb\xbf")) text_.remove_prefix(3);  // Marks do not count it.
  }

  YamlNode convert(const YAML::Node& node, const YAML::Mark& mark, int depth) {
    YamlNode made{.place = fmt::format("{}:{}", file_, std::max(mark.line, 0) + 1)};
    if (++nodes_ > 500000 || depth > 32)
      made.refuse_here("the file has over 500,000 values or 32 levels");
    note_alias(node.Mark().pos);
    if (node.IsScalar()) {
      made.kind = YamlNode::Kind::scalar;
      made.scalar = without_yaml_dot(node.Scalar());
    } else if (node.IsSequence()) {
      made.kind = YamlNode::Kind::list;
      for (const YAML::Node& item : node)
        made.children.push_back(convert(item, item.Mark(), depth + 1));
    } else if (node.IsMap()) {
      made.kind = YamlNode::Kind::map;
      add_entries(node, depth, made);
    } else {
      const auto at = std::min<std::size_t>(node.Mark().pos, text_.size());
      made.spelt_null = text_.substr(at, 1) == "~" || normalised(text_.substr(at, 4)) == "null";
    }
    return made;
  }

 private:
  struct Section {
    int start;
    bool is_referred_to = false;
  };

  // An alias has the position of its anchor.
  void note_alias(int position) {
    const auto next =
        std::partition_point(sections_.begin(), sections_.end(),
                             [&](const Section& section) { return section.start <= position; });
    if (next != sections_.begin() && next != sections_.end()) next[-1].is_referred_to = true;
  }

  void add_entries(const YAML::Node& map, int depth, YamlNode& made) {
    std::set<std::string> keys;
    for (const auto& entry : map) {
      if (depth == 0) sections_.push_back({entry.first.Mark().pos});
      YamlNode& child =
          made.children.emplace_back(convert(entry.second, entry.first.Mark(), depth + 1));
      child.key = entry.first.Scalar();
      if (child.key != "<<" && !keys.insert(normalised(child.key)).second)
        child.refuse_here(in_quotes(child.key) + " is given twice");
    }
    for (std::size_t i = 0; depth == 0 && i < sections_.size(); ++i)
      made.children[i].is_referred_to = sections_[i].is_referred_to;

    // The map's own keys win, and then those of the earlier of the maps that are merged.
    for (YamlNode& child : std::exchange(made.children, {})) {
      if (child.key != "<<") {
        made.children.push_back(std::move(child));
        continue;
      }
      for (const YamlNode& merged : child.values()) {
        for (const YamlNode& entry : merged.entries()) {
          if (keys.insert(normalised(entry.key)).second) made.children.push_back(entry);
        }
      }
    }
  }

  std::string_view text_, file_;
  int nodes_ = 0;
  std::vector<Section> sections_;
};

}  // namespace

void YamlNode::refuse_here(std::string_view message) const { refuse("{}: {}", place, message); }

const std::string& YamlNode::text() const {
  if (kind != Kind::scalar)
    refuse_here(fmt::format("{} needs a single value", key.empty() ? "an item" : in_quotes(key)));
  return scalar;
}

std::string YamlNode::text_or_none() const { return spelt_null ? "none" : text(); }

std::span<const YamlNode> YamlNode::values() const {
  if (kind != Kind::list) return {this, 1};
  if (children.empty()) refuse_here(fmt::format("{} is an empty list", in_quotes(key)));
  return children;
}

std::vector<std::string> YamlNode::texts() const {
  std::vector<std::string> all;
  for (const YamlNode& item : values()) all.push_back(item.text());
  return all;
}

const std::vector<YamlNode>& YamlNode::items() const {
  if (kind != Kind::list && kind != Kind::null)
    refuse_here(fmt::format("{} needs a list", in_quotes(key)));
  return children;
}

const std::vector<YamlNode>& YamlNode::entries() const {
  if (kind != Kind::map) refuse_here("expected 'key: value' pairs here");
  return children;
}

const YamlNode* YamlNode::find(std::string_view name) const {
  for (const YamlNode& child : children) {
    if (normalised(child.key) == normalised(name)) return &child;
  }
  return nullptr;
}

YamlNode parse_yaml(std::string_view text, std::string_view file) {
  if (text.size() > most_bytes) refuse("{}: the file is over the limit of 4 MiB", file);
  std::string lines(text);
  // YAML lets a carriage return alone end a line, and yaml-cpp does not.
  if (lines.find('\n') == std::string::npos) std::replace(lines.begin(), lines.end(), '\r', '\n');
  try {
    std::vector<YAML::Node> documents = YAML::LoadAll(lines);
    std::erase_if(documents, [](const YAML::Node& document) { return document.IsNull(); });
    if (documents.size() != 1)
      refuse("{}: the file holds {} YAML documents, not one", file, documents.size());
    return Converter(text, file).convert(documents[0], documents[0].Mark(), 0);
  } catch (const YAML::Exception& error) {
    const bool odd_blanks =
        lines.find("\n\t") != std::string::npos || lines.find("\xc2\xa0") != std::string::npos;
    refuse("{}:{}: {}{}", file, error.mark.line + 1, printable(error.msg),
           odd_blanks ? "; YAML takes no tab or no-break space for a space" : "");
  }
}

}  // namespace ulpwise
