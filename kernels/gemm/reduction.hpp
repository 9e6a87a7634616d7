// How the workgroups that share a tile join their sums.
#pragma once

#include "kernels/device/matrix_tile.hpp"
#include "kernels/gemm/epilogue.hpp"

namespace ulpwise::device {

// One thread's part in a tile of D.
template <typename Hooks>
class TileSums {
 public:
  ULPWISE_DEVICE TileSums(const GemmArguments& a, const Hooks& hooks, Index tile)
      : a_(a), hooks_(hooks), cut_tile_(tile - a.plan.whole_tiles) {
    const Index across = steps_in(a.n, gemm_tile), down = steps_in(a.m, gemm_tile);
    batch = tile / across / down;
    first_row = tile / across % down * gemm_tile;
    first_column = tile % across * gemm_tile;
    if (cut_tile_ < 0) return;
    first_range_ = a.plan.range_of(cut_tile_ * a.plan.iterations);
    parts_ = a.plan.range_of((cut_tile_ + 1) * a.plan.iterations - 1) - first_range_ + 1;
  }

  // Takes `sums` to be what `range` has of the tile. `last` is a word of shared memory.
  ULPWISE_DEVICE void contribute(Index range, bool& last) {
    if (parts_ == 1) return finish();
    const Index part = range - first_range_;
    switch (a_.plan.reduction) {
      case Reduction::linear: return join_in_order(part);
      case Reduction::tree: return join_in_pairs(part);
      case Reduction::atomic: return join_atomically(last);
      case Reduction::parallel: return store_part(part);
    }
  }

  // The second kernel of the parallel reduction.
  ULPWISE_DEVICE void join_stored_parts() {
    if (parts_ == 1) return;
    for (Index part = 0; part < parts_; ++part) add_part(part);
    finish();
  }

  Tile sums = {};
  Index batch, first_row, first_column;
  const int wave_row = wave_index() / 2 * tile_size;
  const int wave_column = wave_index() % 2 * tile_size;

 private:
  // Calls visit(sum, its place in the tile).
  template <typename Visit>
  ULPWISE_DEVICE void for_each_sum(Visit visit) {
    for_each_element(sums, [&](float& sum, Position at) {
      visit(sum, (wave_row + at.row) * gemm_tile + wave_column + at.column);
    });
  }

  ULPWISE_DEVICE void finish() {
    const Epilogue<Hooks> epilogue(a_, hooks_);
    for_each_sum([&](float sum, int place) {
      epilogue.finish(sum, batch, first_row + place / gemm_tile, first_column + place % gemm_tile, parts_);
    });
  }

  // A range has one slot for the tile that it joins late, and one for the tile that it begins.
  ULPWISE_DEVICE volatile float* slot_of(Index part) const {
    return a_.partials + (2 * (first_range_ + part) + (part == 0 ? 1 : 0)) * tile_elements;
  }

  ULPWISE_DEVICE void store_part(Index part) {
    for_each_sum([&](float sum, int place) { slot_of(part)[place] = hooks_.value(Site::partial, sum); });
  }

  ULPWISE_DEVICE void add_part(Index part) {
    for_each_sum([&](float& sum, int place) { sum += slot_of(part)[hooks_.index(Site::partial_slot, place)]; });
  }

  ULPWISE_DEVICE void publish(Index part) {
    store_part(part);
    fence();
    barrier();
    if (thread_index() == 0 && hooks_.does(Site::set_flag)) set_flag(a_.flags + first_range_ + part, 1);
  }

  ULPWISE_DEVICE void await(Index part) {
    if (thread_index() == 0) {
      wait_for_flag(a_.flags + first_range_ + part, a_.stalled);
      if (hooks_.does(Site::clear_flag)) set_flag(a_.flags + first_range_ + part, 0);
      fence();
    }
    barrier();
  }

  ULPWISE_DEVICE void join_in_order(Index part) {
    if (part > 0) return publish(part);
    for (Index other = 1; other < parts_; ++other) {
      await(other);
      if (other < hooks_.index(Site::contributors, parts_)) add_part(other);
    }
    finish();
  }

  ULPWISE_DEVICE void join_in_pairs(Index part) {
    for (Index distance = 1; distance < parts_; distance *= 2) {
      if ((part & distance) != 0) return publish(part);
      if (part + distance >= parts_) continue;
      await(part + distance);
      add_part(part + distance);
    }
    finish();
  }

  // Whoever arrives last takes the total.
  ULPWISE_DEVICE void join_atomically(bool& last) {
    float* total = a_.partials + cut_tile_ * tile_elements;
    for_each_sum([&](float sum, int place) { atomic_add(total + place, hooks_.value(Site::partial, sum)); });
    fence();
    barrier();
    if (thread_index() == 0) {
      last = atomic_add(a_.flags + cut_tile_, 1U) + 1 == parts_;
      if (last) set_flag(a_.flags + cut_tile_, 0);
      fence();
    }
    barrier();
    if (last) {
      volatile float* settled = total;
      for_each_sum([&](float& sum, int place) {
        sum = settled[place];
        if (hooks_.does(Site::clear_sums)) settled[place] = 0;
      });
      finish();
    }
    barrier();
  }

  const GemmArguments& a_;
  const Hooks& hooks_;
  Index cut_tile_;
  Index first_range_ = 0, parts_ = 1;
};

}  // namespace ulpwise::device
