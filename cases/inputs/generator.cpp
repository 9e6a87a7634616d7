#include "cases/inputs/generator.hpp"

#include <cstring>

#include "cases/chunks.hpp"
#include "device/vectorised.hpp"
#include "oracle/numbers/format.hpp"

namespace ulpwise {
namespace {

ULPWISE_VECTORISED void make_codes(const Generator& generator, std::int64_t first,
                                   std::int64_t count, std::uint32_t* codes) {
  const Generator own = generator;  // Which no store can change.
  own.for_each(first, first + count,
               [=](std::int64_t index, std::uint32_t code) { codes[index - first] = code; });
}

template <typename Code>
void narrow_to(const std::uint32_t* codes, std::int64_t count, std::byte* to) {
  for (std::int64_t i = 0; i < count; ++i) {
    const auto code = static_cast<Code>(codes[i]);
    std::memcpy(to + i * sizeof code, &code, sizeof code);
  }
}

}  // namespace

std::optional<Generator> Generator::of(Pattern pattern, double magnitude, const InputSite& origin,
                                       std::span<const Axis> axes) {
  const Format& format = format_of(origin.type);
  const auto* found = std::ranges::find(SharedPatterns::all, pattern);
  // The shared patterns stay under 2^10, so their products with such a magnitude are finite.
  if (found == SharedPatterns::all.end() || !(std::abs(magnitude) < 0x1p1000) ||
      format.is_integer() || !format.has_sign() || format.bits() > 32)
    return std::nullopt;
  Generator made;
  made.pattern_ = static_cast<int>(found - SharedPatterns::all.begin());
  made.magnitude_ = magnitude;
  made.origin_ = origin;
  for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis) {
    made.axes_.at(made.rank_++) = *axis;
    made.size_ *= axis->extent;
  }
  made.element_bytes_ = static_cast<int>(bytes_per_element(origin.type));
  made.fraction_bits_ = format.fraction_bits;
  made.sign_place_ = format.bits() - 1;
  made.padding_bits_ = format.padding_bits;
  made.has_minus_0_ = format.specials != Specials::nan_for_minus_0;
  made.min_normal_ = format.min_normal;
  made.max_finite_ = format.max_finite;
  return made;
}

Generator Generator::reordered(std::span<const int> order) const {
  Generator made = *this;
  for (int i = 0; i < rank_; ++i) made.axes_[i] = axes_[rank_ - 1 - order[i]];
  return made;
}

void Generator::fill(std::byte* to) const {
  in_chunks(size_, [&](std::int64_t first, std::int64_t end) {
    fill(to + first * element_bytes_, first, end);
  });
}

void Generator::fill(std::byte* to, std::int64_t first, std::int64_t end) const {
  std::array<std::uint32_t, 1024> codes{};
  for (; first < end; first += std::ssize(codes)) {
    const std::int64_t count = std::min(end - first, std::ssize(codes));
    make_codes(*this, first, count, codes.data());
    const auto narrow = element_bytes_ == 4   ? narrow_to<std::uint32_t>
                        : element_bytes_ == 2 ? narrow_to<std::uint16_t>
                                              : narrow_to<std::uint8_t>;
    narrow(codes.data(), count, to);
    to += count * element_bytes_;
  }
}

}  // namespace ulpwise
