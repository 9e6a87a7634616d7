// Sums and maxima as a kernel makes them, a tile at a time. Verb says what each one is.
#pragma once

#include "oracle/diagnosis/expression.hpp"

namespace ulpwise::engine {

Array over_tiles(const Box& box, const Term& term, const Array& weights, double length);
Array summed_in_parts(const TileValues& values, const Term& term, double length);
Array past_the_end(const TileValues& values, const Term& term, std::int64_t count);

// function(terms, first factors) for each element of a sum or a dot, in row-major order.
using OfTerms = std::function<double(std::span<const double>, std::span<const double>)>;
Array over_terms(const TileValues& values, int sum, const OfTerms& function);

}  // namespace ulpwise::engine
