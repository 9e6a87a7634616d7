#include "oracle/formula/screening.hpp"

#include "oracle/formula/dots.hpp"
#include "oracle/formula/masks.hpp"
#include "oracle/parallel.hpp"

namespace ulpwise::engine {
namespace {

constexpr std::int64_t part_length = 128;

}  // namespace

Schedule::Schedule(const Program& program, const Plan& plan, const std::map<int, Evaluated>& kept,
                   bool has_floors)
    : program(program),
      kept(kept),
      has_floors(has_floors),
      plan(plan),
      needs_floor(program.size()) {
  const AxisSet axis = plan.along.axis < 0 ? 0 : only(plan.along.axis);
  const auto sums = [&](int step) { return (program.used_up(step) & axis) != 0; };
  std::vector<bool> is_needed(program.size());
  for (const int root : plan.roots) is_needed[root] = needs_floor[root] = true;
  if (program.hidden_step() >= 0) is_needed[program.hidden_step()] = true;
  std::vector<int> steps;
  for (int step = program.size(); step-- > 0;) {
    if (!is_needed[step]) continue;
    (kept.contains(step) ? given : steps).push_back(step);
    if (kept.contains(step)) continue;
    for (const int operand : program.read_by(step)) is_needed[operand] = true;
    if (!has_floors || !needs_floor[step] || sums(step)) continue;
    for (const int operand : floored_operands(program, step))
      is_needed[operand] = needs_floor[operand] = true;
  }
  std::ranges::reverse(steps);
  const auto is_long_product = [&](int step) {
    const Step& at = program[step];
    return std::ranges::any_of(at.operands,
                               [&](int operand) { return !program[operand].is_exact; }) &&
           sums(step);
  };
  const auto is_dot = [&](int step) { return program[step].node->kind == Kind::dot; };
  if (std::ranges::none_of(steps, is_long_product) || std::ranges::none_of(steps, is_dot)) return;

  // The passes that must come before each step, and whether a product within a part leads to it.
  std::vector<std::size_t> after(program.size());
  std::vector<bool> is_costly(program.size());
  for (const int step : steps) {
    is_costly[step] = is_dot(step);
    for (const int operand : program.read_by(step)) {
      after[step] = std::max(after[step], after[operand]);
      is_costly[step] = is_costly[step] || is_costly[operand];
    }
    is_costly[step] = is_costly[step] && (program[step].axes & axis) != 0;
    if (!sums(step)) continue;
    passes.resize(std::max(passes.size(), ++after[step]));
    passes[after[step] - 1].reductions.push_back(step);
  }
  std::vector<std::size_t> computed_in(program.size(), passes.size());
  for (std::size_t pass = 0; pass < passes.size(); ++pass) {
    for (std::vector<int> open = passes[pass].reductions; !open.empty();) {
      const int step = open.back();
      open.pop_back();
      for (const int operand : program.read_by(step)) {
        if (!is_costly[operand]) continue;
        if (computed_in[operand] == passes.size()) open.push_back(operand);
        computed_in[operand] = std::min(computed_in[operand], pass);
        for (std::size_t earlier = computed_in[operand]; earlier < pass; ++earlier)
          passes[earlier].held.push_back(operand);
      }
    }
  }
}

ScreenedTile::ScreenedTile(const Schedule& schedule, const Box& box, Numbers numbers)
    : values(schedule.program, trimmed(schedule.program, box, schedule.plan), numbers,
             schedule.has_floors ? Measures::for_floors : Measures::none),
      floors(values),
      schedule_(schedule) {
  for (const int step : schedule.given) {
    const Evaluated& whole = schedule.kept.at(step);
    values.value[step] = values.box.part_of(whole.value);
    if (values.has_radii()) values.radius[step] = values.box.part_of(whole.radius);
    floors.set(step, {values.box.part_of(whole.spread), values.box.part_of(whole.cap)});
  }
  if (schedule.passes.empty() || values.box.count[schedule.plan.along.axis] <= part_length) return;
  std::vector<Part> all = parts();
  for (const Schedule::Pass& pass : schedule.passes) run(pass, all);
}

// A matrix product's parts are its segments, so that its swing is the one that its budget has.
std::vector<ScreenedTile::Part> ScreenedTile::parts() const {
  const std::int64_t count = values.box.count[schedule_.plan.along.axis];
  const Step& last = schedule_.program[schedule_.passes.back().reductions.back()];
  const bool is_matrix_product = last.node->in_parts && !last.node->skips_zero_weights;
  const std::int64_t length = is_matrix_product ? segment_of(last, count) : part_length;
  std::vector<Part> all;
  for (std::int64_t index = 0; index * length < count; ++index)
    all.push_back({Range::piece(index, length, count)});
  return all;
}

void ScreenedTile::add_partial_result(int step, TileValues& part, Array& value,
                                      Array& radius) const {
  const Box& box = values.box;
  const auto larger = [](double x, double y) { return std::isnan(y) ? y : std::max(x, y); };
  part.compute(step);
  const Array &more = part.value[step], &more_radius = part.radius[step];
  if (!value) {
    value = more;
    radius = more_radius;
  } else if (schedule_.program[step].node->kind == Kind::max) {
    value = box.map(value, more, larger);
    if (more_radius) radius = box.map(radius, more_radius, larger);
  } else {
    value = box.plus(value, more);
    if (!more_radius) return;
    radius = box.map(box.plus(radius, more_radius), value, [](double r, double sum) {
      return std::isfinite(sum) ? r + fp64_roundoff * std::abs(sum) : r;
    });
  }
}

void ScreenedTile::run(const Schedule::Pass& pass, std::vector<Part>& parts) {
  const Program& program = schedule_.program;
  const auto [axis, visible] = schedule_.plan.along;
  std::map<int, RunningDot> dots;
  std::map<int, std::pair<Array, Array>> others;
  for (Part& part : parts) {
    stop_if_asked();
    if (part.is_hidden) continue;
    TileValues some(values, axis, part.range, true);
    // The first is computed in any case, so that each sum has a result.
    if (visible >= 0 && &pass == schedule_.passes.data() && &part != parts.data()) {
      const Truth truth = truth_over(values, visible, axis, part.range);
      part.is_hidden =
          (truth == Truth::unknown ? truth_of(some.box, some.of(visible)) : truth) == Truth::never;
      if (part.is_hidden) continue;
    }
    for (const auto& [step, held] : part.held) std::tie(some.value[step], some.radius[step]) = held;
    TileFloors some_floors(some);
    for (const int step : pass.reductions) {
      if (program[step].node->kind == Kind::dot) {
        if (!dots.try_emplace(step, values, step).first->second.add(some)) continue;
      } else {
        add_partial_result(step, some, others[step].first, others[step].second);
      }
      if (schedule_.has_floors && schedule_.needs_floor[step]) floors.add_terms(step, some_floors);
    }
    part.held.clear();
    for (const int step : pass.held) {
      if (some.value[step]) part.held[step] = {some.value[step], some.radius[step]};
    }
  }
  for (auto& [step, dot] : dots) dot.finish();
  for (const auto& [step, result] : others)
    std::tie(values.value[step], values.radius[step]) = result;
}

}  // namespace ulpwise::engine
