// Rounds a value that is known only through ever tighter enclosures.
#pragma once

#include <optional>

#include "oracle/numbers/bounded.hpp"

namespace ulpwise {

struct Precise;

// Any sum of products of three doubles is exact in this many bits. A value that even they cannot
// tell from a tie, or from zero, is taken to be one.
constexpr int max_precision_bits = 8192;

// Nothing if the enclosure straddles two results. An exact zero is +0.
std::optional<double> correctly_rounded(Bounded x, const Format& format, bool saturate);
std::optional<double> correctly_rounded(const Precise& x, const Format& format, bool saturate);

// high + low, to twice the precision of a double.
struct Settled {
  double high = 0;
  double low = 0;
};

// Nothing if the enclosure is wider than both `tolerance` and that precision.
std::optional<Settled> settled(const Precise& x, double tolerance);

}  // namespace ulpwise
