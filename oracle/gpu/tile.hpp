// A program's steps over one tile, as terms: the GPU's side of TileValues and TileFloors.
#pragma once

#include "oracle/formula/floor_paths.hpp"
#include "oracle/gpu/launcher.hpp"

namespace ulpwise::gpu {

struct Floor {
  Term spread, cap;
};

// What all the tiles of a program share.
struct Whole {
  std::shared_ptr<Gpu> gpu;
  const engine::Program& program;
  std::vector<bool> may_cancel = errors_that_may_cancel(program);
  std::map<int, Tensor> inputs = {};
  // Of a kept step: its value, and its floor's spread and cap.
  std::map<int, std::array<Strided, 3>> kept = {};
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

 private:
  struct Moments {
    Term variance, size;
  };

  // values.cpp
  Term computed(int step);
  Strided input(int step);
  Term gathered(const engine::Step& gather, Strided array, AxisSet axes);
  Term gathered(const engine::Step& gather, const Term& all);
  Term sum_of(int step);
  Term dot_of(int step);

  // floors.cpp
  Floor computed_floor(int step);
  Moments reaching(int root, AxisSet varying, bool only_coarse);
  Floor floor_of_sum(int step);
  Floor floor_of_dot(int step);
  Floor own_floor_of_dot(int step);
  Floor per_swing(const Term& swing, const Term& terms, std::int64_t most,
                  const std::function<Budget(double)>& budget) const;

  Whole& whole_;
  const engine::Program& program_;
  Box box_;
  Launcher launcher_;
  std::map<int, Term> values_, peaks_;
  std::map<int, Floor> floors_;
};

// Whether a dot's floor has its own errors. Beside a coarse rounding of the terms they add little.
bool has_own_floor(const engine::Program& program, int dot);

}  // namespace ulpwise::gpu
