#include <algorithm>

#include "cases/importers/column_major.hpp"
#include "cases/importers/importers.hpp"
#include "oracle/problem/text.hpp"

namespace ulpwise {
namespace {

constexpr std::string_view tuning =
    "--api_method --algo_method --solution_index --requested_solution --splitk --wgm --workspace "
    "--streamk_tile_scheduling --hybrid_assignment_policy --sm_count_target "
    "--uniform_summation_order "
    "-i --iters -j --cold_iters --rotating --flush --use_gpu_timer -v --verify --print_kernel_info "
    "--device --use_user_args --skip_slow_solution_ratio --c_equal_d --any_stride";

class BenchLine {
 public:
  explicit BenchLine(const std::vector<std::string>& words)
      : options_(options_in(words, "hipblaslt-bench")) {}

  Group group(std::vector<std::string>& ignored) {
    gemm_.m = parse_integer(take("-m --sizem", "128"), "-m");
    gemm_.n = parse_integer(take("-n --sizen", "128"), "-n");
    gemm_.k = parse_integer(take("-k --sizek", "128"), "-k");
    gemm_.batch = parse_integer(take("--batch_count", "1"), "--batch_count");
    gemm_.trans_a = looked_up("--transA", "n", {{"n", ""}, {"t", "t"}, {"c", "t"}}) == "t";
    gemm_.trans_b = looked_up("--transB", "n", {{"n", ""}, {"t", "t"}, {"c", "t"}}) == "t";
    precision_ = take("-r --precision", "f16_r");
    looked_up("--function", "matmul", {{"matmul", ""}});
    looked_up("--scale_type", "f32_r", {{"f32_r", ""}, {"s", ""}, {"i32_r", ""}});
    const Contract contract(
        looked_up("--compute_type", "f32_r",
                  {{"f32_r", ""}, {"s", ""}, {"i32_r", ""}, {"xf32_r", "tf32"}, {"x", "tf32"}}));
    read_matrices();
    read_epilogue();
    read_scales();

    Group made{.terms = {.name = "hipblaslt-bench", .contract = contract}, .axes = gemm_.axes()};
    for (const auto& [key, value] : keys_) made.axes[key] = {value};
    const auto harmless = split(tuning, " ");
    for (const auto& [name, value] : options_) {
      if (std::find(harmless.begin(), harmless.end(), name) == harmless.end())
        unsupported(name, value);
      ignored.push_back(name);
    }
    return made;
  }

 private:
  [[noreturn]] static void unsupported(std::string_view name, std::string_view value) {
    refuse("hipblaslt-bench: {} is not supported, and may change the result",
           in_quotes(value == "true" ? std::string(name) : fmt::format("{} {}", name, value)));
  }

  std::string take(std::string_view spellings, std::string fallback) {
    for (const std::string& spelling : split(spellings, " ")) {
      if (auto node = options_.extract(spelling)) fallback = node.mapped();
    }
    return fallback;
  }

  bool is_set(std::string_view name) { return parse_flag(take(name, "false"), name); }

  std::string looked_up(const std::string& name, const std::string& fallback,
                        const Keys& meanings) {
    const std::string value = take(name, fallback);
    const auto found = meanings.find(normalised(value));
    if (found == meanings.end()) unsupported(name, value);
    return found->second;
  }

  std::string type_in(const std::string& name, const std::string& fallback) {
    Keys types{{"f64_r", "fp64"},          {"f32_r", "fp32"}, {"s", "fp32"},
               {"f16_r", "fp16"},          {"h", "fp16"},     {"bf16_r", "bf16"},
               {"f8_r", "e4m3"},           {"bf8_r", "e5m2"}, {"f8_fnuz_r", "e4m3fnuz"},
               {"bf8_fnuz_r", "e5m2fnuz"}, {"f6_r", "e2m3"},  {"bf6_r", "e3m2"},
               {"f4_r", "e2m1"},           {"i8_r", "int8"},  {"i32_r", "int32"}};
    if (!fallback.empty()) types["default"] = types["non_supported_type"] = fallback;
    return looked_up(name, fallback.empty() ? precision_ : "default", types);
  }

