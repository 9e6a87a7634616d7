// What the runner needs of the oracle beyond its public interface.
#pragma once

#include <ulpwise/oracle.hpp>

#include <span>
#include <vector>

namespace ulpwise {

// One kernel's answer to a problem.
struct Answer {
  Tensors outputs;  // Of the same names, types and shapes as the problem's own.
  Contract contract;
};

// As check() for each answer, computing the reference once for each distinct contract.
std::vector<Verdict> check_each(const Problem& problem, std::span<const Answer> answers,
                                const CheckOptions& options = {});

// The outputs that `problem` holds, computed in fp32 or fp64 and left unrounded in fp64 tensors.
// With fp32, `intermediates` gives a baseline that stores its scores or products in that type.
Tensors unrounded_outputs(const Problem& problem, Precision precision = Precision::fp64,
 std::optional<Type> intermediates = {});

}  // namespace ulpwise
