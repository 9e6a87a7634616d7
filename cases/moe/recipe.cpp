#include "cases/recipe.hpp"

#include <cmath>

#include "oracle/problem/text.hpp"

namespace ulpwise {
namespace {

void complete_moe(Problem& keys) {
  set_defaults(keys,
               {{"rows", "12"}, {"cols", "64"}, {"inner", "48"}, {"experts", "6"}, {"top_k", "2"}});
}

// So that each layer keeps the size of its input.
double weight_of_layer(const InputSite& site) {
  return random_normal(site) / std::sqrt(static_cast<double>(site.columns));
}

// A token's experts are distinct, and lie in a random run of those that are in use.
double routed(const InputSite& site, std::int64_t experts, std::int64_t top_k,
              const std::string& routes) {
  InputSite token = site;
  token.column = 0;
  if (routes == "partial" && random_below(site, 3) == 0) return -1;
  if (routes == "same") return static_cast<double>(experts - 1 - site.column);
  const bool skips_one = routes == "uneven" && experts > top_k;
  const std::int64_t used = skips_one ? experts - 1 : experts;
  const double draw = random_fraction(token);
  const auto first =
      static_cast<std::int64_t>(draw * (skips_one ? draw : 1) * static_cast<double>(used));
  const std::int64_t expert = (first + site.column) % used;
  return static_cast<double>(skips_one && expert > 0 ? expert + 1 : expert);
}

std::vector<TensorPlan> plan_moe(const Case& test_case) {
  const Type type = type_named(test_case.text("dtype"));
  const std::int64_t tokens = test_case.integer("rows"), width = test_case.integer("cols");
  const std::int64_t inner = test_case.integer("inner"), experts = test_case.integer("experts");
  const std::int64_t top_k = test_case.integer("top_k");
  if (top_k > experts) refuse("top_k is {}, more than the {} experts", top_k, experts);
  const auto weights = [&](std::string name, Shape shape) {
    return TensorPlan{.name = std::move(name),
                      .type = type,
                      .shape = std::move(shape),
                      .values = weight_of_layer,
                      .follows_layout = true,
                      .keeps_values = true};
  };
  return {
      {.name = "x", .type = type, .shape = {tokens, width}, .follows_layout = true},
      {.name = "y",
       .type = result_type(test_case),
       .shape = {tokens, width},
       .follows_layout = true},
      {"routing",
       Type::int32,
       {tokens, top_k},
       [=, routes = test_case.text("routes")](const InputSite& site) {
         return routed(site, experts, top_k, routes);
       }},
      {.name = "routing_weights",
       .type = Type::fp32,
       .shape = {tokens, top_k},
       .values =
           [](const InputSite& site) {
             return (0.5 + random_fraction(site)) / static_cast<double>(site.columns);
           },
       .keeps_values = true},
      weights("w_gate", {experts, inner, width}),
      weights("w_up", {experts, inner, width}),
      weights("w_down", {experts, width, inner}),
  };
}

}  // namespace

std::vector<Recipe> moe_recipes() {
  return {{
      .name = "moe",
      .keys =
          {
              {"rows", spell_size, "", "Tokens"},
              {"cols", spell_size, "", "Their width"},
              {"inner", spell_size, "", "The width inside an expert"},
              {"experts", spell_positive, "", "Experts in the layer"},
              {"top_k", spell_positive, "", "Experts for each token"},
              {"routes", spell_choice, "uneven",
               "uneven leaves expert 1 idle; same sends all tokens alike; partial has entries of "
               "-1",
               "uneven even same partial"},
          },
      .complete = complete_moe,
      .plan = plan_moe,
      .work =
          [](const Case& test_case) {
            return 3 * product_of(test_case, {"rows", "top_k", "cols", "inner"});
          },
  }};
}

}  // namespace ulpwise
