// What the runner needs of the oracle beyond its public interface.
#pragma once

#include <ulpwise/oracle.hpp>

#include <span>
#include <vector>

#include "oracle/judge/reference.hpp"

namespace ulpwise {

// One kernel's answer to a problem.
struct Answer {
  Tensors outputs;  // Of the same names, types and shapes as the problem's own.
  Contract contract;
};

// As check() for each answer, computing the reference once for each distinct contract.
std::vector<Verdict> check_each(const Problem& problem, std::span<const Answer> answers,
                                const CheckOptions& options = {});

}  // namespace ulpwise
