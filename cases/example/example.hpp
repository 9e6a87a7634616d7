// An operation from outside the catalogue, known by one example of a call: a plug-in's or a test's
// own, or a PyTorch reference. Its cases are the example with other values, sizes or strides.
#pragma once

#include "cases/recipe.hpp"

namespace ulpwise {

struct Inputs;

struct ExampleTensor {
  std::string name;
  std::optional<Type> type;       // If unset, the case's dtype.
  std::vector<std::string> dims;  // Each a number or a free size, as in 64, cols, cols*2, cols/32.
  bool is_output = false;
  bool keeps_values = false;
  // Its elements, row-major, and the strides that they had. Other sizes repeat them, so that
  // indices and masks stay valid.
  std::optional<Tensor> given;
  Shape strides;
  // Where none are given: a pattern, a number, or the free size along which they are indices.
  std::string values = "normal";
  bool holds_indices = false;  // Or a mask. The key `indices` varies them.
};

struct FreeSize {
  std::string name;
  std::int64_t extent = 1;  // The example's.
  std::int64_t step = 1;    // It is always a multiple of this.
};

// A call that the reference takes and that the example does not show, as a key's value.
struct Departure {
  std::string key, value;
  // Any kernel for this reference should take it, or refuse it. Otherwise only one that is right
  // on the example with it is held to it.
  bool is_promised = false;
};

struct Example {
  std::string op;
  std::vector<ExampleTensor> tensors;
  std::vector<FreeSize> sizes;
  std::vector<Type> types;  // The values of dtype.
  Keys scalars;
  std::map<std::string, KeyKind> scalar_kinds;  // Of those that are not real numbers.
  bool indices_may_repeat = false;              // Nothing is overwritten through them.
  // As a stored formula, for a case's scalars and its tensors, which have no memory. Throws
  // BadInput.
  std::function<std::string(const Problem&)> formula;
  // Of a saved trace: what that formula reads beside the kernel's tensors. They may follow from the
  // fixed inputs, which must therefore keep their values.
  std::function<Tensors(const Problem&)> constants;

  // A PyTorch reference has these in its place, since it is traced anew for each case.
  std::string reference;
  std::function<std::string(const Case&)> id;
  // A stored formula that reads the tensors of the inputs. Empty if it does not take them.
  std::function<std::optional<Problem>(const Case&, const Inputs&)> trace;
  std::function<std::vector<Departure>()> departures;
};

// Throws BadInput.
OwnRecipe recipe_from(Example example);

// The first input whose values vary, to which `magnitude` and `offset` apply. It may be null.
const ExampleTensor* first_varied(const Example& example);
// 1 or -1 if no element has the other sign, and else 0.
int sign_of(const ExampleTensor& tensor);
// The keys by which a case of a PyTorch reference is called otherwise than its example.
std::vector<std::string> departures_in(const Case& test_case);
// Whether that key of a case would change nothing.
bool is_idle(const Example& example, std::string_view key);

}  // namespace ulpwise
