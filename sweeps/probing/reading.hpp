// What one response shows: where an output moves and should not, or the reverse, or by a factor.
#pragma once

#include "sweeps/probing/prober.hpp"

namespace ulpwise::probing {

enum class Fault { leaked, unread, misweighted };

// A chance pattern of so many elements, as a ReLU's zeros make, is seldom a regular one.
constexpr std::size_t least_telling = 8;
// In units of the noise: an error that no rounding comes near.
constexpr double gross_error = 16;

// Past what the roundings of two launches explain.
inline bool is_plain(double amount, const Movement& movement) {
  return std::abs(amount) > 2 * movement.noise;
}
inline bool is_wrong(const Movement& movement) {
  return is_plain(movement.got - movement.exact, movement);
}
// But for fp64's own rounding.
inline bool formula_is_still(const Movement& movement) {
  return std::abs(movement.exact) <= 0x1p-24 * movement.noise;
}

struct Reading {
  Subarray region;    // No element in it speaks against the fault,
  Elements showing;   // and these show it plainly.
  double factor = 0;  // Of the kernel's movement to the formula's.

  bool is_telling() const { return showing.size() >= least_telling && region.is_regular(); }
};

// Empty unless the elements that show the fault are largely among those that are `off`, and make a
// region.
std::optional<Reading> reading_of(Fault fault, const Response& response, const Shape& shape,
                                  const Elements& off);

// The mean share of a movement that is wrong.
double wrong_share_of(const Response& response, const Elements& among);
// The sum of the squares of the wrong movements, in units of the noise.
double wrongness_of(const Response& response, const Elements& among);

}  // namespace ulpwise::probing
