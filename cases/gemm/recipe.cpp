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
double cancelling(const Site& site) {
  return (2 * site.column < site.columns ? 1 : -1) * (0.5 + random_fraction(site));
}

// With ties_b, an output is 1.x plus a quarter, a half, three quarters or the whole of its ulp.
double ties_a(const Site& site) {
  if (site.column == 0) return 1 + random_fraction(site) / 2;
  if (site.column + 1 < site.columns) return 0;
  return std::ldexp(1.0, -format_of(site.type).fraction_bits / 2);
}

double ties_b(const Site& site) {
  const double sign = site.column % 8 < 4 ? 1 : -1;
  if (site.row == 0) return sign;
  const int bits = format_of(site.type).fraction_bits;
  return sign * std::ldexp(static_cast<double>(1 + site.column % 4) / 4, bits / 2 - bits);
}

// Lifts products of subnormals back into the normal range, where their loss shows.
double large(const Site& site) {
  return std::ldexp(uniform(site), -format_of(site.type).min_exponent - 2);
}

// From block to block A's scale swings between 2^-91 and 2^91, and B's makes up for it. The steps
// of 7 and the random part together reach every exponent in 27 blocks.
int swing(std::int64_t block) { return static_cast<int>(block * 11 % 27 - 13) * 7; }

double wide_a_scale(const Site& site) {
  return std::ldexp(random_power_of_two(site), swing(site.column));
}

double wide_b_scale(const Site& site) {
  return std::ldexp(random_power_of_two(site), -swing(site.row));
}

double scale_with_nans(const Site& site) {
  const bool poisoned = site.row % 16 == 3 && site.column == site.row / 16 % site.columns;
  return poisoned ? not_a_number : random_power_of_two(site);
}

void complete_gemm(Problem& keys) {
  set_defaults(keys, {{"m", "128"}, {"n", "128"}, {"k", "128"}});
  if (keys.has("beta") && keys.number("beta") != 0) also_with(keys, "c");
  if (keys.has("activation") && normalised(keys.text("activation")).starts_with('d')) {
    also_with(keys, "e");
  }
}

TensorPlan matrix(const Case& test_case, std::string name, Type type, Shape shape,
                  bool stored_transposed = false) {
  const auto locate = [=](const Shape& position, Site& site) {
    site.rows = shape[0];
    site.columns = shape[1];
    site.batch = position.size() > 2 ? position[0] : 0;
    site.row = position.end()[stored_transposed ? -1 : -2];
    site.column = position.end()[stored_transposed ? -2 : -1];
    return true;
  };
  if (stored_transposed) std::swap(shape[0], shape[1]);
  if (test_case.has("batch")) shape.insert(shape.begin(), test_case.integer("batch"));
  return {.name = std::move(name),
          .type = type,
          .shape = std::move(shape),
          .locate = locate,
          .follows_layout = true};
}

std::vector<TensorPlan> plan_gemm(const Case& test_case) {
  const Type type = type_named(test_case.text("dtype")), result = result_type(test_case);
  const std::int64_t m = test_case.integer("m"), n = test_case.integer("n");
  const std::int64_t k = test_case.integer("k");
  require_within_limit(k, "k");
  const Problem keys = resolved_keys(test_case, {{"a", type, {}}, {"b", type, {}}});
  std::vector<TensorPlan> plans{
      matrix(test_case, "a", type, {m, k}, keys.flag("trans_a")),
      matrix(test_case, "b", type, {k, n}, keys.flag("trans_b")),
      matrix(test_case, "d", result, {m, n}),
  };
  TensorPlan c = matrix(test_case, "c", result, {m, n});
  if (keys.number("beta") == 0) c.locate = never_read;

  const auto per_batch = [&](Shape shape) {
    if (test_case.has("batch") && test_case.has("unshared"))
      shape.insert(shape.begin(), test_case.integer("batch"));
    return shape;
  };
  Shape a_scale, b_scale;
  if (test_case.text("scaling") == "vector") {
    a_scale = {m};
    b_scale = {n};
  } else if (test_case.text("scaling") == "block") {
    const std::int64_t block = keys.has("scale_block") ? keys.integer("scale_block") : 32;
    if (block < 1) refuse("scale_block must be 1 or more, not {}", block);
    require_within_limit(block, "scale_block");
    a_scale = per_batch({m, ceil_div(k, block)});
    b_scale = per_batch({ceil_div(k, block), n});
  }
  const std::int64_t biases = keys.text("bias_axis") == "m" ? m : n;
  const std::string source = keys.has("bias_source") ? keys.text("bias_source") : "d";
  Shape sums{source == "d" ? biases : source == "a" ? m : n};
  if (test_case.has("batch")) sums.insert(sums.begin(), test_case.integer("batch"));
  add_included(test_case, plans,
               {
                   c,
                   matrix(test_case, "e", result, {m, n}),
                   {"bias", result, per_batch({biases})},
                   {"a_scale", Type::fp32, a_scale, factor_below_one},
                   {"b_scale", Type::fp32, b_scale, factor_above_one},
                   {"c_scale", Type::fp32, {}, factor_above_one},
                   {"d_scale", Type::fp32, {}, factor_below_one},
                   {"e_scale", Type::fp32, {}, factor_below_one},
                   {"bias_grad", result, sums},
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
      {"wide-scales",
       "Block scales from 2^-94 to 2^94, whose products are near 1",
       {{"a_scale", wide_a_scale}, {"b_scale", wide_b_scale}}},
      {"nan-scales",
       "One block of every sixteenth row of A has a scale of NaN",
       {{"a_scale", scale_with_nans}, {"b_scale", random_power_of_two}}},
  };
}

bool has_scales(const Case& c) { return c.includes("a_scale") || c.includes("b_scale"); }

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
       [](const Case& c) { return has_scales(c) || c.text("scaling") == "scalar"; }},
      {"scale_block", "has no effect without scaling: block, and a_scale or b_scale in 'with'",
       [](const Case& c) { return has_scales(c) && c.text("scaling") == "block"; }},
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
              {"scaling", spell_choice, "scalar", "The form of a_scale and b_scale",
               "scalar vector block"},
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
