// Arithmetic on a Precise whose tail may be too small even for MPFR.
#pragma once

#include <optional>

#include "oracle/formula/functions.hpp"
#include "oracle/numbers/interval.hpp"

namespace ulpwise::engine {

// size * exp(depth). A key that a bias of -1e30 hides still breaks a tie, by its sign.
struct Tail {
  Interval size;
  std::optional<Interval> depth;

  Interval value() const { return depth ? size * exp(*depth) : size; }
};

// As Precise. Exponentials go to the tail, and so does all that they multiply.
struct Split {
  Interval head;
  std::optional<Tail> tail;

  Interval value() const { return tail ? head + tail->value() : head; }
  bool is_zero() const { return !tail && head.is(0); }
};

Split operator+(const Split& x, const Split& y);
Split operator*(const Split& x, const Split& y);
// NaN if either is.
Split larger(const Split& x, const Split& y);
// Any function but `where`. Where these bits do not settle it, the result is the whole line.
Split apply(Function function, Type type, const Split& x, const Split& y);

}  // namespace ulpwise::engine
