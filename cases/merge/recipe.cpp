// In a site, the head counts the parts, and the row runs over the queries and their heads.
#include "cases/recipe.hpp"
#include "oracle/numbers/format.hpp"
#include "oracle/operation.hpp"

namespace ulpwise {
namespace {

// In turn: all parts, the first, all but the last, and none.
bool is_empty_part(const InputSite& site) {
  const std::int64_t kind = site.row % 4;
  return kind == 0 || (kind == 1 && site.head == 0) || (kind == 2 && site.head + 1 < site.rows);
}

double lse_with_gaps(const InputSite& site) {
  return is_empty_part(site) ? -infinity : random_normal(site);
}

double part_with_gaps(const InputSite& site) {
  return is_empty_part(site) ? not_a_number : random_normal(site);
}

double rising_lse(const InputSite& site) {
  return random_normal(site) + 3 * static_cast<double>(site.head);
}

void complete_merge(Problem& keys) {
  set_defaults(keys, {{"parts", "4"}, {"seq_q", "8"}, {"heads", "2"}, {"head_dim", "64"}});
}

std::vector<TensorPlan> plan_merge(const Case& test_case) {
  const std::int64_t parts = test_case.integer("parts"), queries = test_case.integer("seq_q");
  const std::int64_t heads = test_case.integer("heads"), width = test_case.integer("head_dim");
  require_within_limit(parts, "parts");
  const auto locate = [=](const Shape& position, InputSite& site) {
    site.head = position[0];
    site.rows = parts;
    site.row = position[1] * heads + position[2];
    site.column = position.size() > 3 ? position[3] : 0;
    return true;
  };
  std::vector<TensorPlan> plans{
      {.name = "o_parts",
       .type = type_named(test_case.text("dtype")),
       .shape = {parts, queries, heads, width},
       .locate = locate,
       .follows_layout = true},
      {.name = "lse_parts",
       .type = Type::fp32,
       .shape = {parts, queries, heads},
       .locate = locate,
       .adjust = adding_offset(test_case)},
      {.name = "o",
       .type = result_type(test_case),
       .shape = {queries, heads, width},
       .follows_layout = true},
  };
  add_included(test_case, plans, {{"lse", Type::fp32, {queries, heads}}});
  return plans;
}

}  // namespace

std::vector<Recipe> merge_recipes() {
  return {{
      .name = "sdpa-merge",
      .keys =
          {
              {"parts", spell_positive, "", "Partial results that are joined"},
              {"seq_q", spell_size, "", "Queries"},
              {"heads", spell_positive, "", "Heads"},
              {"head_dim", spell_positive, "", "Width of each"},
              offset_key,
          },
      .families =
          {
              {"gaps",
               "Some parts are empty and hold NaN, and some rows have no other",
               {{"lse_parts", lse_with_gaps}, {"o_parts", part_with_gaps}}},
              {"stairs-up", "Each part outweighs the one before", {{"lse_parts", rising_lse}}},
          },
      .needs = {{"empty_lse", "has no effect without lse in 'with'",
                 [](const Case& c) { return c.includes("lse"); }}},
      .complete = complete_merge,
      .plan = plan_merge,
  }};
}

}  // namespace ulpwise
