#include "cases/files/safetensors.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <nlohmann/json.hpp>

#include "oracle/problem/shape.hpp"
#include "oracle/problem/text.hpp"

namespace ulpwise {
namespace {

using Json = nlohmann::json;

constexpr std::size_t length_bytes = 8;
constexpr std::size_t max_header_bytes = 100'000'000;  // The format's own limit.

struct StoredType {
  std::string_view name;
  Type type;
  int bits;
};

constexpr std::array<StoredType, 18> stored_types{{
    {"F64", Type::fp64, 64},
    {"F32", Type::fp32, 32},
    {"F16", Type::fp16, 16},
    {"BF16", Type::bf16, 16},
    {"F8_E4M3", Type::e4m3, 8},
    {"F8_E5M2", Type::e5m2, 8},
    {"F8_E4M3FNUZ", Type::e4m3fnuz, 8},
    {"F8_E5M2FNUZ", Type::e5m2fnuz, 8},
    {"F8_E8M0", Type::e8m0, 8},
    {"F6_E2M3", Type::e2m3, 6},
    {"F6_E3M2", Type::e3m2, 6},
    {"F4", Type::e2m1, 4},
    {"BOOL", Type::boolean, 8},
    {"U8", Type::uint8, 8},
    {"I8", Type::int8, 8},
    {"I32", Type::int32, 32},
    {"I64", Type::int64, 64},
    {"F32", Type::tf32, 32},
}};

const StoredType& stored_type_of(Type type) {
  const auto* found = std::ranges::find(stored_types, type, &StoredType::type);
  if (found == stored_types.end()) refuse("safetensors has no {}", name_of(type));
  return *found;
}

// Narrow codes lie end to end, the first in the lowest bits.
Tensor unpacked(const StoredType& stored, const Shape& shape, std::string_view data) {
  Tensor tensor(stored.type, shape);
  for (std::int64_t i = 0; i < tensor.size(); ++i) {
    const std::size_t byte = i * stored.bits / 8;
    std::uint16_t pair = 0;
    std::memcpy(&pair, data.data() + byte, std::min<std::size_t>(2, data.size() - byte));
    tensor.set_code(i, pair >> (i * stored.bits % 8) & ((1U << stored.bits) - 1));
  }
  return tensor;
}

void write_elements(std::ostream& stream, const Tensor& tensor) {
  const int bits = stored_type_of(tensor.type()).bits;
  if (bits >= 8) {
    const Tensor packed = tensor.is_row_major() ? tensor : tensor.clone();
    stream.write(reinterpret_cast<const char*>(packed.data()), packed.size() * bits / 8);
    return;
  }
  unsigned pending = 0;
  int filled = 0;
  for (std::int64_t i = 0; i < tensor.size(); ++i) {
    pending |= (tensor.code_at(i) & ((1U << bits) - 1)) << filled;
    for (filled += bits; filled >= 8; filled -= 8, pending >>= 8)
      stream.put(static_cast<char>(pending));
  }
}

std::int64_t byte_count(const StoredType& stored, const Shape& shape) {
  const std::int64_t bits = element_count(shape) * stored.bits;
  if (bits % 8 != 0)
    refuse("shape {} of {} does not fill whole bytes", shape_text(shape), stored.name);
  return bits / 8;
}

Shape whole_numbers(const Json& entry, const char* field) {
  const auto fits = [](const Json& value) {
    return value.is_number_unsigned() && value.get<std::uint64_t>() <= INT64_MAX;
  };
  const auto found = entry.find(field);
  if (found == entry.end() || !found->is_array() ||
      !std::all_of(found->begin(), found->end(), fits)) {
    refuse("its '{}' is not a list of whole numbers from 0 to 2^63", field);
  }
  return found->get<Shape>();
}

Tensor parse_tensor(const Json& entry, const Bytes& data) {
  const auto dtype = entry.find("dtype");
  if (dtype == entry.end() || !dtype->is_string()) refuse("it has no 'dtype'");
  const StoredType& stored = entry_named(stored_types, dtype->get<std::string>(), "dtype");
  const Shape shape = whole_numbers(entry, "shape");
  const Shape offsets = whole_numbers(entry, "data_offsets");
  const std::int64_t bytes = byte_count(stored, shape);
  if (offsets.size() != 2 || offsets[1] - offsets[0] != bytes) {
    refuse("shape {} of {} takes {} bytes, but its data_offsets are {}", shape_text(shape),
           stored.name, bytes, shape_text(offsets));
  }
  if (offsets[1] > std::ssize(data.data)) {
    refuse("the file is truncated: it holds {} bytes of data, and {} are needed", data.data.size(),
           offsets[1]);
  }
  const std::string_view elements = data.data.substr(offsets[0], bytes);
  if (stored.bits < 8) return unpacked(stored, shape, elements);
  return Tensor::view(stored.type, shape, elements.data(), {}, data.owner);
}

Json parse_header(std::string_view file, std::uint64_t& length) {
  if (file.size() <= length_bytes)
    refuse("the file is truncated: it has only {} bytes", file.size());
  if (file[length_bytes] != '{') {
    refuse("not a safetensors file{}",
           file.starts_with("\x93NUMPY")
               ? "; give a NumPy file by its tensor's name, as in --q FILE"
               : "");
  }
  std::memcpy(&length, file.data(), length_bytes);
  if (length > file.size() - length_bytes) {
    refuse("the file is truncated: its header takes {} bytes, and it has {}", length, file.size());
  }
  if (length > max_header_bytes)
    refuse("its header of {} bytes is over the limit of 100 MB", length);
  Json header = Json::parse(file.substr(length_bytes, length), nullptr, false);
  if (!header.is_object()) refuse("its header is not valid JSON");
  return header;
}

Keys parse_metadata(const Json& entry) {
  if (!entry.is_object() && !entry.is_null()) refuse("its metadata is not a JSON object");
  Keys metadata;
  for (const auto& [key, value] : entry.items()) {
    if (!value.is_string()) refuse("metadata {} is not a string", in_quotes(key));
    metadata[key] = value.get<std::string>();
  }
  return metadata;
}

}  // namespace

Safetensors parse_safetensors(const Bytes& file) {
  std::uint64_t length = 0;
  const Json header = parse_header(file.data, length);
  const Bytes data{file.data.substr(length_bytes + length), file.owner};
  Safetensors contents;
  for (const auto& [name, entry] : header.items()) {
    if (name == "__metadata__") {
      contents.metadata = parse_metadata(entry);
      continue;
    }
    try {
      contents.tensors.emplace(name, parse_tensor(entry, data));
    } catch (const BadInput& error) {
      refuse("tensor {}: {}", in_quotes(name), error.what());
    }
  }
  return contents;
}

void write_safetensors(const std::filesystem::path& path, const Safetensors& contents) {
  // Widest first keeps every tensor aligned.
  std::vector<std::pair<std::string, Tensor>> tensors(contents.tensors.begin(),
                                                      contents.tensors.end());
  std::stable_sort(tensors.begin(), tensors.end(), [](const auto& left, const auto& right) {
    return bytes_per_element(left.second.type()) > bytes_per_element(right.second.type());
  });
  Json header{{"__metadata__", Json::object()}};
  for (const auto& [key, value] : contents.metadata) header["__metadata__"][key] = value;
  std::int64_t offset = 0;
  for (const auto& [name, tensor] : tensors) {
    const StoredType& stored = stored_type_of(tensor.type());
    const std::int64_t end = offset + byte_count(stored, tensor.shape());
    header[name] = {
        {"dtype", stored.name}, {"shape", tensor.shape()}, {"data_offsets", {offset, end}}};
    offset = end;
  }
  std::string text = header.dump(-1, ' ', false, Json::error_handler_t::replace);
  text.resize(ceil_div(std::ssize(text), 8) * 8, ' ');

  replace_file(path, [&](std::ostream& stream) {
    const std::uint64_t length = text.size();
    stream.write(reinterpret_cast<const char*>(&length), length_bytes) << text;
    for (const auto& [name, tensor] : tensors) write_elements(stream, tensor);
  });
}

}  // namespace ulpwise
