#include "cases/per_tensor.hpp"

#include "oracle/problem/text.hpp"

namespace ulpwise {

PerTensor PerTensor::parse(std::string_view text, std::string_view what) {
  PerTensor choices;
  for (const std::string& item : split(text, item_separators)) {
    const std::vector<std::string> halves = split(item, ":");
    if (item.find(':') == std::string::npos) {
      if (!choices.common.empty()) {
        refuse("{} has both {} and {}; write TENSOR:{} for one tensor", what,
               in_quotes(choices.common), in_quotes(item), "VALUE");
      }
      choices.common = item;
    } else if (halves.size() != 2) {
      refuse("{} takes TENSOR:VALUE without blanks, not {}", what, in_quotes(item));
    } else if (!choices.named.emplace(normalised(halves[0]), halves[1]).second) {
      refuse("{} names tensor {} twice", what, in_quotes(halves[0]));
    }
  }
  return choices;
}

std::string PerTensor::text() const {
  std::string result = common;
  for (const auto& [tensor, choice] : named) {
    result += fmt::format("{}{}:{}", result.empty() ? "" : "+", tensor, choice);
  }
  return result;
}

}  // namespace ulpwise
