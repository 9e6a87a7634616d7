// An online or split softmax whose tiles are joined wrongly.
#include <numbers>

#include "oracle/diagnosis/edit.hpp"
#include "oracle/diagnosis/running_maximum.hpp"

namespace ulpwise::engine {
namespace {

using Unit = Array (*)(const Box&, const Array&, int, double);

void add_for_weights_of(const Specimen& specimen, Edits& edits, int step, int axis) {
  const std::vector<double> either_way = tile_lengths(specimen.program().whole().count[axis]);
  std::vector<double> lengths = either_way;
  std::erase_if(lengths, [](double length) { return length < 0; });
  // Each weight becomes function(weight, what its tile has for `unit`).
  const auto change = [=](Unit unit, auto function) {
    return Change{step, [=](const Site& site) {
                    return site.box().map(site.value,
                                          unit(site.box(), site.value, axis, site.parameters[0]),
                                          function);
                  }};
  };
  const auto add_stale = [&](std::string_view story, Unit unit, const std::vector<double>& starts) {
    add_for_each_use(
        specimen, edits,
        {.cause = "missed-rescale",
         .story = fmt::format(fmt::runtime(story), parameter_mark),
         .changes = {change(unit, [](double p, double most) { return most > 0 ? p / most : p; })},
         .starts = each_of(starts)});
  };
  add_stale("earlier tiles of {} are not rescaled when the maximum grows", running_maximum,
            either_way);
  add_stale("tiles of {} stay relative to their own maxima", tile_maxima, lengths);
  add_stale("{} lanes stay relative to their own maxima", lane_maxima, {8, 32, 64, 128, 256});

  // A part's weight is its total. From an LSE in another base, it is a power of that.
  const auto add_merge = [&](const char* cause, std::string_view how, double power) {
    const auto merged = [power](double p, double total) {
      return total > 0 ? p * std::pow(total, power - 1) : 0;
    };
    edits.push_back({.cause = cause,
                     .story = fmt::format("parts of {} keys are merged {}", parameter_mark, how),
                     .changes = {change(tile_totals, merged)},
                     .oddity = 1,
                     .starts = each_of(lengths)});
  };
  add_merge("lse-base", "as if their base-2 LSEs were natural ones", std::numbers::log2e);
  add_merge("lse-base", "as if their natural LSEs were in base 2", std::numbers::ln2);
  add_merge("misweighted-parts", "with equal weights", 0);

  // Against a maximum of -inf, each exponent is -inf + inf.
  const auto add_hidden = [&](std::string_view where, Unit unit) {
    edits.push_back(
        {.cause = "hidden-tile",
         .story = fmt::format("a tile of {} that is all -inf{} gives NaN", parameter_mark, where),
         .changes = {change(unit,
                            [](double p, double most) { return most == 0 ? not_a_number : p; })},
         .starts = each_of(lengths),
         .explains_specials = true});
  };
  add_hidden(", before any that is not,", running_maximum);
  // Every causal row has such a tile, so there NaN everywhere would be no evidence.
  if (!specimen.question().problem().has("window_right")) add_hidden("", tile_maxima);
}

}  // namespace

void add_online_edits(const Specimen& specimen, Edits& edits) {
  for (const int step : specimen.first().piece.plan().steps) {
    if (const std::optional<int> axis = axis_of_weights(specimen, step))
      add_for_weights_of(specimen, edits, step, *axis);
  }
}

}  // namespace ulpwise::engine
