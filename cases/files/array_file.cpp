#include "cases/files/array_file.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "oracle/problem/shape.hpp"
#include "oracle/problem/text.hpp"

namespace ulpwise {
namespace {

constexpr std::string_view npy_magic = "\x93NUMPY";

struct NpyHeader {
  std::string descr;  // Byte order, kind and size, as in "<f4".
  bool column_major = false;
  Shape shape;
  std::size_t data_offset = 0;
};

// The header is a Python dict literal with three known entries.
std::string_view field(std::string_view dict, std::string_view name, char open, char close) {
  const std::size_t colon = dict.find(':', dict.find(fmt::format("'{}'", name)));
  const std::size_t start = dict.find(open, colon);
  const std::size_t end =
      start == dict.npos ? start : dict.find_first_of(std::string{close, '}'}, start + 1);
  if (end == dict.npos) refuse("its NumPy header has no '{}'", name);
  return dict.substr(start + 1, end - start - 1);
}

NpyHeader parse_npy_header(std::string_view file) {
  constexpr std::size_t length_at = 8;
  const std::size_t length_bytes = file.size() > 6 && file[6] == 1 ? 2 : 4;
  std::uint32_t length = 0;
  if (file.size() >= length_at + length_bytes) std::memcpy(&length, &file[length_at], length_bytes);
  const std::size_t data_offset = length_at + length_bytes + length;
  if (data_offset > file.size()) refuse("the file is truncated within its NumPy header");

  const std::string_view dict = file.substr(length_at + length_bytes, length);
  NpyHeader header{
      .descr = std::string(field(dict, "descr", '\'', '\'')),
      .column_major = parse_flag(field(dict, "fortran_order", ':', ','), "fortran_order"),
      .data_offset = data_offset};
  for (const std::string& extent : split(field(dict, "shape", '(', ')'), ",")) {
    header.shape.push_back(parse_integer(extent, "a NumPy extent"));
  }
  return header;
}

Type stated_type(const ArrayHints& hints, std::string_view why) {
  if (hints.type) return *hints.type;
  if (hints.fallback_type) return *hints.fallback_type;
  refuse("{}; give its type with --{}-type or --dtype", why, normalised(hints.name, '-'));
}

// NumPy has no bf16, fp8, fp6 or fp4. They are saved as void, as "f1", or as integers of their
// size.
Type stored_type(const std::string& descr, const ArrayHints& hints) {
  const std::string code = descr.empty() ? descr : descr.substr(1);
  if (code == "f8") return Type::fp64;
  if (code == "f4") return Type::fp32;
  if (code == "f2") return Type::fp16;
  if (code == "b1") return Type::boolean;
  if (code == "i8") return Type::int64;
  if (code == "i4") return Type::int32;
  const std::optional<Type> hint = hints.type ? hints.type : hints.fallback_type;
  const bool holds_codes = hint && is_floating(*hint) && bytes_per_element(*hint) == 1;
  if (code == "u1" && !holds_codes) return Type::uint8;
  if (code == "i1" && !holds_codes) return Type::int8;
  if (code.size() != 2 || std::string_view("Vfiu").find(code[0]) == std::string_view::npos) {
    refuse("NumPy type {} is not supported", in_quotes(descr));
  }
  const Type type = stated_type(hints, fmt::format("NumPy saved it as bare {}", in_quotes(descr)));
  if (code[1] - '0' != bytes_per_element(type)) {
    refuse("its elements are {}, which is not the size of {}", in_quotes(descr), name_of(type));
  }
  return type;
}

void require_bytes(std::string_view data, Type type, const Shape& shape) {
  const std::size_t needed = element_count(shape) * bytes_per_element(type);
  if (data.size() != needed) {
    refuse("{}it holds {} bytes of data, and shape {} of {} takes {}",
           data.size() < needed ? "the file is truncated: " : "", data.size(), shape_text(shape),
           name_of(type), needed);
  }
}

Tensor byte_swapped(const Tensor& tensor) {
  Tensor copy = tensor.clone();
  const std::size_t width = bytes_per_element(copy.type());
  for (std::int64_t i = 0; i < copy.size(); ++i) {
    std::reverse(copy.data() + i * width, copy.data() + (i + 1) * width);
  }
  return copy;
}

Tensor converted_exactly(const Tensor& wide, Type type) {
  Tensor narrow(type, wide.shape());
  for (std::int64_t i = 0; i < wide.size(); ++i) {
    const double value = wide.at(i);
    narrow.set(i, value);
    if (narrow.at(i) != value && !(std::isnan(value) && std::isnan(narrow.at(i)))) {
      refuse("it holds {} values, and {} at {} is not a value of {}", name_of(wide.type()), value,
             shape_text(position_of(i, wide.shape())), name_of(type));
    }
  }
  return narrow;
}

Tensor parse_npy(const Bytes& file, const ArrayHints& hints) {
  const NpyHeader header = parse_npy_header(file.data);
  const Type type = stored_type(header.descr, hints);
  const std::string_view data = file.data.substr(header.data_offset);
  require_bytes(data, type, header.shape);
  if (hints.shape && *hints.shape != header.shape) {
    refuse("its shape is {}, not the stated {}", shape_text(header.shape),
           shape_text(*hints.shape));
  }
  Shape strides;
  if (header.column_major) {
    strides = row_major_strides({header.shape.rbegin(), header.shape.rend()});
    std::reverse(strides.begin(), strides.end());
  }
  Tensor tensor = Tensor::view(type, header.shape, data.data(), strides, file.owner);
  if (header.descr.starts_with('>')) tensor = byte_swapped(tensor);
  return hints.type && *hints.type != type ? converted_exactly(tensor, *hints.type) : tensor;
}

}  // namespace

Tensor parse_array(const Bytes& file, const ArrayHints& hints) {
  if (file.data.starts_with(npy_magic)) return parse_npy(file, hints);
  if (!hints.shape) {
    refuse("not a NumPy file; for a raw dump, give its shape with --{}-shape",
           normalised(hints.name, '-'));
  }
  const Type type = stated_type(hints, "it is a raw dump");
  require_bytes(file.data, type, *hints.shape);
  return Tensor::view(type, *hints.shape, file.data.data(), {}, file.owner);
}

}  // namespace ulpwise
