#include "oracle/numbers/load.hpp"

#include <cstring>

#include "device/vectorised.hpp"
#include "oracle/numbers/codes.hpp"
#include "oracle/numbers/format.hpp"
#include "oracle/problem/remote.hpp"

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

// A type of one byte. Its sign and magnitude are taken as fp16's are. A table would not vectorise.
void decode_bytes(Type type, const std::byte* start, std::int64_t stride, std::span<double> out) {
  const Format& format = format_of(type);
  const int bits = format.bits(), sign = format.has_sign() ? 1 << (bits - 1) : 0;
  const int all = (1 << bits) - 1;
  if (format.is_integer())
    return decode_run<std::uint8_t>(start, stride, out,
                                    [=](int code) { return ((code & all) ^ sign) - sign; });
  const int shift = 23 - format.fraction_bits, rebias = (127 - format.bias) << 23;
  const int normal = 1 << format.fraction_bits;
  const auto least = static_cast<float>(format.min_positive);
  const auto most = static_cast<float>(format.max_finite);
  const int infinite = format.specials == Specials::ieee ? (sign - 1) & -normal : -1;
  const int nan = format.specials == Specials::nan_for_minus_0 ? sign : -1;
  decode_run<std::uint8_t>(start, stride, out, [=](int code) {
    using Limits = std::numeric_limits<float>;
    const int magnitude = code & (sign - 1);
    const float subnormal = static_cast<float>(magnitude) * least;
    float size =
        magnitude < normal ? subnormal : std::bit_cast<float>((magnitude << shift) + rebias);
    size = ((size > most) | ((code & all) == nan)) ? Limits::quiet_NaN() : size;
    size = magnitude == infinite ? Limits::infinity() : size;
    return (code & sign) != 0 ? -size : size;
  });
}

// The common types, without a branch.
ULPWISE_VECTORISED bool decode_common(Type type, const std::byte* start, std::int64_t stride,
                                      std::span<double> out) {
  if (type == Type::bf16) {
    decode_run<std::uint16_t>(start, stride, out,
                              [](std::uint32_t code) { return from_bf16(code); });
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
  } else if (type == Type::e8m0) {
    decode_run<std::uint8_t>(start, stride, out, [](std::uint64_t code) {
      return code == 0xff ? not_a_number : std::bit_cast<double>((code + 1023 - 127) << 52);
    });
  } else if (bytes_per_element(type) == 1) {
    decode_bytes(type, start, stride, out);
  } else {
    return false;
  }
  return true;
}

void decode_at(Type type, const std::byte* start, std::int64_t stride, std::span<double> out) {
  const auto bytes = static_cast<std::int64_t>(bytes_per_element(type));
#if defined(__x86_64__)
  if (type == Type::fp16 && stride == 1 && __builtin_cpu_supports("avx2")) {
    const std::size_t done = decode_by_f16c(start, out);
    start += done * bytes;
    out = out.subspan(done);
  }
#endif
  if (out.empty() || decode_common(type, start, stride, out)) return;
  for (double& value : out) {
    std::uint64_t code = 0;
    std::memcpy(&code, start, bytes);
    value = decode(type, code);
    start += stride * bytes;
  }
}

}  // namespace

void load(const Tensor& tensor, std::int64_t offset, std::int64_t stride, std::span<double> out) {
  const auto bytes = static_cast<std::int64_t>(bytes_per_element(tensor.type()));
  const gpu::Remote* remote = gpu::Remote::of(tensor);
  if (remote == nullptr)
    return decode_at(tensor.type(), tensor.data() + offset * bytes, stride, out);
  while (!out.empty()) {
    const gpu::Remote::Run run = remote->run_from(gpu::Remote::address_of(tensor) + offset * bytes,
                                                  stride * bytes, std::ssize(out));
    decode_at(tensor.type(), run.start, stride, out.first(run.count));
    out = out.subspan(run.count);
    offset += run.count * stride;
  }
}

double load(const Tensor& tensor, std::int64_t offset) {
  double value = 0;
  load(tensor, offset, 0, {&value, 1});
  return value;
}

void prefetch(const Tensor& tensor, std::int64_t offset, std::int64_t stride, std::int64_t count) {
  if (stride != 1 || tensor.is_on_gpu()) return;
  const auto bytes = static_cast<std::int64_t>(bytes_per_element(tensor.type()));
  for (std::int64_t at = offset * bytes; at < (offset + count) * bytes; at += cache_line)
    __builtin_prefetch(tensor.data() + at);
}

Tensor row_major(const Tensor& tensor) {
  if (tensor.is_row_major()) return tensor;
  return tensor.is_on_gpu() ? gpu::packed(tensor) : tensor.clone();
}

}  // namespace ulpwise
