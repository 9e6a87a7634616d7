#include "cases/importers/tensilelite_case.hpp"

#include <algorithm>

#include "cases/importers/column_major.hpp"
#include "cases/inputs/generate.hpp"
#include "oracle/numbers/format.hpp"
#include "oracle/problem/text.hpp"

namespace ulpwise::tensilelite {
namespace {

// A pair is the types of A and of B.
const Keys type_names{{"h", "fp16"},
                      {"half", "fp16"},
                      {"b", "bf16"},
                      {"bfloat16", "bf16"},
                      {"s", "fp32"},
                      {"single", "fp32"},
                      {"d", "fp64"},
                      {"double", "fp64"},
                      {"f6", "e2m3"},
                      {"b6", "e3m2"},
                      {"f4", "e2m1"},
                      {"i8", "int8"},
                      {"i", "int32"},
                      {"f8", "e4m3"},
                      {"b8", "e5m2"},
                      {"f8n", "e4m3fnuz"},
                      {"b8n", "e5m2fnuz"},
                      {"f8b8", "e4m3 e5m2"},
                      {"b8f8", "e5m2 e4m3"},
                      {"f8b8n", "e4m3fnuz e5m2fnuz"},
                      {"b8f8n", "e5m2fnuz e4m3fnuz"}};

// By the numbers of DataInitName. The rest depend on the tensor.
const Keys initialisations{
    {"0", "0"},        {"1", "1"},        {"2", "2"},        {"4", "nan"},       {"5", "inf"},
    {"6", "nan"},      {"7", "inf"},      {"8", "serial"},   {"11", "identity"}, {"12", "sin"},
    {"13", "cos"},     {"14", "abs-sin"}, {"15", "abs-cos"}, {"16", "small"},    {"17", "-1"},
    {"21", "uniform"}, {"23", "sin"},     {"24", "cos"},     {"25", "abs-sin"},  {"26", "abs-cos"}};

// They choose among kernels that give the same result.
constexpr std::string_view harmless_keys =
    "batched stridedbatched activationhpa activationguard activationnoguard supportuserargs "
    "supportdeviceuserarguments biasdatatypelist icacheflush customkernels activationfused";

class CaseReader {
 public:
  CaseReader(const Choice& choice, const Settings& globals, const Settings& type,
             const Settings& arguments)
      : choice_(choice), globals_(globals), type_(type), arguments_(arguments) {}

  Keys read(Terms& terms, Import& imported) {
    type_.looked_up("OperationType", "gemm", {{"gemm", ""}});
    terms.contract =
        Contract(type_.looked_up("F32XdlMathOp", "s", {{"s", ""}, {"0", ""}, {"x", "tf32"}}));
    if (type_.is_set("GroupedGemm"))
      imported.note("GroupedGemm: each member of the group runs as a case of its own");
    read_matrices(imported);
    read_activation();
    read_bias();
    read_scales(imported);
    // A random scalar is one of the values that it may have.
    const Keys scalars{{"0", "0"}, {"1", "1"},   {"2", "2"},
                       {"3", "3"}, {"17", "-1"}, {"21", "0.625"}};
    keys_["alpha"] = globals_.looked_up("DataInitTypeAlpha", "2", scalars);
    keys_["beta"] =
        type_.is_set("UseBeta", true) ? globals_.looked_up("DataInitTypeBeta", "2", scalars) : "0";
    if (type_.is_set("OutputAmaxD")) gemm_.other_types["amax"] = type_of("DataTypeAmaxD", "fp32");
    for (const Settings* settings : {&type_, &arguments_})
      require_the_rest_off(*settings, imported);
    keys_.merge(gemm_.keys());
    return keys_;
  }

 private:
  static void require_the_rest_off(const Settings& settings, Import& imported) {
    for (const Entry* entry : settings.unasked()) {
      const std::string value = normalised(entry->values[0]);
      if (std::ranges::count(split(harmless_keys, " "), normalised(entry->name)) == 0 &&
          !value.empty() && value != "false" && value != "0")
        entry->unsupported(entry->values[0]);
      imported.ignore(entry->name);
    }
  }

