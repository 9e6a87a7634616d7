#include "oracle/formula/directions.hpp"

#include <fmt/format.h>

#include "oracle/formula/lanes.hpp"
#include "oracle/formula/studied_lines.hpp"
#include "oracle/parallel.hpp"

namespace ulpwise::engine {
namespace {

constexpr std::size_t most_directions = 2 * drawn_lanes;
constexpr std::int64_t sampled_for_directions = 1 << 14;  // Elements of each output.

bool is_narrow(const Node& node) {
  return node.is(Function::hold) && format_of(node.type).bits() <= 16;
}

bool multiplies_narrow_values(const Program& program) {
  std::vector<bool> follows(program.size());
  for (int index = 0; index < program.size(); ++index) {
    const Step& step = program[index];
    follows[index] = is_narrow(*step.node) ||
                     std::ranges::any_of(step.operands, [&](int used) { return follows[used]; });
    if (follows[index] && step.node->kind == Kind::dot && !step.node->is_catalogued) return true;
  }
  return false;
}

// A gain passes through products and sums unchanged. It first matters where its value is added to
// another, or enters a function that is not a power.
bool tells_gains_apart(const Node& reader) {
  if (reader.kind != Kind::elementwise || reader.whole || reader.constant) return false;
  const Function function = reader.function;
  return function == Function::add || function == Function::subtract ||
         (function >= Function::exp && function <= Function::expm1);
}

// The step that computed the value.
int behind_roundings(const Program& program, int step) {
  while (program[step].node->is(Function::hold) || program[step].node->is(Function::off_by))
    step = program[step].operands[0];
  return step;
}

bool adds(const Node& node) {
  return node.is(Function::add) || node.is(Function::subtract) || node.kind == Kind::scatter;
}

// By step: whether it is a multiple of a 16-bit value, among whose factors a kernel may have
// rounded a constant. A recurrence's decay in fp32 is none, and a gain on that would hide all
// others.
std::vector<bool> multiples_of_narrow_values(const Program& program) {
  std::vector<bool> found(program.size());
  for (int index = 0; index < program.size(); ++index) {
    const Step& step = program[index];
    const Node& node = *step.node;
    const bool is_stored_narrow = node.store && format_of(node.type).bits() <= 16;
    found[index] = is_narrow(node) || is_stored_narrow ||
                   (!tells_gains_apart(node) &&
                    std::ranges::any_of(step.operands, [&](int used) { return found[used]; }));
  }
  return found;
}

struct MovedStep {
  int step;
  std::string name;
  bool may_be_scaled = true;  // No constant stands between one addition and the next.
};

std::vector<MovedStep> moved_steps(const Program& program, bool has_outputs) {
  std::vector<MovedStep> steps;
  const std::vector<bool> is_narrow_multiple = multiples_of_narrow_values(program);
  const auto add_gain = [&](int step, const std::string& name, bool is_added = false) {
    const bool has_constant = is_narrow_multiple[step];
    step = behind_roundings(program, step);
    const Node& node = *program[step].node;
    if (!node.whole && !quantises(node))
      steps.push_back({step, name, has_constant && (!is_added || !adds(node))});
  };
  for (const Result& result : program.results()) {
    if (!has_outputs) break;
    const std::size_t earlier = steps.size();
    add_gain(result.step, fmt::format("'{}'", result.name));
    if (steps.size() > earlier) steps.back().may_be_scaled = true;
  }
  for (int index = program.size(); index-- > 0;) {
    const Step& step = program[index];
    if (quantises(*step.node))
      steps.push_back({index, fmt::format("the rounding in '{}'", step.name)});
    if (!tells_gains_apart(*step.node) || step.node->is_catalogued) continue;
    for (const int operand : step.operands) {
      const Step& used = program[operand];
      if (used.node->kind == Kind::max) continue;
      add_gain(operand,
               used.is_named ? fmt::format("'{}'", used.name)
                             : fmt::format("an operand of '{}'", step.name),
               adds(*step.node));
    }
  }
  return steps;
}

Tangents tangents_of(const Program& program, const Result& result, const Box& box,
                     const Evaluated& made) {
  Tangents part{result.name};
  if (!made.lanes) return part;
  box.for_each_offset(
      order_of(result.axes), result.strides,
      [&](std::int64_t index) { part.indices.push_back(index); },
      program.index_of(result, box.first));
  const std::int64_t count = box.size(result.axes), width = box.count[lane_axis];
  const Array exact = box.dense(made.value, result.axes);
  const Array lanes = box.dense(made.lanes, result.axes | only(lane_axis));
  part.exact.assign(exact.data, exact.data + count);
  part.drawn.resize(count, drawn_lanes);
  part.along.resize(count, width - drawn_lanes);
  for (std::int64_t i = 0; i < count; ++i) {
    const double* row = lanes.data + i * width;
    std::copy(row, row + drawn_lanes, &part.drawn(i, 0));
    std::copy(row + drawn_lanes, row + width, &part.along(i, 0));
  }
  return part;
}

}  // namespace

// Steps of one name, as those of one line in a loop are, share a direction. The last get theirs
// first.
Directions add_directions(Stages& stages) {
  Directions directions;
  std::vector<Program*> programs = stages.programs();
  for (const Program* program : programs) {
    for (int step = 0; step < program->size(); ++step) {
      if (const Node& node = *(*program)[step].node; is_narrow(node)) {
        directions.unit_roundoff =
            std::max(directions.unit_roundoff, format_of(node.type).unit_roundoff);
      }
    }
  }
  if (directions.unit_roundoff == 0 ||
      (!stages.last().samples() && !multiplies_narrow_values(stages.last())))
    return {};
  std::ranges::reverse(programs);
  std::vector<std::string>& names = directions.names;
  std::map<std::pair<std::string, bool>, std::size_t> places;
  for (Program* program : programs) {
    for (const auto& [step, name, may_be_scaled] :
         moved_steps(*program, program == programs.front())) {
      if ((*program)[step].direction >= 0) continue;
      const auto [entry, is_new] = places.try_emplace({name, may_be_scaled}, names.size());
      const std::size_t place = entry->second;
      if (place == most_directions) continue;
      if (is_new) {
        names.push_back(name);
        directions.may_be_scaled.push_back(may_be_scaled);
      }
      program->set_direction(step, static_cast<int>(place));
    }
  }
  stages.sample(std::ssize(names));
  return directions;
}

ResultTiles tiles_for_directions(const Program& program, std::span<const Plan> plans) {
  ResultTiles tiles;
  for (std::size_t which = 0; which < plans.size(); ++which) {
    const Plan& plan = plans[which];
    if (plan.tile_count == 0) continue;
    const std::int64_t size = std::max<std::int64_t>(program.box(plan, 0).size(plan.axes), 1);
    const std::int64_t count = std::min(plan.tile_count, ceil_div(sampled_for_directions, size));
    const bool spreads = StudiedLines(program, plan, without_last(plan.axes)).are_all();
    for (std::int64_t i = 0; i < count; ++i) {
      const std::int64_t from_an_end = 2 * i < count ? i : plan.tile_count - count + i;
      tiles.emplace_back(which,
                         spreads ? (2 * i + 1) * plan.tile_count / (2 * count) : from_an_end);
    }
  }
  return tiles;
}

DirectionSample sample_along(const Directions& directions, const Program& program,
                             const Evaluator& evaluator) {
  if (directions.names.empty()) return {};
  const ResultTiles tiles = tiles_for_directions(program, evaluator.plans());
  DirectionSample sample{.names = directions.names,
                         .may_be_scaled = directions.may_be_scaled,
                         .admitted_gain = directions.unit_roundoff,
                         .spreads = spreads_for(usual_sigmas),
                         .parts = std::vector<Tangents>(tiles.size())};
  parallel_for(std::ssize(tiles), [&](std::int64_t i) {
    const Plan& plan = evaluator.plans()[tiles[i].first];
    const Box box = program.box(plan, tiles[i].second);
    sample.parts[i] =
        tangents_of(program, program.results()[tiles[i].first], box, evaluator.run(plan, box));
  });
  return sample;
}

}  // namespace ulpwise::engine