  void read_matrices() {
    const std::string values = looked_up("--initialization", "hpl",
                                         {{"hpl", "uniform"},
                                          {"rand_int", "integers"},
                                          {"trig_float", "sin"},
                                          {"zero", "0"},
                                          {"norm_dist", "normal"},
                                          {"uniform_01", "positive"}});
    for (const std::string name : {"a", "b", "c", "d", "e"}) {
      ColumnMajorGemm::Matrix& matrix = gemm_.matrices[name];
      matrix.type = name == "e" ? type_in("--aux_type", gemm_.matrices["d"].type)
                                : type_in("--" + name + "_type", "");
      matrix.leading = parse_integer(take("--ld" + name, "0"), "--ld" + name);
      matrix.batch_stride = parse_integer(take("--stride_" + name, "0"), "--stride_" + name);
      if (name < "d") matrix.values = name == "b" && values == "sin" ? "cos" : values;
    }
    for (const auto& [option, name] :
         {std::pair{"--compute_input_typeA", "a"}, {"--compute_input_typeB", "b"}}) {
      const std::string narrowed = type_in(option, gemm_.matrices[name].type);
      if (narrowed != gemm_.matrices[name].type) unsupported(option, narrowed);
    }
    keys_["alpha"] = take("--alpha", "1");
    keys_["beta"] = take("--beta", "0");
  }

  void read_epilogue() {
    const bool gradient = is_set("--gradient");
    const std::string activation = looked_up("--activation_type", "none",
                                             {{"none", "none"},
                                              {"relu", "relu"},
                                              {"gelu", "gelu"},
                                              {"swish", "silu"},
                                              {"sigmoid", "sigmoid"},
                                              {"clamp", "clamp"}});
    keys_["activation"] = gradient && activation != "none" ? "d" + activation : activation;
    const std::string low = take("--activation_arg1", "0"), high = take("--activation_arg2", "inf");
    if (activation == "clamp") keys_.insert({{"clamp_min", low}, {"clamp_max", high}});
    if (!is_set("--use_e") && !keys_["activation"].starts_with('d')) gemm_.matrices.erase("e");

    const std::string& d_type = gemm_.matrices["d"].type;
    const std::string type =
        type_in("--bias_type", bytes_per_element(type_named(d_type)) == 1 ? "fp16" : d_type);
    const std::string source =
        looked_up("--bias_source", "d", {{"a", "a"}, {"b", "b"}, {"d", "d"}});
    if (is_set("--bias_vector")) gemm_.other_types[gradient ? "bias_grad" : "bias"] = type;
    if (gemm_.other_types.contains("bias_grad")) keys_["bias_source"] = source;
    if (is_set("--amaxD")) gemm_.other_types["amax"] = "fp32";
  }

  // The flag's 2 is a vector and its 3 a block scale, which is the reverse of the API's modes.
  void read_scales() {
    const Keys modes{{"0", ""},       {"1", "scalar"}, {"s", "scalar"}, {"true", "scalar"},
                     {"2", "vector"}, {"v", "vector"}, {"3", "block"}};
    for (const auto& [option, name] : {std::pair{"--scaleA", "a_scale"}, {"--scaleB", "b_scale"}}) {
      const std::string mode = looked_up(option, "0", modes);
      if (mode.empty()) continue;
      if (keys_.emplace("scaling", mode).first->second != mode)
        unsupported(option, mode + ", unlike --scaleA");
      gemm_.other_types[name] = mode == "block" ? "e8m0" : "fp32";
    }
    if (is_set("--scaleC")) gemm_.other_types["c_scale"] = "fp32";
    if (is_set("--scaleD")) gemm_.other_types["d_scale"] = "fp32";
  }

  Keys options_, keys_;
  std::string precision_;
  ColumnMajorGemm gemm_;
};

}  // namespace

Group import_hipblaslt_bench(const std::vector<std::string>& words,
                             std::vector<std::string>& ignored) {
  return BenchLine(words).group(ignored);
}

}  // namespace ulpwise
