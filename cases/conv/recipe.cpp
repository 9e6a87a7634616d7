#include "cases/recipe.hpp"

#include "cases/rows.hpp"
#include "oracle/catalogue.hpp"
#include "oracle/problem/shape.hpp"
#include "oracle/problem/text.hpp"

namespace ulpwise {
namespace {

std::string spell_extents(std::string_view value, const CaseKey& key) {
  const Shape sizes = parse_sizes(value, key.name);
  if (sizes.size() > 3) refuse("{} takes one to three sizes, not {}", key.name, in_quotes(value));
  return sizes_text(sizes);
}

void complete_conv(Problem& keys) {
  set_defaults(keys, {{"batch", "2"},
                      {"in_channels", "12"},
                      {"out_channels", "6"},
                      {"image", "9x11"},
                      {"filter", "3"}});
}

Shape filter_sizes(const Case& test_case) {
  const std::size_t rank = parse_sizes(test_case.text("image"), "image").size();
  Shape sizes = parse_sizes(test_case.text("filter"), "filter");
  if (sizes.size() == 1) sizes.assign(rank, std::int64_t{sizes[0]});
  if (sizes.size() != rank) refuse("filter must have one size, or as many as image");
  return sizes;
}

std::vector<TensorPlan> plan_conv(const Case& test_case) {
  const Type type = type_named(test_case.text("dtype"));
  const std::int64_t in = test_case.integer("in_channels"), out = test_case.integer("out_channels");
  const std::int64_t groups = test_case.has("groups") ? test_case.integer("groups") : 1;
  if (groups < 1 || in % groups != 0 || out % groups != 0)
    refuse("groups is {}, but must divide {} input and {} output channels", groups, in, out);
  const bool transposed = test_case.has("transposed") && test_case.flag("transposed");
  const bool channels_last =
      test_case.has("layout") && normalised(test_case.text("layout")) == "nhwc";
  const auto tensor = [&](std::string name, std::int64_t first, std::int64_t channels,
                          Shape shape) {
    shape.insert(channels_last ? shape.end() : shape.begin(), channels);
    shape.insert(shape.begin(), first);
    // As rows along its last axis, since a site has too few coordinates for five.
    return row_tensor(shape, std::move(name), type);
  };
  std::vector plans{
      tensor("x", test_case.integer("batch"), in, parse_sizes(test_case.text("image"), "image")),
      tensor("w", transposed ? in : out, (transposed ? out : in) / groups,
             filter_sizes(test_case))};
  add_included(test_case, plans, {{"bias", result_type(test_case), {out}}});

  Problem forward("conv", {}, test_case.problem_keys());
  for (const TensorPlan& plan : plans)
    forward.set(plan.name, Tensor::view(plan.type, plan.shape, nullptr));
  const TensorPlan y = row_tensor(output_shape(resolve(forward), "y"), "y", result_type(test_case));
  if (is_backward(test_case)) return with_gradients(test_case, plans, y);
  plans.push_back(y);
  return plans;
}

// As if the stride were 1.
double conv_work(const Case& test_case) {
  const double groups = std::max(product_of(test_case, {"groups"}), 1.0);
  return product_of(test_case, {"batch", "in_channels", "out_channels"}) / groups *
         static_cast<double>(element_count(parse_sizes(test_case.text("image"), "image"))) *
         static_cast<double>(element_count(filter_sizes(test_case)));
}

}  // namespace

std::vector<Recipe> conv_recipes() {
  return with_backward(
      {.name = "conv",
       .keys = {{"batch", spell_positive, "", "Images"},
                {"in_channels", spell_positive, "", "Channels of x"},
                {"out_channels", spell_positive, "", "Channels of y"},
                {"image", spell_extents, "", "The one to three dimensions of x: 28x28"},
                {"filter", spell_extents, "", "Taps along all dimensions, or along each: 1x7"}},
       .complete = complete_conv,
       .plan = plan_conv,
       .work = conv_work},
      "conv-backward");
}

}  // namespace ulpwise
