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

// Judges each set of outputs against one reference. It names no cause.
std::vector<Judgement> judge_each(const Question& question, std::span<const Tensors> answers,
                                  const Contract& contract, const JudgeOptions& options);
// The same for the outputs that the problem holds.
Judgement judge(const Question& question, const Contract& contract,
                const JudgeOptions& options = {});

Tensors outputs_of(const Question& question);

}  // namespace ulpwise
