#include "oracle/diagnosis/part_weights.hpp"

#include "oracle/numbers/normal_equations.hpp"
#include "oracle/problem/shape.hpp"

namespace ulpwise::engine {
namespace {

constexpr std::size_t fitted_slices = 3;
// Chance then explains a quarter of a row at most.
constexpr std::int64_t least_elements_per_part = 4, most_parts = 16;

// Of the sample's elements, with the factors that fit each row best. Empty if the rows are too
// short.
std::vector<double> best_joined(const Sample& sample, int sum, std::int64_t length) {
  const Slice& slice = sample.slice;
  const int axis = slice.program()[sum].along[0];
  const std::int64_t parts = ceil_div(slice.box().count[axis], length);
  const std::int64_t columns = slice.box().count[order_of(sample.result->axes).back()];
  const Change one_part = weighted(
      slice, sum, is_equal(floor_of(place_along(axis) / static_cast<double>(length)), parameter()));
  std::vector<double> joined = sample.predicted({&one_part, 1}, {-1});
  std::vector<std::vector<double>> by_part;
  for (std::int64_t part = 0; part < parts; ++part) {
    auto& values =
        by_part.emplace_back(sample.predicted({&one_part, 1}, {static_cast<double>(part)}));
    std::ranges::transform(values, joined, values.begin(), std::minus());
  }
  const auto row_of = [&](std::size_t e) { return sample.elements[e].place / columns; };
  for (std::size_t first = 0, end = 0; first < joined.size(); first = end) {
    NormalEquations equations(parts);
    std::vector<double> slopes(parts);
    for (; end < joined.size() && row_of(end) == row_of(first); ++end) {
      for (std::int64_t i = 0; i < parts; ++i) slopes[i] = by_part[i][end];
      equations.add(slopes, sample.elements[end].got - joined[end]);
    }
    if (static_cast<std::int64_t>(end - first) < least_elements_per_part * parts) return {};
    const Parameters factors = equations.solution();
    for (std::size_t e = first; e < end; ++e) {
      for (std::int64_t i = 0; i < parts; ++i) joined[e] += factors[i] * by_part[i][e];
    }
  }
  return joined;
}

std::optional<Score> score_of_parts(const FailedOutput& failed, int sum, std::int64_t length) {
  const std::span<const Sample> samples = failed.own_samples();
  Score score;
  for (const Sample& sample : samples.first(std::min(samples.size(), fitted_slices))) {
    const std::vector<double> joined = best_joined(sample, sum, length);
    if (joined.empty()) return std::nullopt;
    score += sample.score(joined);
    if (score.after > 0.2 * score.before || score.explained() < 0.98 ||
        score.special > 0.1 * score.before)
      return std::nullopt;
  }
  return score;
}

}  // namespace

std::optional<Cause> misweighted_parts(const FailedOutput& failed, const Search& search) {
  const AxisSet axes = failed.first().result->axes;
  // One factor for a whole row is no matter of its parts.
  if (axes == 0 || !failed.is_gross() || search.enters_by_row()) return std::nullopt;
  for (const int step : failed.computed_steps()) {
    const Step& at = failed.program()[step];
    if (!is_sum(at) || (at.axes & only(order_of(axes).back())) == 0) continue;
    const std::int64_t count = failed.program().whole().count[at.along[0]];
    std::set<std::int64_t, std::greater<>> lengths{ceil_div(count, 2), ceil_div(count, 3),
                                                   ceil_div(count, 4)};
    for (std::int64_t length = 16; length < count; length *= 2) lengths.insert(length);
    for (const std::int64_t length : lengths) {
      if (length >= count || count > most_parts * length) continue;
      if (const std::optional<Score> score = score_of_parts(failed, step, length))
        return Cause{
            "misweighted-parts",
            fmt::format("the sum in '{}' is right in each part of {} terms, but a row's parts are "
                        "joined with wrong factors, which explains {:.1f}% of the error",
                        at.name, length, 100 * score->explained())};
    }
  }
  return std::nullopt;
}

}  // namespace ulpwise::engine
