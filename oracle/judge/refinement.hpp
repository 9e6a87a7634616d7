// An fp64 output errs about as much as the fp64 reference does. So it is judged against the
// formula's values with their residuals, and only what those leave open goes to MPFR.
#pragma once

#include "oracle/catalogue.hpp"
#include "oracle/formula/evaluator.hpp"
#include "oracle/numbers/double_double.hpp"

namespace ulpwise {

class RefinedFormula {
 public:
  // Null where no output is fp64, or the formula is too large. Its sums across tiles are computed.
  static std::unique_ptr<const RefinedFormula> of(const Question& question);

  explicit RefinedFormula(const Formula& formula)
      : program(formula, {}), evaluator(program, engine::Wanted::residuals) {}

  const engine::Program program;
  const engine::Evaluator evaluator;
};

// Computes the parts of a patch that are asked for. One object serves one thread.
class Refinement {
 public:
  explicit Refinement(const RefinedFormula& formula) : formula_(formula) {}

  void turn_to(const Patch& patch);
  // For a line of that patch.
  std::vector<Refined> of_line(const Line& line);

 private:
  struct Tile {
    engine::Box box;
    engine::Evaluated made;
  };
  engine::Box box_around(const engine::PerAxis& place) const;
  const Tile& tile_at(const engine::PerAxis& place);

  const RefinedFormula& formula_;
  const engine::Result* result_ = nullptr;
  const engine::Plan* plan_ = nullptr;
  engine::AxisSet free_axes_ = 0;  // Along these a tile may start and end anywhere.
  engine::Box hull_;               // Of the patch.
  std::map<std::pair<engine::PerAxis, engine::PerAxis>, Tile> tiles_;
  std::int64_t held_ = 0;
};

}  // namespace ulpwise
