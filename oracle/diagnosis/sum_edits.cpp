// A sum that is cut short, or has terms twice.
#include <numeric>

#include "oracle/diagnosis/fitting.hpp"
#include "oracle/diagnosis/terms.hpp"
#include "oracle/problem/shape.hpp"

namespace ulpwise::engine {
namespace {

constexpr std::int64_t most_stretch_ends = 512, most_sums_compared = 24, most_tiles_tried = 12;

// The stretch of terms whose absence, or second presence, best gives the sums that the output
// implies. A stretch's sum is a difference of two running sums, so all stretches are cheap to try.
std::vector<Parameters> likeliest_stretch(const Sample& sample, int sum, double sign) {
  const std::optional<Implied> seen = implied(sample, sum);
  if (!seen) return {};
  const Piece& piece = sample.piece;
  const Box& box = piece.box();
  const Step& at = piece.program()[sum];
  const std::int64_t count = box.count[at.along[0]], sums = box.size(at.axes);
  const auto grain = static_cast<std::int64_t>(
      std::bit_ceil(static_cast<std::uint64_t>(ceil_div(count, most_stretch_ends))));
  const Array exact = box.dense(piece.value(sum), at.axes);
  const auto is_off = [&](std::int64_t i) {
    return std::abs(seen->value.data[i] - exact.data[i]) > 8 * seen->precision.data[i];
  };
  std::int64_t off = 0, index = 0;
  for (std::int64_t i = 0; i < sums; ++i) off += is_off(i) ? 1 : 0;
  // By end, then by sum: running sums in units of the error, which the stretch must make 1.
  std::vector<std::vector<float>> running(ceil_div(count, grain) + 1);
  std::int64_t seen_off = 0;
  over_terms(box, at, piece.value(at.operands[0]),
             at.operands.size() > 1 ? piece.value(at.operands[1]) : scalar(1),
             [&](std::span<const double> terms, std::span<const double>) {
               const std::int64_t i = index++;
               if (!is_off(i) || seen_off++ % ceil_div(off, most_sums_compared) != 0) return 0;
               const double unit = sign / (seen->value.data[i] - exact.data[i]);
               double total = 0;
               for (std::int64_t end = 0; end < std::ssize(running); ++end) {
                 running[end].push_back(static_cast<float>(total * unit));
                 const Range range = Range::piece(end, grain, count);
                 for (std::int64_t k = range.first; k < range.end(); ++k) total += terms[k];
               }
               return 0;
             });
  Parameters best;
  float least = 0.5F * static_cast<float>(running[0].size());
  for (std::int64_t first = 0; first < std::ssize(running); ++first) {
    for (std::int64_t end = first + 1; end < std::ssize(running); ++end) {
      float misfit = 0;
      for (std::size_t i = 0; i < running[0].size() && misfit < least; ++i)
        misfit += std::min(1.0F, std::abs(running[end][i] - running[first][i] - 1));
      if (!(misfit < least)) continue;
      least = misfit;
      best = {static_cast<double>(first * grain),
              static_cast<double>(std::min(end * grain, count) - 1)};
    }
  }
  return best.empty() ? std::vector<Parameters>{} : std::vector<Parameters>{best};
}

// Lengths that a loop stops at: one short, at a whole number of tiles, or at a fixed limit.
std::vector<double> usual_ends(std::int64_t count) {
  std::vector<double> ends{static_cast<double>(count - 1),
                           std::floor(static_cast<double>(count) / 2)};
  for (std::int64_t tile = 2; tile < count; tile *= 2) {
    ends.push_back(static_cast<double>(count - 1 - (count - 1) % tile));
    if (tile >= 32) ends.push_back(static_cast<double>(tile));
  }
  return ends;
}

std::vector<Parameters> usual_tiles(std::int64_t count) {
  std::vector<Parameters> tiles;
  for (std::int64_t tile = 16; tile < count; tile *= 2) {
    for (std::int64_t first = 0; first < count && count <= most_tiles_tried * tile; first += tile)
      tiles.push_back(
          {static_cast<double>(first), static_cast<double>(std::min(first + tile, count) - 1)});
  }
  return tiles;
}

// For one sum, or for all along an axis, which one loop makes.
void add_for_sums(const Specimen& specimen, Edits& edits, const std::vector<int>& sums) {
  const Piece& piece = specimen.first().piece;
  const Step& first = specimen.program()[sums[0]];
  const std::int64_t count = piece.box().count[first.along[0]];
  const std::string where =
      sums.size() == 1 ? fmt::format("the sum in '{}'", first.name)
                       : fmt::format("the loop over {}", Access::name(first.node->along[0]));
  const auto add = [&](const char* cause, const std::string& what, const Weight& weight,
                       std::vector<Parameters> starts, Fit fit = Fit::none, double oddity = 0) {
    if (starts.empty()) return;
    Edit edit{.cause = cause,
              .story = where + " " + what,
              .oddity = oddity,
              .starts = std::move(starts),
              .fit = fit,
              .may_be_local = true};
    for (const int sum : sums) edit.changes.push_back(weighted(piece, sum, weight));
    edits.push_back(std::move(edit));
  };
  const std::string_view mark = parameter_mark;
  add(
      "dropped-tail", fmt::format("stops after {} of {} terms", mark, count),
      [](double index, const Parameters& end) { return index < end[0] || end[0] < 1 ? 1 : 0; },
      each_of(usual_ends(count)), Fit::whole, -unusual);
  add(
      "dropped-iteration", fmt::format("leaves out the first {} of {} terms", mark, count),
      [](double index, const Parameters& start) { return index < start[0] ? 0 : 1; }, {{1}},
      Fit::whole);
  if (first.node->kind == Kind::max) return;
  add(
      "repeated-term", fmt::format("has its last term {} times", mark),
      [count](double index, const Parameters& times) {
        return index == static_cast<double>(count - 1) ? times[0] : 1;
      },
      {{2}}, Fit::real);
  add(
      "repeated-term", fmt::format("has its first term {} times", mark),
      [](double index, const Parameters& times) { return index == 0 ? times[0] : 1; }, {{2}},
      Fit::real);
  add(
      "dropped-iteration", fmt::format("has only one term in {}", mark),
      [](double index, const Parameters& period) {
        return std::fmod(index, period[0]) == 0 ? 1 : 0;
      },
      each_of({2, 4, 8, 32}));
  add(
      "dropped-iteration", fmt::format("leaves out the terms whose index has its bit of {}", mark),
      [](double index, const Parameters& bit) {
        return 1 - std::fmod(std::floor(index / bit[0]), 2);
      },
      each_of({2, 4, 8, 16, 32, 64, 128}), Fit::none, 2);
  add(
      "dropped-tail",
      fmt::format("is scaled up from its first {} of {} terms, as a mean of those", mark, count),
      [count](double index, const Parameters& end) {
        return index < end[0] ? static_cast<double>(count) / end[0] : 0;
      },
      each_of(usual_ends(count)), Fit::none, 2);
  edits.back().is_rare = true;
  if (count > 32) {
    add(
        "dropped-iteration", fmt::format("has only the last of its tiles of {} terms", mark),
        [count](double index, const Parameters& tile) {
          return std::floor(index / tile[0]) == std::floor(static_cast<double>(count - 1) / tile[0])
                     ? 1
                     : 0;
        },
        each_of({32, 64, 128, 256, 512, 1024}));
  }
  for (const double times : {0, 2}) {
    const Weight weight = [times](double index, const Parameters& stretch) {
      return index >= stretch[0] && index <= stretch[1] ? times : 1;
    };
    const char* cause = times == 0 ? "dropped-iteration" : "doubled-iteration";
    const std::string what = fmt::format("{} terms {} to {} of {}",
                                         times == 0 ? "leaves out" : "repeats", mark, mark, count);
    if (sums.size() > 1) add(cause, what, weight, usual_tiles(count));
    if (sums.size() == 1)
      add(cause, what, weight, likeliest_stretch(specimen.first(), sums[0], times - 1), Fit::none,
          2 * unusual);
  }
}

}  // namespace

void add_sum_edits(const Specimen& specimen, Edits& edits) {
  std::map<int, std::vector<int>> by_axis;
  for (const int step : specimen.first().piece.plan().steps) {
    const Step& at = specimen.program()[step];
    if (!is_reduction(at) || specimen.program().whole().count[at.along[0]] < 2) continue;
    add_for_sums(specimen, edits, {step});
    if (at.node->kind == Kind::max) continue;
    by_axis[at.along[0]].push_back(step);
  }
  for (const auto& [axis, sums] : by_axis) {
    if (sums.size() > 1) add_for_sums(specimen, edits, sums);
  }
}

}  // namespace ulpwise::engine
