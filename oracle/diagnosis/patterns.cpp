#include "oracle/diagnosis/patterns.hpp"

#include <fmt/ranges.h>

#include "oracle/problem/shape.hpp"

namespace ulpwise {
namespace {

constexpr std::size_t most_ranges = 6, longest_period = 128;
constexpr std::int64_t shortest_constant_output = 8;

std::vector<std::string> ranges_in(const std::vector<char>& off) {
  std::vector<std::string> ranges;
  for (auto first = std::ranges::find(off, true); first != off.end();) {
    const auto end = std::find(first, off.end(), false);
    const auto from = first - off.begin(), to = end - off.begin() - 1;
    ranges.push_back(from == to ? fmt::to_string(from) : fmt::format("{} to {}", from, to));
    first = std::find(end, off.end(), true);
  }
  return ranges;
}

// Exactly the indices that are off, if they are few ranges, or a few that repeat.
std::optional<std::string> indices_text(const std::vector<char>& off) {
  if (const auto ranges = ranges_in(off); ranges.size() <= most_ranges)
    return fmt::to_string(fmt::join(ranges, ", "));
  for (std::size_t period = 2; period <= std::min(longest_period, off.size() / 2); ++period) {
    const auto shift = static_cast<std::ptrdiff_t>(period);
    if (!std::equal(off.begin() + shift, off.end(), off.begin())) continue;
    const auto ranges = ranges_in({off.begin(), off.begin() + shift});
    if (ranges.size() <= most_ranges)
      return fmt::format("{} in each {}", fmt::join(ranges, ", "), period);
  }
  return std::nullopt;
}

}  // namespace

// Few elements fall on few indices by chance, so these count only if they are well filled.
std::optional<std::string> indices_off(const OutputFindings& output, const PlacesOff& places) {
  std::vector<std::string> parts;
  double region = 1;
  for (std::size_t axis = 0; axis < places.size(); ++axis) {
    const std::int64_t count = std::ranges::count(places[axis], 1);
    const auto text =
        4 * count > 3 * output.shape[axis] ? std::nullopt : indices_text(places[axis]);
    region *= static_cast<double>(text ? count : output.shape[axis]);
    if (text)
      parts.push_back(
          fmt::format("{}{} of axis {}", count == 1 ? "index " : "indices ", *text, axis));
  }
  if (parts.empty() || output.elements_off < 4 ||
      4 * static_cast<double>(output.elements_off) < region)
    return std::nullopt;
  return fmt::to_string(fmt::join(parts, " and "));
}

std::optional<Cause> constant_output(const Question& question, const OutputFindings& output,
                                     const engine::FailedOutput& failed) {
  if (output.elements < shortest_constant_output) return std::nullopt;
  const Tensor& got = question.problem().tensor(output.name);
  const double value = got.at(0);
  bool should_vary = false;
  for (const engine::Sample& sample : failed.own_samples()) {
    for (const engine::Observed& element : sample.elements)
      should_vary = should_vary || element.exact != failed.first().elements[0].exact;
  }
  if (!std::isfinite(value) || (value != 0 && !should_vary)) return std::nullopt;
  for (std::int64_t i = 1; i < got.size(); ++i) {
    if (got.at(i) != value) return std::nullopt;
  }
  if (value != 0)
    return Cause{"constant-output",
                 fmt::format("every element of '{}' is {:g}", output.name, value)};
  // An operation's output is a buffer that the caller gave, and a function makes its own.
  return Cause{
      question.is_in_catalogue() ? "never-written" : "constant-output",
      fmt::format("'{}' is all zeros, so it may never have been computed or written", output.name)};
}

std::vector<Cause> patterns_in(const Judgement& judgement, bool unexplained) {
  std::vector<Cause> causes;
  for (std::size_t i = 0; i < judgement.findings.outputs.size(); ++i) {
    const OutputFindings& output = judgement.findings.outputs[i];
    if (output.elements_off == 0) continue;
    if (unexplained && output.zeros_off == output.elements_off) {
      causes.push_back(
          {"never-written",
           fmt::format(
               "all {} wrong elements of '{}' are zero, so they may never have been written",
               output.elements_off, output.name)});
    }
    if (unexplained && output.wrong_class > 0) {
      causes.push_back({"unexpected-nan", fmt::format("{} elements of '{}' are NaN or infinite in "
                                                      "only one of the kernel and the reference",
                                                      output.wrong_class, output.name)});
    }
    if (const auto indices = indices_off(output, judgement.places_off[i])) {
      causes.push_back({"confined", fmt::format("'{}' {} is wrong only at {}", output.name,
                                                shape_text(output.shape), *indices)});
    }
  }
  return causes;
}

}  // namespace ulpwise
