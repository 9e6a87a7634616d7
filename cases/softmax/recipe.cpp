// In a site, the row counts the sets that are normalised, and the column runs along one of them.
#include "cases/recipe.hpp"

#include <limits>

#include "oracle/operation.hpp"
#include "oracle/problem/shape.hpp"
#include "oracle/problem/text.hpp"

namespace ulpwise {
namespace {

template <int Sign>
double row_stairs(const Site& site) {
  const std::int64_t stair = 16 * site.column / site.columns;
  return random_normal(site) + static_cast<double>(Sign * 2 * stair);
}

double one_high_entry(const Site& site) {
  return site.column == site.row * 7 % site.columns ? 0 : -8 + uniform(site) / 8;
}

// In turn, only the last quarter, the first quarter, and one entry are finite.
double gaps(const Site& site) {
  const std::int64_t quarter = site.columns / 4, kind = site.row % 3;
  const bool finite = kind == 0   ? site.column >= site.columns - 1 - quarter
                      : kind == 1 ? site.column <= quarter
                                  : site.column == site.columns / 2;
  return finite ? random_normal(site) : -std::numeric_limits<double>::infinity();
}

void complete_softmax(Problem& keys) {
  if (!keys.has("shape")) {
    set_defaults(keys, {{"rows", "8"}, {"cols", "200"}});
  } else if (keys.has("rows") || keys.has("cols")) {
    refuse("give either shape, or rows and cols");
  } else if (const Shape shape = parse_sizes(keys.text("shape"), "shape"); shape.size() == 2) {
    keys.erase("shape").set("rows", std::to_string(shape[0])).set("cols", std::to_string(shape[1]));
  }
}

Shape shape_of(const Case& test_case) {
  if (test_case.has("shape")) return parse_sizes(test_case.text("shape"), "shape");
  return {test_case.integer("rows"), test_case.integer("cols")};
}

auto locator(const Problem& problem) {
  const Shape shape = problem.tensor("x").shape();
  const std::int64_t rank = std::ssize(shape), axis = problem.integer("axis");
  if (axis < -rank || axis >= rank) refuse("axis {} is outside shape {}", axis, sizes_text(shape));
  const std::int64_t first = (axis + rank) % rank;
  const std::int64_t last = problem.flag("flatten") ? rank - 1 : first;
  require_within_limit(element_count({shape.begin() + first, shape.begin() + last + 1}),
                       "the length of a row");
  return [=](const Shape& position, Site& site) {
    site.row = site.column = 0;
    site.rows = site.columns = 1;
    for (std::int64_t i = 0; i < rank; ++i) {
      const bool along = first <= i && i <= last;
      std::int64_t& index = along ? site.column : site.row;
      index = index * shape[i] + position[i];
      (along ? site.columns : site.rows) *= shape[i];
    }
    return true;
  };
}

std::vector<TensorPlan> plan_softmax(const Case& test_case) {
  const Type type = type_named(test_case.text("dtype"));
  const Shape shape = shape_of(test_case);
  const Problem problem = resolve(
      Problem("softmax", {{"x", Tensor::view(type, shape, nullptr)}}, test_case.problem_keys()));
  TensorPlan x{.name = "x", .type = type, .shape = shape, .follows_layout = true};
  TensorPlan y = x, prior = x;
  x.locate = locator(problem);
  x.adjust = [offset = test_case.number("offset")](double value, const Site&) {
    return offset == 0 ? value : value + offset;
  };
  y.name = "y";
  prior.name = "prior";
  y.type = prior.type = result_type(test_case);
  const bool blended = problem.number("beta") != 0;
  if (!blended) prior.locate = never_read;
  if (blended || test_case.includes("prior")) return {x, y, prior};
  return {x, y};
}

}  // namespace

Recipe softmax_recipe() {
  return {
      .name = "softmax",
      .keys =
          {
              {"rows", spell_size, "", "Rows of a softmax"},
              {"cols", spell_size, "", "Their length"},
              {"shape",
               [](std::string_view value, const CaseKey& key) {
                 return sizes_text(parse_sizes(value, key.name));
               },
               "", "In place of rows and cols, any shape: 2x4x8x8"},
              offset_key,
          },
      .families =
          {
              {"stairs-up", "The maximum climbs along the row", {{"x", row_stairs<1>}}},
              {"stairs-down", "It falls along the row", {{"x", row_stairs<-1>}}},
              {"long-tail", "One entry 8 above all the others", {{"x", one_high_entry}}},
              {"gaps", "Long leading and trailing runs of -inf", {{"x", gaps}}},
          },
      .complete = complete_softmax,
      .plan = plan_softmax,
      .work = [](const Case&) { return 0.0; },  // The limit on elements comes first.
  };
}

}  // namespace ulpwise
