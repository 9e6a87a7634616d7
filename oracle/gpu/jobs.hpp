// The kinds of work that a GPU is given, as plain data. programs/ has their code.
#pragma once

#include "oracle/budget/element_screen.hpp"
#include "oracle/formula/functions.hpp"

namespace ulpwise::gpu {

constexpr int most_outer_axes = 8, walk_threads = 128;

// Rows that lie along some axes, each a run along one more. Some threads share each part of a run.
struct Walk {
  int rank = 0;
  std::int64_t extents[most_outer_axes] = {};  // The innermost first.
  std::int64_t rows = 1, length = 1, part_length = 1, parts = 1;
  int lanes = 1;

  // By default each thread gets 64 elements.
  void cut_into_parts(std::int64_t most = std::int64_t{64} * walk_threads) {
    // Fewer would not repay a thread for finding its row; but neighbours share a sector of memory.
    constexpr std::int64_t least_elements = 32, fewest_lanes = 8;
    part_length = std::min(most, length);
    parts = (length + part_length - 1) / part_length;
    const std::int64_t wanted =
        std::max(part_length / least_elements, std::min(part_length / 2, fewest_lanes));
    lanes = static_cast<int>(
        std::bit_floor<std::uint64_t>(std::clamp<std::int64_t>(wanted, 1, walk_threads)));
  }
  std::int64_t workgroups() const {
    return (rows * lanes + walk_threads - 1) / walk_threads * parts;
  }
};

// Where an array lies along a walk, in elements. With no data, each element is its own offset.
struct Lie {
  std::byte* data = nullptr;
  Type type = Type::fp64;
  std::int64_t start = 0;
  std::int64_t strides[most_outer_axes] = {};
  std::int64_t step =
      0;  // Along the run; or from part to part, for a result that a part is folded to.
};

// In a GPU's memory, by type.
struct Tables {
  static constexpr int types = static_cast<int>(Type::uint4) + 1;
  double of_bytes[types][256];
  Format formats[types];
};

enum class Op : std::uint8_t {
  read,
  gather,  // Its operand adds to the offset, and NaN there gives NaN.
  // These take a function's rule. The last two take its first two operands, and its result.
  value,
  slope,
  least_error,
  influence,
  magnitude,
  lesser,
  finite_size,
  plus_square,
  lowest_bit,
  draw,  // Its operands: a serial number, a sigma and a seed.
  store,
  // The rest fold their operand along the run.
  total,
  least,
  largest,
  largest_or_nan,
};

// Elementwise steps, which each thread runs on a few elements at a time, with nothing between them
// written to memory.
struct Fused {
  static constexpr int most_instructions = 100, most_arrays = 20, most_constants = 32,
                       most_slots = 20;
  // An operand is a slot, or the complement of a constant's index. The first may instead be this:
  // the last result.
  static constexpr int last = most_slots;

  struct Instruction {
    Op op;
    std::uint8_t function, type;
    // The array that is read or written; the operand of a slope; or whether a result is inexact.
    std::uint8_t which;
    std::int16_t operands[3];
    std::int16_t slot;  // For the result, or -1.
  };

  Walk walk;
  int instruction_count = 0, array_count = 0;
  int first_folded = 0;  // Of the arrays. The last instructions write those, one each.
  Instruction instructions[most_instructions] = {};
  Lie arrays[most_arrays];
  double constants[most_constants] = {};
  bool hardware_tanh = false;
  const Tables* tables = nullptr;
};

// Sums of products of two fp64 arrays, each taken as it is or as a power of its size.
struct Product {
  static constexpr int side = 128, threads = 256;

  // Axes that count as one, with their strides in the two operands and in the result.
  struct Axes {
    int rank = 0;
    std::int64_t count = 1;
    std::int64_t extents[most_outer_axes] = {}, strides[3][most_outer_axes] = {};
  };
  struct Factor {
    const double* data = nullptr;
    std::int64_t step = 0;  // From term to term.
    int power = 0;
  };

  Axes batches, sides[2];
  Factor factors[2];
  std::int64_t terms = 0;
  double* sums = nullptr;
  double* peaks = nullptr;  // If wanted: a size that each running sum reaches.

  constexpr std::int64_t tiles_along(int which) const {
    return (sides[which].count + side - 1) / side;
  }
};

// What the screen found in one line of an output.
struct LineSummary {
  double checksum;      // Of the values, by checksum_weight().
  float sizes, floors;  // Sums.
  float max_error;
  float worst;                     // The most that an element is off by, in floors.
  std::int32_t column;             // Of that one.
  std::uint32_t strained : 30;     // The elements that are beyond their floors.
  std::uint32_t is_open : 1;       // There are some, or the screen could not tell.
  std::uint32_t was_left_out : 1;  // As rows past the end of a sequence are. It starts so.
};

// Unequal, so that values which change places show.
constexpr double checksum_weight(std::int64_t column) {
  return 0.5 + static_cast<double>(column * 37 & 63) / 128;
}

// Each part of the walk is a line.
struct Screen {
  Walk walk;
  Lie got, value, floor, summaries;
  ElementScreen test;
  const Tables* tables = nullptr;
};

}  // namespace ulpwise::gpu
