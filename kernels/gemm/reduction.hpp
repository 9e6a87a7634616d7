// How the workgroups that share a tile join their sums.
#pragma once

#include "device/matrix_tile.hpp"
#include "kernels/gemm/epilogue.hpp"
#include "kernels/gemm/place.hpp"

namespace ulpwise::device {

// One thread's part in a tile of D.
template <typename Hooks>
class TileSums {
 public:
  ULPWISE_DEVICE TileSums(const GemmArguments& a, const Hooks& hooks, Index tile)
      : place(place_of_tile(a, hooks, tile)),
        a_(a),
        hooks_(hooks),
        cut_tile_(tile - a.plan.whole_tiles) {
    if (cut_tile_ < 0) return;
    first_range_ = a.plan.range_of(cut_tile_ * a.plan.iterations);
    parts_ = a.plan.range_of((cut_tile_ + 1) * a.plan.iterations - 1) - first_range_ + 1;
  }

  // Takes `sums` to be what `range` has of the tile. Returns whether they are now the whole.
  // `last` is a word of shared memory.
  ULPWISE_DEVICE bool contribute(Index range, bool& last) {
    if (parts_ == 1) return true;
    const Index part = range - first_range_;
    switch (a_.plan.reduction) {
      case Reduction::linear: return join_in_order(part);
      case Reduction::tree: return join_in_pairs(part);
      case Reduction::atomic: return join_atomically(last);
      case Reduction::parallel: store_part(part);
    }
    return false;
  }

  // The second kernel of the parallel reduction.
  ULPWISE_DEVICE void join_stored_parts() {
    if (parts_ == 1) return;
    for (Index part = 0; part < parts_; ++part) add_part(part);
    finish();
  }

  // Not unrolled, since the epilogue is long.
  ULPWISE_DEVICE void finish() const {
    const Epilogue<Hooks> epilogue(a_, hooks_);
    ULPWISE_ROLLED
    for (int slot = 0; slot < slots_per_lane(wave_size()); ++slot) {
      const Position at = d_position(lane_layout(), lane_index(), slot);
      const Index row = place.first_row + wave_row + at.row;
      const Index column = place.first_column + wave_column + at.column;
      if (row < place.end_row && column < a_.n)
        epilogue.finish(sums.slot[slot], place.batch, row, column, parts_);
    }
  }

  ULPWISE_DEVICE float added(float sum, float more) const {
    return a_.integer_sums ? same_bits<float>(same_bits<unsigned>(sum) + same_bits<unsigned>(more))
                           : sum + more;
  }

  Tile sums = {};
  const TilePlace place;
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

  // A range has one slot for the tile that it joins late, and one for the tile that it begins.
  ULPWISE_DEVICE volatile float* slot_of(Index part) const {
    return a_.partials + (2 * (first_range_ + part) + (part == 0 ? 1 : 0)) * tile_elements;
  }

  ULPWISE_DEVICE float as_partial(float sum) const {
    return a_.integer_sums ? sum : hooks_.value(Hook::partial, sum);
  }

  ULPWISE_DEVICE void store_part(Index part) {
    for_each_sum([&](float sum, int at) { slot_of(part)[at] = as_partial(sum); });
  }

  ULPWISE_DEVICE void add_part(Index part) {
    for_each_sum([&](float& sum, int at) {
      sum = added(sum, slot_of(part)[hooks_.index(Hook::partial_slot, at)]);
    });
  }

  ULPWISE_DEVICE bool publish(Index part) {
    store_part(part);
    fence();
    barrier();
    if (thread_index() == 0 && hooks_.does(Hook::set_flag))
      set_flag(a_.flags + first_range_ + part, 1);
    return false;
  }

  ULPWISE_DEVICE void await(Index part) {
    if (thread_index() == 0) {
      wait_for_flag(a_.flags + first_range_ + part, a_.stalled);
      if (hooks_.does(Hook::clear_flag)) set_flag(a_.flags + first_range_ + part, 0);
      fence();
    }
    barrier();
  }

  ULPWISE_DEVICE bool join_in_order(Index part) {
    if (part > 0) return publish(part);
    for (Index other = 1; other < parts_; ++other) {
      await(other);
      if (other < hooks_.index(Hook::contributors, parts_)) add_part(other);
    }
    return true;
  }

  ULPWISE_DEVICE bool join_in_pairs(Index part) {
    for (Index distance = 1; distance < parts_; distance *= 2) {
      if ((part & distance) != 0) return publish(part);
      if (part + distance >= parts_) continue;
      await(part + distance);
      add_part(part + distance);
    }
    return true;
  }

  // Whoever arrives last takes the total.
  ULPWISE_DEVICE bool join_atomically(bool& last) {
    float* total = a_.partials + cut_tile_ * tile_elements;
    for_each_sum([&](float sum, int at) {
      if (a_.integer_sums) {
        atomic_add(reinterpret_cast<unsigned*>(total + at), same_bits<unsigned>(sum));
      } else {
        atomic_add(total + at, as_partial(sum));
      }
    });
    fence();
    barrier();
    if (thread_index() == 0) {
      last = atomic_add(a_.flags + cut_tile_, 1U) + 1 == parts_;
      if (last) set_flag(a_.flags + cut_tile_, 0);
      fence();
    }
    barrier();
    const bool takes_total = last;
    if (takes_total) {
      volatile float* settled = total;
      for_each_sum([&](float& sum, int at) {
        sum = settled[at];
        if (hooks_.does(Hook::clear_sums)) settled[at] = 0;
      });
    }
    barrier();
    return takes_total;
  }

  const GemmArguments& a_;
  const Hooks& hooks_;
  Index cut_tile_;
  Index first_range_ = 0, parts_ = 1;
};

}  // namespace ulpwise::device
