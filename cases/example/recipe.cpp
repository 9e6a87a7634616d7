// The tensors of an example's cases.
#include <algorithm>
#include <cctype>

#include "cases/example/indices.hpp"
#include "cases/inputs/generate.hpp"
#include "cases/per_tensor.hpp"
#include "oracle/problem/shape.hpp"
#include "oracle/problem/text.hpp"

namespace ulpwise {
namespace {

std::int64_t extent_of(const std::string& dim, const Case& test_case) {
  const std::size_t sign = dim.find_first_of("*/");
  if (sign == dim.npos)
    return std::isdigit(dim[0]) != 0 ? parse_integer(dim, "a size")
                                     : test_case.integer(normalised(dim));
  const std::int64_t size = extent_of(dim.substr(0, sign), test_case);
  const std::int64_t by = parse_integer(dim.substr(sign + 1), "what follows * or / in a shape");
  if (by < 1 || by > 1 << 20) refuse("{} needs a number from 1 to 2^20", in_quotes(dim));
  return dim[sign] == '*' ? size * by : ceil_div(size, by);
}

// The key `shapes` gives some tensors other axes, as in bias:m*n+mask:1*keys.
Shape shape_in(const Case& test_case, const ExampleTensor& tensor) {
  const Keys others =
      test_case.has("shapes") ? PerTensor::parse(test_case.text("shapes"), "shapes").named : Keys{};
  const auto other = others.find(normalised(tensor.name));
  Shape shape;
  for (const std::string& dim : other == others.end() ? tensor.dims : split(other->second, "*"))
    shape.push_back(extent_of(dim, test_case));
  return shape;
}

// Whether the example's elements repeat along the same axes. A new axis needs others.
bool has_own_axes(const ExampleTensor& tensor, const Shape& shape) {
  return std::ranges::equal(tensor.dims, shape, [](const std::string& dim, std::int64_t extent) {
    return dim != "1" || extent == 1;
  });
}

// The example's own values, at a site of a tensor of that shape.
Values own_values(const ExampleTensor& tensor, const Shape& shape, const Case& test_case) {
  if (tensor.given && !has_own_axes(tensor, shape)) {
    return [given = *tensor.given](const InputSite& site) {
      return given.at(random_below(site, given.size()));
    };
  }
  if (tensor.given) {
    return [given = *tensor.given, shape](const InputSite& site) {
      return given.at(repeated_index(site.row * site.columns + site.column, shape, given.shape()));
    };
  }
  if (std::ranges::count(test_case.recipe().example->sizes, tensor.values, &FreeSize::name) == 0)
    return values_named(tensor.values);
  return [count = test_case.integer(tensor.values)](const InputSite& site) {
    return static_cast<double>(random_below(site, count));
  };
}

// Of its finite elements. Generated values are of the order of 1.
double rms_of(const ExampleTensor& tensor) {
  double squares = 0;
  for (std::int64_t i = 0; tensor.given && i < tensor.given->size(); ++i) {
    if (const double value = tensor.given->at(i); std::isfinite(value)) squares += value * value;
  }
  return squares > 0 ? std::sqrt(squares / static_cast<double>(tensor.given->size())) : 1;
}

// A family takes the example's rms, and its sign if it has but one. NaN and infinity
// stay where they are, since they are masks.
struct VariedValues {
  Values own, family;  // The second is empty for the example's own.
  double rms, family_scale, magnitude, offset;
  int sign;                    // As sign_of() gives it.
  std::int64_t first_outlier;  // -1 for none.

