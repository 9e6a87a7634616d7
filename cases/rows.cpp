#include "cases/rows.hpp"

#include <limits>

#include "oracle/operation.hpp"
#include "oracle/problem/shape.hpp"
#include "oracle/problem/text.hpp"

namespace ulpwise {
namespace {

template <int Sign>
double row_stairs(const InputSite& site) {
  const std::int64_t stair = 16 * site.column / site.columns;
  return random_normal(site) + static_cast<double>(Sign * 2 * stair);
}

double one_high_entry(const InputSite& site) {
  return site.column == site.row * 7 % site.columns ? 0 : -8 + uniform(site) / 8;
}

// In turn, only the last quarter, the first quarter, and one entry are finite.
double gaps(const InputSite& site) {
  const std::int64_t quarter = site.columns / 4, kind = site.row % 3;
  const bool finite = kind == 0   ? site.column >= site.columns - 1 - quarter
                      : kind == 1 ? site.column <= quarter
                                  : site.column == site.columns / 2;
  return finite ? random_normal(site) : -std::numeric_limits<double>::infinity();
}

}  // namespace

std::vector<CaseKey> row_keys(std::initializer_list<CaseKey> more) {
  std::vector<CaseKey> keys{
      {"rows", spell_size, "", "Rows of a softmax, a norm, a GLU or a loss"},
      {"cols", spell_size, "", "Their length"},
      {"shape",
       [](std::string_view value, const CaseKey& key) {
         return sizes_text(parse_sizes(value, key.name));
       },
       "", "In place of rows and cols, any shape: 2x4x8x8"},
  };
  keys.insert(keys.end(), more);
  return keys;
}

void complete_rows(Problem& keys) {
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

TensorPlan row_tensor(const Case& test_case, std::string name, Type type) {
  return row_tensor(shape_of(test_case), std::move(name), type);
}

TensorPlan row_tensor(const Shape& shape, std::string name, Type type) {
  const std::int64_t last = std::ssize(shape) - 1;
  return {.name = std::move(name),
          .type = type,
          .shape = shape,
          .locate = along_axes(shape, last, last),
          .follows_layout = true};
}

TensorPlan row_values(const Case& test_case, std::string name, Type type) {
  Shape shape = shape_of(test_case);
  shape.pop_back();
  const std::int64_t rank = std::ssize(shape);
  return {.name = std::move(name),
          .type = type,
          .shape = shape,
          .locate = along_axes(shape, rank, rank - 1)};
}

std::function<bool(const Shape&, InputSite&)> along_axes(const Shape& shape, std::int64_t first,
                                                         std::int64_t last) {
  require_within_limit(element_count({shape.begin() + first, shape.begin() + last + 1}),
                       "the length of a row");
  return [=](const Shape& position, InputSite& site) {
    site.row = site.column = 0;
    site.rows = site.columns = 1;
    for (std::int64_t i = 0; i < std::ssize(shape); ++i) {
      const bool along = first <= i && i <= last;
      std::int64_t& index = along ? site.column : site.row;
      index = index * shape[i] + position[i];
      (along ? site.columns : site.rows) *= shape[i];
    }
    return true;
  };
}

std::vector<Family> logit_families() {
  return {
      {"stairs-up", "The maximum climbs along the row", {{"x", row_stairs<1>}}},
      {"stairs-down", "It falls along the row", {{"x", row_stairs<-1>}}},
      {"long-tail", "One entry 8 above all the others", {{"x", one_high_entry}}},
      {"gaps", "Long leading and trailing runs of -inf", {{"x", gaps}}},
  };
}

}  // namespace ulpwise
