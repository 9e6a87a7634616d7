// Keeps a list of sources short. Each costs some products at the next dot, however slight it is.
#pragma once

#include "oracle/formula/sources.hpp"

namespace ulpwise::engine {

// Those that are under `share` of the whole error in every element become `pool`. They add in size
// there, and so lose their signs and their independence. `axes` are the step's.
void pool_slight_sources(const Box& box, AxisSet axes, double share, Source pool, Errors& errors);

}  // namespace ulpwise::engine
