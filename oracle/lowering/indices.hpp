// Whole-number arithmetic on positions, simplified so that views which undo each other cancel.
#pragma once

#include <ulpwise/tensor.hpp>

#include <optional>

#include "oracle/lowering/steps.hpp"

namespace ulpwise::lowering {

struct Computed;

// A position along an axis, or an index that is computed from some.
struct Atom {
  Axis axis;
  std::shared_ptr<const Computed> computed = {};

  bool operator==(const Atom& other) const;
};

// A constant, plus a multiple of each of some atoms.
struct Index {
  using Term = std::pair<Atom, std::int64_t>;

  Index(std::int64_t constant = 0, std::vector<Term> terms = {});
  bool operator==(const Index& other) const;

  // The one that it is, if it is no more.
  std::optional<Axis> axis() const;
  bool is_strided() const;  // Its atoms are all axes.
  bool divides() const;
  void add_axes_to(Axes& axes) const;
  Step value() const;
  // 1 from 0 to `extent` - 1, and otherwise 0.
  Step is_within(std::int64_t extent) const;
  Index clamped(std::int64_t extent) const;

  std::int64_t constant;
  std::vector<Term> terms;
  std::int64_t lowest, highest;
};

struct Computed {
  enum class Kind { quotient, remainder, clamp, lookup };

  Kind kind;
  Index of;
  std::int64_t by;  // The divisor, or else the extent that it lies within.
  // Of a lookup: the step that gives it, and the place at which that was computed.
  std::optional<Step> value = {};
  std::vector<Index> place = {};
};

// One for each dimension of a tensor.
using Place = std::vector<Index>;

Index operator+(const Index& x, const Index& y);
Index operator*(const Index& x, std::int64_t factor);
inline Index operator-(const Index& x, const Index& y) { return x + y * -1; }
// The quotient, rounded down, and the remainder.
std::pair<Index, Index> divided(const Index& x, std::int64_t by);

Index along(Axis axis);
Index lookup(const Step& value, std::int64_t extent, const Place& place);

template <typename List>
List operator|(List first, const List& second) requires std::is_same_v<List, Place> ||
    std::is_same_v<List, Shape> {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

// As list[first:end] in Python.
template <typename List>
List slice(const List& list, std::ptrdiff_t first, std::optional<std::ptrdiff_t> end = {}) {
  const auto at = [&](std::ptrdiff_t i) { return i < 0 ? list.end() + i : list.begin() + i; };
  return {at(first), end ? at(*end) : list.end()};
}

template <typename List>
List with(List list, std::size_t dim, typename List::value_type entry) {
  list[dim] = std::move(entry);
  return list;
}

Axes axes_in(const Place& place);
// With an axis of its own along each dimension.
Place whole_place(const Shape& shape);
// One new axis, and its place among all those extents.
std::pair<Place, Axis> run_over(const Shape& extents, const Place& beside);

std::int64_t size_of(const Shape& shape);
Shape strides_of(const Shape& shape);  // Row-major.
Index offset_of(const Place& place, const Shape& strides);
// In a tensor that has no gaps, and is row-major unless it has these strides.
Place place_of(Index offset, const Shape& shape, const Shape& strides = {});
// OFFSET AXIS STRIDE..., of an offset that is strided.
Words with_window(Words words, const Index& offset);

}  // namespace ulpwise::lowering
