#include "cases/example/variations.hpp"

#include <algorithm>
#include <bit>

#include "cases/example/example.hpp"
#include "oracle/problem/text.hpp"

namespace ulpwise {
namespace {

using Words = std::vector<std::string>;

Words other_families(const Example& example) {
  Words families{"uniform",  "positive", "heavy-tailed", "alternating",
                 "repeated", "outliers", "integers"};
  const ExampleTensor* first = first_varied(example);
  if (first != nullptr && first->given) families.insert(families.begin(), "normal");
  // The families keep an input's sign, and on positive inputs the identity passes for a ReLU. Only
  // a reference that can be run says whether it is defined on the others.
  if (first != nullptr && !example.formula && sign_of(*first) > 0) families.emplace_back("signed");
  return families;
}

// The least, one less, one more, a power of two, and an odd one of several tiles.
Words other_extents(const FreeSize& size) {
  const std::int64_t steps = size.extent / size.step;
  Words extents;
  const auto power = static_cast<std::int64_t>(std::bit_ceil(static_cast<std::uint64_t>(steps)));
  for (const std::int64_t other : {std::int64_t{1}, steps - 1, steps + 1, power, 4 * steps + 3}) {
    if (other >= 1) extents.push_back(std::to_string(other * size.step));
  }
  return extents;
}

// A number just under 1 may be a decay or a probability, which must stay so.
double other_number(double own) { return own == 0 ? 1 : own > 0.5 && own < 1 ? own / 2 : 2 * own; }

// The cheapest of what a search tries. Only a reference that can be run says whether it takes
// another scalar.
std::vector<Axes> special_values(const Example& example) {
  std::vector<Axes> each{{{"aim", {"tie:1", "tie:2", "flat:2"}}},
                         {{"offset", {"300"}}},
                         {{"indices", {"random", "extreme"}}}};
  for (const auto& [name, value] : example.trace ? example.scalars : Keys{}) {
    const bool is_flag = value == "true" || value == "false";
    each.push_back({{name,
                     {is_flag ? value == "true" ? "false" : "true"
                              : number_text(other_number(parse_number(value, name)))}}});
  }
  // The example's own values repeat along a longer axis, and so hide a wrong index there.
  for (const FreeSize& size : example.sizes) {
    if (!is_idle(example, "inputs"))
      each.push_back({{size.name, {std::to_string(2 * size.extent)}}, {"inputs", {"normal"}}});
  }
  return each;
}

Group group_of(const std::string& name, const OwnRecipe& own, bool is_named) {
  Group group{.terms = {.name = name, .is_named = is_named},
              .axes = {{"op", {own->example->op}}},
              .own = own};
  for (const Type type : own->example->types) group.axes["dtype"].emplace_back(name_of(type));
  return group;
}

}  // namespace

std::vector<Group> variations_in(std::string_view suite, const OwnRecipe& own) {
  const Example& example = *own->example;
  std::vector<Group> groups;
  const auto add = [&](const std::string& name, std::vector<Axes> each) {
    std::erase_if(each, [&](const Axes& axes) { return is_idle(example, axes.begin()->first); });
    if (!each.empty()) groups.emplace_back(group_of(name, own, false)).each = std::move(each);
  };
  if (suite == "smoke") {
    groups.push_back(group_of("example", own, true));
    std::vector<Axes> sizes;
    sizes.reserve(example.sizes.size());
    for (const FreeSize& size : example.sizes) sizes.push_back({{size.name, other_extents(size)}});
    add("sizes", sizes);
  } else if (suite == "standard") {
    add("values", {{{"inputs", other_families(example)}},
                   {{"magnitude", {"2^-6", "2^4"}}},
                   {{"offset", {"8"}}}});
    add("strides", {{{"strides", {"padded", "transposed"}}}});
    const std::size_t plain = groups.size();
    add("special-values", special_values(example));
    for (Group& group : std::span(groups).subspan(plain)) {
      group.terms.is_speculative = true;
      group.terms.expect = "anything";
    }
  }
  return groups;
}

std::vector<Group> variations_over(const std::string& key, const OwnRecipe& own) {
  const Example& example = *own->example;
  if (is_idle(example, key)) refuse("these inputs have nothing that {} would change", key);
  Words others;
  if (const auto size = std::ranges::find(example.sizes, key, &FreeSize::name);
      size != example.sizes.end()) {
    others = other_extents(*size);
  } else if (key == "offset") {
    others = {"8"};
  } else if (key == "magnitude") {
    for (int power = -12; power <= 12; power += 2) others.push_back(fmt::format("2^{}", power));
  } else {
    return {};
  }
  // One name makes them one curve.
  std::vector<Group> groups{group_of(key, own, true), group_of(key, own, false)};
  groups[0].axes[key] = {Case({{"op", example.op}}, own).text(key)};
  groups[1].axes[key] = others;
  return groups;
}

}  // namespace ulpwise
