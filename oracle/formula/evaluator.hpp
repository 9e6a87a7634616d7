// Runs a program's plans, a tile at a time.
#pragma once

#include <map>

#include "oracle/formula/program.hpp"
#include "oracle/formula/sources.hpp"

namespace ulpwise::engine {

enum class Wanted { fp32_values, enclosures, budgets };

// One step, over some box.
struct Evaluated {
  Array value, radius;
  Errors errors;
};

class Evaluator {
 public:
  // Computes what the results' plans keep. Throws BadInput.
  Evaluator(const Program& program, Wanted wanted);

  // By result.
  const std::vector<Plan>& plans() const { return plans_; }
  Evaluated run(const Plan& plan, const Box& box) const;

 private:
  void plan_kept(const Plan& plan, std::map<int, Plan>& plans) const;
  Evaluated run_whole(const Plan& plan) const;

  const Program& program_;
  Wanted wanted_;
  std::vector<Plan> plans_;
  std::map<int, Evaluated> kept_;
};

}  // namespace ulpwise::engine
