// Runs a Fused. All threads take the same instruction, so its decoding is shared by a wave's
// elements.
#pragma once

#include "oracle/formula/all_rules.hpp"
#include "oracle/formula/floor_rules.hpp"
#include "oracle/gpu/programs/walk.hpp"

namespace ulpwise::gpu {

struct FusedProgram {
  static constexpr int width = 4;  // Elements that a thread takes at once.
  using Instruction = Fused::Instruction;
  struct Shared {
    double folded[walk_threads];
  };
  struct alignas(16) Numbers {
    double at[width];
  };

  template <typename Function>
  static ULPWISE_DEVICE void each(Function function) {
    ULPWISE_UNROLL
    for (int i = 0; i < width; ++i) function(i);
  }

  static ULPWISE_DEVICE double fold(Op op, double x, double y) {
    if (op == Op::total) return x + y;
    if (op == Op::least) return y < x ? y : x;
    return (y > x || (op == Op::largest_or_nan && y != y)) ? y : x;
  }

  ULPWISE_DEVICE void by_rule(Instruction now, const Numbers& a, const Numbers& b, const Numbers& c,
                              Numbers& y) const {
    namespace rules = engine::rules;
    const Format& format = job.tables->formats[now.type];
    rules::with_rule(
        static_cast<engine::Function>(now.function), static_cast<Type>(now.type), format,
        [&]<typename Rule>(const Rule& rule) {
          // Bit casts are left to the CPU.
          if constexpr (!std::is_same_v<Rule, rules::Code> &&
                        !std::is_same_v<Rule, rules::Decoded>) {
            if (now.op == Op::value)
              return each([&](int i) { y.at[i] = rule.value({a.at[i], b.at[i], c.at[i], 0}); });
          }
          if (now.op == Op::slope) {
            return each([&](int i) {
              const rules::Each slopes = rule.slopes({a.at[i], b.at[i], 0, c.at[i]});
              y.at[i] = now.which == 0 ? slopes.a : now.which == 1 ? slopes.b : slopes.c;
            });
          }
          const rules::Unit unit{format.unit_roundoff, job.hardware_tanh};
          each([&](int i) {
            y.at[i] =
                rules::least_error(rule, {a.at[i], b.at[i], 0, c.at[i]}, unit, now.which != 0);
          });
        });
  }

  // For the `count` elements from `first` on. Past those it repeats the first, and writes nothing.
  ULPWISE_DEVICE void run(std::int64_t first, int count, const std::int64_t* starts,
                          double* folded) const {
    Numbers slots[Fused::most_slots], y{};
    ULPWISE_ROLLED
    for (int next = 0; next < job.instruction_count; ++next) {
      const Instruction now = job.instructions[next];
      const auto fetch = [&](int from, Numbers& numbers) {
        if (from >= 0) {
          numbers = slots[from];
        } else if (from <= Fused::constant) {
          each([&, number = job.constants[Fused::constant - from]](int i) {
            numbers.at[i] = number;
          });
        }
      };
      Numbers a = y, b = y, c = y;
      fetch(now.operands[0], a);
      if (now.operands[1] != Fused::none) {
        fetch(now.operands[1], b);
        fetch(now.operands[2], c);
      }
      switch (now.op) {
        case Op::read: {
          const Lie& array = job.arrays[now.which];
          const std::int64_t start = starts[now.which] + first * array.step,
                             step = job.walk.lanes * array.step;
          const bool gathers = now.operands[0] != Fused::none;
          std::int64_t offsets[width];
          each([&](int i) { offsets[i] = i < count ? start + i * step : start; });
          if (gathers)
            each([&](int i) {
              offsets[i] += a.at[i] == a.at[i] ? static_cast<std::int64_t>(a.at[i]) : 0;
            });
          with_reader(array, job.tables,
                      [&](auto read) { each([&](int i) { y.at[i] = read(offsets[i]); }); });
          if (gathers) each([&](int i) { y.at[i] = a.at[i] == a.at[i] ? y.at[i] : a.at[i]; });
          break;
        }
        case Op::value:
        case Op::slope:
        case Op::least_error: by_rule(now, a, b, c, y); break;
        case Op::influence:
          each([&](int i) { y.at[i] = engine::influence(a.at[i], b.at[i]); });
          break;
        case Op::magnitude: each([&](int i) { y.at[i] = std::abs(a.at[i]); }); break;
        case Op::lesser:
          each([&](int i) { y.at[i] = engine::floor_rules::lesser(a.at[i], b.at[i]); });
          break;
        case Op::if_finite:
          each([&](int i) { y.at[i] = engine::floor_rules::if_finite(a.at[i]); });
          break;
        case Op::lowest_bit: each([&](int i) { y.at[i] = lowest_bit(a.at[i]); }); break;
        case Op::store: {
          const Lie& array = job.arrays[now.which];
          double* to =
              reinterpret_cast<double*>(array.data) + starts[now.which] + first * array.step;
          each([&](int i) {
            if (i < count) to[i * job.walk.lanes * array.step] = a.at[i];
          });
          break;
        }
        default: {
          double so_far = folded[now.which];
          each([&](int i) { so_far = i < count ? fold(now.op, so_far, a.at[i]) : so_far; });
          folded[now.which] = so_far;
        }
      }
      if (now.slot != Fused::none) slots[now.slot] = y;
    }
  }

  ULPWISE_DEVICE void operator()(Shared& shared) const {
    const Share share(job.walk);
    const int lanes = job.walk.lanes;
    const auto op_of = [&](int array) {
      return job.instructions[job.instruction_count - job.array_count + array].op;
    };
    std::int64_t starts[Fused::most_arrays];
    double folded[Fused::most_arrays];
    for (int array = 0; array < job.array_count; ++array)
      starts[array] = share.start_in(job.arrays[array]);
    for (int array = job.first_folded; array < job.array_count; ++array)
      folded[array] = op_of(array) == Op::total   ? 0
                      : op_of(array) == Op::least ? infinity
                                                  : -infinity;
    for (std::int64_t first = share.first + share.lane; first < share.end; first += width * lanes) {
      int count = 0;
      each([&](int i) { count += first + i * lanes < share.end ? 1 : 0; });
      run(first, count, starts, folded);
    }
    for (int array = job.first_folded; array < job.array_count; ++array) {
      const double all =
          joined_across(lanes, folded[array], shared.folded,
                        [op = op_of(array)](double x, double y) { return fold(op, x, y); });
      const Lie& to = job.arrays[array];
      if (share.has_row && share.lane == 0)
        reinterpret_cast<double*>(to.data)[starts[array] + share.part * to.step] = all;
    }
  }

  Fused job;
};

}  // namespace ulpwise::gpu
