// What the runner needs of the oracle beyond its public interface.
#pragma once

#include <ulpwise/oracle.hpp>

#include <span>
#include <vector>

#include "oracle/catalogue.hpp"

namespace ulpwise {

// One kernel's answer to a problem.
struct Answer {
  Tensors outputs;  // Of the same names, types and shapes as the problem's own.
  Contract contract;
};

// As check() for each answer, computing the reference once for each distinct contract.
std::vector<Verdict> check_each(const Problem& problem, std::span<const Answer> answers,
                                const CheckOptions& options = {});

// By the names of a formula's values, the types in which an fp32 computation stores them.
using Baseline = std::map<std::string, Type>;

struct PlainReference {
  // The outputs that the problem holds, computed in fp32 or fp64 and left unrounded in fp64
  // tensors.
  Tensors values;
  // False where kernels may differ: outside every sequence, and in rows that a bias hides whole.
  Tensors specified;
};

PlainReference plain_reference(const Question& question, Precision precision = Precision::fp64,
                               const Baseline& baseline = {});
// Its values alone.
Tensors unrounded_outputs(const Problem& problem, Precision precision = Precision::fp64,
                          const Baseline& baseline = {});

}  // namespace ulpwise
