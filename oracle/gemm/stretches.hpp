#pragma once

#include "oracle/rival.hpp"

namespace ulpwise {

// Rivals in which stretches of K are left out or added twice. They are searched for in the tile
// around the worst element, which must be of d or e.
void add_stretches_of_k(std::vector<Rival>& rivals, const Symptoms& symptoms);

}  // namespace ulpwise
