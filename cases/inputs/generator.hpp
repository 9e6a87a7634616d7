// A whole input as a plain value, from which the CPU and a device make the same bits.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <optional>
#include <span>

#include "cases/inputs/patterns.hpp"

namespace ulpwise {

// A device cannot follow a pointer to the CPU's code, so a pattern goes there as its place here.
template <Pattern... All>
struct PatternList {
  static constexpr std::array<Pattern, sizeof...(All)> all{All...};

  template <Pattern One>
  struct Inlined {
    ULPWISE_SHARED double operator()(const InputSite& site) const { return One(site); }
  };

  // Calls visit(pattern).
  template <typename Visit>
  ULPWISE_SHARED static void with(int place, Visit visit) {
    ((place-- == 0 ? visit(Inlined<All>{}) : void()), ...);
  }
};

using SharedPatterns = PatternList<random_normal, uniform, random_fraction, small_integer,
                                   sine_of_serial, cosine_of_serial, heavy_tailed, alternating,
                                   repeated_rows, random_power_of_two, identity>;

class Generator {
 public:
  // What one step along an axis adds to a site.
  struct Axis {
    std::int64_t extent = 1;
    std::int64_t batch = 0, head = 0, row = 0, column = 0, serial = 0;
  };

  // magnitude * pattern(site), in the origin's type and in row-major order of `axes`. Empty for a
  // pattern that is not shared, and for any type but a signed floating one of up to 32 bits.
  static std::optional<Generator> of(Pattern pattern, double magnitude, const InputSite& origin,
                                     std::span<const Axis> axes);
  // With the axes in another order, which is given from the innermost.
  Generator reordered(std::span<const int> order) const;

  ULPWISE_SHARED std::int64_t size() const { return size_; }
  ULPWISE_SHARED int element_bytes() const { return element_bytes_; }
  // On the CPU: all elements, or those from `first` to `end`. Either way they start at `to`.
  void fill(std::byte* to) const;
  void fill(std::byte* to, std::int64_t first, std::int64_t end) const;

  // Calls use(index, code) for the elements from `first` to `end`.
  template <typename Use>
  ULPWISE_SHARED void for_each(std::int64_t first, std::int64_t end, Use use) const {
    const Axis inner = axes_[0];
    while (first < end) {
      InputSite site = origin_;
      std::int64_t rest = first;
      for (int axis = 0; axis < rank_; rest /= axes_[axis++].extent)
        step(site, axes_[axis], rest % axes_[axis].extent);
      const std::int64_t count = std::min(end - first, inner.extent - first % inner.extent);
      SharedPatterns::with(pattern_, [&](auto pattern) {
        for (std::int64_t i = 0; i < count; ++i) {
          InputSite at = site;
          step(at, inner, i);
          use(first + i, code_of(pattern(at) * magnitude_));
        }
      });
      first += count;
    }
  }

 private:
  ULPWISE_SHARED static void step(InputSite& site, const Axis& axis, std::int64_t times) {
    site.batch += times * axis.batch;
    site.head += times * axis.head;
    site.row += times * axis.row;
    site.column += times * axis.column;
    site.serial += times * axis.serial;
  }

  // As encode() with saturation, for a finite value, and with no branch.
  ULPWISE_SHARED std::uint32_t code_of(double value) const {
    using std::bit_cast, std::uint64_t;
    const double size = std::abs(value) < max_finite_ ? std::abs(value) : max_finite_;
    // Adding 2^52 of the type's steps leaves fp64 no finer digit than the step. The sum's fraction
    // is then the count of steps, which includes a normal number's leading one.
    const uint64_t exponent = bit_cast<uint64_t>(size > min_normal_ ? size : min_normal_) >> 52;
    const uint64_t shift = (exponent + 52 - fraction_bits_) << 52;
    const uint64_t steps = bit_cast<uint64_t>(size + bit_cast<double>(shift)) - shift;
    const uint64_t binades = exponent - (bit_cast<uint64_t>(min_normal_) >> 52);
    const uint64_t magnitude = (binades << fraction_bits_) + steps;
    const uint64_t sign = (bit_cast<uint64_t>(value) >> 63) & (has_minus_0_ || magnitude != 0);
    return static_cast<std::uint32_t>((sign << sign_place_ | magnitude) << padding_bits_);
  }

  int pattern_ = 0;
  double magnitude_ = 1;
  InputSite origin_;
  std::int64_t size_ = 1;
  int rank_ = 0;
  std::array<Axis, 8> axes_{};  // From the innermost.

  int element_bytes_ = 0, fraction_bits_ = 0, sign_place_ = 0, padding_bits_ = 0;
  bool has_minus_0_ = true;
  double min_normal_ = 0, max_finite_ = 0;
};

// Writes the elements to `data` on a device; or, given `differs`, only sets that if some there are
// not the same. generator.hip defines it for each target.
using LaunchGenerator = void(const Generator& generator, std::byte* data, unsigned* differs,
                             void* stream);
LaunchGenerator launch_generator;

}  // namespace ulpwise
