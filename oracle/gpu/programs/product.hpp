// Runs a Product. A workgroup takes 128 x 128 sums, and each 32 of its threads 64 x 32 of those.
#pragma once

#include "device/fp64_tile.hpp"
#include "oracle/gpu/programs/walk.hpp"

namespace ulpwise::gpu {

struct ProductProgram {
  static constexpr int side = Product::side, depth = device::fp64_tile_depth;
  static constexpr int down = 4, across = 4;  // The tiles of 32 threads.
  static constexpr int loads = side * depth / Product::threads;
  // With 4 more, the 4 terms by 4 rows that half a wave reads lie in different banks.
  static constexpr int stride = side + 4;
  // So many rows of tiles run side by side, and share their operands in the cache.
  static constexpr std::int64_t band = 12;

  struct Shared {
    double terms[2][2][depth * stride];  // By turn and by factor.
    std::int64_t in_factor[2][side], in_sums[2][side];
  };

  static ULPWISE_DEVICE std::int64_t offset_of(const Product::Axes& axes, int array,
                                               std::int64_t place) {
    std::int64_t offset = 0;
    for (int axis = 0; axis < axes.rank; ++axis)
      offset += take_digit(place, axes.extents[axis]) * axes.strides[array][axis];
    return offset;
  }

  // One thread's share of a factor, on its way to shared memory.
  class Stream {
   public:
    ULPWISE_DEVICE Stream(const Product::Factor& factor, std::int64_t start,
                          const std::int64_t* rows) {
      const int thread = device::thread_index();
      const bool runs_along_terms = factor.step == 1;
      const int row = runs_along_terms ? thread / depth : thread % 32;
      term_ = runs_along_terms ? thread % depth : thread / 32;
      place_ = term_ * stride + row;
      ULPWISE_UNROLL
      for (int i = 0; i < loads; ++i)
        next_[i] = factor.data + start + rows[row + 32 * i] + term_ * factor.step;
    }

    ULPWISE_DEVICE void load(const Product::Factor& factor, std::int64_t terms_left) {
      ULPWISE_UNROLL
      for (int i = 0; i < loads; ++i) {
        held_[i] = 0;
        if (term_ < terms_left) held_[i] = device::load_ahead(next_[i]);
        next_[i] += depth * factor.step;
      }
    }

    // Arithmetic in fp64 would wait behind the products, so a sign is taken off as a bit.
    ULPWISE_DEVICE void store(const Product::Factor& factor, double* terms) {
      if (factor.power == 2) {
        ULPWISE_UNROLL
        for (double& x : held_) x *= x;
      }
      const std::uint64_t kept = ~std::uint64_t{0} >> (factor.power == 1 ? 1 : 0);
      ULPWISE_UNROLL
      for (int i = 0; i < loads; ++i)
        terms[place_ + 32 * i] =
            std::bit_cast<double>(std::bit_cast<std::uint64_t>(held_[i]) & kept);
    }

   private:
    const double* next_[loads];
    double held_[loads];
    int term_, place_;
  };

  // Two sizes, each cut to the top 16 bits of its double. Those order as integers do.
  struct Peaks {
    std::uint32_t bits;

    ULPWISE_DEVICE void reach(double x, double y) {
      const auto top = [](double size) {
        return static_cast<std::uint32_t>(std::bit_cast<std::uint64_t>(size) >> 48) & 0x7fff;
      };
      const auto larger = [](std::uint32_t a, std::uint32_t b) { return a > b ? a : b; };
      bits = larger(bits & 0xffff, top(x)) | larger(bits >> 16, top(y)) << 16;
    }
    ULPWISE_DEVICE double at(int which) const {
      return std::bit_cast<double>(std::uint64_t{bits >> 16 * which & 0xffff} << 48);
    }
  };

  template <typename Visit>
  static ULPWISE_DEVICE void each_tile(Visit visit) {
    ULPWISE_UNROLL
    for (int i = 0; i < down; ++i) {
      ULPWISE_UNROLL
      for (int j = 0; j < across; ++j) visit(i, j);
    }
  }

