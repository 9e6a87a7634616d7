#include "oracle/diagnosis/location.hpp"

#include <fmt/ranges.h>

#include "oracle/numbers/row_math.hpp"

namespace ulpwise::engine {
namespace {

constexpr double plainly_off = 5, plainly_sound = 2;  // In deviance.
constexpr double least_evidence_of_threshold = 10;  // The logarithm of the ways to split by chance.

// For the elements that are off, and those that are sound: the largest size of the step's values
// that each follows from.
struct Sizes {
  std::set<double> off, sound;
};

Sizes sizes_by_outcome(const FailedOutput& failed, int step, bool with_sign = false) {
  Sizes sizes;
  for (const Sample& sample : failed.own_samples()) {
    const Box& box = sample.slice.box();
    Array most = finite_part(box, sample.slice.value(step));
    if (!with_sign) most = box.magnitude(most);
    for (const int axis : order_of(most.axes & ~sample.result->axes))
      most = box.along(most, axis, largest);
    const std::vector<double> own = sample.picked(box, most);
    std::map<double, double> worst;
    for (std::size_t i = 0; i < sample.elements.size(); ++i)
      worst[own[i]] = std::max(worst[own[i]], sample.elements[i].deviance);
    for (const auto& [size, deviance] : worst) {
      if (deviance > plainly_off) sizes.off.insert(size);
      if (deviance < plainly_sound) sizes.sound.insert(size);
    }
  }
  return sizes;
}

std::optional<std::string> threshold(const FailedOutput& failed) {
  std::optional<std::string> best;
  double strongest = least_evidence_of_threshold;
  for (std::size_t turn = 0; turn < 2 * failed.steps().size(); ++turn) {
    const bool with_sign = turn % 2 == 1;
    const int step = failed.steps()[turn / 2];
    const Step& at = failed.program()[step];
    if (!at.is_named || at.node->constant || !is_real(at)) continue;
    const auto [off, sound] = sizes_by_outcome(failed, step, with_sign);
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
    best = fmt::format("wrong only where {}{} is {} a threshold between {:.4g} and {:.4g}",
                       with_sign ? "" : "the size of ", mention(at), is_above ? "above" : "below",
                       is_above ? *sound.rbegin() : *off.rbegin(),
                       is_above ? *off.begin() : *sound.begin());
  }
  return best;
}

std::optional<std::string> at_largest_of_row(const FailedOutput& failed) {
  const AxisSet axes = failed.first().result->axes;
  for (const int step : failed.steps()) {
    const Step& at = failed.program()[step];
    if (!at.is_named || !is_real(at) || at.axes != axes || axes == 0) continue;
    const int row = order_of(axes).back();
    std::int64_t there = 0, elsewhere = 0, spared = 0;
    for (const Sample& sample : failed.own_samples()) {
      const Box& box = sample.slice.box();
      const Array& value = sample.slice.value(step);
      const std::vector<double> gaps =
          sample.picked(box, box.map(value, box.along(value, row, largest), std::minus()));
      for (std::size_t i = 0; i < gaps.size(); ++i)
        ++(sample.elements[i].deviance < plainly_off ? spared : gaps[i] == 0 ? there : elsewhere);
    }
    const auto wrong = static_cast<double>(there);
    if (elsewhere == 0 && wrong * std::log1p(static_cast<double>(spared) / wrong) > least_worth)
      return fmt::format("wrong only where {} is the largest of its row", mention(at));
  }
  return std::nullopt;
}

std::optional<std::string> after_sound_outputs(const FailedOutput& failed,
                                               const Findings& findings) {
  const Program& program = failed.program();
  std::vector<std::string> sound, own;

  for (const OutputFindings& output : findings.outputs) {
    if (!output.failed()) sound.push_back(fmt::format("'{}'", output.name));
  }
  bool shares_work = false;
  for (const int step : failed.steps()) {
    const Step& at = program[step];
    if (!at.is_named || at.node->constant || !is_real(at) || program.reads(step)) continue;
    if (failed.is_shared(step)) shares_work = true;
    if (!failed.is_shared(step)) own.push_back(mention(at));
  }
  if (!shares_work || own.empty()) return std::nullopt;
  return fmt::format("since {} {} right, the error most likely enters at {}",
                     fmt::join(sound, " and "), sound.size() > 1 ? "are" : "is",
                     own.size() == 1 ? own[0] : fmt::format("{} or after", own[0]));
}

std::optional<std::string> near_miss(const FailedOutput& failed, const Search& search) {
  for (const Fitted& near : search.nearest()) {
    const Score& score = near.score;
    if (score.explained() < 0.8 || score.special > 0.1 * score.before ||
        near.total() > 0.8 * score.before ||
        score.evidence < least_worth + near.free_numbers() * failed.first().most_deviance)
      continue;
    return fmt::format(
        "the closest explanation, which leaves some of the error, is that {} ({:.0f}% explained)",
        story_of(*near.edit, near.parameters), std::min(99.0, 100 * score.explained()));
  }
  return std::nullopt;
}

}  // namespace

std::optional<Cause> condition_of_errors(const FailedOutput& failed) {
  for (const int step : failed.steps()) {
    const Step& at = failed.program()[step];
    const bool is_condition = at.node->is(Function::equal) || at.node->is(Function::less);
    if (!at.is_named || !is_condition || (at.axes & ~failed.first().result->axes) != 0) continue;
    // Of an output that is the condition itself, as a mask is, that would explain nothing.
    const Sample& first = failed.first();
    if (std::ranges::equal(first.picked(first.slice.box(), first.slice.value(step)), first.elements,
                           {}, {}, &Observed::exact))
      continue;
    const auto [off, sound] = sizes_by_outcome(failed, step);
    if (off == std::set{1.0} && sound == std::set{0.0})
      return Cause{slug(at),
                   fmt::format("the wrong elements are exactly those of the {}", at.name)};
  }
  return std::nullopt;
}

std::optional<Cause> infinite_input(const FailedOutput& failed) {
  for (const int step : failed.steps()) {
    if (!failed.program().reads(step)) continue;
    std::int64_t reached = 0, others = 0;
    for (const Sample& sample : failed.own_samples()) {
      const Box& box = sample.slice.box();
      Array has =
          box.map(sample.slice.value(step), [](double x) { return std::isfinite(x) ? 0. : 1.; });
      // An element follows from the whole of each axis that some step sums over.
      AxisSet summed = has.axes & ~sample.result->axes;
      for (const int later : sample.slice.plan().steps)
        summed |= failed.program().used_up(later) & has.axes;
      for (const int axis : order_of(summed)) has = box.along(has, axis, largest);
      const std::vector<double> own = sample.picked(box, has);
      for (std::size_t i = 0; i < own.size(); ++i) {
        const Observed& element = sample.elements[i];
        const bool is_spoilt = std::isinf(element.error) && !std::isfinite(element.got);
        reached += is_spoilt && own[i] != 0 ? 1 : 0;
        others += is_spoilt != (own[i] != 0) && std::isfinite(element.exact) ? 1 : 0;
      }
    }
    const Step& input = failed.program()[known_as(failed.program(), step)];
    if (reached > 0 && others == 0)
      return Cause{
          slug(input) + "-not-finite",
          fmt::format("an infinity or NaN in {} should drop out, but spoils all that it reaches",
                      mention(input))};
  }
  return std::nullopt;
}

std::optional<std::string> values_off(const FailedOutput& failed) {
  const std::optional<std::string> sentence = at_largest_of_row(failed);
  return sentence ? sentence : threshold(failed);
}

std::vector<std::string> locate(const FailedOutput& failed, const Search& search,
                                const Findings& findings) {
  std::vector<std::string> notes;
  for (const auto& note : {after_sound_outputs(failed, findings), near_miss(failed, search)}) {
    if (note) notes.push_back(*note);
  }
  return notes;
}

}  // namespace ulpwise::engine
