#include "cases/importers/column_major.hpp"

#include "cases/per_tensor.hpp"
#include "oracle/numbers/format.hpp"
#include "oracle/problem/shape.hpp"
#include "oracle/problem/text.hpp"

namespace ulpwise {

Shape ColumnMajorGemm::shape_of(std::string_view name) const {
  Shape shape = name == "a" ? Shape{m, k} : name == "b" ? Shape{k, n} : Shape{m, n};
  if ((name == "a" && trans_a) || (name == "b" && trans_b)) std::swap(shape[0], shape[1]);
  return shape;
}

void ColumnMajorGemm::multiply_in(const std::string& name, const std::string& type,
                                  Import& imported) {
  Matrix& matrix = matrices.at(name);
  if (matrix.type == type) return;
  if (!is_floating(type_named(matrix.type)) || !is_floating(type_named(type)))
    refuse("multiplying {} as {} is not supported", matrix.type, type);
  const Format &from = format_of(type_named(matrix.type)), &to = format_of(type_named(type));
  if (from.fraction_bits <= to.fraction_bits && from.max_finite <= to.max_finite) return;
  narrows = true;
  matrix.values = "integers";
  imported.note(
      fmt::format("a matrix of {} that is multiplied as {} holds small integers, so that rounding "
                  "is not tested",
                  matrix.type, type));
}

void ColumnMajorGemm::space_biases(std::int64_t stride, Keys& keys) {
  if (stride == 0 || batch == 1) return;
  if (other_types.contains("bias")) keys["unshared"] = "true";
  for (const char* name : {"bias", "bias_grad"}) {
    if (other_types.contains(name) && stride != -1)
      other_strides[name] = fmt::format("{}x1", stride);
  }
}

Keys ColumnMajorGemm::keys() const {
  PerTensor types, strides{"transposed", other_strides}, inputs{.named = other_values};
  // The tools scale a matrix before they round it, which a power of two leaves exact.
  for (const char* name : {"a_scale", "b_scale", "a_global_scale", "b_global_scale"}) {
    if (narrows && other_types.contains(name)) inputs.named[name] = "2";
  }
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
