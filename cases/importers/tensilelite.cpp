// A TensileLite test is read by the order of its keys, not by their nesting, so that a copy which
// has lost its indentation means the same.
#include <algorithm>

#include "cases/importers/column_major.hpp"
#include "cases/importers/importers.hpp"
#include "cases/suites/yaml.hpp"
#include "oracle/numbers/format.hpp"
#include "oracle/problem/text.hpp"

namespace ulpwise {
namespace {

// A key with every value up to the next key, or with each [Enum: X] that follows it.
struct Entry {
  std::string name, place;
  std::vector<std::string> values;
};

void flatten(const YamlNode& node, std::vector<Entry>& entries) {
  if (!node.key.empty() && normalised(node.key) != "enum")
    entries.push_back({node.key, node.place});
  if (node.kind == YamlNode::Kind::scalar && !entries.empty())
    entries.back().values.push_back(node.scalar);
  for (const YamlNode& child : node.children) flatten(child, entries);
}

// With every line as one item of a list, any indentation and none are the same YAML.
std::vector<Entry> entries_in(std::string_view text, const std::string& file) {
  if (text.starts_with("\xef\xbb\xbf")) text.remove_prefix(3);
  std::string flat;
  std::ptrdiff_t open_brackets = 0;
  for (std::size_t start = 0; start < text.size();) {
    const std::size_t end = std::min(text.find('\n', start), text.size());
    std::string_view line = text.substr(start, end - start);
    line = line.substr(0, line.find_first_of("#\r"));
    if (open_brackets == 0)
      line.remove_prefix(std::min(line.find_first_not_of("- \t"), line.size()));
    flat += fmt::format("{} {}\n", open_brackets == 0 && !line.empty() ? "-" : "  ", line);
    open_brackets +=
        std::count(line.begin(), line.end(), '[') - std::count(line.begin(), line.end(), ']');
    start = end + 1;
  }
  std::vector<Entry> entries;
  flatten(parse_yaml(flat, file), entries);
  return entries;
}

class Settings {
 public:
  void add(const Entry& entry) { entries_[normalised(entry.name)] = entry; }

  std::vector<std::string> take_all(std::string_view name, const std::string& fallback) {
    auto node = entries_.extract(normalised(name));
    if (!node || node.mapped().values.empty()) return {fallback};
    places_[std::string(name)] = node.mapped().place;
    return node.mapped().values;
  }
  std::string take(std::string_view name, const std::string& fallback) {
    return take_all(name, fallback).front();
  }
  bool is_set(std::string_view name, bool fallback = false) {
    return parse_flag(take(name, fallback ? "1" : "0"), name);
  }

  std::vector<std::string> meanings(const std::string& name, const std::string& fallback,
                                    const Keys& table) {
    std::vector<std::string> all;
    for (const std::string& value : take_all(name, fallback)) {
      const auto found = table.find(normalised(value));
      if (found == table.end()) unsupported({name, places_[name], {value}});
      all.push_back(found->second);
    }
    return all;
  }

  std::vector<std::string> types(const std::string& name, const std::string& fallback) {
    return meanings(name, "default",
                    {{"default", fallback},
                     {"h", "fp16"},
                     {"b", "bf16"},
                     {"s", "fp32"},
                     {"d", "fp64"},
                     {"f8", "e4m3"},
                     {"b8", "e5m2"},
                     {"f8n", "e4m3fnuz"},
                     {"b8n", "e5m2fnuz"},
                     {"f6", "e2m3"},
                     {"b6", "e3m2"},
                     {"f4", "e2m1"},
                     {"i8", "int8"},
                     {"i", "int32"}});
  }

  [[noreturn]] static void unsupported(const Entry& entry) {
    refuse("{}: {}: {} is not supported, and may change the result", entry.place,
           printable(entry.name), in_quotes(entry.values.empty() ? "" : entry.values.front()));
  }