  ULPWISE_DEVICE void operator()(Shared& shared) const {
    const int thread = device::thread_index();
    std::int64_t batch = device::workgroup_index();
    std::int64_t tile = take_digit(batch, job.tiles_along(0) * job.tiles_along(1));
    std::int64_t in_band = take_digit(tile, band * job.tiles_along(1));
    const std::int64_t rows_left = job.tiles_along(0) - tile * band;
    const std::int64_t top =
        (tile * band + take_digit(in_band, rows_left < band ? rows_left : band)) * side;
    const std::int64_t left = in_band * side;
    {
      // A place past the end repeats the last, and its sums are not written.
      const int which = thread / side;
      const Product::Axes& axes = job.sides[which];
      const std::int64_t own = (which == 0 ? top : left) + thread % side,
                         place = own < axes.count ? own : axes.count - 1;
      shared.in_factor[which][thread % side] = offset_of(axes, which, place);
      shared.in_sums[which][thread % side] = own < axes.count ? offset_of(axes, 2, place) : -1;
    }
    device::barrier();

    Stream a(job.factors[0], offset_of(job.batches, 0, batch), shared.in_factor[0]);
    Stream b(job.factors[1], offset_of(job.batches, 1, batch), shared.in_factor[1]);
    const int row = thread / 32 % 2 * down * device::fp64_tile_rows,
              column = thread / 64 * across * device::fp64_tile_columns;
    const bool has_sums = top + row < job.sides[0].count && left + column < job.sides[1].count;
    device::Fp64Tile sums[down][across] = {};
    Peaks peaks[down][across][2] = {};
    // Stores the terms of one step, and asks for those of the next.
    const auto pass_on = [&](int step) {
      a.store(job.factors[0], shared.terms[step & 1][0]);
      b.store(job.factors[1], shared.terms[step & 1][1]);
      a.load(job.factors[0], job.terms - (step + 1) * depth);
      b.load(job.factors[1], job.terms - (step + 1) * depth);
    };
    a.load(job.factors[0], job.terms);
    b.load(job.factors[1], job.terms);
    pass_on(0);
    const auto steps = static_cast<int>((job.terms + depth - 1) / depth);
    const int between_peaks = steps > 128 ? 16 : 4;
    for (int step = 0; step < steps; ++step) {
      device::barrier();
      if (!has_sums) {
        pass_on(step + 1);
        continue;
      }
      const auto& terms = shared.terms[step & 1];
      each_tile([&](int i, int j) {
        // In the shadow of the products.
        if (i == down / 2 && j == 0) pass_on(step + 1);
        device::multiply_add(sums[i][j], terms[0] + row + i * device::fp64_tile_rows,
                             terms[1] + column + j * device::fp64_tile_columns, stride);
      });
      if (job.peaks == nullptr || ((steps - 1 - step) & (between_peaks - 1)) != 0) continue;
      each_tile([&](int i, int j) {
        peaks[i][j][0].reach(sums[i][j].slot[0], sums[i][j].slot[1]);
        peaks[i][j][1].reach(sums[i][j].slot[2], sums[i][j].slot[3]);
      });
    }

    const std::int64_t start = offset_of(job.batches, 2, batch);
    each_tile([&](int i, int j) {
      ULPWISE_UNROLL
      for (int slot = 0; slot < 4; ++slot) {
        const device::Position at = device::fp64_position(slot);
        const std::int64_t of_row = shared.in_sums[0][row + i * device::fp64_tile_rows + at.row];
        const std::int64_t of_column =
            shared.in_sums[1][column + j * device::fp64_tile_columns + at.column];
        if ((of_row | of_column) < 0) continue;
        job.sums[start + of_row + of_column] = sums[i][j].slot[slot];
        if (job.peaks != nullptr)
          job.peaks[start + of_row + of_column] = peaks[i][j][slot / 2].at(slot % 2);
      }
    });
  }

  Product job;
};

}  // namespace ulpwise::gpu
