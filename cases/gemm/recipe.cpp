// In a site, row and column are those of op(A) and op(B), however they are stored.
#include "cases/recipe.hpp"

#include <cmath>

#include "cases/per_tensor.hpp"
#include "oracle/numbers/format.hpp"
#include "oracle/operation.hpp"
#include "oracle/problem/shape.hpp"
#include "oracle/problem/text.hpp"

namespace ulpwise {
namespace {

// With a positive B, the two halves of K give large sums of opposite sign.
double cancelling(const InputSite& site) {
  return (2 * site.column < site.columns ? 1 : -1) * (0.5 + random_fraction(site));
}

// With ties_b, an output is 1.x plus a quarter, a half, three quarters or the whole of its ulp.
double ties_a(const InputSite& site) {
  if (site.column == 0) return 1 + random_fraction(site) / 2;
  if (site.column + 1 < site.columns) return 0;
  return std::ldexp(1.0, -format_of(site.type).fraction_bits / 2);
}

double ties_b(const InputSite& site) {
  const double sign = site.column % 8 < 4 ? 1 : -1;
  if (site.row == 0) return sign;
  const int bits = format_of(site.type).fraction_bits;
  return sign * std::ldexp(static_cast<double>(1 + site.column % 4) / 4, bits / 2 - bits);
}

// Lifts products of subnormals back into the normal range, where their loss shows.
double large(const InputSite& site) {
  return std::ldexp(uniform(site), -format_of(site.type).min_exponent - 2);
}

// From block to block A's scale swings between 2^-91 and 2^91, and B's makes up for it. The steps
// of 7 and the random part together reach every exponent in 27 blocks.
int swing(std::int64_t block) { return static_cast<int>(block * 11 % 27 - 13) * 7; }

double wide_a_scale(const InputSite& site) {
  return std::ldexp(random_power_of_two(site), swing(site.column));
}

double wide_b_scale(const InputSite& site) {
  return std::ldexp(random_power_of_two(site), -swing(site.row));
}

double scale_with_nans(const InputSite& site) {
  const bool poisoned = site.row % 16 == 3 && site.column == site.row / 16 % site.columns;
  return poisoned ? not_a_number : random_power_of_two(site);
}

void complete_gemm(Problem& keys) {
  set_defaults(keys, {{"m", "128"}, {"n", "128"}, {"k", "128"}});
  if (asks_for(keys, "m_offsets") || asks_for(keys, "k_offsets")) {
    set_defaults(keys, {{"groups", "6"}});
  } else if (keys.has("groups")) {
    also_with(keys, "m_offsets");
  }
  if (asks_for(keys, "d_block_scale")) set_defaults(keys, {{"d_block", "32"}});
  if (keys.has("d_block")) also_with(keys, "d_block_scale");
  if (keys.has("beta") && keys.number("beta") != 0) also_with(keys, "c");
  if (keys.has("activation") && normalised(keys.text("activation")).starts_with('d')) {
    also_with(keys, "e");
  }
}

// `count` is empty, or says how many such matrices there are.
TensorPlan matrix(const Shape& count, std::string name, Type type, Shape shape,
                  bool stored_transposed = false) {
  const auto locate = [=](const Shape& position, InputSite& site) {
    site.rows = shape[0];
    site.columns = shape[1];
    site.batch = position.size() > 2 ? position[0] : 0;
    site.row = position.end()[stored_transposed ? -1 : -2];
    site.column = position.end()[stored_transposed ? -2 : -1];
    return true;
  };
  if (stored_transposed) std::swap(shape[0], shape[1]);
  shape.insert(shape.begin(), count.begin(), count.end());
  return {.name = std::move(name),
          .type = type,
          .shape = std::move(shape),
          .locate = locate,
          .follows_layout = true};
}

// Of unequal sizes, and one in four is empty. Inner edges are multiples of `group_align`.
TensorPlan offsets(const Case& test_case, std::string name, std::int64_t total) {
  const std::int64_t groups = test_case.has("groups") ? test_case.integer("groups") : 1;
  const std::int64_t align = test_case.has("group_align") ? test_case.integer("group_align") : 1;
  const auto edge = [=](const InputSite& site) {
    if (site.column == groups) return static_cast<double>(total);
    InputSite group{.stream = site.stream};
    const std::int64_t first_empty = random_below(group, 4);
    std::int64_t before = 0, all = 0;
    for (group.column = 1; group.column <= groups; ++group.column) {
      all += groups > 1 && (group.column - 1) % 4 == first_empty ? 0 : 1 + random_below(group, 8);
      if (group.column == site.column) before = all;
    }
    const std::int64_t at = total * before / all / align * align;
    return static_cast<double>(at);
  };
  return {std::move(name), Type::int32, {groups + 1}, edge};
}

double global_scale(const InputSite& site) { return (1 + random_fraction(site)) / 8; }

// As calibration leaves them: with every bit in use, so that a product with one is not exact.
double calibrated(const InputSite& site) { return (1 + 3 * random_fraction(site)) / 32; }

std::int64_t side_of_block(const Problem& keys, std::string_view key, std::int64_t if_unset) {
  const std::int64_t side = keys.has(key) ? keys.integer(key) : if_unset;
  if (side < 1) refuse("{} must be 1 or more, not {}", key, side);
  require_within_limit(side, key);
  return side;
}

// How many of each matrix there are. Empty for one, with no axis.
struct Counts {
  Shape a, b, d;
  Shape own;  // Of the biases and scales that each batch or group has to itself.
};

Counts counts_in(const Case& test_case) {
  if (!test_case.has("groups")) {
    const Shape batch = test_case.has("batch") ? Shape{test_case.integer("batch")} : Shape{};
    return {batch, batch, batch, test_case.has("unshared") ? batch : Shape{}};
  }
  constexpr std::int64_t most_groups = 4096;
  const Shape groups{test_case.integer("groups")};
  if (groups[0] > most_groups) refuse("groups is {}, over the limit of {}", groups[0], most_groups);
  if (test_case.has("batch")) refuse("groups cannot go with batch");
  if (!test_case.includes("m_offsets")) return {{}, {}, groups, {}};
  for (const char* other : {"k_offsets", "bias_grad", "amax"}) {
    if (test_case.includes(other)) refuse("m_offsets cannot go with {}", other);
  }
  return {{}, groups, {}, groups};
}

Shape with_count(Shape count, const Shape& shape) {
  count.insert(count.end(), shape.begin(), shape.end());
  return count;
}

// Those of a's scales and zero points, and of b's.
std::pair<Shape, Shape> scale_shapes(const Case& test_case, const Problem& keys,
                                     const Counts& counts) {
  const std::vector<std::string> forms = split(test_case.text("scaling"), "-");
  const std::int64_t m = test_case.integer("m"), n = test_case.integer("n");
  const bool by_rows = test_case.includes("m_offsets");
  const auto blocks = [&](std::int64_t size, std::string_view key, std::int64_t if_unset) {
    return ceil_div(size, side_of_block(keys, key, if_unset));
  };
  const std::int64_t along_k = blocks(test_case.integer("k"), "scale_block", 32);
  Shape of_a, of_b;
  if (forms.front() == "vector") of_a = {m};
  if (forms.front() == "block")
    of_a = with_count(by_rows ? Shape{} : counts.own, {blocks(m, "scale_block_m", 1), along_k});
  if (forms.back() == "block") {
    of_b = with_count(counts.own, {along_k, blocks(n, "scale_block_n", 1)});
  } else if (by_rows) {
    of_b = with_count(counts.own, {1, forms.back() == "vector" ? n : 1});
  } else if (forms.back() == "vector") {
    of_b = {n};
  }
  return {of_a, of_b};
}

bool has_scales(const Case& c) { return c.includes("a_scale") || c.includes("b_scale"); }

Type type_of(const Case& test_case, const std::string& tensor, Type usual) {
  if (!test_case.has("types")) return usual;
  const std::string own = PerTensor::parse(test_case.text("types"), "types").named[tensor];
  return own.empty() ? usual : type_named(own);
}

std::vector<TensorPlan> plan_gemm(const Case& test_case) {
  const Type type = type_named(test_case.text("dtype"));
  const Type result =
      is_integer(type) && !has_scales(test_case) ? Type::int32 : result_type(test_case);
  const std::int64_t m = test_case.integer("m"), n = test_case.integer("n");
  const std::int64_t k = test_case.integer("k");
  require_within_limit(k, "k");
  const Problem keys = resolved_keys(test_case, {{"a", type, {}}, {"b", type, {}}});
  const Counts counts = counts_in(test_case);
  const Type narrow_result =
      bytes_per_element(type) == 1 && format_of(type).has_sign() ? type : Type::e4m3;
  std::vector<TensorPlan> plans{
      matrix(counts.a, "a", type, {m, k}, keys.flag("trans_a")),
      matrix(counts.b, "b", type, {k, n}, keys.flag("trans_b")),
      matrix(counts.d, "d", keys.has("d_block") ? narrow_result : result, {m, n}),
  };
  TensorPlan c = matrix(counts.d, "c", result, {m, n});
  if (keys.number("beta") == 0) c.locate = never_read;

  const auto [of_a, of_b] = scale_shapes(test_case, keys, counts);
  const std::int64_t biases = keys.text("bias_axis") == "m" ? m : n;
  const std::string source = keys.has("bias_source") ? keys.text("bias_source") : "d";
  add_included(test_case, plans,
               {
                   c,
                   matrix(counts.d, "e", result, {m, n}),
                   {"bias", result, with_count(counts.own, {biases})},
                   {"a_scale", Type::fp32, of_a, factor_below_one},
                   {"b_scale", Type::fp32, of_b, factor_above_one},
                   {"a_zero", type_of(test_case, "a", type), of_a, uniform},
                   {"b_zero", type_of(test_case, "b", type), of_b, uniform},
                   {"a_global_scale", Type::fp32, {}, global_scale},
                   {"b_global_scale", Type::fp32, {}, global_scale},
                   offsets(test_case, "m_offsets", m),
                   offsets(test_case, "k_offsets", k),
                   {"c_scale", Type::fp32, {}, factor_above_one},
                   {"d_scale", Type::fp32, {}, factor_below_one},
                   {"e_scale", Type::fp32, {}, factor_below_one},
                   {"d_block_scale", Type::fp32,
                    with_count(counts.d, {m, ceil_div(n, side_of_block(keys, "d_block", 1))})},
                   {"bias_grad", result,
                    with_count(counts.d, {source == "d"   ? biases
                                          : source == "a" ? m
                                                          : n})},
                   {"amax", Type::fp32, {}},
               });
  return plans;
}

std::vector<Family> families() {
  return {
      {"integers",
       "Small integers throughout, so that any order of summation gives the same bits",
       {{"a", small_integer}, {"b", small_integer}, {"c", small_integer}, {"bias", small_integer}}},
      {"sin-cos",
       "TensileLite's test data: sin in A and C, cos in B",
       {{"a", sine_of_serial},
        {"b", cosine_of_serial},
        {"c", sine_of_serial},
        {"e", uniform},
        {"bias", small_integer}}},
      {"cancelling",
       "The two halves of K nearly cancel",
       {{"a", cancelling}, {"b", random_fraction}}},
      {"ties",
       "Outputs at a quarter, a half and three quarters of an ulp",
       {{"a", ties_a}, {"b", ties_b}}},
      {"subnormal", "A subnormal A against a large B", {{"a", subnormal}, {"b", large}}},
      {"codes",
       "The type's codes in A, against the identity",
       {{"a", every_code}, {"b", identity}}},
      {"scales",
       "Scales that are powers of two, so that they still vary as e8m0",
       {{"a_scale", random_power_of_two}, {"b_scale", random_power_of_two}}},
      {"calibrated",
       "Scales from 1/32 to 1/8 that use all their bits",
       {{"a_scale", calibrated}, {"b_scale", calibrated}}},
      {"wide-scales",
       "Block scales from 2^-94 to 2^94, whose products are near 1",
       {{"a_scale", wide_a_scale}, {"b_scale", wide_b_scale}}},
      {"nan-scales",
       "One block of every sixteenth row of A has a scale of NaN",
       {{"a_scale", scale_with_nans}, {"b_scale", random_power_of_two}}},
  };
}

bool is_quantised(const Case& c) {
  return has_scales(c) || c.includes("a_zero") || c.includes("b_zero");
}

bool has_blocks(const Case& c) {
  return is_quantised(c) && c.text("scaling").find("block") != std::string::npos;
}

bool clamps(const Case& c) { return c.text("activation") == "clamp"; }

// factor_above_one gives 1.5, 2 and 2.5, which are all 2 as e8m0.
bool keeps_b_scales_apart(const Case& c) {
  if (!c.has("types") || c.text("scaling") == "scalar") return true;
  const PerTensor inputs = PerTensor::parse(c.text("inputs"), "inputs");
  return PerTensor::parse(c.text("types"), "types").named["b_scale"] != "e8m0" ||
         inputs.common.ends_with("scales") || inputs.named.contains("b_scale");
}

std::vector<Need> gemm_needs() {
  return {
      {"clamp_min", "has no effect without activation: clamp", clamps},
      {"clamp_max", "has no effect without activation: clamp", clamps},
      {"activation_nan", "has no effect without activation: relu or clamp",
       [](const Case& c) { return clamps(c) || c.text("activation") == "relu"; }},
      {"scaling", "has no effect without a_scale or b_scale in 'with'",
       [](const Case& c) { return is_quantised(c) || c.text("scaling") == "scalar"; }},
      {"scale_block", "has no effect without scaling: block, and a_scale or b_scale in 'with'",
       has_blocks},
      {"scale_block_m", "has no effect without scaling: block, and a_scale in 'with'",
       [](const Case& c) {
         return c.text("scaling").starts_with("block") &&
                (c.includes("a_scale") || c.includes("a_zero"));
       }},
      {"scale_block_n", "has no effect without scaling: block, and b_scale in 'with'",
       [](const Case& c) {
         return c.text("scaling").ends_with("block") &&
                (c.includes("b_scale") || c.includes("b_zero"));
       }},
      {"group_align", "has no effect without groups",
       [](const Case& c) { return c.has("groups"); }},
      {"bias_axis", "has no effect without bias or bias_grad in 'with'",
       [](const Case& c) { return c.includes("bias") || c.includes("bias_grad"); }},
      {"bias_source", "has no effect without bias_grad in 'with'",
       [](const Case& c) { return c.includes("bias_grad"); }},
      {"types", "makes every b_scale 2; with inputs: scales they vary", keeps_b_scales_apart},
  };
}

}  // namespace

std::vector<Recipe> gemm_recipes() {
  return {{
      .name = "gemm",
      .keys =
          {
              {"m", spell_size, "", "Rows of D"},
              {"n", spell_size, "", "Columns of D"},
              {"k", spell_size, "", "Products in each sum"},
              {"batch", spell_positive, "", "Sequences, or matrices"},
              {"scaling", spell_choice, "scalar",
               "The form of scales and zero points; a pair is a's, then b's",
               "scalar vector block scalar-vector scalar-block vector-scalar vector-block "
               "block-scalar block-vector"},
              {"groups", spell_positive, "", "Groups that divide M; or K, with k_offsets"},
              {"group_align", spell_positive, "", "Their edges are multiples of this"},
              unshared_key,
          },
      .families = families(),
      .needs = gemm_needs(),
      .complete = complete_gemm,
      .plan = plan_gemm,
      .work =
          [](const Case& test_case) {
            return product_of(test_case, {"batch", "m", "n", "k"});
          },
  }};
}

}  // namespace ulpwise
