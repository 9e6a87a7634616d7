// hipblaslt-bench, the YAML log that has its options, and the GEMMs of rocblas-bench.
#include "cases/importers/column_major.hpp"
#include "cases/importers/import.hpp"
#include "cases/per_tensor.hpp"
#include "cases/suites/yaml.hpp"
#include "oracle/problem/shape.hpp"
#include "oracle/problem/text.hpp"

namespace ulpwise {
namespace {

constexpr std::string_view bench_tuning =
    "--api_method --requested_solution --workspace --call_count --solution_Name --kernel_name "
    "--algo --atomics_allowed --atomics_not_allowed "
    "--streamk_tile_scheduling --hybrid_assignment_policy --sm_count_target "
    "--uniform_summation_order -i --iters -j --cold_iters --rotating --flush --use_gpu_timer -v "
    "--verify --print_kernel_info --device --use_user_args --skip_slow_solution_ratio "
    "--log_function_name --dump_matrix --HMM";

class BenchLine {
 public:
  BenchLine(std::span<const std::string> words, std::string_view program, Import& imported)
      : options_(words, program), imported_(imported) {}

  Keys read_hipblaslt(Terms& terms) {
    options_.looked_up("--function -f", "matmul", {{"matmul", ""}});
    read_product("f16_r");
    terms.contract = Contract(read_compute_type("f32_r"));
    read_layouts(options_.is_set("--c_equal_d"));
    read_epilogue();
    read_scales();
    const bool every = normalised(options_.take("--algo_method", "heuristic")) == "all";
    pass_on({{"solution_index", "-1"}, {"splitk", "0"}, {"wgm", "0"}}, "");
    if (every) keys_["variant"] = "all";
    return finish();
  }

  Keys read_rocblas(Terms& terms) {
    Keys functions;
    for (const std::string name : {"gemm", "gemm_batched", "gemm_strided_batched"})
      functions.insert({{name, "in place"}, {name + "_ex", "extended"}});
    const bool in_place = options_.looked_up("-f --function", "none", functions) == "in place";
    // The other flags change how fp16 is rounded, or launch nothing.
    options_.looked_up("--flags", "0", {{"0", ""}, {"2", ""}});
    read_product("f32_r");
    terms.contract = Contract(read_compute_type(precision_ == "bf16_r" ? "f32_r" : precision_));
    read_layouts(in_place);
    gemm_.matrices.erase("e");
    if (in_place) {
      gemm_.matrices["d"] = gemm_.matrices["c"];
      gemm_.matrices["d"].values.clear();
    }
    pass_on({{"solution_index", "0"}}, "rocblas_");
    return finish();
  }

 private:
  // `unset` has each option with the value that leaves the choice to the library.
  void pass_on(const Keys& unset, const std::string& prefix) {
    PerTensor variant;
    for (const auto& [name, value] : unset) {
      const std::string given = std::to_string(options_.integer("--" + name, value));
      if (given != value) variant.named[prefix + name] = given;
    }
    if (!variant.named.empty()) keys_["variant"] = variant.text();
  }

  Keys finish() {
    options_.finish(bench_tuning, imported_);
    keys_.merge(gemm_.keys());
    return keys_;
  }

  void read_product(const std::string& precision) {
    gemm_.m = options_.integer("-m --sizem", "128");
    gemm_.n = options_.integer("-n --sizen", "128");
    gemm_.k = options_.integer("-k --sizek", "128");
    gemm_.batch = options_.integer("--batch_count --batch", "1");
    const Keys transposes{{"n", ""}, {"t", "t"}, {"c", "t"}};
    gemm_.trans_a = options_.looked_up("--transA --transposeA", "n", transposes) == "t";
    gemm_.trans_b = options_.looked_up("--transB --transposeB", "n", transposes) == "t";
    precision_ = options_.take("-r --precision", precision);
    read_matrices();
  }

