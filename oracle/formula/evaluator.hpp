// Runs a program's plans, a tile at a time.
#pragma once

#include <map>
#include <optional>

#include "oracle/formula/sources.hpp"
#include "oracle/formula/values.hpp"

namespace ulpwise::engine {

enum class Wanted { fp32_values, enclosures, budgets, residuals };

// What is computed of the kept steps. Their errors cost many times what their values do.
enum class Kept {
  in_full,
  floors_if_costly,  // Their floors then stand for their errors, which makes budgets narrower.
  without_errors,
};

// One step, over some box.
struct Evaluated {
  Array value, radius;
  Errors errors;
  Array residual;
  bool is_in_doubt = false;  // Whether a choice that it follows is.
  Array lanes, reach;        // Where errors are sampled. `errors` then holds their spread.
  Array spread, cap;         // Of a kept step, as in Floor.
  Array switches;            // Of a kept step, as switches_of() gives them.
};

class Evaluator {
 public:
  // Computes what the results' plans keep. Throws BadInput.
  Evaluator(const Program& program, Wanted wanted);
  // For plans of the caller's. Of what they keep, only that part of each tile is computed which is
  // `needed`.
  using Needed = std::function<std::optional<Box>(const Box& tile)>;
  Evaluator(const Program& program, Wanted wanted, std::vector<Plan> plans, Needed needed = {},
            Kept kept = Kept::in_full);

  // By result.
  const std::vector<Plan>& plans() const { return plans_; }
  Evaluated run(const Plan& plan, const Box& box) const;
  // For each of its roots. With an outcome, the choices are made so, and are not in doubt.
  std::vector<Evaluated> run_all(const Plan& plan, const Box& box,
                                 std::optional<std::uint64_t> outcome = {}) const;
  // Over all its tiles.
  Evaluated run_whole(const Plan& plan) const;
  const std::map<int, Evaluated>& kept() const { return kept_; }
  // Whether floors stand for the errors of some step that the plan keeps.
  bool keeps_floors(const Plan& plan) const;

 private:
  std::vector<Plan> plans_of_kept(const Plan& plan, Kept kept);
  void keep_screened(const Plan& plan);
  std::vector<Evaluated> computed(const Plan& plan, const Box& box, bool is_judged,
                                  std::optional<std::uint64_t> outcome = {},
                                  const Array& for_lanes = {}) const;

  const Program& program_;
  Wanted wanted_;
  std::vector<Plan> plans_;
  Needed needed_;
  std::map<int, Evaluated> kept_;
  std::map<int, bool> is_screened_;  // For each kept step.
};

// Those that a screen's values need: none where fp64 errs far less than any budget allows.
Numbers screening_numbers(const Program& program, Wanted wanted);

}  // namespace ulpwise::engine
