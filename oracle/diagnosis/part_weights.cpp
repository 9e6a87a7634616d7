#include "oracle/diagnosis/part_weights.hpp"

#include "oracle/problem/shape.hpp"

namespace ulpwise::engine {
namespace {

constexpr std::size_t fitted_pieces = 3;
// Chance then explains a quarter of a row at most.
constexpr std::int64_t least_elements_per_part = 4, most_parts = 16;

// Of the sample's elements, with the factors that fit each row best. Empty if the rows are too
// short.
std::vector<double> best_joined(const Sample& sample, int sum, std::int64_t length) {
  const Piece& piece = sample.piece;
  const int axis = piece.program()[sum].along[0];
  const std::int64_t parts = ceil_div(piece.box().count[axis], length);
  const std::int64_t columns = piece.box().count[order_of(sample.result->axes).back()];
  const Change one_part = weighted(
      piece, sum, is_equal(floor_of(place_along(axis) / static_cast<double>(length)), parameter()));
  std::vector<double> joined = sample.predicted({&one_part, 1}, {-1});
  std::vector<std::vector<double>> by_part;
  for (std::int64_t part = 0; part < parts; ++part) {
    auto& values =
        by_part.emplace_back(sample.predicted({&one_part, 1}, {static_cast<double>(part)}));
    std::ranges::transform(values, joined, values.begin(), std::minus());
  }
  const auto row_of = [&](std::size_t e) { return sample.elements[e].place / columns; };
  for (std::size_t first = 0, end = 0; first < joined.size(); first = end) {
    std::vector<std::vector<double>> equations(parts, std::vector<double>(parts + 1));
    for (; end < joined.size() && row_of(end) == row_of(first); ++end) {
      for (std::int64_t i = 0; i < parts; ++i) {
        for (std::int64_t j = 0; j < parts; ++j)
          equations[i][j] += by_part[i][end] * by_part[j][end];
        equations[i][parts] += by_part[i][end] * (sample.elements[end].got - joined[end]);
      }
    }
    if (static_cast<std::int64_t>(end - first) < least_elements_per_part * parts) return {};
    const Parameters factors = solved(equations);
    for (std::size_t e = first; e < end; ++e) {
      for (std::int64_t i = 0; i < parts; ++i) joined[e] += factors[i] * by_part[i][e];
    }
  }
  return joined;
}

std::optional<Score> score_of_parts(const Specimen& specimen, int sum, std::int64_t length) {
  const std::span<const Sample> samples = specimen.of_failed_output();
  Score score;
  for (const Sample& sample : samples.first(std::min(samples.size(), fitted_pieces))) {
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

std::optional<Cause> misweighted_parts(const Specimen& specimen, const Search& search) {
  const AxisSet axes = specimen.first().result->axes;
  // One factor for a whole row is no matter of its parts.
  if (axes == 0 || !specimen.is_gross() || search.enters_by_row()) return std::nullopt;
  for (const int step : specimen.computed_steps()) {
    const Step& at = specimen.program()[step];
    if (!is_sum(at) || (at.axes & only(order_of(axes).back())) == 0) continue;
    const std::int64_t count = specimen.program().whole().count[at.along[0]];
    std::set<std::int64_t, std::greater<>> lengths{ceil_div(count, 2), ceil_div(count, 3),
                                                   ceil_div(count, 4)};
    for (std::int64_t length = 16; length < count; length *= 2) lengths.insert(length);
    for (const std::int64_t length : lengths) {
      if (length >= count || count > most_parts * length) continue;
      if (const std::optional<Score> score = score_of_parts(specimen, step, length))
        return Cause{
            "misweighted-parts",
            fmt::format("the sum in '{}' is right in each part of {} terms, but a row's parts are "
                        "joined with wrong factors: explains {:.1f}% of the error",
                        at.name, length, 100 * score->explained())};
    }
  }
  return std::nullopt;
}

}  // namespace ulpwise::engine
