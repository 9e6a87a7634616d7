#include <algorithm>

#include "cases/importers/importers.hpp"
#include "oracle/problem/text.hpp"

namespace ulpwise {

Group import_miopen_driver(const std::vector<std::string>& words,
                           std::vector<std::string>& ignored) {
  const Keys types{{"softmax", "fp32"}, {"softmaxfp16", "fp16"}, {"softmaxbfp16", "bf16"}};
  const auto type = types.find(words.empty() ? "" : normalised(words[0]));
  if (type == types.end()) {
    refuse("MIOpenDriver: only softmax, softmaxfp16 and softmaxbfp16 are supported, not {}",
           in_quotes(words.empty() ? "" : words[0]));
  }
  Keys options = options_in({words.begin() + 1, words.end()}, "MIOpenDriver");
  const auto take = [&](const char* letter, const char* name, const char* fallback) {
    std::string value = fallback;
    for (const char* spelling : {letter, name}) {
      if (auto node = options.extract(spelling)) value = node.mapped();
    }
    return value;
  };
  const auto choice = [&](const char* letter, const char* name, const char* fallback,
                          std::int64_t most) {
    const std::int64_t value = parse_integer(take(letter, name, fallback), letter);
    if (value < 0 || value > most)
      refuse("MIOpenDriver: {} must be from 0 to {}, not {}", letter, most, value);
    return value;
  };
  const std::int64_t algorithm = choice("-a", "--algorithm", "1", 2),
                     direction = choice("-F", "--forw", "0", 2);
  if (direction == 2)
    refuse("MIOpenDriver: -F 2 asks for the backward pass, which no built-in kernel has");
  if (direction == 0) ignored.emplace_back("the backward half of -F 0");
  if (algorithm == 0) ignored.emplace_back("-a 0 (the maximum is subtracted all the same)");

  const std::string shape =
      fmt::format("{}x{}x{}x{}", take("-n", "--batchsize", "100"), take("-c", "--in_channels", "3"),
                  take("-H", "--in_h", "32"), take("-W", "--in_w", "32"));
  Group group{.terms = {.name = "MIOpenDriver"},
              .axes = {{"op", {"softmax"}},
                       {"dtype", {type->second}},
                       {"shape", {shape}},
                       {"mode", {choice("-m", "--mode", "1", 1) == 0 ? "instance" : "channel"}},
                       {"log", {algorithm == 2 ? "true" : "false"}},
                       {"alpha", {take("-A", "--alpha", "1")}},
                       {"beta", {take("-B", "--beta", "0")}}}};
  const auto harmless = split("-V --verify -t --time -i --iter -w --wall", " ");
  for (const auto& [name, value] : options) {
    if (std::find(harmless.begin(), harmless.end(), name) == harmless.end()) {
      refuse("MIOpenDriver: option {} is not supported", in_quotes(name));
    }
    ignored.push_back(name);
  }
  return group;
}

}  // namespace ulpwise
