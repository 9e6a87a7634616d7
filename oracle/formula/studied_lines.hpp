// Full budgets for an even sample of a large problem can cost as much as for all of it: the lines
// need what is kept for every item of a batch, or are few and each very dear. The sample then comes
// from the first lines and the last, along the axes that nothing sums. That follows from the
// formula alone, so it is the same whatever screens the other lines.
#pragma once

#include "oracle/formula/program.hpp"

namespace ulpwise::engine {

class StudiedLines {
 public:
  StudiedLines() = default;
  StudiedLines(const Program& program, const Plan& plan, AxisSet row_axes);

  bool are_all() const { return studied_ >= count_; }
  // As in Line, for each row of a tile.
  std::vector<double> prominences(const Box& tile, AxisSet row_axes) const;

 private:
  PerAxis strides_{};
  int column_ = -1;  // If it is such an axis, its places count by the tiles' width.
  std::int64_t width_ = 1, count_ = 1, studied_ = 1;
};

}  // namespace ulpwise::engine
