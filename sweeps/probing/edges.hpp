// Halves a slab of an input until it is just what an output reads wrongly.
#pragma once

#include "sweeps/probing/reading.hpp"

namespace ulpwise::probing {

// For a slab whose response shows that an output moves and should not, or the reverse. `say` gets a
// sentence at once, and a better one once the slab has been brought to the fault's own edges.
// False if little is left of the fault there, and the first sentence is to be taken back.
bool trace_edges(Prober& prober, const std::string& output, const Elements& off, Fault fault,
                 Slab slab, const std::function<void(Cause)>& say);

// The largest number up to `most` of which `holds` is true. It is true of 0, and never again once
// it was false.
std::int64_t furthest(std::int64_t most, const std::function<bool(std::int64_t)>& holds);
// Without as much at either end as `is_idle` is true of.
Slab trimmed(Slab slab, const std::function<bool(const Slab&)>& is_idle);

}  // namespace ulpwise::probing
