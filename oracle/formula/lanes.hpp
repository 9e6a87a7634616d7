// Errors, sampled. A list of sources is exact, but after one product it can only add them in size.
// So a deep formula draws them: each *lane* holds one seeded draw of every error so far, and is
// carried on by the derivatives, signs and all. What cancels in a kernel then cancels in each lane,
// at any depth, and the lanes' spread estimates an element's sigma.
#pragma once

#include "oracle/formula/sources.hpp"

namespace ulpwise::engine {

// Any further lanes hold directions.
constexpr std::int64_t drawn_lanes = 32;

// The lanes of these errors of `value`, over those axes. A source gets the same draws wherever it
// is met, in any tile. `whole` is the box of all the tiles.
Array drawn(const Box& box, const Box& whole, AxisSet axes, const Array& value,
            const Errors& errors, std::uint64_t seed, const Array& into = {});
// With zeros in the lanes of directions.
Array only_drawn(const Box& box, const Array& lanes);
// The rms of each element's drawn lanes.
Array spread_of(const Box& box, const Array& lanes);
// An error passes this many spreads as seldom as it passes `sigmas` of a sigma that is known.
double spreads_for(double sigmas);

}  // namespace ulpwise::engine