  double operator()(const InputSite& site) const {
    constexpr std::int64_t outlier_period = 61;  // A prime, so that they fall in every lane.
    double value = own(site);
    if (!std::isfinite(value)) return value;
    if (family) {
      const bool is_outlier =
          first_outlier >= 0 && (site.row * site.columns + site.column) % outlier_period ==
                                    first_outlier % outlier_period;
      value = family(site) * (is_outlier ? 30 : 1) * family_scale;
      if (sign != 0) value = sign * std::abs(value);
    }
    return value * magnitude + (sign < 0 ? -offset : offset) * rms * magnitude;
  }
};

// Dense, with the axes in the order that the example has in memory.
Placement like_example(const ExampleTensor& tensor, const Shape& shape) {
  if (tensor.strides.size() != shape.size() || std::ranges::count(tensor.strides, 0) > 0)
    return place("packed", shape);
  Shape strides(shape.size());
  std::int64_t step = 1;
  for (const int axis : axes_by_stride(tensor.strides)) {
    strides[axis] = step;
    step *= std::max<std::int64_t>(shape[axis], 1);
  }
  return {strides};
}

Placement placed(const ExampleTensor& tensor, const Shape& shape, std::string_view layout) {
  if (layout == example_name || (layout == "padded" && shape.size() < 2))
    return like_example(tensor, shape);
  if (layout != "padded") return place(layout, shape);
  // Only the rows are apart, so that a kernel may still view the leading axes as one.
  Shape room = shape;
  room.back() += 8;
  return place("packed", room);
}

// What a recipe refers to.
class ExampleRecipe {
 public:
  explicit ExampleRecipe(Example given) : example_(std::move(given)) {
    vocabulary_.name = example_.op;
    for (const ExampleTensor& tensor : example_.tensors) {
      const Role role = tensor.is_output      ? Role::output
                        : tensor.keeps_values ? Role::optional_input
                                              : Role::input;
      // Integers are taken as they are, and not stretched over their type.
      const bool is_real = !tensor.type || is_floating(*tensor.type);
      vocabulary_.tensors.push_back(
          {tensor.name, role, "", is_real ? Holds::reals : Holds::indices});
      const bool varies = role == Role::input;
      scales_.push_back({varies ? rms_of(tensor) : 1, varies ? sign_of(tensor) : 0});
    }
    recipe = {.name = example_.op,
              .keys = {{"dtype", common_keys().front().spell, name_of(example_.types.at(0))},
                       {"inputs", spell_later, example_name},
                       {"strides", spell_later, example_name},
                       offset_key,
                       {"varied", spell_later},
                       indices_key,
                       {"reference", spell_later, example_.reference}},
              .families = {{example_name}, {"outliers"}, {"signed"}},
              .complete = std::bind_front(&ExampleRecipe::complete, this),
              .plan = std::bind_front(&ExampleRecipe::plan, this),
              .example = &example_,
              .vocabulary = &vocabulary_};
    if (example_.trace)
      recipe.keys.insert(recipe.keys.end(), {{"shapes", spell_later}, {"arguments", spell_later}});
    for (const FreeSize& size : example_.sizes) {
      require_free(size.name);
      if (size.step < 1 || size.extent < 1) refuse("{} and its step must be 1 or more", size.name);
      recipe.keys.push_back({size.name, spell_positive});
    }
    for (const auto& [name, value] : example_.scalars) {
      require_free(name);
      const auto kind = example_.scalar_kinds.find(name);
      vocabulary_.keys.push_back(
          {name, kind == example_.scalar_kinds.end() ? KeyKind::number : kind->second, value});
    }
  }
  ExampleRecipe(const ExampleRecipe&) = delete;

  Recipe recipe;

 private:
  void require_free(const std::string& name) const {
    if (name.empty() || name != normalised(name) || is_case_key(recipe, name))
      refuse("{} cannot name a size or a scalar: it is taken, or not in lower case",
             in_quotes(name));
  }

  bool is_varied_input(std::string_view name) const {
    return std::ranges::any_of(vocabulary_.tensors, [&](const auto& tensor) {
      return tensor.role == Role::input && normalised(tensor.name) == normalised(name);
    });
  }

  void complete(Problem& keys) const {
    for (const FreeSize& size : example_.sizes) {
      set_defaults(keys, {{size.name, std::to_string(size.extent)}});
      if (keys.integer(size.name) % size.step != 0)
        refuse("{} must be a multiple of {}", size.name, size.step);
    }
    set_defaults(keys, example_.scalars);
    for (const auto& [name, dims] :
         keys.has("shapes") ? PerTensor::parse(keys.text("shapes"), "shapes").named : Keys{})
      entry_named(vocabulary_.tensors, name, "tensor in shapes");
    if (keys.has("varied") && !is_varied_input(keys.text("varied")))
      refuse("varied must name an input whose values may change, and {} is none",
             in_quotes(keys.text("varied")));
    for (const KeyEntry& key : vocabulary_.keys) {
      keys.set(std::string(key.name),
               key.kind == KeyKind::flag      ? keys.flag(key.name) ? "true" : "false"
               : key.kind == KeyKind::integer ? std::to_string(keys.integer(key.name))
                                              : number_text(keys.number(key.name)));
    }
    const Keys unchanged{{"dtype", std::string(recipe.keys.front().fallback)},
                         {"inputs", std::string(example_name)},
                         {"magnitude", "1"},
                         {"offset", "0"},
                         {"types", ""},
                         {"aim", ""},
                         {"indices", ""}};
    for (const auto& [key, value] : unchanged) {
      if (keys.has(key) && keys.text(key) != value && is_idle(example_, key))
        refuse("these inputs have nothing that {} would change", key);
    }
  }

