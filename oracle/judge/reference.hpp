// References that are left unrounded, for plain tolerances.
#pragma once

#include <ulpwise/oracle.hpp>

#include "oracle/catalogue.hpp"

namespace ulpwise {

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
// By output: how far each element of a sound kernel may be off, in row-major order.
std::map<std::string, std::vector<double>> limits_of(const Question& question,
                                                     const Contract& contract);

}  // namespace ulpwise
