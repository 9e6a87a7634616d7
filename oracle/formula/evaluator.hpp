// Runs a program's plans, a tile at a time.
#pragma once

#include <map>
#include <optional>

#include "oracle/formula/program.hpp"
#include "oracle/formula/sources.hpp"

namespace ulpwise::engine {

enum class Wanted { fp32_values, enclosures, budgets, residuals };

// One step, over some box.
struct Evaluated {
  Array value, radius;
  Errors errors;
  Array residual;
};

class Evaluator {
 public:
  // Computes what the results' plans keep. Throws BadInput.
  Evaluator(const Program& program, Wanted wanted);
  // For plans of the caller's. Of what they keep, only that part of each tile is computed which is
  // `needed`. Budgets may take it in fp32 and without its errors, which cost many times as much.
  using Needed = std::function<std::optional<Box>(const Box& tile)>;
  Evaluator(const Program& program, Wanted wanted, std::vector<Plan> plans, Needed needed = {},
            bool with_kept_errors = true);

  // By result.
  const std::vector<Plan>& plans() const { return plans_; }
  Evaluated run(const Plan& plan, const Box& box) const;
  const Evaluated& kept(int step) const { return kept_.at(step); }

 private:
  void plan_kept(const Plan& plan, std::map<int, Plan>& plans) const;
  Evaluated run_whole(const Plan& plan) const;

  const Program& program_;
  Wanted wanted_;
  std::vector<Plan> plans_;
  Needed needed_;
  std::map<int, Evaluated> kept_;
};

}  // namespace ulpwise::engine
