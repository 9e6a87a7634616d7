// Parts of a tensor, and how NumPy would write them.
#pragma once

#include <ulpwise/tensor.hpp>

#include <map>
#include <string>

namespace ulpwise::probing {

using Elements = std::vector<std::int64_t>;  // By their row-major indices.

constexpr std::string_view index_letters = "ijmnprst";  // For the axes, in messages.

// All that lies between two indices of one axis.
struct Slab {
  std::string tensor;
  int axis = -1;  // None, for the whole tensor.
  std::int64_t from = 0, to = 0;
  std::map<int, std::pair<std::int64_t, std::int64_t>> within = {};  // The bounds on other axes.

  Slab between(std::int64_t first, std::int64_t end) const {
    return {tensor, axis, first, end, within};
  }
  // The same elements, to be cut along another axis.
  Slab along(int other, std::int64_t extent) const;
  // NOLINTNEXTLINE(modernize-use-nullptr): it takes the ordering's 0 for a pointer.
  auto operator<=>(const Slab&) const = default;
};

// Some indices of each axis, and all their combinations.
class Subarray {
 public:
  // The least that holds them.
  Subarray(const Shape& shape, const Elements& elements);
  Subarray(const Shape& shape, const Slab& slab);

  const Elements& along(int axis) const { return indices_[axis]; }
  Subarray with(int axis, Elements indices) const;
  Elements elements() const;
  // Whether each axis's indices are evenly spaced, or are two runs.
  bool is_regular() const;
  // Whether they are one run.
  bool is_solid() const;
  // With `subscript` for one axis, if that is given.
  std::string text(const std::string& name, int axis = -1, const std::string& subscript = "") const;

 private:
  Shape shape_;
  std::vector<Elements> indices_;  // Ascending.
};

Elements indices_between(std::int64_t from, std::int64_t to);
// Such as "y[:, 64:]", "y from [3, 5] to [4, 9]" or "all of y but y[0]". They must ascend.
std::string elements_text(const std::string& name, const Shape& shape, const Elements& elements);
// Such as "a, b and c".
std::string listed(std::vector<std::string> names, std::string_view word = "and");

}  // namespace ulpwise::probing
