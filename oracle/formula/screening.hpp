// One tile's values and floors. Its long sums go a part at a time, with all the steps that lead to
// them, so that those stay in cache and a part that a mask hides costs nothing.
#pragma once

#include "oracle/formula/evaluator.hpp"
#include "oracle/formula/floors.hpp"

namespace ulpwise::engine {

struct Schedule {
  // `kept` has the steps that are computed elsewhere. The roots' floors are wanted, or none.
  Schedule(const Program& program, const Plan& plan, const std::map<int, Evaluated>& kept,
           bool has_floors);

  // One trip along the long axis. A sum that needs another's result waits for the next.
  struct Pass {
    std::vector<int> reductions;
    std::vector<int> held;  // For later passes, which would otherwise multiply again.
  };

  const Program& program;
  const std::map<int, Evaluated>& kept;
  bool has_floors;
  const Plan& plan;
  std::vector<int> given;  // The kept steps that it reads.
  std::vector<Pass> passes;
  std::vector<bool> needs_floor;  // By step.
};

class ScreenedTile {
 public:
  ScreenedTile(const Schedule& schedule, const Box& box, Numbers numbers);

  TileValues values;
  TileFloors floors;

 private:
  struct Part {
    Range range;
    bool is_hidden = false;
    std::map<int, std::pair<Array, Array>> held;  // Values and radii.
  };
  std::vector<Part> parts() const;
  void run(const Schedule::Pass& pass, std::vector<Part>& parts);
  void add_partial_result(int step, TileValues& part, Array& value, Array& radius) const;

  const Schedule& schedule_;
};

}  // namespace ulpwise::engine
