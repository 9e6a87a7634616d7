// What an operation tells the case generator.
#pragma once

#include <functional>
#include <utility>
#include <vector>

#include "cases/case.hpp"
#include "cases/inputs/patterns.hpp"
#include "cases/keys.hpp"
#include "cases/placement.hpp"
#include "oracle/problem/vocabulary.hpp"

namespace ulpwise {

struct Example;
// As the value of `inputs` or `strides`: what the example has.
constexpr std::string_view example_name = "example";

struct TensorPlan {
  std::string name;
  Type type;
  Shape shape;
  // Its values, unless `inputs` says otherwise.
  std::function<double(const InputSite&)> values = random_normal;
  // Sets a site's coordinates from a position in `shape`. False for a slot that must never reach
  // the output. Without it, the last four axes are batch, head, row and column.
  std::function<bool(const Shape& position, InputSite&)> locate = {};
  // Unless this is set, `locate` must be linear in the position, and true everywhere or nowhere.
  bool is_ragged = false;
  // A last change to each value, whatever `inputs` says.
  std::function<double(double value, const InputSite&)> adjust = {};
  // Shaped like the main tensors, so that a layout for all of those applies to it too.
  bool follows_layout = false;
  // Its values have a meaning, so `magnitude` and a pattern for all inputs leave them alone.
  bool keeps_values = false;
  // An earlier tensor, whose first columns it repeats.
  std::string part_of = {};
  // If set, `values` are this tensor's elements, repeated along each axis, and are copied as bits.
  std::optional<Tensor> kept = {};
  // Where a layout has a meaning of its own for this tensor.
  std::function<Placement(std::string_view layout)> place = {};
};

// Values for several tensors that make sense only together.
struct Family {
  std::string_view name;
  std::string_view help;
  std::vector<std::pair<std::string_view, Pattern>> values;
};

// What a key needs of the rest of a case, to do what its author expects.
struct Need {
  std::string_view key;
  std::string_view otherwise;  // Follows the key's name in a warning.
  bool (*is_met)(const Case&);
};

struct Recipe {
  std::string_view name;  // The operation.
  std::vector<CaseKey> keys;
  std::vector<Family> families;
  std::vector<Need> needs;
  // Fills in the keys that follow from others, and refuses those that disagree.
  std::function<void(Problem& keys)> complete;
  // The case's tensors. Cheap whatever their size. Throws BadInput.
  std::function<std::vector<TensorPlan>(const Case&)> plan;
  // The multiplications that the case asks for, near enough, beyond a few for each element.
  double (*work)(const Case&) = [](const Case&) { return 0.0; };
  // Replaces the inputs that follow from the others by new tensors.
  void (*derive)(Problem& generated) = nullptr;
  // Only for an operation from outside the catalogue.
  const Example* example = nullptr;
  const Vocabulary* vocabulary = nullptr;
};

const std::vector<Recipe>& recipes();
// Throws BadInput.
const Recipe& recipe_of(std::string_view op);
const Vocabulary& vocabulary_of(const Recipe& recipe);

// What recipes share.

constexpr CaseKey offset_key{"offset", spell_finite, "0",
                             "Added to every logit, a norm's x or a softmax's dy"};
constexpr CaseKey unshared_key{
    "unshared", spell_switch, "",
    "Each head or batch has its own mask, slopes, bias, block scales or positions"};

void set_defaults(Problem& keys, const Keys& defaults);
// These two read and extend `with` before it has its one spelling.
bool asks_for(const Problem& keys, std::string_view tensor);
void also_with(Problem& keys, std::string_view tensors);
// A `locate` for a tensor that the keys say is not read.
inline bool never_read(const Shape& /*position*/, InputSite& /*site*/) { return false; }
// Appends those of `optional` that the case includes.
void add_included(const Case& test_case, std::vector<TensorPlan>& plans,
                  const std::vector<TensorPlan>& optional);
// An `adjust` that adds the case's `offset`.
std::function<double(double, const InputSite&)> adding_offset(const Case& test_case);
// The case's keys with their defaults, before its tensors are planned.
Problem resolved_keys(const Case& test_case, const std::vector<TensorPlan>& inputs);
// `forward`, and the same under the name of its backward form.
std::vector<Recipe> with_backward(const Recipe& forward, std::string_view backward);
bool is_backward(const Case& test_case);
// A backward case's tensors: `inputs`, the gradient of `result`, and the inputs' gradients that
// `with` names, or else all that there are.
std::vector<TensorPlan> with_gradients(const Case& test_case, std::vector<TensorPlan> inputs,
                                       TensorPlan result);
// The type of a result of inputs in `dtype`: the same, but bf16 for 8 bits or fewer.
Type result_type(const Case& test_case);
// A product of size keys, which cannot overflow.
double product_of(const Case& test_case, std::initializer_list<std::string_view> keys);

}  // namespace ulpwise
