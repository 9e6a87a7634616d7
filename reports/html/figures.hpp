// Inline SVG. Every difference that colour shows is shown by shape, dash or shade too.
#pragma once

#include "reports/curves.hpp"

namespace ulpwise {

// The curves share a key and a series. Empty if no point was judged.
std::string sweep_plot(std::span<const Curve> curves);
std::string heat_map(const OutputFindings& output);
std::string ulp_histogram(const OutputFindings& output);

}  // namespace ulpwise
