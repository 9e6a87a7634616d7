// Cuts a program into tiles that fit a GPU's free memory.
#pragma once

#include "oracle/formula/program.hpp"

namespace ulpwise::gpu {

// Throws Unfit if the program has a step or a type that only the CPU takes.
void require_fit(const engine::Program& program);

// For tiles that need about so many bytes. Along each axis, a tile is a multiple of `grain`, where
// that is not zero; and one place, where it is -1.
engine::Plan plan_within(const engine::Program& program, const std::vector<int>& roots,
                         engine::AxisSet axes, const engine::PerAxis& grain, double bytes);

}  // namespace ulpwise::gpu
