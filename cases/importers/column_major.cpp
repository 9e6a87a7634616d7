#include "cases/importers/column_major.hpp"

#include "cases/per_tensor.hpp"
#include "oracle/problem/shape.hpp"
#include "oracle/problem/text.hpp"

namespace ulpwise {

Shape ColumnMajorGemm::shape_of(std::string_view name) const {
  Shape shape = name == "a" ? Shape{m, k} : name == "b" ? Shape{k, n} : Shape{m, n};
  if ((name == "a" && trans_a) || (name == "b" && trans_b)) std::swap(shape[0], shape[1]);
  return shape;
}

Keys ColumnMajorGemm::keys() const {
  PerTensor types, strides{"transposed", other_strides}, inputs{.named = other_values};
  std::string with;
  for (const auto& [name, matrix] : matrices) {
    const Shape shape = shape_of(name);
    // In place, the tools give C the layout of D.
    const Matrix& layout = in_place && name == "c" ? matrices.at("d") : matrix;
    const std::int64_t leading = layout.leading.value_or(std::max<std::int64_t>(shape[0], 1));
    const std::int64_t packed = element_count({leading, shape[1]});
    const std::int64_t batch_stride = layout.batch_stride.value_or(packed);
    if (leading != shape[0] || (batch > 1 && batch_stride != packed)) {
      strides.named[name] =
          fmt::format("{}1x{}", batch > 1 ? fmt::format("{}x", batch_stride) : "", leading);
    }
    types.named[name] = matrix.type;
    if (!matrix.values.empty()) inputs.named[name] = matrix.values;
    if (name == "c" || name == "e") with += "+" + name;
  }
  for (const auto& [name, type] : other_types) {
    types.named[name] = type;
    with += "+" + name;
  }
  const std::string& dtype = matrices.at("a").type;
  std::erase_if(types.named, [&](const auto& entry) {
    return entry.second == dtype && matrices.contains(entry.first) &&
           bytes_per_element(type_named(dtype)) > 1;
  });
  return {{"op", "gemm"},
          {"convention", "hipblaslt"},
          {"dtype", dtype},
          {"m", std::to_string(m)},
          {"n", std::to_string(n)},
          {"k", std::to_string(k)},
          {"batch", batch == 1 ? "none" : std::to_string(batch)},
          {"trans_a", trans_a ? "true" : "false"},
          {"trans_b", trans_b ? "true" : "false"},
          {"in_place", in_place ? "c" : "none"},
          {"with", with},
          {"types", types.text()},
          {"strides", strides.text()},
          {"inputs", inputs.text()}};
}

}  // namespace ulpwise
