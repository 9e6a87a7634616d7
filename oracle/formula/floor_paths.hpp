// Which errors a floor counts, and what it takes from the budgets' rules. They follow from the
// program alone, so the CPU and a GPU share them.
#pragma once

#include "oracle/budget/budget.hpp"
#include "oracle/formula/program.hpp"

namespace ulpwise::engine {

// The operands whose errors a floor follows into the step.
std::vector<int> floored_operands(const Program& program, int step);

// The errors that reach a root through elementwise steps, as far as they vary along some axes.
class FloorPaths {
 public:
  FloorPaths(const Program& program, int root, AxisSet varying, bool only_coarse);

  struct Role {
    std::vector<int> into;  // Which operands.
    bool errs = false;
    bool is_inexact = false;  // As add_least_errors() takes it.
  };
  bool counts(int step) const;
  Role role_of(int step) const;

 private:
  const Program& program_;
  AxisSet varying_;
  bool only_coarse_, counts_constants_;
  std::vector<AxisSet> summed_later_;  // By step: first, on each of its ways to the root.
};

// Whether a sum or a dot of so many terms leaves out the compute type's roundings of them.
bool counts_only_coarse(const Program& program, int step, std::int64_t terms);

// A sum's own errors, where so many of its terms are not zero.
Budget own_budget_of_sum(const Program& program, int step, double terms, double sum,
                         double magnitude, double quantum);
// A running sum's after so many terms, for each unit of its bound; or a product's, of its size.
Budget own_budget_of_scan(const Program& program, int step, double terms);
// The least that is allowed for its rounding.
double error_of_constant(const Program& program, int step, double value);
// A dot's, for each unit of its swing.
Budget budget_per_swing(const Program& program, int step, double terms);

inline double spread_in(const Budget& budget) {
  return budget.sigma() + budget.bias() / usual_sigmas;
}

}  // namespace ulpwise::engine
