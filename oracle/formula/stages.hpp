// A formula of any length, as a chain of programs. Time is linear in the steps, and a store is held
// only until its last reader has run.
#pragma once

#include "oracle/formula/evaluator.hpp"

namespace ulpwise::engine {

class Stages {
 public:
  // It computes nothing. Throws BadInput.
  Stages(const Formula& formula, const Contract& contract);

  // That of the outputs.
  const Program& last() const { return last_; }
  // Every program, with that one last.
  std::vector<Program*> programs();
  // Has all of them sample their errors, with so many more lanes for directions.
  void sample(std::int64_t directions);
  // For the last program, whose evaluator may then be made. It may be called once.
  void compute_stores(Wanted wanted);

 private:
  struct Stage {
    Program program;
    std::shared_ptr<const Store> store;
    const Window* window;
  };

  Program last_;
  std::vector<Stage> earlier_;  // Each after those that it reads.
};

}  // namespace ulpwise::engine
