#include "cases/importers/import.hpp"
#include "cases/keys.hpp"
#include "oracle/problem/shape.hpp"
#include "oracle/problem/text.hpp"

namespace ulpwise {
namespace {

Keys miopen_softmax(CommandOptions options, const std::string& type, Import& imported) {
  const std::string algorithm =
      options.looked_up("-a --algorithm", "1", {{"0", "fast"}, {"1", "accurate"}, {"2", "log"}});
  const std::string direction =
      options.looked_up("-F --forw", "0", {{"0", "both"}, {"1", "forward"}, {"2", "backward"}});
  if (direction == "both") imported.ignore("the backward half of -F 0");
  if (algorithm == "fast") imported.ignore("-a 0 (the maximum is subtracted all the same)");

  Keys keys{
      {"op", direction == "backward" ? "softmax-backward" : "softmax"},
      {"dtype", type},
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

// What the forward and the backward case of a line share.
Keys miopen_conv_problem(CommandOptions& options) {
  const bool has_depth = options.looked_up("--spatial_dim -_", "2", {{"2", ""}, {"3", "3"}}) == "3";
  const auto sizes = [&](const char* depth, const char* height, const char* width,
                         const char* fallback) {
    Shape all{options.integer(depth, fallback), options.integer(height, fallback),
              options.integer(width, fallback)};
    if (!has_depth) all.erase(all.begin());
    return sizes_text(all);
  };
  const auto layout = [&](const char* name) {
    return options.looked_up(
        name, "nchw", {{"nchw", "nchw"}, {"ncdhw", "nchw"}, {"nhwc", "nhwc"}, {"ndhwc", "nhwc"}});
  };
  Keys keys{
      {"batch", options.take("-n --batchsize", "100")},
      {"in_channels", options.take("-c --in_channels", "3")},
      {"out_channels", options.take("-k --out_channels", "32")},
      {"groups", options.take("-g --group_count", "1")},
      {"image", sizes("--in_d -!", "-H --in_h", "-W --in_w", "32")},
      {"filter", sizes("--fil_d -@", "-y --fil_h", "-x --fil_w", "3")},
      {"stride", sizes("--conv_stride_d -#", "-u --conv_stride_h", "-v --conv_stride_w", "1")},
      {"padding", sizes("--pad_d -$", "-p --pad_h", "-q --pad_w", "0")},
      {"dilation", sizes("--dilation_d -^", "-l --dilation_h", "-j --dilation_w", "1")},
      {"output_padding",
       sizes("--trans_output_pad_d -%", "-Y --trans_output_pad_h", "-X --trans_output_pad_w", "0")},
      {"transposed",
       options.looked_up("-m --mode", "conv", {{"conv", "false"}, {"trans", "true"}})},
      {"layout", layout("--in_layout -I")}};
  if (layout("--fil_layout -f") != keys["layout"] || layout("--out_layout -O") != keys["layout"])
    refuse("MIOpenDriver: the input, the filter and the output must have one layout");
  options.looked_up("-z --pad_mode", "default", {{"default", ""}});
  options.looked_up("-r --pad_val", "0", {{"0", ""}});
  const std::string solution = options.take("-S --solution", "-1");  // A number or a name.
  if (solution.find('$') != solution.npos) options.unsupported("--solution", solution);
  if (solution != "-1") keys["variant"] = "solution:" + solution;
  return keys;
}

Keys miopen_conv(CommandOptions options, const std::string& type, const Terms& terms,
                 Import& imported) {
  // -F adds 1 for y, 2 for dx and 4 for dw, and 0 is all.
  const std::int64_t given = options.integer("-F --forw", "0"), passes = given == 0 ? 7 : given;
  if (passes < 1 || passes > 7) options.unsupported("-F", std::to_string(given));
  const bool has_bias = options.integer("-b --bias", "0") != 0;
  Keys forward = miopen_conv_problem(options);
  options.finish("-V --verify -t --time -i --iter -w --wall -s --search -P --printconv", imported);
  forward["dtype"] = type;
  Keys backward = forward;
  forward.insert({{"op", "conv"}, {"with", has_bias ? "bias" : "none"}});
  backward.insert(
      {{"op", "conv-backward"},
       {"with", fmt::format("{}+{}+{}", (passes & 2) != 0 ? "dx" : "",
                            (passes & 4) != 0 ? "dw" : "", has_bias ? "bias+dbias" : "")}});
  if (passes == 1) return forward;
  if ((passes & 1) != 0)
    imported.attempt("MIOpenDriver", terms.name, [&](Terms& /*terms*/) { return forward; });
  return backward;
}

}  // namespace

Keys read_miopen_driver(std::span<const std::string> words, Terms& terms, Import& imported) {
  const std::string name = words.empty() ? "" : normalised(words[0]);
  for (const auto& [ending, type] : Keys{{"", "fp32"}, {"fp16", "fp16"}, {"bfp16", "bf16"}}) {
    if (name == "softmax" + ending)
      return miopen_softmax({words.subspan(1), "MIOpenDriver"}, type, imported);
    if (name == "conv" + ending)
      return miopen_conv({words.subspan(1), "MIOpenDriver"}, type, terms, imported);
  }
  refuse("MIOpenDriver: only conv and softmax, in fp32, fp16 or bfp16, are supported, not {}",
         in_quotes(words.empty() ? "" : words[0]));
}

}  // namespace ulpwise
