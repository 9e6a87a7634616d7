// A sum that runs on past its end, over padding or over whatever lies there.
#include "oracle/diagnosis/reading.hpp"

namespace ulpwise::engine {
namespace {

enum class Beyond { zeros, memory };

Array read_on(TileValues& beyond, int step, int axis) {
  const Stored stored = stored_input(beyond.program, step);
  const auto place = std::ranges::find(stored.axes, axis, Access::id);
  if (place == stored.axes.end()) throw BadInput("the axis is gathered");
  Read read = read_at({beyond, step, {}, {}}, stored);
  Array& index = read.indices[place - stored.axes.begin()];
  index = beyond.box.plus(index, scalar(static_cast<double>(place->extent())));
  return beyond.box.dense(loaded(beyond.box, stored, read), beyond.program[step].axes);
}

// The steps that lead to the sum, for `count` more terms. Masks are those of its last term.
TileValues past_the_end(const Site& site, Beyond what, std::int64_t count) {
  const Program& program = site.values.program;
  const int axis = program[site.step].along[0];
  Box box = site.box();
  box.count[axis] = count;
  TileValues beyond(program, box, Numbers::fp32);
  const auto is_at_hand = [&](int step) { return static_cast<bool>(beyond.value[step]); };
  for (const int step : program.cone(site.step)) {
    Array value = site.values.value[step];
    if (!value) continue;
    const bool has_axis = (program[step].axes & only(axis)) != 0;
    if (step != site.step && (!has_axis || !is_real(program[step]))) {
      if (has_axis)
        value.data += (site.box().count[axis] - 1) * std::exchange(value.strides[axis], 0);
      beyond.value[step] = value;
    } else if (program.reads(step)) {
      beyond.value[step] =
          what == Beyond::zeros ? box.zeros(program[step].axes) : read_on(beyond, step, axis);
    } else if (((program.used_up(step) & only(axis)) != 0 && step != site.step) ||
               !std::ranges::all_of(program[step].operands, is_at_hand)) {
      throw BadInput("the step needs the whole axis");
    } else {
      beyond.compute(step);
    }
  }
  return beyond;
}

void add_padding(const Specimen& specimen, Edits& edits, int sum) {
  const Step& at = specimen.program()[sum];
  const std::int64_t count = specimen.program().whole().count[at.along[0]];
  std::vector<double> paddings{1};
  for (std::int64_t tile = 4; tile < 2 * count || tile <= 128; tile *= 2) {
    if (count % tile != 0) paddings.push_back(static_cast<double>(tile - count % tile));
  }
  const auto padded = [](const Site& site) {
    const Array term = past_the_end(site, Beyond::zeros, 1).value[site.step];
    return site.box().plus(site.value, site.box().times(term, scalar(site.parameters[0])));
  };
  const std::string has_more =
      fmt::format("the sum in '{}' has {} more terms", at.name, parameter_mark);
  edits.push_back({.cause = "unmasked-padding",
                   .story = has_more + ", of inputs that are zero",
                   .changes = {{sum, padded}},
                   .starts = each_of(paddings),
                   .fit = Fit::real,
                   .may_be_local = true});
  const auto overrun = [](const Site& site) {
    return site.box().plus(
        site.value,
        past_the_end(site, Beyond::memory, std::llround(site.parameters[0])).value[site.step]);
  };
  edits.push_back({.cause = "reads-past-the-end",
                   .story = has_more + ", of whatever follows in memory",
                   .changes = {{sum, overrun}},
                   .oddity = 1,
                   .starts = each_of(paddings),
                   .may_be_local = true});
}

// A weight that is infinite makes NaN of the zero that it meets.
void add_overflowing_padding(Edits& edits, const Step& at, int sum, Type type) {
  const auto overflowing = [&at, &format = format_of(type)](const Site& site) {
    Array weight = past_the_end(site, Beyond::zeros, 1).value[at.operands[0]];
    weight.axes &= ~only(at.along[0]);
    weight.strides[at.along[0]] = 0;
    return site.box().map(site.value, weight, [&](double x, double w) {
      return std::isfinite(format.round(w)) ? x : not_a_number;
    });
  };
  edits.push_back(
      {.cause = "unmasked-padding",
       .story = fmt::format("the sum in '{}' has more terms, of inputs that are zero, whose "
                            "weights overflow {}",
                            at.name, name_of(type)),
       .changes = {{sum, overflowing}},
       .explains_specials = true});
}

}  // namespace

void add_padding_edits(const Specimen& specimen, Edits& edits) {
  for (const int step : specimen.first().piece.plan().steps) {
    const Step& at = specimen.program()[step];
    if (!is_reduction(at) || at.node->kind == Kind::max || !is_real(at) ||
        specimen.program().whole().count[at.along[0]] < 2)
      continue;
    add_padding(specimen, edits, step);
    for (const NarrowType& type : narrow_types(specimen)) {
      if (type.is_in_sight && at.node->kind == Kind::dot)
        add_overflowing_padding(edits, at, step, type.type);
    }
  }
}

}  // namespace ulpwise::engine
