#include "cases/importers/import.hpp"
#include "cases/keys.hpp"
#include "oracle/problem/shape.hpp"
#include "oracle/problem/text.hpp"

namespace ulpwise {

Keys read_miopen_driver(std::span<const std::string> words, Terms& /*terms*/, Import& imported) {
  const Keys types{{"softmax", "fp32"}, {"softmaxfp16", "fp16"}, {"softmaxbfp16", "bf16"}};
  const auto type = types.find(words.empty() ? "" : normalised(words[0]));
  if (type == types.end()) {
    refuse("MIOpenDriver: only softmax, softmaxfp16 and softmaxbfp16 are supported, not {}",
           in_quotes(words.empty() ? "" : words[0]));
  }
  CommandOptions options(words.subspan(1), "MIOpenDriver");
  const std::string algorithm =
      options.looked_up("-a --algorithm", "1", {{"0", "fast"}, {"1", "accurate"}, {"2", "log"}});
  const std::string direction =
      options.looked_up("-F --forw", "0", {{"0", "both"}, {"1", "forward"}, {"2", "backward"}});
  if (direction == "both") imported.ignore("the backward half of -F 0");
  if (algorithm == "fast") imported.ignore("-a 0 (the maximum is subtracted all the same)");

  Keys keys{
      {"op", direction == "backward" ? "softmax-backward" : "softmax"},
      {"dtype", type->second},
      {"shape", fmt::format("{}x{}x{}x{}", options.take("-n --batchsize", "100"),
                            options.take("-c --in_channels", "3"), options.take("-H --in_h", "32"),
                            options.take("-W --in_w", "32"))},
      {"mode", options.looked_up("-m --mode", "1", {{"0", "instance"}, {"1", "channel"}})},
      {"log", algorithm == "log" ? "true" : "false"},
      {"alpha", options.take("-A --alpha", "1")},
      {"beta", options.take("-B --beta", "0")}};
  if (options.looked_up("--layout", "nchw", {{"nchw", ""}, {"nhwc", "nhwc"}}) == "nhwc") {
    const Shape shape = parse_sizes(keys["shape"], "shape");
    const std::int64_t row = element_count({shape[3], shape[1]});
    keys["strides"] = sizes_text({element_count({shape[2], row}), 1, row, shape[1]});
  }
  options.finish("-V --verify -t --time -i --iter -w --wall", imported);
  return keys;
}

}  // namespace ulpwise
