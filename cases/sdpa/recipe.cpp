#include "cases/recipe.hpp"

#include <ulpwise/oracle.hpp>

#include <cmath>
#include <memory>

#include "cases/per_tensor.hpp"
#include "cases/sdpa/families.hpp"
#include "cases/sdpa/sequences.hpp"
#include "oracle/operation.hpp"
#include "oracle/problem/text.hpp"
#include "oracle/problem/vocabulary.hpp"

namespace ulpwise {
namespace {

using SharedSequences = std::shared_ptr<const Sequences>;

void complete_sdpa(Problem& keys) {
  set_defaults(keys, {{"batch", "1"}, {"heads", "2"}, {"seq_q", "128"}, {"head_dim", "64"}});
  set_defaults(keys, {{"kv_heads", keys.text("heads")}, {"seq_kv", keys.text("seq_q")}});
  if (keys.integer("heads") % keys.integer("kv_heads") != 0) {
    refuse("kv_heads={} does not divide heads={}", keys.text("kv_heads"), keys.text("heads"));
  }
  // The shapes depend on the layout, so it cannot wait for the problem to be resolved.
  const bool conventional = keys.has("convention");
  set_defaults(
      keys,
      {{"layout",
        std::string(conventional
                        ? entry_named(conventions(), keys.text("convention"), "convention").layout
                        : "bhsd")}});

  if (asks_for(keys, "keep")) set_defaults(keys, {{"dropout", "0.25"}});
  if (keys.has("dropout") && keys.number("dropout") != 0) also_with(keys, "keep");

  if (asks_for(keys, "block_table")) {
    if (asks_for(keys, "kv_offsets")) refuse("with: keys are paged or packed, not both");
    also_with(keys, "kv_lengths");
    set_defaults(keys, {{"page_size", "16"}});
  } else if (asks_for(keys, "q_offsets") || asks_for(keys, "kv_offsets")) {
    if (asks_for(keys, "kv_lengths")) refuse("with: packed keys take no kv_lengths");
    also_with(keys, "q_offsets+kv_offsets");
  }
  if (!asks_for(keys, "block_table")) keys.erase("page_size").erase("pages");
}

TensorPlan token_tensor(std::string name, Type type, const SharedSequences& sequences,
                        std::int64_t heads, std::int64_t width) {
  const auto locate = [sequences](const Shape& position, InputSite& site) {
    const auto token = sequences->token_at(position);
    if (!token) return false;
    site.batch = token->sequence;
    site.head = position[sequences->head_axis()];
    site.row = token->position;
    site.rows = sequences->length(token->sequence);
    site.column = position.back();
    return true;
  };
  return {.name = std::move(name),
          .type = type,
          .shape = sequences->shape(heads, width),
          .locate = locate,
          .is_ragged = sequences->is_ragged(),
          .follows_layout = true};
}

TensorPlan token_scales(std::string name, const SharedSequences& keys, std::int64_t heads) {
  TensorPlan plan = token_tensor(std::move(name), Type::fp32, keys, heads, 1);
  plan.shape.pop_back();
  plan.locate = [of_elements = plan.locate](Shape position, InputSite& site) {
    position.push_back(0);
    return of_elements(position, site);
  };
  // An int8 spans -4 to 4 at a scale of 1/32.
  plan.values = [](const InputSite& site) { return (1 + 3 * random_fraction(site)) / 64; };
  plan.follows_layout = false;
  plan.keeps_values = true;
  return plan;
}

// Gives the last column of Q and K a product that adds `offset` to every score.
void add_offset(const Case& test_case, TensorPlan& q, TensorPlan& k) {
  if (test_case.number("offset") == 0) return;
  const double scale = test_case.has("scale") ? test_case.number("scale")
                                              : 1 / std::sqrt(test_case.number("head_dim"));
  const double product = test_case.number("offset") / scale;
  if (!std::isnormal(product)) refuse("offset needs a finite scale that is not 0");
  const auto last_column = [](double constant) {
    return [=](double value, const InputSite& site) {
      return site.column + 1 == site.columns ? constant : value;
    };
  };
  const double half = std::ldexp(1.0, std::ilogb(product) / 2);
  q.adjust = last_column(half);
  k.adjust = last_column(product / half);
}

std::vector<TensorPlan> plan_sdpa(const Case& test_case) {
  const auto size = [&](std::string_view key) { return test_case.integer(key); };
  const Type type = type_named(test_case.text("dtype"));
  const std::int64_t batch = size("batch"), heads = size("heads"), kv_heads = size("kv_heads");
  const std::int64_t v_width = size(test_case.has("head_dim_v") ? "head_dim_v" : "head_dim");
  for (const char* key : {"seq_kv", "head_dim"}) require_within_limit(size(key), key);
  require_within_limit(v_width, "head_dim_v");
  const bool unshared = test_case.has("unshared");
  const auto queries = std::make_shared<const Sequences>(test_case, Sequences::Side::queries);
  const auto keys = std::make_shared<const Sequences>(test_case, Sequences::Side::keys);
  std::vector<TensorPlan> plans{
      token_tensor("q", type, queries, heads, size("head_dim")),
      token_tensor("k", type, keys, kv_heads, size("head_dim")),
      token_tensor("v", type, keys, kv_heads, v_width),
      token_tensor("o", result_type(test_case), queries, heads, v_width),
  };
  add_offset(test_case, plans[0], plans[1]);
  if (test_case.has("latent")) {
    if (v_width > size("head_dim")) refuse("with latent, head_dim_v cannot be over head_dim");
    plans[2].part_of = "k";
  }

  const std::int64_t slots =
      test_case.has("page_size") ? keys->pages_per_sequence() * size("page_size") : size("seq_kv");
  const Shape rows = test_case.includes("q_offsets") ? Shape{heads, queries->offset(batch)}
                                                     : Shape{batch, heads, size("seq_q")};
  const double dropout = test_case.has("dropout") ? test_case.number("dropout") : 0;
  const auto offsets = [](const SharedSequences& of) {
    return [of](const InputSite& site) { return of->offset(site.column); };
  };
  add_included(
      test_case, plans,
      {
          {"lse", Type::fp32, rows},
          {"bias", result_type(test_case), {batch, heads, size("seq_q"), slots}},
          {"mask",
           Type::boolean,
           {batch, unshared ? heads : 1, size("seq_q"), slots},
           [](const InputSite& site) { return random_below(site, 4) != 0; }},
          {.name = "keep",
           .type = Type::boolean,
           .shape = {batch, heads, queries->length(0), slots},
           .values = [dropout](const InputSite& site) { return random_fraction(site) >= dropout; }},
          // Around the log of a usual row's sum, so that the sink matters.
          {"sinks",
           Type::fp32,
           {heads},
           [](const InputSite& site) { return 3 + 2 * uniform(site); }},
          {"alibi_slopes", Type::fp32, unshared ? Shape{batch, heads} : Shape{heads},
           [](const InputSite& site) {
             return std::ldexp(0.75, -1 - (site.row + site.column) % 8);
           }},
          {"kv_lengths",
           Type::int32,
           {batch},
           [keys](const InputSite& site) { return keys->length(site.column); }},
          {"q_offsets", Type::int32, {batch + 1}, offsets(queries)},
          {"kv_offsets", Type::int32, {batch + 1}, offsets(keys)},
          {"block_table",
           Type::int32,
           {batch, keys->pages_per_sequence()},
           [keys](const InputSite& site) { return keys->page(site.row, site.column); }},
          {"q_descale", Type::fp32, {batch, kv_heads}, factor_below_one},
          {"k_descale", Type::fp32, {batch, kv_heads}, factor_above_one},
          {"v_descale", Type::fp32, {batch, kv_heads}, factor_below_one},
          token_scales("k_scale", keys, kv_heads),
          token_scales("v_scale", keys, kv_heads),
      });
  if (!is_backward(test_case)) return plans;
  const TensorPlan o = plans[3];
  plans[3].follows_layout = false;
  if (!test_case.includes("o")) plans.erase(plans.begin() + 3);
  return with_gradients(test_case, plans, o);
}

// A backward case's o and lse are those of a correctly rounded forward pass.
void run_forward(Problem& problem) {
  if (problem.op() != "sdpa-backward" || !(problem.has("o") || problem.has("lse"))) return;
  Problem forward("sdpa", {}, problem.keys());
  for (const TensorEntry& entry : vocabulary_of("sdpa").tensors) {
    if (problem.has(entry.name)) forward.set(entry.name, problem.tensor(entry.name));
  }
  forward = reference(forward);
  for (const char* name : {"o", "lse"}) {
    if (problem.has(name)) problem.set(name, forward.tensor(name));
  }
}

std::vector<Need> sdpa_needs() {
  const auto is_paged = [](const Case& c) { return c.includes("block_table"); };
  const auto has_lse = [](const Case& c) { return c.includes("lse"); };
  return {
      {"page_size", "has no effect without block_table in 'with'", is_paged},
      {"pages", "has no effect without block_table in 'with'", is_paged},
      {"lse_base", "has no effect without lse in 'with'", has_lse},
      {"empty_lse", "has no effect without lse in 'with'", has_lse},
      {"alibi_shifts_lse", "has no effect without lse and alibi_slopes in 'with'",
       [](const Case& c) { return c.includes("lse") && c.includes("alibi_slopes"); }},
      {"align", "masks nothing without a window; a causal mask is causal: ALIGNMENT",
       [](const Case& c) {
         return c.has("window_left") || c.has("window_right") || c.includes("alibi_slopes");
       }},
  };
}

}  // namespace

std::vector<Recipe> sdpa_recipes() {
  return with_backward(
      {.name = "sdpa",
       .keys =
           {
               {"batch", spell_positive, "", "Sequences, or matrices"},
               {"heads", spell_positive, "", "Query heads"},
               {"kv_heads", spell_positive, "", "Key and value heads; as heads if unset"},
               {"seq_q", spell_size, "", "Queries in the longest sequence"},
               {"seq_kv", spell_size, "", "Keys in the longest sequence; as seq_q if unset"},
               {"head_dim", spell_positive, "", "Width of Q and K"},
               {"head_dim_v", spell_positive, "", "Width of V; as head_dim if unset"},
               {"latent", spell_switch, "", "V is the first head_dim_v columns of K, as in MLA"},
               {"page_size", spell_positive, "", "Keys in a page, with block_table"},
               {"pages", spell_positive, "", "Pages in the cache, of which the highest are used"},
               offset_key,
               unshared_key,
           },
       .families = sdpa_families(),
       .needs = sdpa_needs(),
       .complete = complete_sdpa,
       .plan = plan_sdpa,
       .work =
           [](const Case& test_case) {
             return 2 * product_of(test_case, {"batch", "heads", "seq_q", "seq_kv", "head_dim"});
           },
       .derive = run_forward},
      "sdpa-backward");
}

}  // namespace ulpwise
