// Runs a Fused. All threads take the same instruction, so its decoding is shared by a wave's
// elements.
#pragma once

#include <numbers>

#include "oracle/formula/all_rules.hpp"
#include "oracle/formula/floor_rules.hpp"
#include "oracle/gpu/programs/walk.hpp"
#include "oracle/numbers/scrambled.hpp"

namespace ulpwise::gpu {

struct FusedProgram {
  static constexpr int width = 8;  // Elements that a thread takes at once.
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

  // Uniform, with a variance of 1.
  static ULPWISE_DEVICE double draw(double serial, double seed) {
    const std::uint64_t bits = scrambled(scrambled(std::bit_cast<std::uint64_t>(serial)) +
                                         std::bit_cast<std::uint64_t>(seed));
    return static_cast<std::int32_t>(bits) * (0x1p-31 * std::numbers::sqrt3);
  }

  // Each function takes its first operand in `y`, and leaves its result there.
  template <typename Fetch>
  ULPWISE_DEVICE void by_rule(const Instruction& now, Fetch operand, Numbers& y) const {
    namespace rules = engine::rules;
    const Format& format = job.tables->formats[now.type];
    const Numbers b = operand(1), c = operand(2);
    rules::with_rule(
        static_cast<engine::Function>(now.function), static_cast<Type>(now.type), format,
        [&]<typename Rule>(const Rule& rule) {
          // Bit casts are left to the CPU.
          if constexpr (!std::is_same_v<Rule, rules::Code> &&
                        !std::is_same_v<Rule, rules::Decoded>) {
            if (now.op == Op::value)
              return each([&](int i) { y.at[i] = rule.value({y.at[i], b.at[i], c.at[i], 0}); });
          }
          if (now.op == Op::slope) {
            return each([&](int i) {
              const rules::Each slopes = rule.slopes({y.at[i], b.at[i], 0, c.at[i]});
              y.at[i] = now.which == 0 ? slopes.a : now.which == 1 ? slopes.b : slopes.c;
            });
          }
          const rules::Unit unit{format.unit_roundoff, job.hardware_tanh};
          each([&](int i) {
            y.at[i] =
                rules::least_error(rule, {y.at[i], b.at[i], 0, c.at[i]}, unit, now.which != 0);
          });
        });
  }

  ULPWISE_DEVICE void read(const Lie& array, std::int64_t start, int count, bool gathers,
                           Numbers& y) const {
    const std::int64_t step = job.walk.lanes * array.step;
    with_reader(array, job.tables, [&](auto at) {
      if (count == width && !gathers) return each([&](int i) { y.at[i] = at(start + i * step); });
      each([&](int i) {
        const double more = gathers ? y.at[i] : 0;
        if (i < count && more == more)
          y.at[i] = at(start + i * step + static_cast<std::int64_t>(more));
      });
    });
  }

  // For the `count` elements from `first` on. The rest are not read or written.
  ULPWISE_DEVICE void run(std::int64_t first, int count, const std::int64_t* starts,
                          double* folded) const {
    namespace floor_rules = engine::floor_rules;
    Numbers slots[Fused::most_slots], y{};
    ULPWISE_ROLLED
    for (int next = 0; next < job.instruction_count; ++next) {
      const Instruction& now = job.instructions[next];
      const auto operand = [&](int which) {
        const int from = now.operands[which];
        if (from >= 0) return slots[from];
        Numbers repeated;
        each([&, number = job.constants[~from]](int i) { repeated.at[i] = number; });
        return repeated;
      };
      const auto with_second = [&](auto function) {
        each([&, b = operand(1)](int i) { y.at[i] = function(y.at[i], b.at[i]); });
      };
      const auto is = [&](engine::Function function) {
        return now.op == Op::value && now.function == static_cast<int>(function);
      };
      if (now.operands[0] != Fused::last) y = operand(0);
      // The commonest come first, and fetch no more than they need.
      if (now.op == Op::read || now.op == Op::gather) {
        const Lie& array = job.arrays[now.which];
        read(array, starts[now.which] + first * array.step, count, now.op == Op::gather, y);
      } else if (is(engine::Function::multiply)) {
        with_second([](double a, double b) {
          return engine::rules::Multiply::value({a, b, 0, 0});
        });
      } else if (is(engine::Function::add)) {
        with_second([](double a, double b) { return engine::rules::Add<1>::value({a, b, 0, 0}); });
      } else if (now.op <= Op::least_error) {
        by_rule(now, operand, y);
      } else if (now.op >= Op::total) {
        double so_far = folded[now.which];
        each([&](int i) { so_far = i < count ? fold(now.op, so_far, y.at[i]) : so_far; });
        folded[now.which] = so_far;
      } else if (now.op == Op::store) {
        const Lie& array = job.arrays[now.which];
        double* to = reinterpret_cast<double*>(array.data) + starts[now.which] + first * array.step;
        each([&, step = job.walk.lanes * array.step](int i) {
          if (i < count) to[i * step] = y.at[i];
        });
      } else if (now.op == Op::finite_size) {
        with_second([](double a, double b) { return floor_rules::finite_size(a, b); });
      } else if (now.op == Op::plus_square) {
        each([&, sum = operand(1), weight = job.constants[~now.operands[2]]](int i) {
          y.at[i] = floor_rules::plus_square(sum.at[i], y.at[i], weight);
        });
      } else if (now.op == Op::influence) {
        with_second([](double a, double b) { return engine::influence(a, b); });
      } else if (now.op == Op::draw) {
        with_second([seed = job.constants[~now.operands[2]]](double serial, double sigma) {
          return sigma * draw(serial, seed);
        });
      } else if (now.op == Op::lesser) {
        with_second([](double a, double b) { return floor_rules::lesser(a, b); });
      } else {
        each([&](int i) {
          y.at[i] = now.op == Op::magnitude ? std::abs(y.at[i]) : lowest_bit(y.at[i]);
        });
      }
      if (now.slot >= 0) slots[now.slot] = y;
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
