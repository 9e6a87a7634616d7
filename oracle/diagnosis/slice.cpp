#include "oracle/diagnosis/slice.hpp"

#include <set>

namespace ulpwise::engine {
namespace {

constexpr double wanted_work = 40'000;
constexpr std::int64_t most_elements = 1024, least_elements = 96, least_lines = 4;
// Beyond this much work for each element, a slice also cuts axes that earlier steps sum over. Those
// steps are then kept, and no edit reaches behind them.
constexpr double most_work_per_element = 100;
constexpr std::int64_t most_kept_in_diagnosis = 1 << 20;
// A call costs as much as so many elements, and a matrix product does so many terms in that time.
constexpr double work_of_a_call = 150, terms_per_work = 8;

Numbers numbers_of(const Program& program) {
  return program.arithmetic().u() > 1e-10 ? Numbers::fp32 : Numbers::fp64;
}

// An edited index may leave its axis. A kernel would read something there, and not stop.
void clamp_indices(TileValues& values, const Step& gather) {
  for (std::size_t i = 0; i < gather.along.size(); ++i) {
    const auto last = static_cast<double>(values.program.whole().count[gather.along[i]] - 1);
    Array& index = values.value[gather.operands[i + 1]];
    index = values.box.map(index, [&](double at) { return at > 0 ? std::min(at, last) : 0; });
  }
}

// Halves the box along the axes that may be cut, outer ones first. It leaves a few lines, since an
// error that is one number for each line can only be told from others over several.
void shrink(const Program& program, const Result& result, AxisSet may_cut, Box& box) {
  const Order order = order_of(result.axes);
  const auto is_small = [&] {
    const std::int64_t elements = box.size(result.axes);
    const Plan plan = plan_of_slice(program, result.step, result.axes, box);
    return elements < 2 * least_elements ||
           (elements <= most_elements && work_of(program, plan.steps, box) <= wanted_work);
  };
  const auto lines = [&] { return box.size(result.axes & ~only(order.back())); };
  const auto halve = [&](int axis) {
    box.count[axis] =
        static_cast<std::int64_t>(std::bit_floor(static_cast<std::uint64_t>(box.count[axis] - 1)));
  };
  for (const int axis : order) {
    if ((may_cut & only(axis)) == 0) continue;
    const bool is_last = axis == order.back();
    const std::int64_t line = (may_cut & only(order.back())) != 0 ? 0 : box.count[order.back()];
    const std::int64_t fewest = line == 0 ? 2 * least_lines : line > 4096 ? 1 : least_lines;
    while (box.count[axis] > 1 && (is_last || lines() > fewest) && !is_small()) halve(axis);
  }
}

// In elements computed. It returns the axes of the value.
AxisSet add_work(const Expression& expression, const Program& program, const Box& box,
                 std::map<const Term*, AxisSet>& seen, double& work) {
  const Term& term = *expression.operator->();
  if (seen.contains(&term)) return seen[&term];
  AxisSet axes = term.step >= 0 ? program[term.step].axes : term.axis >= 0 ? only(term.axis) : 0;
  for (const Expression& operand : term.operands)
    axes |= add_work(operand, program, box, seen, work);
  const AxisSet summed = term.verb >= Verb::accumulated ? program.used_up(term.step) : 0;
  // Functions are computed many elements at a time, and a part's terms are summed so. A running
  // sum waits for each rounding.
  const bool waits = term.verb == Verb::accumulated || term.verb == Verb::atomics;
  const double share = term.verb == Verb::function || (summed != 0 && !waits) ? 0.25
                       : waits                                                ? 0.6
                                                                              : 1;
  if (!term.operands.empty())
    work += work_of_a_call / 2 + share * static_cast<double>(box.size(axes | summed));
  return seen[&term] = axes;
}

}  // namespace

Evaluator evaluator_for(const Program& program, Wanted wanted, const Plan& plan,
                        std::span<const Box> boxes, bool with_kept_errors) {
  const auto overlap = [&](const Box& box, const Box& tile) {
    return std::ranges::all_of(order_of(plan.axes), [&](int axis) {
      return box.first[axis] < tile.first[axis] + tile.count[axis] &&
             tile.first[axis] < box.first[axis] + box.count[axis];
    });
  };
  const Order unsummed = order_of(unsummed_axes(program, plan));
  const auto part_needed = [&](const Box& tile) {
    std::optional<Box> hull;
    for (const Box& box : boxes) {
      if (!overlap(box, tile)) continue;
      const Box before = hull.value_or(box);
      hull = tile;
      for (const int axis : unsummed) {
        const Range both = Range::between(std::min(before.first[axis], box.first[axis]),
                                          std::max(before.first[axis] + before.count[axis],
                                                   box.first[axis] + box.count[axis]))
                               .within({tile.first[axis], tile.count[axis]});
        hull->first[axis] = both.first;
        hull->count[axis] = both.count;
      }
    }
    return hull;
  };
  return {program,
          wanted,
          {plan},
          part_needed,
          with_kept_errors ? Kept::in_full : Kept::without_errors};
}

double shared_work(const Program& program, const Plan& plan, const Box& box) {
  Box needed = program.whole();
  for (const int axis : order_of(unsummed_axes(program, plan)))
    needed.count[axis] = box.count[axis];
  std::set<int> steps;
  for (const int kept : plan.kept) {
    for (const int step : program.cone(kept)) steps.insert(step);
  }
  return work_of(program, std::vector(steps.begin(), steps.end()), needed);
}

double work_of(const Program& program, std::span<const int> steps, const Box& box) {
  double work = 0;
  for (const int step : steps) {
    const auto terms = static_cast<double>(box.size(program[step].axes | program.used_up(step)));
    work += work_of_a_call + terms / (program[step].node->kind == Kind::dot ? terms_per_work : 1);
  }
  return work;
}

Plan plan_of_slice(const Program& program, int root, AxisSet axes, const Box& extents) {
  return program.plan(root, axes, extents, most_kept_in_diagnosis);
}

Box slice_extents(const Program& program, const Result& result) {
  AxisSet summed = 0;
  for (const int step : program.cone(result.step)) summed |= program.used_up(step);
  // An ordinary tile has at most one sequence of a packed batch, and is known to fit in memory.
  const Plan usual = program.plan(result.step, result.axes);
  Box box = program.whole();
  for (const int axis : order_of(result.axes)) {
    if ((summed & only(axis)) == 0 || !usual.kept.empty()) box.count[axis] = usual.tile[axis];
  }
  shrink(program, result, result.axes & ~summed, box);
  for (const int axis : order_of(result.axes & summed & ~program.used_up(result.step))) {
    const Plan plan = plan_of_slice(program, result.step, result.axes, box);
    const double work = work_of(program, plan.steps, box);
    const auto elements = static_cast<double>(box.size(result.axes));
    if (work < 4 * wanted_work || work < most_work_per_element * elements) break;
    try {
      Box smaller = box;
      shrink(program, result, only(axis), smaller);
      const Plan cut = plan_of_slice(program, result.step, result.axes, smaller);
      const auto is_slight = [&](int step) {
        return static_cast<double>(program.whole().size(program[step].axes)) <= work / 8 ||
               std::ranges::count(usual.kept, step) > 0;
      };
      if (std::ranges::all_of(cut.kept, is_slight)) box = smaller;
    } catch (const BadInput&) {  // NOLINT(bugprone-empty-catch): that axis stays whole.
    }
  }
  return box;
}

Array computed_over(const Program& program, int step, AxisSet axes, const Box& box) {
  const Plan plan = plan_of_slice(program, step, axes, box);
  const Evaluator evaluator = evaluator_for(program, Wanted::fp32_values, plan, {&box, 1});
  return Slice(program, plan, box, evaluator).value(step);
}

Slice::Slice(const Program& program, Plan plan, const Box& box, const Evaluator& evaluator)
    : plan_(std::move(plan)), values_(program, box, numbers_of(program)) {
  for (const int step : plan_.kept)
    values_.value[step] = box.part_of(evaluator.kept().at(step).value);
  for (const int step : plan_.steps) values_.compute(step);
}

std::vector<double> Slice::elements_of(int step) const {
  const Array all = box().dense(value(step), program()[step].axes);
  return {all.data, all.data + box().size(all.axes)};
}

Array Slice::predicted(std::span<const Change> changes, const Parameters& parameters) const {
  return computed_on(values_, std::vector<bool>(program().size()), changes, parameters);
}

Array Slice::predicted(int step, const Array& value) const {
  TileValues values = values_;
  std::vector<bool> is_changed(program().size());
  values.value[step] = value;
  is_changed[step] = true;
  return computed_on(std::move(values), std::move(is_changed), {}, {});
}

Array Slice::computed_on(TileValues values, std::vector<bool> is_changed,
                         std::span<const Change> changes, const Parameters& parameters) const {
  const auto apply = [&](const Change& change) {
    const Array made =
        evaluated(change.value, values, change.parameters.empty() ? parameters : change.parameters);
    values.value[change.step] = box().dense(made, made.axes | program()[change.step].axes);
  };
  const auto apply_to_all_uses = [&](int step) {
    for (const Change& change : changes) {
      if (change.step != step || change.reader >= 0) continue;
      apply(change);
      if (change.is_saved) values.value[step] = values_.value[step];
      is_changed[step] = !change.is_saved;
    }
  };
  for (const int step : plan_.kept) apply_to_all_uses(step);
  for (const int step : plan_.steps) {
    const std::vector<int>& operands = program()[step].operands;
    if (std::ranges::any_of(operands, [&](int used) { return is_changed[used]; }) ||
        std::ranges::count(changes, step, &Change::reader) > 0) {
      is_changed[step] = true;
      std::vector<Array> for_other_readers;
      for_other_readers.reserve(operands.size());
      for (const int operand : operands) for_other_readers.push_back(values.value[operand]);
      for (const Change& change : changes) {
        if (change.reader == step) apply(change);
      }
      if (program()[step].node->kind == Kind::gather) clamp_indices(values, program()[step]);
      values.compute(step);
      for (std::size_t i = 0; i < operands.size(); ++i)
        values.value[operands[i]] = for_other_readers[i];
    }
    apply_to_all_uses(step);
  }
  return values.value[plan_.root];
}

double Slice::work() const { return work_of(program(), plan_.steps, box()); }

double Slice::work(std::span<const Change> changes) const {
  std::vector<int> changed;
  std::map<const Term*, AxisSet> seen;
  double work = 0;
  for (const Change& change : changes) {
    add_work(change.value, program(), box(), seen, work);
    changed.push_back(change.step);
  }
  return work + work_of(program(), following(changed), box());
}

std::vector<int> Slice::following(const std::vector<int>& steps) const {
  std::vector<bool> is_reached(program().size());
  for (const int step : steps) is_reached[step] = true;
  std::vector<int> later;
  for (const int step : plan_.steps) {
    if (std::ranges::none_of(program()[step].operands, [&](int used) { return is_reached[used]; }))
      continue;
    later.push_back(step);
    is_reached[step] = true;
  }
  return later;
}

}  // namespace ulpwise::engine
