#include <numbers>

#include "oracle/problem/shape.hpp"
#include "oracle/problem/text.hpp"
#include "oracle/sdpa/row.hpp"
#include "oracle/sdpa/sdpa.hpp"

namespace ulpwise {
namespace {

using std::numbers::ln2;
using std::numbers::log2e;

void add_scales(std::vector<Rival>& rivals, const Problem& problem,
                const AttentionArguments& arguments) {
  const double scale = problem.number("scale");
  const auto d = static_cast<double>(arguments.head_size);
  const Type type = arguments.q_type;
  const auto prescaled = [&](std::string_view by, double factor, double rest) {
    rivals.push_back({"prescaled-q",
                      fmt::format("Q rounded to {} after scaling by {}", name_of(type), by),
                      [=](Problem& other) {
                        const auto narrow = static_cast<float>(factor);
                        other.set("q", mapped(other.tensor("q"), type, [&](double x, std::int64_t) {
                                    return static_cast<float>(x * narrow);
                                  }));
                        other.set("scale", rest);
                      }});
  };
  if (bytes_per_element(type) == 2) {
    prescaled("scale * log2(e)", scale * log2e, ln2);
    prescaled("scale", scale, 1);
    for (const double unit : {1.0, log2e}) {
      rivals.push_back(with_key("16-bit-scale",
                                fmt::format("a scale that was rounded to {}", name_of(type)),
                                "scale", number_text(round_to(type, scale * unit) / unit)));
    }
  }
  for (const auto& [name, value] : {std::pair{"1/sqrt(D)", 1 / std::sqrt(d)},
                                    {"1", 1.0},
                                    {"1/D", 1 / d},
                                    {"scale * log2(e)", scale * log2e},
                                    {"scale * ln(2)", scale * ln2},
                                    {"scale squared", scale * scale}}) {
    if (value == scale) continue;
    rivals.push_back(with_key("wrong-scale", fmt::format("a scale of {} = {:.6g}", name, value),
                              "scale", number_text(value)));
  }
}

// The scale that fits one row best, to first order, if it accounts for half of that row's error.
void add_fitted_scale(std::vector<Rival>& rivals, const Problem& problem,
                      const AttentionArguments& arguments, const Query& query) {
  constexpr double probe = 0x1p-5;
  constexpr std::int64_t fewest_columns = 16;
  if (arguments.value_size < fewest_columns ||
      query.row >= arguments.sequences[query.batch].queries.count)
    return;
  const double scale = problem.number("scale");
  const Arithmetic plain = scalar_arithmetic({}, arguments.q_type, arguments.q_type);
  const auto row_at = [&](double other) {
    return attend(AttentionArguments(Problem(problem).set("scale", other)), query, {plain, plain},
                  false)
        .o;
  };
  const auto exact = row_at(scale), probed = row_at(scale * (1 - probe));
  double errors = 0, slopes = 0, products = 0;
  for (std::int64_t c = 0; c < arguments.value_size; ++c) {
    const double error =
        problem.tensor("o").at(arguments.o_index(query) + c) - exact[c].exact.value;
    const double slope = (exact[c].exact.value - probed[c].exact.value) / probe;
    errors += error * error;
    slopes += slope * slope;
    products += error * slope;
  }
  const double change = products / slopes;
  if (!(2 * change * products > errors && std::abs(change) > 0.01 && std::abs(change) < 1)) return;
  rivals.push_back(with_key("wrong-scale",
                            fmt::format("a scale that is off by about {:+.2g}%", 100 * change),
                            "scale", number_text(scale * (1 + change))));
}

void add_masks(std::vector<Rival>& rivals, const Problem& problem) {
  const bool banded = problem.has("window_left") || problem.has("window_right");
  if (banded || problem.has("alibi_slopes")) {
    const std::string other = problem.text("align") == "top-left" ? "bottom-right" : "top-left";
    rivals.push_back(
        with_key("mask-alignment", fmt::format("a {} diagonal", other), "align", other));
  }
  for (const std::string key : {"window_left", "window_right"}) {
    if (!problem.has(key)) continue;
    for (const std::int64_t change : {-1, 1}) {
      const std::string keys =
          std::to_string(std::min(problem.integer(key), max_elements) + change);
      rivals.push_back(with_key("window-edge", fmt::format("{}={}", key, keys), key, keys));
    }
  }
  for (const std::string name : {"mask", "window_left", "window_right", "kv_lengths"}) {
    if (!problem.has(name)) continue;
    rivals.push_back({"mask-ignored", fmt::format("'{}' being ignored", name),
                      [=](Problem& other) { other.erase(name); }});
  }
}

// Hides the keys from some point on, without moving the diagonal.
void add_tails(std::vector<Rival>& rivals, const Problem& problem, std::int64_t keys) {
  if (problem.has("mask") || problem.has("block_table") || problem.has("kv_offsets")) return;
  const std::int64_t slots = problem.tensor("k").shape()[problem.text("layout") == "bshd" ? 1 : 2];
  std::int64_t previous = keys;
  for (const std::int64_t kept :
       {keys - 1, keys & -8, keys & -16, keys & -32, keys & -64, keys & -128}) {
    if (kept >= previous || kept <= 0) continue;
    previous = kept;
    rivals.push_back(
        {"dropped-tail", fmt::format("the last {} of {} keys being dropped", keys - kept, keys),
         [=](Problem& other) {
           other.set("mask", mapped(Tensor(Type::boolean, {slots}), Type::boolean,
                                    [&](double, std::int64_t key) { return key < kept; }));
         }});
  }
}

void add_head_mapping(std::vector<Rival>& rivals, const Problem& problem,
                      const AttentionArguments& arguments) {
  if (arguments.group == 1 || arguments.group == arguments.heads) return;
  const int axis = problem.has("kv_offsets") || problem.text("layout") == "bhsd" ? 1 : 2;
  rivals.push_back({"head-mapping", "query head h reading KV head h mod Hkv",
                    [axis, group = arguments.group](Problem& other) {
                      for (const std::string name : {"k", "v"}) {
                        const Tensor& cache = other.tensor(name);
                        Shape shape = cache.shape(), strides = cache.strides(), repeated = shape;
                        shape.insert(shape.begin() + axis, group);
                        strides.insert(strides.begin() + axis, 0);
                        repeated[axis] *= group;
                        other.set(name,
                                  cache.restrided(shape, strides).clone().restrided(repeated, {}));
                      }
                    }});
}

void add_empty_row(std::vector<Rival>& rivals, const Symptoms& symptoms,
                   const AttentionArguments& arguments, const Query& query) {
  const Range band = arguments.band(query);
  std::vector<double> bias(band.count);
  arguments.load_bias(query, band.first, bias);
  const double got = symptoms.problem.tensor(symptoms.output).at(symptoms.index);
  if (std::count(bias.begin(), bias.end(), -infinity) != band.count || std::isnan(got)) return;
  rivals.push_back({.cause = "empty-rows",
                    .story = fmt::format("row {} sees no key, yet its '{}' holds {}", query.row,
                                         symptoms.output, got),
                    .reach = Rival::Reach::observed});
}

// A running maximum that starts at a finite number never comes down to scores below it.
void add_finite_start(std::vector<Rival>& rivals, const Symptoms& symptoms,
                      const AttentionArguments& arguments, const Query& query) {
  if (symptoms.output.empty() || arguments.value_size == 0) return;
  for (std::int64_t c = 0; c < arguments.value_size; ++c) {
    if (symptoms.problem.tensor("o").at(arguments.o_index(query) + c) != 0) return;
  }
  const Arithmetic plain = scalar_arithmetic({}, arguments.q_type, arguments.q_type);
  const double lse = attend(arguments, query, {plain, plain}, false).lse.exact.value;
  if (!std::isfinite(lse) || lse > std::log(plain.compute.min_normal)) return;
  rivals.push_back(
      {.cause = "max-not-subtracted",
       .story = fmt::format("row {} is zero and its scores are all under {:.3g}, as when the "
                            "running maximum starts above them",
                            query.row, lse),
       .reach = Rival::Reach::observed});
}

}  // namespace

std::vector<Rival> sdpa_rivals(const Symptoms& symptoms) {
  const Problem& problem = symptoms.problem;
  const AttentionArguments arguments(problem);
  const Query query =
      symptoms.output.empty() ? Query{} : arguments.query_of(symptoms.output, symptoms.index);
  std::vector<Rival> rivals;
  add_masks(rivals, problem);
  add_scales(rivals, problem, arguments);
  add_fitted_scale(rivals, problem, arguments, query);
  add_head_mapping(rivals, problem, arguments);
  add_tails(rivals, problem, arguments.sequences[query.batch].keys.count);
  if (problem.has("lse")) {
    const std::string base = problem.text("lse_base") == "2" ? "e" : "2";
    rivals.push_back(with_key("lse-base", "an LSE in base " + base, "lse_base", base));
  }
  add_ignored(rivals, problem,
              {"sinks", "softcap", "alibi_slopes", "q_descale", "k_descale", "v_descale"});
  if (problem.has("bias")) {
    rivals.push_back({"bias-missing", "no bias", [](Problem& other) { other.erase("bias"); }});
  }
  for (int times = 2; problem.has("sinks") && times <= 8; ++times) {
    rivals.push_back(
        {"sink-doubled", fmt::format("the sink counted {} times", times), [=](Problem& other) {
           other.set("sinks", mapped(other.tensor("sinks"), Type::fp64,
                                     [&](double x, std::int64_t) { return x + std::log(times); }));
         }});
  }
  add_confused_types(rivals, problem, {"q", "k", "v", "o"});
  if (!symptoms.output.empty()) add_empty_row(rivals, symptoms, arguments, query);
  add_finite_start(rivals, symptoms, arguments, query);
  return rivals;
}

}  // namespace ulpwise
