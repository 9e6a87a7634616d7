// The one function that judges.
#pragma once

#include <set>

#include "oracle/findings.hpp"
#include "oracle/judge/reference.hpp"
#include "oracle/judge/tally.hpp"

namespace ulpwise {

struct JudgeOptions {
  Precision precision = Precision::fp64;
  double sample = 1;
  std::uint64_t seed = 0;
  // If set, the only lines to judge, by their keys.
  const std::set<std::int64_t>* only_lines = nullptr;
  // Whether to leave a line at its first element that is off, where only the outcome is wanted.
  bool stops_early = false;
  std::shared_ptr<Gpu> gpu = {};  // That screens the lines, if one does.
};

struct ElementOff {
  std::string output;
  std::int64_t index = 0;
  std::int64_t line_key = -1;
  double budget_used = 0;
};

struct Judgement {
  Findings findings;
  std::set<std::int64_t> studied_lines;
  // The worst of each line, or surveyed patch, that has one; with `only_lines`, all of them.
  std::vector<ElementOff> off;
  // These two go with the findings' outputs.
  std::vector<OutputCast> casts;
  std::vector<PlacesOff> places_off;
};

// Judges outputs against one reference. It names no cause.
class Judge {
 public:
  // With `keeps`, values and budgets stay for later calls.
  Judge(Question question, Contract contract, JudgeOptions options, bool keeps = false);
  Judge(const Judge&) = delete;
  ~Judge();

  // Each has the names, types and shapes of the question's own outputs.
  std::vector<Judgement> judge_each(std::span<const Tensors> answers);

 private:
  class Look;
  bool stands(const Judgement& failure, const Tensors& answer) const;

  Question question_;
  Contract contract_;
  JudgeOptions options_;
  std::unique_ptr<Look> first_;
};

// For the outputs that the problem holds.
Judgement judge(const Question& question, const Contract& contract,
                const JudgeOptions& options = {});

Tensors outputs_of(const Question& question);

}  // namespace ulpwise
