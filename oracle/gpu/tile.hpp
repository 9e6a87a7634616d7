// A program's steps over one tile, as terms: the GPU's side of TileValues and TileFloors.
#pragma once

#include "oracle/formula/floor_paths.hpp"
#include "oracle/gpu/launcher.hpp"

namespace ulpwise::gpu {

struct Floor {
  Term spread, cap;
};

// By step of a sampled program: whether its errors go to more than one step with lanes, or to one
// with other axes. The errors of the rest are drawn together with that one's.
std::vector<bool> steps_with_own_lanes(const engine::Program& program);

// What all the tiles of a program share.
struct Whole {
  std::shared_ptr<Gpu> gpu;
  const engine::Program& program;
  std::vector<bool> has_own_lanes = steps_with_own_lanes(program);
  std::map<int, Tensor> inputs = {};
  // Of a kept step: its value, and then its floor's spread and cap, or its lanes.
  std::map<int, std::vector<Strided>> kept = {};
};

class Tile {
 public:
  Tile(Whole& whole, const Box& box)
      : whole_(whole),
        program_(whole.program),
        box_(box),
        launcher_(whole.gpu, box, program_.arithmetic().hardware_tanh) {}

  const Launcher& launcher() const { return launcher_; }
  // These throw Unfit.
  Term value(int step);
  Floor floor(int step);
  Term lanes(int step);  // In a sampled program.

 private:
  struct Moments {
    Term variance, size;
    Term lanes = {};  // Of the steps that have their own.
  };

  // values.cpp
  Term computed(int step);
  Strided input(int step);
  Term gathered(const engine::Step& gather, Strided array, AxisSet axes);
  Term gathered(const engine::Step& gather, const Term& all);
  Term sum_of(int step);
  Term dot_of(int step);
  Term place_of_rank(const engine::Step& order, const Term& rank);

  // floors.cpp
  Floor computed_floor(int step);
  Moments reaching(int root, AxisSet varying, bool only_coarse);
  Floor floor_of_sum(int step, const Moments& of_terms);
  Floor own_floor_of_scan(int step);
  Floor floor_of_dot(int step);
  Floor own_floor_of_dot(int step);
  Floor with_tf32_operands(int dot, Floor floor);
  Floor per_swing(const Term& swing, const Term& terms, std::int64_t most,
                  const std::function<Budget(double)>& budget) const;

  // lanes.cpp
  Term computed_lanes(int step);
  Term drawn(int step, const Term& sigma) const;
  Floor floor_from_lanes(int step);

  Whole& whole_;
  const engine::Program& program_;
  Box box_;
  Launcher launcher_;
  std::map<int, Term> values_, peaks_, lanes_;
  std::map<int, std::vector<Term>> ranked_;  // By the step of their keys.
  std::map<int, Floor> floors_;
};

// Whether a dot's floor has its own errors. Beside a coarse rounding of the terms they add little.
bool has_own_floor(const engine::Program& program, int dot);

}  // namespace ulpwise::gpu
