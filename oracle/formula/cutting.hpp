// Cuts a long formula into stages.
#pragma once

#include "oracle/formula/node.hpp"

namespace ulpwise::engine {

// The same roots where they fit one stage. Otherwise what leads to them is put in stores.
std::vector<NodePtr> in_stages(const std::vector<NodePtr>& roots);

}  // namespace ulpwise::engine
