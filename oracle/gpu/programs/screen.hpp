// Runs a Screen: the quick element test, summed up by line.
#pragma once

#include "oracle/gpu/programs/walk.hpp"

namespace ulpwise::gpu {

struct ScreenProgram {
  struct Sums {
    double checksum, sizes, floors, max_error, loosest, worst;
    std::int32_t column, open, strained;
  };
  struct Shared {
    Sums sums[walk_threads];
  };

  static ULPWISE_DEVICE Sums joined(const Sums& x, const Sums& y) {
    const auto larger = [](double a, double b) { return b > a ? b : a; };
    return {x.checksum + y.checksum,
            x.sizes + y.sizes,
            x.floors + y.floors,
            larger(x.max_error, y.max_error),
            larger(x.loosest, y.loosest),
            larger(x.worst, y.worst),
            y.worst > x.worst ? y.column : x.column,
            x.open + y.open,
            x.strained + y.strained};
  }

  // As on the CPU, an element that is the rounded value itself is not held to its floor.
  ULPWISE_DEVICE Sums of_element(double got, double value, double floor,
                                 std::int32_t column) const {
    ElementScreen::Result found = job.test(got, value, 0, 0);
    if (!found.passes) found = job.test(got, value, 0, floor);
    // What becomes of a value past the type's range is for the CPU to say.
    const bool is_in_range = std::abs(value) < job.test.highest;
    const bool is_strained = is_in_range && found.inner_error > floor;
    return {.checksum = value * checksum_weight(column),
            .sizes = found.size,
            .floors = is_in_range ? floor : 0,
            .max_error = std::abs(got - value),
            .loosest = found.loose_floor,
            .worst = is_strained ? found.inner_error / floor : 0,
            .column = column,
            .open = found.passes ? 0 : 1,
            .strained = is_strained ? 1 : 0};
  }

  ULPWISE_DEVICE void operator()(Shared& shared) const {
    constexpr int width = 4;
    const Share share(job.walk);
    const int lanes = job.walk.lanes;
    const std::int64_t got_start = share.start_in(job.got);
    const double* values =
        reinterpret_cast<const double*>(job.value.data) + share.start_in(job.value);
    const double* floors =
        reinterpret_cast<const double*>(job.floor.data) + share.start_in(job.floor);
    Sums sums{};
    for (std::int64_t first = share.first + share.lane; first < share.end; first += width * lanes) {
      const auto place = [&](int i) {
        return first + i * lanes < share.end ? first + i * lanes : first;
      };
      double got[width], value[width], floor[width];
      ULPWISE_UNROLL
      for (int i = 0; i < width; ++i) {
        value[i] = values[place(i) * job.value.step];
        floor[i] = floors[place(i) * job.floor.step];
      }
      with_reader(job.got, job.tables, [&](auto read) {
        ULPWISE_UNROLL
        for (int i = 0; i < width; ++i) got[i] = read(got_start + place(i) * job.got.step);
      });
      ULPWISE_UNROLL
      for (int i = 0; i < width; ++i) {
        if (first + i * lanes >= share.end) break;
        sums = joined(sums, of_element(got[i], value[i], floor[i],
                                       static_cast<std::int32_t>(place(i) - share.first)));
      }
    }
    sums = joined_across(lanes, sums, shared.sums,
                         [](const Sums& x, const Sums& y) { return joined(x, y); });
    if (!share.has_row || share.lane != 0) return;
    // The CPU weighs a floor that would let a plainly wrong value pass, and what a float cannot
    // hold.
    const double mean =
        job.test.size_of.least > 0 ? 0 : sums.sizes / static_cast<double>(share.end - share.first);
    const bool is_left = sums.loosest > plainly_wrong * mean || sums.sizes > 1e38 ||
                         (sums.sizes > 0 && sums.sizes < 1e-30);
    reinterpret_cast<LineSummary*>(
        job.summaries.data)[share.start_in(job.summaries) + share.part * job.summaries.step] = {
        sums.checksum,
        static_cast<float>(sums.sizes),
        static_cast<float>(sums.floors),
        static_cast<float>(sums.max_error),
        static_cast<float>(sums.worst),
        sums.column,
        static_cast<std::uint32_t>(sums.strained),
        sums.open > 0 || is_left,
        false};
  }

  Screen job;
};

}  // namespace ulpwise::gpu
