// A tile of a d that is quantised by block, and of its scales. The tile's columns are whole blocks.
#pragma once

#include "oracle/gemm/tile.hpp"

namespace ulpwise {

// Its functions cache, so it serves one thread.
class QuantisedTile {
 public:
  QuantisedTile(std::shared_ptr<GemmTile> tile, const OutputBlocks& blocks,
                const Arithmetic& arithmetic);

  // i, j and `block` count within the tile.
  Bounded value(std::int64_t i, std::int64_t j);
  Budget budget(std::int64_t i, std::int64_t j, bool close);
  const Estimates& estimates() const { return of_elements_; }

  Bounded scale(std::int64_t i, std::int64_t block);
  Budget scale_budget(std::int64_t i, std::int64_t block, bool close);
  const Estimates& scale_estimates() const { return of_scales_; }

 private:
  struct Block {
    std::int64_t top = -1;           // The column of the largest magnitude; -1 if all are NaN.
    Bounded ideal;                   // The scale before it is stored.
    std::optional<double> reach[2];  // How far a kernel's may be from that; then closely.
  };

  Range columns_of(std::int64_t block) const;
  Block surveyed(std::int64_t i, std::int64_t block, bool exactly) const;
  Block& block_at(std::int64_t i, std::int64_t block);
  double reach_of(std::int64_t i, std::int64_t block, bool close);
  Bounded written(Bounded ideal) const;
  // The most that a quotient moves, relatively, when its ideal scale moves by `reach`.
  double shift_by(double ideal, double reach) const;

  std::shared_ptr<GemmTile> tile_;
  const Estimates& unscaled_;
  const OutputBlocks& blocks_;
  const Arithmetic& arithmetic_;
  Estimates of_elements_, of_scales_;
  std::map<std::pair<std::int64_t, std::int64_t>, Block> known_;
};

}  // namespace ulpwise
