#include "oracle/diagnosis/likeness.hpp"

#include <numeric>

#include "oracle/parallel.hpp"

namespace ulpwise::engine {
namespace {

constexpr double least_evidence_of_grid = 18;
constexpr std::size_t compared_slices = 3, least_compared = 200;
// Of the natural logarithms of errors: how far their means may differ, and how much more they may
// scatter against a mechanism's than the mechanism's own do between two orders of work.
constexpr double size_tolerance = 0.3, shape_tolerance = 1.2, misfit_of_a_tie = 0.25;
constexpr double least_excess =
    0.15;  // Over a sound kernel's, for there to be anything to compare.

using Logs = std::vector<double>;

double mean_of(const Logs& logs) {
  return std::reduce(logs.begin(), logs.end()) / static_cast<double>(logs.size());
}

double scatter_between(const Logs& left, const Logs& right) {
  const double shift = mean_of(left) - mean_of(right);
  double squares = 0;
  for (std::size_t i = 0; i < left.size(); ++i) squares += std::pow(left[i] - right[i] - shift, 2);
  return squares / static_cast<double>(left.size());
}

// Of each error, in units of what a sound kernel's comes to.
void add_logs(Logs& logs, const Sample& sample, const std::function<double(std::size_t)>& value) {
  for (std::size_t i = 0; i < sample.elements.size(); ++i) {
    const Observed& element = sample.elements[i];
    if (!std::isfinite(element.got - element.exact)) continue;
    const double sound = element.budget + sample.cast.format.ulp(element.exact) / 2;
    const double error = std::abs(value(i) - element.exact) / sound;
    logs.push_back(std::log(std::isfinite(error) ? std::max(error, 1.0) : 1e9));
  }
}

Logs logs_of(std::span<const Sample> samples) {
  Logs seen;
  for (const Sample& sample : samples)
    add_logs(seen, sample, [&](std::size_t i) { return sample.elements[i].got; });
  return seen;
}

// By how much more the errors exceed a mechanism's in the third of the elements with the largest
// values than in that with the smallest. A sum's errors do not shrink with its result.
double tilt_of(const Logs& seen, const Logs& expected, std::span<const Sample> samples) {
  std::vector<std::pair<double, double>> by_size;
  for (const Sample& sample : samples) {
    for (const Observed& element : sample.elements) {
      const std::size_t i = by_size.size();
      if (std::isfinite(element.got - element.exact))
        by_size.emplace_back(std::abs(element.exact), seen[i] - expected[i]);
    }
  }
  std::ranges::sort(by_size);
  const std::size_t third = by_size.size() / 3;
  double tilt = 0;
  for (std::size_t i = 0; i < third; ++i) tilt += by_size.rbegin()[i].second - by_size[i].second;
  return tilt / static_cast<double>(third);
}

struct Likeness {
  double misfit = infinity;
  Parameters parameters;
};

Likeness likeness_of(const Edit& edit, std::span<const Sample> samples, const Logs& seen,
                     bool by_row) {
  std::vector<Logs> by_order;
  for (const Parameters& start : edit.starts) {
    Logs& logs = by_order.emplace_back();
    const std::vector<std::vector<double>> values = predicted_by(edit, samples, start);
    for (std::size_t k = 0; k < samples.size(); ++k)
      add_logs(logs, samples[k],
               [&](std::size_t i) { return samples[k].cast.format.round(values[k][i]); });
  }
  const double size = mean_of(seen);
  const auto distance = [&](const Logs& logs) { return std::abs(mean_of(logs) - size); };
  const Parameters nearest =
      edit.starts[std::ranges::min_element(by_order, {}, distance) - by_order.begin()];
  std::ranges::sort(by_order, {}, distance);
  const double gap = size - mean_of(by_order[0]);
  // A row's sums are made in an unknown order, which may err a few times as much as the best.
  const double leeway = by_row ? 2.5 : 1, most_gap = std::min(leeway * size_tolerance, size / 3);
  if (gap < -most_gap || gap > (by_row ? 2 * most_gap : most_gap)) return {};
  // With one order only, its errors at other elements stand for another.
  Logs other = by_order[std::min<std::size_t>(1, by_order.size() - 1)];
  if (by_order.size() == 1)
    std::rotate(other.begin(), other.begin() + std::ssize(other) / 2, other.end());
  const double own = std::max(scatter_between(by_order[0], other), 1e-9);
  const double ratio = scatter_between(seen, by_order[0]) / own;
  const double noise_of_tilt = std::sqrt(6 * ratio * own / static_cast<double>(seen.size()));
  if (ratio > leeway * shape_tolerance ||
      (!by_row &&
       std::abs(tilt_of(seen, by_order[0], samples)) > size_tolerance + 3 * noise_of_tilt))
    return {};
  return {std::abs(gap) + ratio, nearest};
}

bool spoils_sound_outputs(const FailedOutput& failed, const Edit& edit) {
  const auto others = std::span(failed.samples()).subspan(failed.own_samples().size());
  Score score;
  try {
    const std::vector<std::vector<double>> values = predicted_by(edit, others, edit.starts[0]);
    for (std::size_t k = 0; k < others.size(); ++k) score += others[k].score(values[k]);
  } catch (const BadInput&) {
    return false;  // It cannot be made there.
  }
  return score.after > 4 * (score.before + score.sound) + least_evidence_of_grid;
}

std::vector<Cause> sums_on_a_grid(const FailedOutput& failed) {
  for (const int step : failed.steps()) {
    const Step& at = failed.program()[step];
    if (!is_sum(at)) continue;
    std::vector<std::pair<double, double>> sums;  // With their precisions.
    Score score;
    for (const Sample& sample : failed.own_samples()) {
      const std::optional<Implied> seen = implied(sample, step);
      if (!seen) break;
      score += seen->score;
      const Array exact = sample.slice.box().dense(sample.slice.value(step), at.axes);
      for (std::int64_t i = 0; i < sample.slice.box().size(at.axes); ++i) {
        // A sum that is right says nothing, and may well be a short number.
        if (std::abs(seen->value.data[i] - exact.data[i]) > 4 * seen->precision.data[i] &&
            seen->value.data[i] != 0)
          sums.emplace_back(seen->value.data[i], seen->precision.data[i]);
      }
    }
    std::ranges::sort(sums);
    sums.erase(std::unique(sums.begin(), sums.end()), sums.end());
    if (score.explained() < 0.9 || score.special > 0.1 * score.before) continue;
    for (const NarrowType& type : narrow_types(failed)) {
      const Format& format = format_of(type.type);
      // An output as narrow shows a sum's low bits only where it cancels, and so has few.
      if (are_alike(failed.program(), at.axes, failed.first().result->axes) &&
          failed.first().cast.format.unit_roundoff >= format.unit_roundoff)
        continue;
      double evidence = 0, on_grid = 0, on_coarser_grid = 0;
      for (const auto& [value, precision] : sums) {
        const double reach = 3 * precision + 0x1p-21 * std::abs(value);
        const double chance = std::min(1.0, 2 * reach / format.ulp(value));
        const bool is_on_grid = std::abs(format.round(value) - value) <= reach;
        evidence += is_on_grid ? -2 * std::log(chance) : -8;
        on_grid += is_on_grid ? 1 : 0;
        on_coarser_grid += std::abs(std::remainder(value, 8 * format.ulp(value))) <= reach ? 1 : 0;
      }
      // What is left after a cancellation has still fewer bits.
      if (evidence - type.prior_cost() < least_evidence_of_grid ||
          on_grid < 0.85 * static_cast<double>(sums.size()) ||
          on_coarser_grid > 0.6 * static_cast<double>(sums.size()))
        continue;
      return {{accumulator_cause(at, type.type),
               fmt::format("the sum in '{0}' is accumulated in {1}: {2} wrong sums, worked back "
                           "from the output, are {1} numbers",
                           at.name, name_of(type.type), sums.size())}};
    }
  }
  return {};
}

std::vector<Cause> alike_in_size_and_shape(const FailedOutput& failed, const Search& search,
                                           bool by_row) {
  // Errors that follow some other edit in part are not those of an unknown order.
  for (const Fitted& near : search.nearest()) {
    if (near.edit->nature != Nature::order && near.edit->nature != Nature::admitted &&
        near.score.explained() > (by_row ? 0.8 : 0.3) && near.total() < near.score.before)
      return {};
  }
  // The first slice was chosen for its error, and would bias the size.
  std::span<const Sample> samples = failed.own_samples();
  samples = samples.last(std::min(samples.size(), compared_slices));
  Logs seen = logs_of(samples);
  if (seen.size() < least_compared || mean_of(seen) < least_excess) return {};

  std::vector<const Edit*> edits = search.tried();
  double left = search.allowance() / 2;
  std::erase_if(edits, [&](const Edit* edit) {
    return edit->nature != Nature::order || (by_row && !edit->problem) ||
           (left -= compared_slices * work_to_fit(*edit, samples[0])) < 0;
  });
  if (by_row) {
    samples = failed.own_samples();
    seen = logs_of(samples);
  }
  std::vector<std::pair<Likeness, const Edit*>> ranked(edits.size());
  parallel_for(std::ssize(edits), [&](std::int64_t i) {
    if (spoils_sound_outputs(failed, *edits[i])) return;
    ranked[i] = {likeness_of(*edits[i], samples, seen, by_row), edits[i]};
    ranked[i].first.misfit += std::max(edits[i]->prior_cost, 0.0) / unusual * misfit_of_a_tie / 2;
  });
  std::ranges::stable_sort(ranked, {}, [](const auto& each) { return each.first.misfit; });
  std::vector<Cause> causes;
  for (const auto& [likeness, edit] : ranked) {
    if (!(likeness.misfit < ranked[0].first.misfit + misfit_of_a_tie)) break;
    causes.push_back(
        {edit->cause, fmt::format("the errors are as large as if {}, and are spread alike, though "
                                  "no order of summing gives them exactly",
                                  story_of(*edit, likeness.parameters))});
  }
  return causes;
}

}  // namespace

std::vector<Cause> causes_of_unknown_order(const FailedOutput& failed, const Search& search) {
  // Errors that are one number for each row are few samples, and few mechanisms give them.
  const bool by_row = search.enters_by_row();
  std::vector<Cause> on_grid = sums_on_a_grid(failed);
  if (!on_grid.empty() && !by_row) return on_grid;
  // A cancellation leaves few bits too.
  std::vector<Cause> causes = alike_in_size_and_shape(failed, search, by_row);
  causes.insert(causes.end(), on_grid.begin(), on_grid.end());
  return causes;
}

}  // namespace ulpwise::engine
