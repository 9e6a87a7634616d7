// What the recipes of operations on rows share: the keys rows and cols, or else shape.
#pragma once

#include "cases/recipe.hpp"

namespace ulpwise {

// Those three keys, and then `more`.
std::vector<CaseKey> row_keys(std::initializer_list<CaseKey> more = {});
void complete_rows(Problem& keys);
Shape shape_of(const Case& test_case);

// In a site of these, the row counts all the rows. Both throw BadInput.
// A tensor of the case's shape, whose last axis runs along a row.
TensorPlan row_tensor(const Case& test_case, std::string name, Type type);
TensorPlan row_tensor(const Shape& shape, std::string name, Type type);
// A tensor with one value for each row.
TensorPlan row_values(const Case& test_case, std::string name, Type type);

// A `locate` that takes the axes from `first` to `last` as running along a row.
std::function<bool(const Shape&, InputSite&)> along_axes(const Shape& shape, std::int64_t first,
                                                         std::int64_t last);

// Logits in x that strain a softmax.
std::vector<Family> logit_families();

}  // namespace ulpwise
