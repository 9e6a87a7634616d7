#include "oracle/diagnosis/faulty_step.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>

namespace ulpwise::engine {
namespace {

constexpr double least_explained_by_step = 0.95, least_explained_by_near_edit = 0.9;
constexpr double most_price_of_step = 0.5;  // Of the deviance as it was.
constexpr std::size_t most_steps_listed = 3, most_steps_varied = 24, function_terms = 16;
constexpr std::int64_t least_elements_per_number = 8;

bool is_convincing(const Score& score, double price, double least = least_explained_by_step) {
  return score.explained() > least && score.special < 0.1 * score.before &&
         score.evidence > ample_worth && price < most_price_of_step * score.before;
}

bool is_convincing(const SuspectStep& suspect) {
  return is_convincing(suspect.score, suspect.price());
}

std::string each_along(const FailedOutput& failed, AxisSet axes) {
  const AxisSet all = failed.first().result->axes;
  if (failed.program().whole().size(axes) == 1) return "for all elements";
  const bool has_columns = (axes & std::bit_floor(all)) != 0;
  return has_columns ? "for each column" : "for each row";
}

// Neighbours such as a mean and its root cannot be told apart, unless a right output has some.
std::optional<std::string> by_own_values(const FailedOutput& failed, const Search& search) {
  const std::vector<SuspectStep>& suspects = search.suspects();
  const auto best = std::ranges::find_if(suspects, [](auto& each) { return is_convincing(each); });
  if (best == suspects.end()) return std::nullopt;
  const AxisSet axes = failed.program()[best->step].axes;
  std::set<int> steps;
  for (const SuspectStep& each : suspects) {
    if (is_convincing(each) && failed.program()[each.step].axes == axes &&
        each.score.after < 2 * best->score.after + least_worth)
      steps.insert(each.step);
  }

  const auto is_shared = [&](int step) { return failed.is_shared(step); };
  const bool are_shared = std::ranges::all_of(steps, is_shared);
  if (!are_shared) std::erase_if(steps, is_shared);
  std::vector<std::string> names;
  for (const int step : steps) {
    const Step& at = failed.program()[step];
    const auto is_whole_of = [&](int other) {
      return other > step && failed.program()[other].name == at.name;
    };
    if (std::ranges::any_of(steps, is_whole_of)) continue;
    const std::string name = with_line(mention(at), failed, step);
    if (std::ranges::count(names, name) == 0) names.push_back(name);
  }
  // A maximum cancels in the formula, so it is no suspect. A kernel may misuse it in one place.
  for (const int step : failed.program().cone(best->step)) {
    const Step& at = failed.program()[step];
    if (at.node->kind == Kind::max && at.is_named && at.axes == axes &&
        names.size() < most_steps_listed)
      names.push_back(mention(at));
  }
  return fmt::format(
      "the error enters {}{}: one wrong value there {} explains {:.1f}% of it",
      names.size() > most_steps_listed
          ? fmt::format("between {} and {}", names.front(), names.back())
          : fmt::format("at {}", fmt::join(names, " or ")),
      are_shared ? fmt::format(", as '{}' uses it", failed.first().result->name) : "",
      each_along(failed, axes), 100 * best->score.explained());
}

// For each step, the earliest one that it is an elementwise function of, with constants alone.
std::vector<int> sole_arguments(const FailedOutput& failed) {
  const Program& program = failed.program();
  std::vector<int> arguments(program.size());
  std::iota(arguments.begin(), arguments.end(), 0);
  for (const int step : failed.computed_steps()) {
    std::set<int> sources;
    for (const int operand : program.read_by(step)) {
      if (!program[operand].node->constant) sources.insert(arguments[operand]);
    }
    if (program[step].node->kind == Kind::elementwise && sources.size() == 1)
      arguments[step] = *sources.begin();
  }
  return arguments;
}

// Such as an activation or its slope, whose error is fitted as a polynomial of its argument.
std::optional<std::string> by_other_function(const FailedOutput& failed) {
  const Program& program = failed.program();
  const std::vector<int> arguments = sole_arguments(failed);
  std::optional<std::string> sentence;
  double least = infinity;
  std::size_t tried = 0;
  std::vector<int> latest_first = failed.computed_steps();
  std::ranges::reverse(latest_first);
  for (const int step : latest_first) {
    const int argument = arguments[step];
    const auto ends_here = [&](int reader) { return arguments[reader] != argument; };
    const std::vector<int>& readers = failed.readers(step);
    if (argument == step || !is_real(program[step]) || !failed.first().slice.value(argument) ||
        (!readers.empty() && std::ranges::none_of(readers, ends_here)))
      continue;
    if (++tried > most_steps_listed * 2) break;
    const std::set<double> values = failed.some_values_of(argument);
    if (std::ssize(values) < least_elements_per_number * std::int64_t{function_terms}) continue;
    const double low = *values.begin(), half = (*values.rbegin() - low) / 2;
    const Expression unit = at_most(at_least((step_value(argument) - low) / half - 1, -1), 1);
    const Edit edit{.changes = {{step, step_value(step) + Term{Verb::polynomial, {unit}}}},
                    .nature = Nature::approximation,
                    .starts = {Parameters(function_terms)},
                    .fit = Fit::real};
    if (work_to_fit(edit, failed.first()) > slight_shared_work) continue;
    const std::optional<Fitted> fit = fitted(edit, failed.own_samples(), edit.starts);
    // A polynomial never gives all the digits, so much of the deviance may stay.
    if (!fit || !is_convincing(fit->score, 2 * fit->price) || !(fit->score.left < least)) continue;
    least = fit->score.left;
    sentence = fmt::format(
        "{} is computed wrongly: another function of {} in its place explains {:.1f}% of the error",
        with_line(mention(program[step]), failed, step),
        mention(program[known_as(program, argument)]), 100 * fit->score.explained());
  }
  return sentence;
}

// The last step that is right but for one number in each line along some axis.
std::optional<std::string> by_factor_or_offset(const FailedOutput& failed) {
  const Slice& slice = failed.first().slice;
  const AxisSet all = failed.first().result->axes;
  std::size_t tried = 0;
  std::vector<int> latest_first = failed.computed_steps();
  std::ranges::reverse(latest_first);
  for (const int step : latest_first) {
    const Step& at = failed.program()[step];
    if ((!at.is_named && step != failed.first().result->step) || !is_real(at) || at.axes != all)
      continue;
    if (++tried > most_steps_varied || slice.work() > slight_shared_work / 10) break;
    for (const int axis : order_of(all)) {
      if (slice.box().count[axis] < least_elements_per_number) continue;
      for (const Free how : {Free::factor, Free::offset}) {
        const auto suspect = suspected(failed, step, how, all & ~only(axis));
        if (!suspect || !is_convincing(*suspect)) continue;
        return fmt::format(
            "the error enters at {} or before: one wrong {} there {} explains {:.1f}% of it",
            mention(at), how == Free::factor ? "factor" : "offset",
            each_along(failed, all & ~only(axis)), 100 * suspect->score.explained());
      }
    }
  }
  return std::nullopt;
}

// A kernel may round a value that is nearly one of the formula's. Any other edit that comes near
// may do so by chance, as a factor of zero does for an output that is too small.
std::optional<std::string> by_near_rounding(const FailedOutput& failed, const Search& search) {
  if (search.nearest().empty() || search.untried() > 0) return std::nullopt;
  const Fitted& near = search.nearest()[0];
  const Edit& edit = *near.edit;
  if (edit.changes.size() != 1 || !edit.is_rounding() || edit.nature == Nature::admitted ||
      near.score.spared > 0 ||
      !is_convincing(near.score, 2 * near.price, least_explained_by_near_edit))
    return std::nullopt;
  const Program& program = failed.program();
  return fmt::format("the error enters at or near {}: it is almost, but not exactly, as if {}",
                     mention(program[known_as(program, edit.changes[0].step)]),
                     story_of(edit, near.parameters));
}

}  // namespace

std::optional<std::string> faulty_step(const FailedOutput& failed, const Search& search) {
  std::optional<std::string> sentence = by_own_values(failed, search);
  if (!sentence) sentence = by_other_function(failed);
  if (!sentence) sentence = by_factor_or_offset(failed);
  return sentence ? sentence : by_near_rounding(failed, search);
}

}  // namespace ulpwise::engine
