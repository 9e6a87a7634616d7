// A *slice* is a small box of one output, with the value of every step that leads to it. An edit of
// the formula is tried by computing again only the steps that follow from what it changes.
#pragma once

#include "oracle/diagnosis/expression.hpp"
#include "oracle/formula/evaluator.hpp"

namespace ulpwise::engine {

// Another value for a step: for all that use it, or for one reader.
struct Change {
  int step = 0;
  Expression value;
  int reader = -1;
  Parameters parameters = {};  // If it has its own, as where two edits are combined.
  bool is_saved = false;       // The step keeps its first value, whatever changes before it.
};

// Computes, of what the plan keeps, the parts that these boxes need. Throws BadInput.
Evaluator evaluator_for(const Program& program, Wanted wanted, const Plan& plan,
                        std::span<const Box> boxes, bool with_kept_errors = true);

class Slice {
 public:
  // The evaluator holds what the plan keeps.
  Slice(const Program& program, Plan plan, const Box& box, const Evaluator& evaluator);

  // The root's values.
  Array predicted(std::span<const Change> changes = {}, const Parameters& parameters = {}) const;
  // With these values for one step.
  Array predicted(int step, const Array& value) const;
  // In elements computed: of the whole slice, and of what follows from these changes.
  double work() const;
  double work(std::span<const Change> changes) const;

  const Program& program() const { return values_.program; }
  const Box& box() const { return values_.box; }
  const Plan& plan() const { return plan_; }
  // Empty for a step that the slice does not need.
  const Array& value(int step) const { return values_.value[step]; }
  const TileValues& values() const { return values_; }
  // The steps that follow from it, in order.
  std::vector<int> following(int step) const { return following(std::vector{step}); }
  std::vector<int> following(const std::vector<int>& steps) const;
  // Its values, in row-major order.
  std::vector<double> elements_of(int step) const;

 private:
  Array computed_on(TileValues values, std::vector<bool> is_changed,
                    std::span<const Change> changes, const Parameters& parameters) const;

  Plan plan_;
  TileValues values_;
};

// A step's values over a box, with nothing kept of those before it. Throws BadInput.
Array computed_over(const Program& program, int step, AxisSet axes, const Box& box);

// Extents for slices of a result: enough elements to tell edits apart, and little work.
Box slice_extents(const Program& program, const Result& result);
// The plan for a slice with those extents.
Plan plan_of_slice(const Program& program, int root, AxisSet axes, const Box& extents);
// In elements computed, for one box of a plan.
double work_of(const Program& program, std::span<const int> steps, const Box& box);
// The work behind the kept values that one box needs, such as every query's LSE for a row of dK.
double shared_work(const Program& program, const Plan& plan, const Box& box);
// Less than this takes a few hundredths of a second.
constexpr double slight_shared_work = 1e7;

}  // namespace ulpwise::engine