  std::string type_of(const std::string& key, const std::string& fallback) const {
    return type_.one(key, "").empty() ? fallback : type_.looked_up(key, "", type_names);
  }

  std::string values_of(const std::string& name, const std::string& type,
                        const std::string& fallback, bool transposed = false) const {
    const std::string key = "DataInitType" + name, given = globals_.one(key, "-1");
    const std::string code = given == "-1" ? fallback : given;
    if (code == "21" && type.starts_with("int")) return "integers-100";
    if (code == "3") return type == "fp32" || type == "fp64" ? "integers-100" : "integers";
    if (code == "9" || code == "10") return (code == "10") == transposed ? "row" : "column";
    if ((code == "18" || code == "19" || code == "20") && !type.starts_with("int")) {
      const Format& format = format_of(type_named(type));
      return spell_values(number_text(code == "18"   ? format.max_finite
                                      : code == "19" ? format.min_positive
                                                     : format.min_normal - format.min_positive));
    }
    return globals_.meaning(key, code, initialisations);
  }

  void read_matrices(Import& imported) {
    const std::vector<std::string> multiplied = split(type_of("DataType", "fp32"), " ");
    const std::string& input = multiplied.front();
    const std::string output = type_of("DestDataType", input);
    const std::string wide = input == "fp64" ? input : "fp32",
                      compute = type_of("ComputeDataType", wide);
    if (compute != wide && !(input == "int8" && compute == "int32"))
      type_.unsupported("ComputeDataType", compute);
    if (const std::string activated = type_of("ActivationComputeDataType", compute);
        activated != compute)
      type_.unsupported("ActivationComputeDataType", activated);
    if (!type_.is_set("HighPrecisionAccumulate") && input != wide && input != "int8")
      type_.unsupported("HighPrecisionAccumulate", "False");

    const Shape& sizes = choice_.sizes;
    gemm_ = {.m = sizes[0],
             .n = sizes[1],
             .k = sizes[3],
             .batch = sizes[2],
             .trans_a = type_.is_set("TransposeA"),
             .trans_b = type_.is_set("TransposeB", true),
             .in_place = globals_.is_set("CEqualD")};
    const std::string both = globals_.one("DataInitTypeAB", "-1");
    for (const std::string name : {"A", "B"}) {
      const std::string& taken = name == "A" ? multiplied.front() : multiplied.back();
      const std::string stored = type_of("DataType" + name, taken);
      gemm_.matrices[normalised(name)] = {stored,
                                          values_of(name, stored, both == "-1" ? "3" : both,
                                                    name == "A" ? gemm_.trans_a : gemm_.trans_b)};
      gemm_.multiply_in(normalised(name), taken, imported);
    }
    gemm_.matrices["c"] = {output, values_of("C", output, "3")};
    gemm_.matrices["d"] = {output};
    const std::string e_type = type_of("DataTypeE", output);
    gradient_ = type_.is_set("Gradient");
    if (type_.is_set("UseE"))
      gemm_.matrices["e"] = {e_type, gradient_ ? values_of("E", e_type, "3") : ""};
    for (std::size_t i = 4; i < sizes.size(); ++i) {
      if (sizes[i] > 0) gemm_.matrices[std::string(1, "dcab"[i - 4])].leading = sizes[i];
    }
  }

  void read_activation() {
    const Keys names{{"none", "none"},       {"relu", "relu"},   {"gelu", "gelu"},
                     {"dgelu", "dgelu"},     {"drelu", "drelu"}, {"silu", "silu"},
                     {"sigmoid", "sigmoid"}, {"clamp", "clamp"}};
    // A kernel is built for one activation, or for all of them.
    const std::string built = normalised(type_.one("ActivationType", "all"));
    if (!type_.is_set("Activation")) return;
    const bool fixed = built != "none" && !built.ends_with("all");
    keys_["activation"] = fixed ? type_.meaning("ActivationType", built, names)
                                : arguments_.meaning("ActivationArgs", choice_.activation, names);
    if (keys_["activation"] != "clamp") return;
    const std::vector<std::string> bounds = globals_.all("DataInitValueActivationArgs", "2");
    keys_.insert({{"clamp_min", bounds.front()}, {"clamp_max", bounds.back()}});
  }

