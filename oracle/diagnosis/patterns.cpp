#include "oracle/diagnosis/patterns.hpp"

#include <fmt/ranges.h>

#include "oracle/problem/shape.hpp"

namespace ulpwise {
namespace {

// Few elements fall in a small box by chance, so an axis counts only if the box is well filled.
std::optional<Cause> confinement(const OutputFindings& output) {
  std::vector<std::string> ranges;
  double box = 1;
  for (std::size_t axis = 0; axis < output.shape.size(); ++axis) {
    const std::int64_t first = output.first_off[axis], last = output.last_off[axis];
    box *= static_cast<double>(last - first + 1);
    if (4 * (last - first + 1) > 3 * output.shape[axis]) continue;
    ranges.push_back(first == last ? fmt::format("index {} of axis {}", first, axis)
                                   : fmt::format("{} to {} of axis {}", first, last, axis));
  }
  if (ranges.empty() || output.elements_off < 4 ||
      16.0 * static_cast<double>(output.elements_off) < box) {
    return std::nullopt;
  }
  return Cause{"confined", fmt::format("in '{}' {}, only {} is off", output.name,
                                       shape_text(output.shape), fmt::join(ranges, " and "))};
}

}  // namespace

std::vector<Cause> patterns_in(const Findings& findings, bool unexplained) {
  std::vector<Cause> causes;
  for (const OutputFindings& output : findings.outputs) {
    if (output.elements_off == 0) continue;
    if (unexplained && output.zeros_off == output.elements_off) {
      causes.push_back(
          {"never-written", fmt::format("all {} elements of '{}' that are off are zero",
                                        output.elements_off, output.name)});
    }
    if (unexplained && output.wrong_class > 0) {
      causes.push_back(
          {"unexpected-nan", fmt::format("{} elements of '{}' are NaN or infinite on one side only",
                                         output.wrong_class, output.name)});
    }
    if (const auto confined = confinement(output)) causes.push_back(*confined);
  }
  return causes;
}

}  // namespace ulpwise