  // What is left must be switched off, or be only tuning.
  void finish(bool is_tuning, std::vector<std::string>& ignored) const {
    for (const auto& [key, entry] : entries_) {
      const bool off =
          entry.values.empty() || normalised(entry.values[0]) == "false" || entry.values[0] == "0";
      if (!is_tuning && !off) unsupported(entry);
      if (!entry.values.empty()) ignored.push_back(entry.name);
    }
  }

 private:
  std::map<std::string, Entry> entries_;
  Keys places_;
};

struct Benchmark {
  Settings type, forks, arguments;
  std::vector<Entry> sizes;
  std::string place;
};

std::string initial_values(Settings& globals, const std::string& name, const std::string& type,
                           const std::string& fallback = "3") {
  const std::string integers = type == "fp32" || type == "fp64" ? "integers-100" : "integers";
  return globals
      .meanings("DataInitType" + name, fallback,
                {{"0", "0"},
                 {"1", "1"},
                 {"2", "2"},
                 {"3", integers},
                 {"11", "identity"},
                 {"12", "sin"},
                 {"13", "cos"},
                 {"14", "abs-sin"},
                 {"15", "abs-cos"},
                 {"17", "-1"},
                 {"21", "uniform"}})
      .front();
}

// A matrix may be stored in another type than it is multiplied in. Widening changes no value.
std::string stored_type(Settings& type, const std::string& name, const std::string& multiplied) {
  const std::string stored = type.types("DataType" + name, multiplied).front();
  const Format &from = format_of(type_named(stored)), &to = format_of(type_named(multiplied));
  if (from.fraction_bits > to.fraction_bits || from.max_finite > to.max_finite)
    refuse("DataType{}: rounding {} to {} is not supported", name, stored, multiplied);
  return stored;
}

ColumnMajorGemm read_problem_type(Settings& type, Settings& globals) {
  type.meanings("OperationType", "gemm", {{"gemm", ""}});
  type.meanings("ActivationType", "none", {{"none", ""}, {"all", ""}, {"hipblaslt_all", ""}});
  const std::string input = type.types("DataType", "fp32").front(),
                    output = type.types("DestDataType", input).front();
  type.meanings("ComputeDataType", "s", {{"s", ""}, {input == "int8" ? "i" : "s", ""}});
  if (!type.is_set("HighPrecisionAccumulate") && input != "fp32")
    refuse("HighPrecisionAccumulate: False is not supported");
  ColumnMajorGemm gemm{.trans_a = type.is_set("TransposeA"),
                       .trans_b = type.is_set("TransposeB", true)};
  for (const char* name : {"Batched", "BiasDataTypeList", "SupportUserArgs"}) type.take(name, "");
  type.meanings("ActivationHPA", "1", {{"1", ""}, {"true", ""}});
  const std::string a = stored_type(type, "A", input), b = stored_type(type, "B", input);
  gemm.matrices = {{"a", {a, initial_values(globals, "A", a)}},
                   {"b", {b, initial_values(globals, "B", b)}},
                   {"c", {output, initial_values(globals, "C", output)}},
                   {"d", {output}}};
  const std::string e_type = type.types("DataTypeE", output).front(),
                    e_values = initial_values(globals, "E", e_type);
  if (type.is_set("UseE")) gemm.matrices["e"] = {e_type, e_values};
  return gemm;
}

// A vector for alpha is one more scale of A or B, so their own must then be scalars.
void read_scales(Settings& type, Settings& globals, ColumnMajorGemm& gemm, Axes& axes) {
  const auto add = [&](const std::string& tensor, const std::string& name, const char* fallback) {
    gemm.other_types[tensor] = "fp32";
    gemm.other_values[tensor] = initial_values(globals, name, "fp16", fallback);
  };
  const Keys forms{{"0", ""},           {"false", ""},      {"", ""},
                   {"1", "scalar"},     {"true", "scalar"}, {"scalar", "scalar"},
                   {"vector", "vector"}};
  const std::string form = type.meanings("UseScaleAB", "0", forms).front();
  Keys vectors{{"0", ""}, {"false", ""}};
  if (form != "vector") vectors.insert({{"1", "a_scale"}, {"true", "a_scale"}, {"2", "b_scale"}});
  const std::string of_alpha = type.meanings("UseScaleAlphaVec", "0", vectors).front();
  if (!of_alpha.empty()) add(of_alpha, "ScaleAlphaVec", "3");
  if (form == "vector" || !of_alpha.empty()) axes["scaling"] = {"vector"};
  if (!form.empty()) {
    add(of_alpha.empty() ? "a_scale" : "a_global_scale", "ScaleA", "2");
    add(of_alpha.empty() ? "b_scale" : "b_global_scale", "ScaleB", "2");
  }
  if (type.is_set("UseScaleCD")) {
    add("c_scale", "ScaleC", "2");
    add("d_scale", "ScaleD", "2");
  }
  if (type.is_set("OutputAmaxD")) gemm.other_types["amax"] = "fp32";
  if (!form.empty() || !of_alpha.empty()) return;
  for (const auto& [name, tensor] : {std::pair{"MXBlockA", "a_scale"}, {"MXBlockB", "b_scale"}}) {
    if (type.meanings(name, "0", {{"0", ""}, {"32", "32"}}).front().empty()) continue;
    axes["scaling"] = {"block"};
    gemm.other_types[tensor] = "e8m0";
    gemm.other_values[tensor] = "powers-of-two";
  }
}

// The forks that choose among our schedules. DataParallel with a work assignment is persistent.
Axes read_forks(Settings& forks) {
  Axes axes{{"depth_u", forks.take_all("DepthU", "none")}};
  axes["assignment"] = forks.meanings("WorkAssignment", "unset",
                                      {{"unset", "none"},
                                       {"staticgrid", "static"},
                                       {"dynamicworkqueue", "work-queue"},
                                       {"hybrid", "hybrid"}});
  const auto older = forks.take_all("StreamK", "0");
  const bool streams =
      std::any_of(older.begin(), older.end(), [](const std::string& mode) { return mode != "0"; });
  axes["schedule"] = forks.meanings(
      "TileProcessingStrategy", streams ? "streamk" : "dataparallel",
      {{"streamk", "stream-k"},
       {"dataparallel", axes["assignment"].front() == "none" ? "data-parallel" : "persistent"}});
  std::replace(axes["depth_u"].begin(), axes["depth_u"].end(), std::string("-1"),
               std::string("none"));
  if (std::count(axes["schedule"].begin(), axes["schedule"].end(), "stream-k") == 0) return axes;
  axes["reduction"] =
      forks.meanings("StreamKFixupTreeReduction", "0",
                     {{"0", "linear"}, {"false", "linear"}, {"1", "tree"}, {"true", "tree"}});
  if (forks.is_set("StreamKAtomic")) axes["reduction"] = {"atomic"};
  return axes;
}

void set_sizes(ColumnMajorGemm& gemm, const Entry& exact) {
  Shape sizes;
  for (const std::string& value : exact.values)
    sizes.push_back(parse_integer(value, exact.place + ": a size"));
  if (sizes.size() == 3) sizes.insert(sizes.begin() + 2, 1);
  if (sizes.size() != 4 && sizes.size() != 8)
    refuse("{}: Exact takes M, N, batch and K, and maybe four strides", exact.place);
  sizes.resize(8);
  gemm.m = sizes[0];
  gemm.n = sizes[1];
  gemm.batch = sizes[2];
  gemm.k = sizes[3];
  for (int i = 0; i < 4; ++i) gemm.matrices[std::string(1, "dcab"[i])].leading = sizes[4 + i];
}

Group group_of(Benchmark& benchmark, Settings& globals, std::vector<std::string>& ignored) {
  ColumnMajorGemm gemm = read_problem_type(benchmark.type, globals);
  Group group{.terms = {.name = "tensilelite"},
              .axes = read_forks(benchmark.forks),
              .place = benchmark.place};
  read_scales(benchmark.type, globals, gemm, group.axes);
  const Keys scalars{{"0", "0"}, {"1", "1"}, {"2", "2"}, {"17", "-1"}};
  group.axes["alpha"] = globals.meanings("DataInitTypeAlpha", "2", scalars);
  group.axes["beta"] = globals.meanings("DataInitTypeBeta", "2", scalars);
  if (!benchmark.type.is_set("UseBeta", true)) group.axes["beta"] = {"0"};
  const bool gradient = benchmark.type.is_set("Gradient");
  const auto activations = benchmark.arguments.meanings("ActivationArgs", "none",
                                                        {{"none", "none"},
                                                         {"relu", "relu"},
                                                         {"gelu", "gelu"},
                                                         {"dgelu", "dgelu"},
                                                         {"drelu", "drelu"},
                                                         {"silu", "silu"},
                                                         {"sigmoid", "sigmoid"}});
  if (benchmark.type.is_set("Activation")) group.axes["activation"] = activations;
  if (!gradient && gemm.matrices.contains("e")) gemm.matrices["e"].values.clear();

  const std::string axis =
      benchmark.type
          .meanings("UseBias", "0",
                    {{"0", ""}, {"false", ""}, {"1", "m"}, {"true", "m"}, {"2", "n"}})
          .front();
  if (!axis.empty()) group.axes["bias_axis"] = {axis};
  const std::string bias_values = initial_values(globals, "Bias", "fp16");
  for (const std::string& bias_type : benchmark.arguments.types("BiasTypeArgs", "fp32")) {
    if (!axis.empty()) gemm.other_types[gradient ? "bias_grad" : "bias"] = bias_type;
    if (!axis.empty() && !gradient) gemm.other_values["bias"] = bias_values;
    for (const Entry& exact : benchmark.sizes) {
      set_sizes(gemm, exact);
      group.each.push_back(gemm.axes());
    }
  }
  if (benchmark.sizes.empty()) refuse("{}: the problem has no 'Exact' sizes", benchmark.place);
  benchmark.type.finish(false, ignored);
  benchmark.arguments.finish(false, ignored);
  benchmark.forks.finish(true, ignored);
  return group;
}

}  // namespace

Suite import_tensilelite(std::string_view text, const std::string& file) {
  Settings globals, unused;
  std::vector<Benchmark> benchmarks;
  Settings* section = &unused;
  for (const Entry& entry : entries_in(text, file)) {
    const std::string name = normalised(entry.name);
    if (name == "operationtype") benchmarks.push_back({.place = entry.place});
    if (name == "globalparameters") {
      if (!benchmarks.empty())
        refuse("{}: a second test begins here; give each its own file", entry.place);
      section = &globals;
    } else if (name.starts_with("library") || name == "testparameters") {
      section = &unused;
    } else if (!benchmarks.empty()) {
      Benchmark& current = benchmarks.back();
      if (name == "operationtype") section = &current.type;
      if (name.ends_with("parameters"))
        section = name == "benchmarkfinalparameters" ? &current.arguments : &current.forks;
      if (name == "exact") current.sizes.push_back(entry);
    }
    if (name != "exact") section->add(entry);
  }
  if (benchmarks.empty()) refuse("{}: BenchmarkProblems has no OperationType", file);

  Suite suite{.name = "imported", .kernels = {"gemm"}};
  std::vector<std::string> ignored;
  for (Benchmark& benchmark : benchmarks) {
    Settings own_globals = globals;
    suite.groups.push_back(group_of(benchmark, own_globals, ignored));
    if (own_globals.take("DataInitTypeAB", "-1") != "-1")
      refuse("{}: DataInitTypeAB is not supported", file);
    own_globals.finish(true, ignored);
  }
  note_ignored(suite, ignored);
  return suite;
}

}  // namespace ulpwise