  void read_bias() {
    const std::string source =
        type_.looked_up("BiasSrc", "d", {{"a", "a"}, {"b", "b"}, {"d", "d"}});
    const std::vector<std::string> stride = type_.all("SetConstStrideBias", "");
    const Keys uses{{"0", ""},        {"false", ""}, {"1", "bias"},
                    {"true", "bias"}, {"2", "bias"}, {"3", "bias"}};
    if (type_.looked_up("UseBias", "0", uses).empty()) return;
    keys_["bias_axis"] = choice_.along_n ? "n" : "m";
    gemm_.other_types[gradient_ ? "bias_grad" : "bias"] =
        arguments_.meaning("BiasTypeArgs", choice_.bias_type, type_names);
    if (gradient_) {
      if (source != "d") keys_["bias_source"] = source;
      return;
    }
    gemm_.other_values["bias"] = values_of("Bias", "fp16", "3");
    // [[2, stride]] is for the batch index: 0 shares one bias, and -1 packs one for each.
    if (stride.front().empty()) return;
    if (stride.size() != 2 || stride[0] != "2") type_.unsupported("SetConstStrideBias", stride[0]);
    gemm_.space_biases(parse_integer(stride[1], "SetConstStrideBias"), keys_);
  }

  void add_scale(const std::string& tensor, const std::string& name, const std::string& fallback) {
    gemm_.other_types[tensor] = "fp32";
    gemm_.other_values[tensor] = values_of(name, "fp16", fallback);
  }

  void read_scales(Import& imported) {
    const Keys forms{{"", ""},        {"false", ""},        {"0", ""},           {"true", "scalar"},
                     {"1", "scalar"}, {"scalar", "scalar"}, {"vector", "vector"}};
    const std::string form = type_.looked_up("UseScaleAB", "", forms);
    const std::string alphas = normalised(type_.one("UseScaleAlphaVec", "0"));
    const bool has_alphas = alphas != "0" && alphas != "false";
    if (!form.empty()) {
      const std::string suffix = has_alphas && form == "scalar" ? "_global_scale" : "_scale";
      keys_["scaling"] = form;
      add_scale("a" + suffix, "ScaleA", "2");
      add_scale("b" + suffix, "ScaleB", "2");
    }
    if (has_alphas) {
      keys_["scaling"] = "vector";
      add_scale(choice_.along_n ? "b_scale" : "a_scale", "ScaleAlphaVec", "3");
      imported.note(fmt::format(
          "UseScaleAlphaVec is run as a vector a_scale, or b_scale along N{}",
          form == "vector" ? ", which stands for its product with that side's own" : ""));
    }
    if (type_.is_set("UseScaleCD")) {
      add_scale("c_scale", "ScaleC", "2");
      add_scale("d_scale", "ScaleD", "2");
    }
    if (!keys_.contains("scaling")) read_block_scales();
  }

  void read_block_scales() {
    for (const auto& [key, tensor] : {std::pair{"MXBlockA", "a_scale"}, {"MXBlockB", "b_scale"}}) {
      if (type_.looked_up(key, "0", {{"0", ""}, {"32", "32"}}).empty()) continue;
      keys_["scaling"] = "block";
      gemm_.other_types[tensor] = "e8m0";
      gemm_.other_values[tensor] = "powers-of-two";
    }
  }

  const Choice& choice_;
  const Settings &globals_, &type_, &arguments_;
  bool gradient_ = false;
  ColumnMajorGemm gemm_;
  Keys keys_;
};

}  // namespace

Keys keys_of(const Choice& choice, const Settings& globals, const Settings& type,
             const Settings& arguments, Terms& terms, Import& imported) {
  return CaseReader(choice, globals, type, arguments).read(terms, imported);
}

}  // namespace ulpwise::tensilelite
