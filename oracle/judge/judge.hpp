// The one function that judges.
#pragma once

#include <ulpwise/oracle.hpp>

#include "oracle/findings.hpp"

namespace ulpwise {

struct JudgeOptions {
  Precision precision = Precision::fp64;
  // If not empty, the only blocks to judge.
  std::vector<std::int64_t> blocks;
};

struct BlockScore {
  std::int64_t block = 0;
  std::int64_t elements_off = 0;
};

struct Judgement {
  Findings findings;
  std::vector<BlockScore> blocks;  // Those that held any element.
};

// For a resolved problem. It names no cause.
Judgement judge(const Problem& problem, const Contract& contract, const JudgeOptions& options = {});

}  // namespace ulpwise