  std::string type_in(const std::string& name, const std::string& fallback) {
    // The tool does so on MI300, whose fp8 is FNUZ.
    const bool fnuz = imported_.arch().starts_with("gfx94");
    Keys types{{"f64_r", "fp64"},
               {"d", "fp64"},
               {"f32_r", "fp32"},
               {"s", "fp32"},
               {"f16_r", "fp16"},
               {"h", "fp16"},
               {"bf16_r", "bf16"},
               {"f8_r", fnuz ? "e4m3fnuz" : "e4m3"},
               {"bf8_r", fnuz ? "e5m2fnuz" : "e5m2"},
               {"f8_fnuz_r", "e4m3fnuz"},
               {"bf8_fnuz_r", "e5m2fnuz"},
               {"f6_r", "e2m3"},
               {"bf6_r", "e3m2"},
               {"f4_r", "e2m1"},
               {"i8_r", "int8"},
               {"i8", "int8"},
               {"i32_r", "int32"},
               {"i", "int32"}};
    if (!fallback.empty())
      types["default"] = types["invalid"] = types["non_supported_type"] =
          types["non_supported type"] = fallback;
    std::string type = options_.looked_up(name, fallback.empty() ? precision_ : "default", types);
    if (imported_.arch().empty() && (type == "e4m3" || type == "e5m2"))
      imported_.note(
          "f8_r and bf8_r are taken as OCP; with --arch gfx942 they are FNUZ, as on that chip");
    return type;
  }

  void read_matrices() {
    const std::string values = options_.looked_up("--initialization", "hpl",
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
      if (name < "d") matrix.values = name == "b" && values == "sin" ? "cos" : values;
    }
    for (const auto& [option, name] :
         {std::pair{"--compute_input_typeA", "a"}, {"--compute_input_typeB", "b"}}) {
      gemm_.multiply_in(name, type_in(option, gemm_.matrices[name].type), imported_);
    }
    keys_["alpha"] = options_.take("--alpha", "1");
    keys_["beta"] = options_.take("--beta", "0");
    for (const char* imaginary : {"--alphai", "--betai"}) {
      const std::string part = options_.take(imaginary, "0");
      if (parse_number(part, imaginary) != 0) options_.unsupported(imaginary, part);
    }
  }

  // Returns the contract's clauses.
  std::string read_compute_type(const std::string& fallback) {
    const std::string input = gemm_.matrices["a"].type;
    Keys types{{"f32_r", ""}, {"s", ""}, {"xf32_r", "tf32"}, {"x", "tf32"}};
    if (input == "fp64") types["f64_r"] = types["d"] = "";
    if (input == "int8") types["i32_r"] = types["i"] = "";
    if (input == "fp16") types["f16_r"] = types["h"] = "fp16-accumulator";
    options_.looked_up("--scale_type", "f32_r", types);
    // These name the type in which both matrices are multiplied.
    const Keys operands{{"f32_bf16_r", "bf16"}, {"f32_f16_r", "fp16"}};
    types.insert(operands.begin(), operands.end());
    std::string meaning = options_.looked_up("--compute_type", fallback, types);
    if (meaning != "bf16" && meaning != "fp16") return meaning;
    for (const char* name : {"a", "b"}) gemm_.multiply_in(name, meaning, imported_);
    return "";
  }

  // The tool raises a leading dimension that is too small, and a stride unless told not to.
  void read_layouts(bool in_place) {
    const bool any_stride = options_.is_set("--any_stride");
    if (options_.looked_up("--batch_mode", "0", {{"0", "strided"}, {"1", "pointers"}}) ==
        "pointers")
      imported_.note("--batch_mode 1: the batch is strided here, and not an array of pointers");
    gemm_.in_place = in_place;
    for (auto& [name, matrix] : gemm_.matrices) {
      const auto at_least = [&](const std::string& option, std::int64_t least, bool raises) {
        const std::int64_t given = options_.integer(option, std::to_string(least));
        if (given >= least || !raises) return given;
        if (gemm_.batch > 1 || option.starts_with("--ld"))
          imported_.note(option + " is too small, and was raised as the tool does");
        return least;
      };
      const Shape shape = gemm_.shape_of(name);
      matrix.leading = at_least("--ld" + name, std::max<std::int64_t>(shape[0], 1), true);
      matrix.batch_stride =
          at_least("--stride_" + name, element_count({*matrix.leading, shape[1]}), !any_stride);
    }
  }

