#include <algorithm>

#include "cases/recipe.hpp"
#include "oracle/problem/text.hpp"

namespace ulpwise {
namespace {

void complete_rope(Problem& keys) {
  set_defaults(keys, {{"batch", "1"}, {"heads", "2"}, {"seq_q", "32"}, {"head_dim", "64"}});
  if (keys.has("max_position")) also_with(keys, "positions");
  if (keys.has("base") && (asks_for(keys, "cos") || asks_for(keys, "sin")))
    refuse("base stands in place of cos and sin");
}

TensorPlan by_head_and_token(const Case& test_case, std::string name, Type type) {
  const bool heads_last = test_case.has("layout") && normalised(test_case.text("layout")) == "bshd";
  Shape shape;
  for (const char* key : {"batch", "heads", "seq_q", "head_dim"})
    shape.push_back(test_case.integer(key));
  if (heads_last) std::swap(shape[1], shape[2]);
  const auto locate = [=](const Shape& position, InputSite& site) {
    site.batch = position[0];
    site.head = position[heads_last ? 2 : 1];
    site.row = position[heads_last ? 1 : 2];
    site.rows = shape[heads_last ? 1 : 2];
    site.column = position[3];
    return true;
  };
  return {.name = std::move(name),
          .type = type,
          .shape = shape,
          .locate = locate,
          .follows_layout = true};
}

// Each entry has an angle of its own, so that no other can stand in for it.
TensorPlan angle_table(const Case& test_case, std::string name, double (*function)(std::int64_t),
                       Shape shape) {
  const std::int64_t width = test_case.integer("head_dim");
  const std::int64_t turned = test_case.has("rotary_dim") ? test_case.integer("rotary_dim") : width;
  shape.push_back(turned / 2);
  const auto values = [function,
                       stream = stream_of(test_case.integer("seed"), "angles")](InputSite site) {
    site.stream = stream;
    return function(random_below(site, 1 << 20));
  };
  return {std::move(name), result_type(test_case), std::move(shape), values};
}

void require_whole_pairs(const Case& test_case) {
  const std::string_view key = test_case.has("rotary_dim") ? "rotary_dim" : "head_dim";
  const std::int64_t turned = test_case.integer(key);
  if (turned < 0 || turned > test_case.integer("head_dim") || turned % 2 != 0)
    refuse("{} is {}, but whole pairs within the head must turn", key, turned);
}

std::vector<TensorPlan> plan_rope(const Case& test_case) {
  require_whole_pairs(test_case);
  Shape tokens{test_case.integer("seq_q")};
  const std::int64_t limit =
      test_case.has("max_position") ? test_case.integer("max_position") : 2 * tokens[0];
  const Shape table_rows{std::max(limit, tokens[0])};
  if (test_case.has("unshared")) tokens.insert(tokens.begin(), test_case.integer("batch"));

  std::vector<TensorPlan> plans{
      by_head_and_token(test_case, "x", type_named(test_case.text("dtype")))};
  const bool placed = test_case.includes("positions");
  if (placed) {
    plans.push_back({"positions", Type::int64, tokens, [limit](const InputSite& site) {
                       return site.serial == 0 ? limit - 1 : random_below(site, limit);
                     }});
  }
  if (!test_case.has("base")) {
    plans.push_back(angle_table(test_case, "cos", cosine, placed ? table_rows : tokens));
    plans.push_back(angle_table(test_case, "sin", sine, placed ? table_rows : tokens));
  }
  const TensorPlan y = by_head_and_token(test_case, "y", result_type(test_case));
  if (!is_backward(test_case)) {
    plans.push_back(y);
    return plans;
  }
  plans = with_gradients(test_case, plans, y);
  if (!test_case.includes("x")) plans.erase(plans.begin());
  return plans;
}

}  // namespace

std::vector<Recipe> rope_recipes() {
  return with_backward({.name = "rope",
                        .keys =
                            {
                                {"batch", spell_positive, "", "Sequences"},
                                {"heads", spell_positive, "", "Heads"},
                                {"seq_q", spell_size, "", "Tokens"},
                                {"head_dim", spell_positive, "", "Width of a head"},
                                {"max_position", spell_positive, "",
                                 "Positions are drawn below this; twice seq_q if unset"},
                                unshared_key,
                            },
                        .complete = complete_rope,
                        .plan = plan_rope},
                       "rope-backward");
}

}  // namespace ulpwise
