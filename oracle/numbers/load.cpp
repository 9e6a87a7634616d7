#include "oracle/numbers/load.hpp"

#include <array>
#include <cstring>

#include "oracle/vectorised.hpp"

#if defined(__x86_64__)
#include <immintrin.h>
#endif

namespace ulpwise {
namespace {

template <typename Code, typename Decode>
void decode_run(const std::byte* start, std::int64_t stride, std::span<double> out, Decode decode) {
  const auto value_at = [&](std::int64_t offset) {
    Code code;
    std::memcpy(&code, start + offset * std::int64_t{sizeof code}, sizeof code);
    return decode(code);
  };
  const std::int64_t count = std::ssize(out);
  if (stride == 1) {
#pragma omp simd
    for (std::int64_t i = 0; i < count; ++i) out[i] = value_at(i);
  } else {
    for (std::int64_t i = 0; i < count; ++i) out[i] = value_at(i * stride);
  }
}

float from_fp16(std::uint16_t code) {
  const int magnitude = code & 0x7fff;
  const int rebiased = (magnitude << 13) + ((magnitude >= 0x7c00 ? 224 : 112) << 23);
  const int subnormal = std::bit_cast<int>(static_cast<float>(magnitude) * 0x1p-24F);
  return std::bit_cast<float>((magnitude < 0x400 ? subnormal : rebiased) | (code & 0x8000U) << 16);
}

#if defined(__x86_64__)
// GCC's vectoriser does not use F16C, which is quicker. Returns how many it did.
[[gnu::target("avx2,f16c")]] std::size_t decode_by_f16c(const std::byte* start,
                                                        std::span<double> out) {
  constexpr std::size_t lanes = 4;
  for (std::size_t i = 0; i + lanes <= out.size(); i += lanes) {
    _mm256_storeu_pd(&out[i], _mm256_cvtps_pd(_mm_cvtph_ps(_mm_loadu_si64(start + 2 * i))));
  }
  return out.size() / lanes * lanes;
}
#endif

// What each code means, for a type of one byte.
const float* values_of_codes(Type type) {
  using Table = std::array<float, 256>;
  static const auto tables = [] {
    std::array<Table, static_cast<std::size_t>(Type::uint4) + 1> all{};
    for (std::size_t each = 0; each < all.size(); ++each) {
      for (std::size_t code = 0; code < Table().size(); ++code)
        all[each][code] = static_cast<float>(decode(static_cast<Type>(each), code));
    }
    return all;
  }();
  return tables.at(static_cast<std::size_t>(type)).data();
}

// The common types, without a branch.
ULPWISE_VECTORISED bool decode_common(Type type, const std::byte* start, std::int64_t stride,
                                      std::span<double> out) {
  if (type == Type::bf16) {
    decode_run<std::uint16_t>(start, stride, out,
                              [](std::uint32_t code) { return std::bit_cast<float>(code << 16); });
  } else if (type == Type::fp16) {
    decode_run<std::uint16_t>(start, stride, out,
                              [](std::uint16_t code) { return from_fp16(code); });
  } else if (type == Type::fp32) {
    decode_run<float>(start, stride, out, [](float value) { return value; });
  } else if (type == Type::fp64) {
    decode_run<double>(start, stride, out, [](double value) { return value; });
  } else if (type == Type::int32) {
    decode_run<std::int32_t>(start, stride, out, [](std::int32_t value) { return value; });
  } else if (type == Type::boolean) {
    decode_run<std::uint8_t>(start, stride, out, [](int code) { return code != 0 ? 1 : 0; });
  } else if (bytes_per_element(type) == 1) {
    const float* values = values_of_codes(type);
    decode_run<std::uint8_t>(start, stride, out, [=](int code) { return values[code]; });
  } else {
    return false;
  }
  return true;
}

}  // namespace

void load(const Tensor& tensor, std::int64_t offset, std::int64_t stride, std::span<double> out) {
  const auto bytes = static_cast<std::int64_t>(bytes_per_element(tensor.type()));
#if defined(__x86_64__)
  if (tensor.type() == Type::fp16 && stride == 1 && __builtin_cpu_supports("avx2")) {
    const std::size_t done = decode_by_f16c(tensor.data() + offset * bytes, out);
    offset += static_cast<std::int64_t>(done);
    out = out.subspan(done);
  }
#endif
  if (out.empty() || decode_common(tensor.type(), tensor.data() + offset * bytes, stride, out)) {
    return;
  }
  for (double& value : out) {
    std::uint64_t code = 0;
    std::memcpy(&code, tensor.data() + offset * bytes, bytes);
    value = decode(tensor.type(), code);
    offset += stride;
  }
}

double load(const Tensor& tensor, std::int64_t offset) {
  double value = 0;
  load(tensor, offset, 0, {&value, 1});
  return value;
}

void prefetch(const Tensor& tensor, std::int64_t offset, std::int64_t stride, std::int64_t count) {
  if (stride != 1) return;
  const auto bytes = static_cast<std::int64_t>(bytes_per_element(tensor.type()));
  for (std::int64_t at = offset * bytes; at < (offset + count) * bytes; at += cache_line)
    __builtin_prefetch(tensor.data() + at);
}

Tensor row_major(const Tensor& tensor) { return tensor.is_row_major() ? tensor : tensor.clone(); }

}  // namespace ulpwise