  void read_epilogue() {
    const bool gradient = options_.is_set("--gradient");
    const std::string activation = options_.looked_up("--activation_type", "none",
                                                      {{"none", "none"},
                                                       {"relu", "relu"},
                                                       {"gelu", "gelu"},
                                                       {"swish", "silu"},
                                                       {"sigmoid", "sigmoid"},
                                                       {"clamp", "clamp"}});
    keys_["activation"] = gradient && activation != "none" ? "d" + activation : activation;
    const std::string low = options_.take("--activation_arg1", "0"),
                      high = options_.take("--activation_arg2", "inf");
    if (activation == "clamp") keys_.insert({{"clamp_min", low}, {"clamp_max", high}});
    if (!options_.is_set("--use_e") && !keys_["activation"].starts_with('d'))
      gemm_.matrices.erase("e");

    const std::string& d_type = gemm_.matrices["d"].type;
    const std::string type = type_in("--bias_type", d_type.starts_with("int") ? "fp32"
                                                    : d_type.starts_with('e') ? "fp16"
                                                                              : d_type);
    const std::string source =
        options_.looked_up("--bias_source", "d", {{"a", "a"}, {"b", "b"}, {"d", "d"}});
    if (options_.is_set("--bias_vector")) gemm_.other_types[gradient ? "bias_grad" : "bias"] = type;
    if (gemm_.other_types.contains("bias_grad")) keys_["bias_source"] = source;
    gemm_.space_biases(options_.integer("--bias_stride", "0"), keys_);
    if (options_.is_set("--amaxD")) gemm_.other_types["amax"] = "fp32";
  }

  // The flag's 2 is a vector and its 3 a block scale, which is the reverse of the API's modes.
  void read_scales() {
    const Keys modes{{"0", ""},       {"1", "scalar"}, {"s", "scalar"}, {"true", "scalar"},
                     {"2", "vector"}, {"v", "vector"}, {"3", "block"}};
    const bool has_alphas = options_.is_set("--scaleAlpha_vector");
    if (has_alphas) {
      keys_["scaling"] = "vector";
      gemm_.other_types["a_scale"] = "fp32";
      imported_.note(
          "--scaleAlpha_vector is run as a vector a_scale, which takes in that of --scaleA 2");
    }
    for (const auto& [option, side] : {std::pair{"--scaleA", "a"}, {"--scaleB", "b"}}) {
      const std::string mode = options_.looked_up(option, "0", modes);
      if (mode.empty()) continue;
      if (has_alphas && mode == "block")
        options_.unsupported("--scaleAlpha_vector", "with block scales");
      if (has_alphas && mode == "scalar") {
        gemm_.other_types[fmt::format("{}_global_scale", side)] = "fp32";
        continue;
      }
      const std::string name = fmt::format("{}_scale", side);
      std::string& scaling = keys_.emplace("scaling", mode).first->second;
      if (scaling != mode) scaling += "-" + mode;
      gemm_.other_types[name] = mode == "block" ? "e8m0" : "fp32";
      if (mode == "block") gemm_.other_values[name] = "powers-of-two";
    }
    for (const auto& [option, size] : Keys{{"--scaleABlockRowSize", "32"},
                                           {"--scaleABlockColSize", "1"},
                                           {"--scaleBBlockRowSize", "1"},
                                           {"--scaleBBlockColSize", "32"}})
      options_.looked_up(option, size, {{size, ""}});
    for (const char* option : {"--swizzleA", "--swizzleB"}) {
      if (options_.is_set(option)) options_.unsupported(option, "true");
    }
    if (options_.is_set("--scaleC")) gemm_.other_types["c_scale"] = "fp32";
    if (options_.is_set("--scaleD")) gemm_.other_types["d_scale"] = "fp32";
  }

  CommandOptions options_;
  Import& imported_;
  Keys keys_;
  std::string precision_;
  ColumnMajorGemm gemm_;
};

}  // namespace

Keys read_hipblaslt_bench(std::span<const std::string> words, Terms& terms, Import& imported) {
  return BenchLine(words, "hipblaslt-bench", imported).read_hipblaslt(terms);
}

Keys read_rocblas_bench(std::span<const std::string> words, Terms& terms, Import& imported) {
  return BenchLine(words, "rocblas-bench", imported).read_rocblas(terms);
}

std::vector<std::string> options_in_logged_call(std::string_view entry) {
  if (!entry.ends_with('}')) refuse("the logged call is cut short");
  const Keys flags{{"M", "-m"}, {"N", "-n"}, {"K", "-k"}};
  const YamlNode call = parse_yaml(entry, "the logged call");
  std::vector<std::string> options;
  for (const YamlNode& field : call.entries()) {
    std::string value = field.text();
    // The log's c_f32_fast_bf16_r is the option's f32_bf16_r.
    if (field.key == "compute_type" && value.starts_with("c_")) value.erase(0, 2);
    if (value.starts_with("f32_fast_")) value.erase(4, 5);
    options.push_back(fmt::format(
        "{}={}", flags.contains(field.key) ? flags.at(field.key) : "--" + field.key, value));
  }
  return options;
}

}  // namespace ulpwise
