#include "oracle/diagnosis/location.hpp"

#include <fmt/ranges.h>

#include "oracle/numbers/row_math.hpp"

namespace ulpwise::engine {
namespace {

constexpr double plainly_off = 5, plainly_sound = 2;  // In surprise.
constexpr double least_evidence_of_threshold = 10;  // The logarithm of the ways to split by chance.

// For the elements that are off, and those that are sound: the largest size of the step's values
// that each follows from.
struct Sizes {
  std::set<double> off, sound;
};

Sizes sizes_by_outcome(const Specimen& specimen, int step, bool with_sign = false) {
  Sizes sizes;
  for (const Sample& sample : specimen.of_failed_output()) {
    const Box& box = sample.piece.box();
    Array most = finite_part(box, sample.piece.value(step));
    if (!with_sign) most = box.magnitude(most);
    for (const int axis : order_of(most.axes & ~sample.result->axes))
      most = box.along(most, axis, largest);
    const std::vector<double> own = sample.picked(box, most);
    std::map<double, double> worst;
    for (std::size_t i = 0; i < sample.elements.size(); ++i)
      worst[own[i]] = std::max(worst[own[i]], sample.elements[i].surprise);
    for (const auto& [size, surprise] : worst) {
      if (surprise > plainly_off) sizes.off.insert(size);
      if (surprise < plainly_sound) sizes.sound.insert(size);
    }
  }
  return sizes;
}

std::optional<std::string> threshold(const Specimen& specimen) {
  std::optional<std::string> best;
  double strongest = least_evidence_of_threshold;
  for (std::size_t turn = 0; turn < 2 * specimen.steps().size(); ++turn) {
    const bool with_sign = turn % 2 == 1;
    const int step = specimen.steps()[turn / 2];
    const Step& at = specimen.program()[step];
    if (!at.is_named || at.node->constant || !is_real(at)) continue;
    const auto [off, sound] = sizes_by_outcome(specimen, step, with_sign);
    if (off.empty() || sound.empty()) continue;
    const auto log_factorial = [](std::size_t n) {
      return std::log(std::tgamma(static_cast<double>(std::min<std::size_t>(n, 160)) + 1));
    };
    const std::size_t few = std::min({off.size(), sound.size(), std::size_t{40}});
    const std::size_t many = std::min<std::size_t>(std::max(off.size(), sound.size()), 120);
    const double evidence = log_factorial(few + many) - log_factorial(few) - log_factorial(many);
    const bool is_above = *off.begin() > *sound.rbegin();
    if (evidence <= strongest || (!is_above && *off.rbegin() >= *sound.begin())) continue;
    strongest = evidence;
    best = fmt::format(
        "elements are off only where {}{} is {} a threshold between {:.4g} and {:.4g}",
        with_sign ? "" : "the size of ", mention(at), is_above ? "past" : "below",
        is_above ? *sound.rbegin() : *off.rbegin(), is_above ? *off.begin() : *sound.begin());
  }
  return best;
}

std::optional<std::string> entrance(const Specimen& specimen, const Search& search) {
  std::vector<std::string> names;
  AxisSet axes = 0;
  for (const Entrance& each : search.entrances()) {
    const Step& at = specimen.program()[each.step];
    if (each.score.explained() < 0.95 || (!names.empty() && at.axes != axes)) continue;
    names.push_back(mention(at));
    axes = at.axes;
  }
  if (names.empty()) return std::nullopt;
  return fmt::format("the error enters at {}: one wrong value for each {} explains {:.1f}% of it",
                     fmt::join(names, " or "),
                     axes == 0                                                            ? "output"
                     : (axes & only(order_of(specimen.first().result->axes).back())) != 0 ? "column"
                                                                                          : "row",
                     100 * search.entrances()[0].score.explained());
}

std::optional<std::string> after_sound_outputs(const Specimen& specimen, const Findings& findings) {
  const Program& program = specimen.program();
  std::vector<std::string> sound, own;
  std::set<int> shared;
  for (const OutputFindings& output : findings.outputs) {
    if (output.failed()) continue;
    sound.push_back(fmt::format("'{}'", output.name));
    for (const int step : program.cone(program.result(output.name).step)) shared.insert(step);
  }
  bool shares_work = false;
  for (const int step : specimen.steps()) {
    const Step& at = program[step];
    if (!at.is_named || at.node->constant || !is_real(at) || program.reads(step)) continue;
    if (shared.contains(step)) shares_work = true;
    if (!shared.contains(step)) own.push_back(mention(at));
  }
  if (!shares_work || own.empty()) return std::nullopt;
  return fmt::format("with {} right, the error enters at {}", fmt::join(sound, " and "),
                     own.size() == 1 ? own[0] : fmt::format("{} or after", own[0]));
}

std::optional<std::string> near_miss(const Search& search) {
  for (const Fitted& near : search.nearest()) {
    const Score& score = near.score;
    if (score.explained() < 0.8 || score.special > 0.1 * score.before ||
        near.total() > 0.8 * score.before)
      continue;
    return fmt::format("it comes near, but is not all, that {}: that explains {:.0f}% of the error",
                       story_of(*near.edit, near.parameters),
                       std::min(99.0, 100 * score.explained()));
  }
  return std::nullopt;
}

}  // namespace

std::optional<Cause> condition_of_errors(const Specimen& specimen) {
  for (const int step : specimen.steps()) {
    const Step& at = specimen.program()[step];
    const bool is_condition = at.node->is(Function::equal) || at.node->is(Function::less);
    if (!at.is_named || !is_condition || (at.axes & ~specimen.first().result->axes) != 0) continue;
    // Of an output that is the condition itself, as a mask is, that would explain nothing.
    const Sample& first = specimen.first();
    if (std::ranges::equal(first.picked(first.piece.box(), first.piece.value(step)), first.elements,
                           {}, {}, &Observed::exact))
      continue;
    const auto [off, sound] = sizes_by_outcome(specimen, step);
    if (off == std::set{1.0} && sound == std::set{0.0})
      return Cause{slug(at), fmt::format("exactly the {} are off", at.name)};
  }
  return std::nullopt;
}

std::optional<Cause> infinite_input(const Specimen& specimen) {
  for (const int step : specimen.steps()) {
    if (!specimen.program().reads(step)) continue;
    std::int64_t reached = 0, others = 0;
    for (const Sample& sample : specimen.of_failed_output()) {
      const Box& box = sample.piece.box();
      Array has =
          box.map(sample.piece.value(step), [](double x) { return std::isfinite(x) ? 0. : 1.; });
      // An element follows from the whole of each axis that some step sums over.
      AxisSet summed = has.axes & ~sample.result->axes;
      for (const int later : sample.piece.plan().steps)
        summed |= specimen.program().used_up(later) & has.axes;
      for (const int axis : order_of(summed)) has = box.along(has, axis, largest);
      const std::vector<double> own = sample.picked(box, has);
      for (std::size_t i = 0; i < own.size(); ++i) {
        const Observed& element = sample.elements[i];
        const bool is_spoilt = std::isinf(element.error) && !std::isfinite(element.got);
        reached += is_spoilt && own[i] != 0 ? 1 : 0;
        others += is_spoilt != (own[i] != 0) && std::isfinite(element.exact) ? 1 : 0;
      }
    }
    const Step& input = specimen.program()[known_as(specimen.program(), step)];
    if (reached > 0 && others == 0)
      return Cause{
          slug(input) + "-not-finite",
          fmt::format("an infinity or NaN in {} should drop out, but spoils all that it reaches",
                      mention(input))};
  }
  return std::nullopt;
}

std::vector<std::string> locate(const Specimen& specimen, const Search& search,
                                const Findings& findings) {
  std::vector<std::string> notes;
  for (const auto& note : {entrance(specimen, search), after_sound_outputs(specimen, findings),
                           threshold(specimen), near_miss(search)}) {
    if (note) notes.push_back(*note);
  }
  return notes;
}

}  // namespace ulpwise::engine
