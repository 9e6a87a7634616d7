#include "cases/importers/column_major.hpp"
#include "cases/importers/import.hpp"
#include "oracle/problem/shape.hpp"
#include "oracle/problem/text.hpp"

namespace ulpwise {
namespace {

constexpr std::string_view bench_tuning =
    "--api_method --algo_method --solution_index --requested_solution --splitk --wgm --workspace "
    "--streamk_tile_scheduling --hybrid_assignment_policy --sm_count_target "
    "--uniform_summation_order -i --iters -j --cold_iters --rotating --flush --use_gpu_timer -v "
    "--verify --print_kernel_info --device --use_user_args --skip_slow_solution_ratio "
    "--log_function_name --dump_matrix --HMM";

class BenchLine {
 public:
  BenchLine(std::span<const std::string> words, Import& imported)
      : options_(words, "hipblaslt-bench"), imported_(imported) {}

  Keys read(Terms& terms) {
    gemm_.m = options_.integer("-m --sizem", "128");
    gemm_.n = options_.integer("-n --sizen", "128");
    gemm_.k = options_.integer("-k --sizek", "128");
    gemm_.batch = options_.integer("--batch_count --batch", "1");
    const Keys transposes{{"n", ""}, {"t", "t"}, {"c", "t"}};
    gemm_.trans_a = options_.looked_up("--transA", "n", transposes) == "t";
    gemm_.trans_b = options_.looked_up("--transB", "n", transposes) == "t";
    precision_ = options_.take("-r --precision", "f16_r");
    options_.looked_up("--function -f", "matmul", {{"matmul", ""}});
    read_matrices();
    terms.contract = Contract(read_compute_type());
    read_layouts();
    read_epilogue();
    read_scales();
    options_.finish(bench_tuning, imported_);
    keys_.merge(gemm_.keys());
    return keys_;
  }

 private:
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
    if (!fallback.empty()) types["default"] = types["non_supported_type"] = fallback;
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
      const std::string narrowed = type_in(option, gemm_.matrices[name].type);
      if (narrowed != gemm_.matrices[name].type) options_.unsupported(option, narrowed);
    }
    keys_["alpha"] = options_.take("--alpha", "1");
    keys_["beta"] = options_.take("--beta", "0");
    for (const char* imaginary : {"--alphai", "--betai"}) {
      const std::string part = options_.take(imaginary, "0");
      if (parse_number(part, imaginary) != 0) options_.unsupported(imaginary, part);
    }
  }

  // Returns the contract's clauses.
  std::string read_compute_type() {
    const std::string& input = gemm_.matrices["a"].type;
    Keys types{{"f32_r", ""}, {"s", ""}, {"xf32_r", "tf32"}, {"x", "tf32"}};
    if (input == "fp64") types["f64_r"] = types["d"] = "";
    if (input == "int8") types["i32_r"] = types["i"] = "";
    options_.looked_up("--scale_type", "f32_r", types);
    return options_.looked_up("--compute_type", "f32_r", types);
  }

  // The tool raises a leading dimension that is too small, and a stride unless told not to.
  void read_layouts() {
    const bool any_stride = options_.is_set("--any_stride");
    if (options_.looked_up("--batch_mode", "0", {{"0", "strided"}, {"1", "pointers"}}) ==
        "pointers")
      imported_.note("--batch_mode 1: the batch is strided here, and not an array of pointers");
    gemm_.in_place = options_.is_set("--c_equal_d");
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
    if (options_.is_set("--amaxD")) gemm_.other_types["amax"] = "fp32";
  }

  // The flag's 2 is a vector and its 3 a block scale, which is the reverse of the API's modes.
  void read_scales() {
    const Keys modes{{"0", ""},       {"1", "scalar"}, {"s", "scalar"}, {"true", "scalar"},
                     {"2", "vector"}, {"v", "vector"}, {"3", "block"}};
    for (const auto& [option, name] : {std::pair{"--scaleA", "a_scale"}, {"--scaleB", "b_scale"}}) {
      const std::string mode = options_.looked_up(option, "0", modes);
      if (mode.empty()) continue;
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
  return BenchLine(words, imported).read(terms);
}

}  // namespace ulpwise