  void give_values(std::size_t index, const Case& test_case, TensorPlan& plan) const {
    const ExampleTensor& tensor = example_.tensors[index];
    const bool is_first = &tensor == first_varied(example_);
    const bool is_moved = test_case.has("varied")
                              ? normalised(test_case.text("varied")) == normalised(tensor.name)
                              : is_first;
    std::string family = PerTensor::parse(test_case.text("inputs"), "inputs").common;
    if (tensor.keeps_values || (family == "signed" && !is_first)) family = example_name;
    const auto [rms, sign] = scales_[index];
    VariedValues values{.own = own_values(tensor, plan.shape, test_case),
                        .rms = rms,
                        .family_scale = family.starts_with("integers") ? 1 : rms,
                        .magnitude = is_moved ? test_case.number("magnitude") : 1,
                        .offset = is_moved ? test_case.number("offset") : 0,
                        .sign = family == "signed" ? 0 : sign,
                        .first_outlier = family == "outliers" ? test_case.integer("seed") : -1};
    if (family != example_name)
      values.family = values_named(family == "outliers" || family == "signed" ? "normal" : family);
    const bool is_varied = values.family || values.magnitude != 1 || values.offset != 0;
    plan.values = is_varied ? values : values.own;
    if (!is_varied && tensor.given && tensor.given->type() == plan.type &&
        has_own_axes(tensor, plan.shape))
      plan.kept = tensor.given;
  }

  std::vector<TensorPlan> plan(const Case& test_case) const {
    std::vector<TensorPlan> plans;
    for (const ExampleTensor& tensor : example_.tensors) {
      const Shape shape = shape_in(test_case, tensor);
      // All the axes but the last are rows.
      const auto locate = [shape](const Shape& position, InputSite& site) {
        site.row = 0;
        for (std::size_t axis = 0; axis + 1 < shape.size(); ++axis)
          site.row = site.row * shape[axis] + position[axis];
        site.column = position.empty() ? 0 : position.back();
        return true;
      };
      plans.push_back({.name = tensor.name,
                       .type = tensor.type.value_or(type_named(test_case.text("dtype"))),
                       .shape = shape,
                       .locate = locate,
                       .follows_layout = true,
                       .keeps_values = tensor.keeps_values,
                       .place = std::bind_front(placed, std::cref(tensor), shape)});
      if (!tensor.is_output) give_values(plans.size() - 1, test_case, plans.back());
    }
    return plans;
  }

  Example example_;
  Vocabulary vocabulary_;
  std::vector<std::pair<double, int>> scales_;  // Each tensor's rms and sign.
};

}  // namespace

OwnRecipe recipe_from(Example example) {
  const auto whole = std::make_shared<const ExampleRecipe>(std::move(example));
  return {whole, &whole->recipe};
}

const ExampleTensor* first_varied(const Example& example) {
  const auto found = std::ranges::find_if(example.tensors, [](const ExampleTensor& tensor) {
    return !tensor.is_output && !tensor.keeps_values;
  });
  return found == example.tensors.end() ? nullptr : &*found;
}

int sign_of(const ExampleTensor& tensor) {
  constexpr std::int64_t sample = 256;
  const Values pattern = tensor.given ? nullptr : values_named(tensor.values);
  bool has_negative = false, has_positive = false;
  for (std::int64_t i = 0; i < (tensor.given ? tensor.given->size() : sample); ++i) {
    const double value = tensor.given ? tensor.given->at(i) : pattern({.column = i, .serial = i});
    has_negative = has_negative || value < 0;
    has_positive = has_positive || value > 0;
    if (has_negative && has_positive) return 0;
  }
  return has_negative ? -1 : 1;
}

std::vector<std::string> departures_in(const Case& test_case) {
  const Example* example = test_case.recipe().example;
  if (example == nullptr || !example->trace) return {};
  std::vector<std::string> keys;
  for (const auto& [key, own] : Keys{{"dtype", std::string(name_of(example->types[0]))},
                                     {"strides", std::string(example_name)},
                                     {"shapes", ""},
                                     {"arguments", ""}}) {
    if (test_case.has(key) && test_case.text(key) != own) keys.push_back(key);
  }
  return keys;
}

bool is_idle(const Example& example, std::string_view key) {
  const auto all = [&](auto holds) { return std::ranges::all_of(example.tensors, holds); };
  if (key == "dtype") return all([](const ExampleTensor& x) { return x.type.has_value(); });
  if (key == "types") return !all([](const ExampleTensor& x) { return !x.given; });
  if (key == "strides") return all([](const ExampleTensor& x) { return x.dims.size() < 2; });
  if (key == "indices") return all([](const ExampleTensor& x) { return !x.holds_indices; });
  return (key == "inputs" || key == "magnitude" || key == "offset" || key == "aim") &&
         first_varied(example) == nullptr;
}

}  // namespace ulpwise
