#include "cases/files/nibbles.hpp"

#include "cases/keys.hpp"
#include "oracle/numbers/format.hpp"
#include "oracle/problem/shape.hpp"
#include "oracle/problem/text.hpp"

namespace ulpwise {
namespace {

Shape in_bytes(Shape shape) {
  if (!shape.empty()) shape.back() = ceil_div(shape.back(), 2);
  return shape;
}

// Calls visit(element, its byte, its shift within that byte).
template <typename Visit>
void for_each_nibble(const Tensor& tensor, Visit visit) {
  const std::int64_t width = tensor.rank() == 0 ? 1 : tensor.shape().back();
  for (std::int64_t index = 0, byte = 0; index < tensor.size(); byte += ceil_div(width, 2)) {
    for (std::int64_t j = 0; j < width; ++j) visit(index++, byte + j / 2, 4 * (j % 2));
  }
}

}  // namespace

void unpack_nibbles(Tensors& tensors, Keys& keys) {
  for (auto& entry : tensors) {
    const std::string name = normalised(entry.first);
    const auto type_key = keys.extract(name + "_type");
    if (!type_key) continue;
    const Type type = type_named(type_key.mapped());
    const Tensor bytes = entry.second;
    if (type == bytes.type()) continue;
    if (format_of(type).bits() != 4 ||
        (bytes.type() != Type::uint8 && bytes.type() != Type::int8)) {
      refuse("{0}_type is for bytes that hold int4, uint4 or e2m1, not for {1} that holds {2}",
             name, name_of(bytes.type()), name_of(type));
    }
    Shape shape = bytes.shape();
    if (!shape.empty()) shape.back() *= 2;
    if (const auto stated = keys.extract(name + "_shape"))
      shape = parse_sizes(stated.mapped(), stated.key());
    if (in_bytes(shape) != bytes.shape()) {
      refuse("{}_shape is {}, which takes {} bytes, but the tensor has {}", name, shape_text(shape),
             shape_text(in_bytes(shape)), shape_text(bytes.shape()));
    }
    const Tensor& tensor = entry.second = Tensor(type, shape);
    for_each_nibble(tensor, [&](std::int64_t index, std::int64_t byte, std::int64_t shift) {
      tensor.set_code(index, bytes.code_at(byte) >> shift & 0xf);
    });
  }
}

void pack_nibbles(Tensors& tensors, Keys& keys) {
  for (auto& entry : tensors) {
    const Tensor tensor = entry.second;
    if (tensor.type() != Type::int4 && tensor.type() != Type::uint4) continue;
    keys[entry.first + "_type"] = name_of(tensor.type());
    if (tensor.rank() > 0 && tensor.shape().back() % 2 == 1)
      keys[entry.first + "_shape"] = sizes_text(tensor.shape());
    const Tensor& bytes = entry.second = Tensor(Type::uint8, in_bytes(tensor.shape()));
    for_each_nibble(tensor, [&](std::int64_t index, std::int64_t byte, std::int64_t shift) {
      bytes.set_code(byte, bytes.code_at(byte) | (tensor.code_at(index) & 0xf) << shift);
    });
  }
}

}  // namespace ulpwise
