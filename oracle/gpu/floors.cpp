// Floors as terms. floor_paths.hpp says which errors count, and floor_rules.hpp how they add up.
#include <numbers>

#include "oracle/budget/sum.hpp"
#include "oracle/formula/floor_rules.hpp"
#include "oracle/gpu/tile.hpp"
#include "oracle/problem/shape.hpp"

namespace ulpwise::gpu {
namespace {

using engine::Function;
using engine::Kind;
using engine::Step;
namespace floor_rules = engine::floor_rules;

// A shorter sum has too few places at which to catch its swing, so its terms' sizes are added up.
constexpr std::int64_t least_terms_for_peaks = 2048;
// Budgets are looked up for counts of terms that rise by a quarter of a binade.
constexpr int counts_in_binade = 4, binades_of_counts = 27;

// Whether some step's errors reach both.
bool meet(const engine::Program& program, int first, int second) {
  const std::vector<int> steps = program.cone(first);
  return std::ranges::any_of(program.cone(second), [&](int step) {
    return !program[step].is_exact && !program[step].node->constant &&
           std::ranges::binary_search(steps, step);
  });
}

}  // namespace

bool has_own_floor(const engine::Program& program, int dot) {
  const Step& step = program[dot];
  return !step.node->whole && std::ranges::none_of(step.operands, [&](int operand) {
    return program[operand].follows_coarse;
  });
}

Floor Tile::floor(int step) {
  if (const auto known = floors_.find(step); known != floors_.end()) return known->second;
  if (program_.samples()) return floors_[step] = floor_from_lanes(step);
  const auto kept = whole_.kept.find(step);
  if (kept == whole_.kept.end()) return floors_[step] = computed_floor(step);
  const auto part = [&](const Strided& all) {
    return all.data != nullptr ? Term(part_of(box_, all), program_[step].axes) : 0;
  };
  return floors_[step] = {part(kept->second[1]), part(kept->second[2])};
}

Floor Tile::computed_floor(int index) {
  const Step& step = program_[index];
  if (step.is_exact || step.node->whole || program_.reads(index)) return {};
  if (step.node->constant) {
    const double error = error_of_constant(program_, index, value(index)->number.value_or(0));
    return {error * std::numbers::inv_sqrt3, error};
  }
  switch (step.node->kind) {
    case Kind::elementwise: {
      Moments sums = reaching(index, 0, false);
      floor_rules::take_root(sums.variance, sums.size);
      return {sums.variance, sums.size};
    }
    case Kind::sum: {
      const int axis = step.along[0];
      return floor_of_sum(index, reaching(step.operands[0], only(axis),
                                          counts_only_coarse(program_, index, box_.count[axis])));
    }
    case Kind::scan: return own_floor_of_scan(index);
    case Kind::dot: return floor_of_dot(index);
    case Kind::max: {
      // It may move as far as its largest element does.
      const Term caps = floor(step.operands[0]).cap;
      if (caps.is(0)) return {};
      const Term is_largest = applied(Function::equal, {value(step.operands[0]), value(index)});
      const Term cap = launcher_.folded(is_largest * caps, Op::largest, step.along[0]);
      return {cap * (1 / usual_sigmas), cap};
    }
    case Kind::gather: {
      const Floor all = floor(step.operands[0]);
      if (!all.spread.is(0) && !all.cap.is(0)) launcher_.store({all.spread, all.cap});
      return {gathered(step, all.spread), gathered(step, all.cap)};
    }
    default: return {};
  }
}

// One reverse pass over the elementwise steps that lead to the root.
Tile::Moments Tile::reaching(int root, AxisSet varying, bool only_coarse) {
  const engine::FloorPaths paths(program_, root, varying, only_coarse);
  Moments sums;
  std::map<int, Term, std::greater<>> slopes{{root, 1}};
  for (const auto& [index, slope] : slopes) {
    if (!paths.counts(index)) continue;
    const Step& step = program_[index];
    const engine::Node& node = *step.node;
    if (program_.samples() && index != root && whole_.has_own_lanes[index]) {
      sums.lanes = sums.lanes + influence(slope, lanes(index));
      continue;
    }
    const auto shares_errors = [&, at = index](const auto& other) {
      return other.first < at && meet(program_, at, other.first);
    };
    // A row's scale, say, whose own errors need not be followed for each column.
    const bool stands_apart = varying == 0 &&
                              box_.size(step.axes) < box_.size(program_[root].axes) &&
                              std::ranges::none_of(slopes, shares_errors);
    if (node.kind != Kind::elementwise || node.constant || whole_.kept.contains(index) ||
        stands_apart) {
      if (program_.samples()) throw Unfit("a step is kept that has no lanes of its own");
      const Floor leaf = floor(index);
      floor_rules::add_floor(slope, leaf.spread, leaf.cap, sums.variance, sums.size);
      continue;
    }
    const auto by_rule = [&, at = index](Op op, int which) {
      const Type type = node.is(Function::hold)                             ? node.type
                        : program_.arithmetic_of(step).compute.bits() == 64 ? Type::fp64
                                                                            : Type::fp32;
      const Term second = step.operands.size() > 1 ? value(step.operands[1]) : 0;
      return Term({op, node.function, type, which, {value(step.operands[0]), second, value(at)}});
    };
    const engine::FloorPaths::Role role = paths.role_of(index);
    if (role.errs)
      floor_rules::add_rounding(slope, by_rule(Op::least_error, role.is_inexact ? 1 : 0),
                                sums.variance, sums.size);
    for (const int which : role.into) {
      Term& sum = slopes[step.operands[which]];
      const Term own = passes_value_on(node) || node.is(Function::add) ? 1
                       : node.is(Function::multiply) ? value(step.operands[1 - which])
                                                     : by_rule(Op::slope, which);
      sum = sum + influence(slope, own);
    }
  }
  return sums;
}

// A budget counts from `terms` to `most`, as the CPU's own tile is trimmed. The least of those will
// do.
Floor Tile::per_swing(const Term& swing, const Term& terms, std::int64_t most,
                      const std::function<Budget(double)>& budget) const {
  if (const auto count = terms->number)
    return {swing * engine::spread_in(budget(*count)), swing * budget(*count).limit(usual_sigmas)};
  constexpr int counts = counts_in_binade * binades_of_counts;
  std::array<double, 2 * counts> table{};
  double spread = infinity, cap = infinity;
  for (int i = counts; i-- > 0;) {
    const Budget own =
        budget(std::min(std::floor(std::exp2(static_cast<double>(i) / counts_in_binade)),
                        static_cast<double>(most)));
    table[i] = spread = std::min(spread, engine::spread_in(own));
    table[counts + i] = cap = std::min(cap, own.limit(usual_sigmas));
  }
  const Term binades = applied(Function::log2, {applied(Function::maximum, {terms, 1})});
  const Term place = applied(Function::floor, {lesser(binades * counts_in_binade, counts - 1)});
  const Term spreads = launcher_.looked_up(table, place);
  return {swing * spreads,
          swing * Term({.op = Op::gather, .operands = {place + counts}, .array = spreads->array})};
}

Floor Tile::floor_of_sum(int index, const Moments& of_terms) {
  const Step& step = program_[index];
  const int axis = step.along[0];
  const Term terms = value(step.operands[0]), sum = value(index);
  const bool are_exact = program_[step.operands[0]].is_exact;
  std::vector<Wanted> wanted;
  const auto want = [&](const Term& term, Op fold) {
    wanted.push_back({term, fold});
    return wanted.size() - 1;
  };
  const std::size_t magnitude = want(abs(terms), Op::total),
                    count = want(0 < abs(terms), Op::total);
  const std::size_t quantum = are_exact ? want(lowest_bit(terms), Op::least) : 0;
  const bool terms_err = !are_exact && !of_terms.variance.is(0);
  const std::size_t variance = terms_err ? want(of_terms.variance, Op::total) : 0,
                    size = terms_err ? want(of_terms.size, Op::total) : 0;
  const std::vector<Term> totals = launcher_.folded(wanted, axis);
  // As Sum::unordered has it, for which a sum of 0 with a magnitude of 2 is the unit.
  const Term bound = floor_rules::erring_swing<Term>(
      sum, (totals[magnitude] + abs(sum)) * 0.5, are_exact ? totals[quantum] : infinity,
      program_.arithmetic_of(step).in_compute_type().u());
  Floor floor = per_swing(bound, totals[count], box_.count[axis], [&](double steps) {
    return own_budget_of_sum(program_, index, steps, 0, 2, 0);
  });
  if (terms_err)
    floor_rules::add_terms(sqrt(totals[variance]), totals[size], floor.spread, floor.cap);
  return floor;
}

Floor Tile::own_floor_of_scan(int index) {
  const Step& step = program_[index];
  const int axis = step.along[0];
  const Term place = launcher_.positions(axis), size = abs(value(index));
  const bool adds = step.node->function == Function::add;
  const Term bound =
      adds ? (launcher_.scanned(abs(value(step.operands[0])), Function::add, axis) + size) * 0.5
           : size;
  Floor floor = per_swing(finite_size(bound, 0 < place), place + 1, box_.count[axis],
                          [&](double count) { return own_budget_of_scan(program_, index, count); });
  if (adds) return floor;
  const Format& format = program_.arithmetic_of(step).compute;
  const Term lost = ((0 < size) & (size < format.min_normal)) * format.min_positive;
  return {floor.spread + lost * (1 / usual_sigmas), floor.cap + lost};
}

Floor Tile::own_floor_of_dot(int index) {
  const Step& step = program_[index];
  const int axis = step.along[0];
  const std::int64_t count = box_.count[axis];
  const Term x = value(step.operands[0]), y = value(step.operands[1]), sum = value(index);
  const bool may_be_masked = step.node->skips_zero_weights || !program_.reads(step.operands[0]);
  const Term terms =
      may_be_masked ? launcher_.folded(0 < abs(x), Op::total, axis) : static_cast<double>(count);
  // No partial sum passes the bound that a budget takes, wherever it is caught.
  Term swing = peaks_[index];
  if (swing.is(0) || count < least_terms_for_peaks) {
    const Term magnitude = launcher_.dot({x, 1}, {y, 1}, axis);
    Term bound = (magnitude + abs(sum)) * 0.5;
    // The widest segment is no narrower than the mean of those that have a term. Fewer terms may
    // have one more.
    const auto most = static_cast<double>(ceil_div(count, segment_length(count)) + 1);
    const Term segments = applied(Function::maximum, {lesser(terms, most), 1});
    if (step.node->in_parts)
      bound = lesser(bound, abs(sum) + magnitude * applied(Function::divide, {0.5, segments}));
    swing = applied(Function::maximum, {swing, bound});
  }
  const auto quantum_of = [&](const Term& factor) {
    return launcher_.folded(lowest_bit(factor), Op::least, axis);
  };
  const bool is_inexact = program_.softmax_of(index) != nullptr || step.gives_scores;
  swing = floor_rules::erring_swing(sum, swing, is_inexact ? 0 : quantum_of(x) * quantum_of(y),
                                    program_.arithmetic_of_dot(step).coarsest_sum_roundoff());
  const Floor floor = per_swing(
      swing, terms, count, [&](double each) { return budget_per_swing(program_, index, each); });
  return program_.arithmetic_of_dot(step).tf32 ? with_tf32_operands(index, floor) : floor;
}

// Each exact operand may lose an ulp, which is no less than a hold's error.
Floor Tile::with_tf32_operands(int index, Floor floor) {
  const Step& step = program_[index];
  Term squares;
  for (int side = 0; side < 2; ++side) {
    if (!program_[step.operands[side]].is_exact) continue;
    const Term x = value(step.operands[side]);
    const Term lost({Op::least_error, Function::hold, Type::tf32, 0, {x, 0, x}});
    squares =
        squares + launcher_.dot({lost, 2}, {value(step.operands[1 - side]), 2}, step.along[0]);
  }
  floor_rules::add_terms(sqrt(squares * (1. / 3)), Term(infinity), floor.spread, floor.cap);
  // Cutting shrinks all the results alike, which a later sum may cancel.
  for (int later = index + 1; later < program_.size(); ++later) {
    if (program_.used_up(later) != 0) return floor;
  }
  const Term shrinking = finite_size(value(index), (0 < squares) * (2 * tf32_error));
  return {floor.spread + shrinking * (1 / usual_sigmas), floor.cap + shrinking};
}

Floor Tile::floor_of_dot(int index) {
  const Step& step = program_[index];
  const int axis = step.along[0];
  Floor floor = has_own_floor(program_, index) ? own_floor_of_dot(index) : Floor{};
  const bool only_coarse = counts_only_coarse(program_, index, box_.count[axis]);
  Moments passed, to_total;
  for (int side = 0; side < 2; ++side) {
    const int operand = step.operands[side];
    const engine::FloorPaths paths(program_, operand, only(axis), only_coarse);
    const Term other = value(step.operands[1 - side]);
    const auto add = [&](const Term& variance, const Term& size) {
      passed = {passed.variance + variance, passed.size + size};
    };
    // One rounding that spares no term needs nothing written out.
    if (const auto role = paths.role_of(operand);
        paths.counts(operand) && role.is_inexact && role.into.empty()) {
      const double u = format_of(program_[operand].node->type).unit_roundoff;
      add(launcher_.dot({value(operand), 2}, {other, 2}, axis) * (u * u / 3),
          launcher_.dot({value(operand), 1}, {other, 1}, axis) * u);
      continue;
    }
    const Moments errors = reaching(operand, only(axis), only_coarse);
    if (errors.variance.is(0)) continue;
    if (side == 0 && program_.softmax_of(index) != nullptr) {
      const std::vector<Term> totals = launcher_.folded({{errors.variance},
                                                         {errors.size},
                                                         {errors.variance, Op::total},
                                                         {errors.size, Op::total}},
                                                        axis);
      to_total = {totals[0], totals[1]};
    }
    launcher_.store({errors.variance, errors.size});
    add(launcher_.dot({errors.variance}, {other, 2}, axis),
        launcher_.dot({errors.size}, {other, 1}, axis));
  }
  if (passed.variance.is(0)) return floor;
  Term spread = sqrt(passed.variance);
  if (const engine::SoftmaxMean* softmax = program_.softmax_of(index); !to_total.variance.is(0)) {
    floor_rules::centre(value(softmax->mean), to_total.variance,
                        floor_rules::if_small(to_total.size, value(softmax->total)), spread,
                        passed.size);
  }
  floor_rules::add_terms(spread, passed.size, floor.spread, floor.cap);
  return floor;
}

}  // namespace ulpwise::gpu
