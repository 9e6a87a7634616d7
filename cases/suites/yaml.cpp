#include "cases/suites/yaml.hpp"

#include <yaml-cpp/yaml.h>

#include <set>

#include "oracle/problem/text.hpp"

namespace ulpwise {
namespace {

constexpr std::size_t most_bytes = 4 << 20;

// Aliases can make a small file stand for a huge, or an endless, tree.
class Converter {
 public:
  explicit Converter(std::string_view file) : file_(file) {}

  YamlNode convert(const YAML::Node& node, const YAML::Mark& mark, int depth) {
    YamlNode made{.place = fmt::format("{}:{}", file_, std::max(mark.line, 0) + 1)};
    if (++nodes_ > 500000 || depth > 32)
      made.refuse_here("the file has over 500,000 values or 32 levels");
    if (node.IsScalar()) {
      made.kind = YamlNode::Kind::scalar;
      made.scalar = node.Scalar();
    } else if (node.IsSequence()) {
      made.kind = YamlNode::Kind::list;
      for (const YAML::Node& item : node)
        made.children.push_back(convert(item, item.Mark(), depth + 1));
    } else if (node.IsMap()) {
      made.kind = YamlNode::Kind::map;
      std::set<std::string> keys;
      for (const auto& entry : node) {
        YamlNode& child =
            made.children.emplace_back(convert(entry.second, entry.first.Mark(), depth + 1));
        child.key = entry.first.Scalar();
        if (!keys.insert(normalised(child.key)).second)
          child.refuse_here(in_quotes(child.key) + " is given twice");
      }
    }
    return made;
  }

 private:
  std::string_view file_;
  int nodes_ = 0;
};

}  // namespace

void YamlNode::refuse_here(std::string_view message) const { refuse("{}: {}", place, message); }

const std::string& YamlNode::text() const {
  if (kind != Kind::scalar)
    refuse_here(fmt::format("{} needs a single value", key.empty() ? "an item" : in_quotes(key)));
  return scalar;
}

std::vector<std::string> YamlNode::texts() const {
  if (kind != Kind::list) return {text()};
  if (children.empty()) refuse_here(fmt::format("{} is an empty list", in_quotes(key)));
  std::vector<std::string> all;
  all.reserve(children.size());
  for (const YamlNode& item : children) all.push_back(item.text());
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
  try {
    std::vector<YAML::Node> documents = YAML::LoadAll(std::string(text));
    std::erase_if(documents, [](const YAML::Node& document) { return document.IsNull(); });
    if (documents.size() != 1)
      refuse("{}: the file holds {} YAML documents, not one", file, documents.size());
    return Converter(file).convert(documents[0], documents[0].Mark(), 0);
  } catch (const YAML::Exception& error) {
    refuse("{}:{}: {}", file, error.mark.line + 1, printable(error.msg));
  }
}

}  // namespace ulpwise
