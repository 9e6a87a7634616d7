#include "oracle/formula/choices.hpp"

#include "oracle/formula/copies.hpp"
#include "oracle/numbers/scrambled.hpp"

namespace ulpwise::engine {
namespace {

// Within its reach alone, an outcome at the very end would hardly ever be drawn. Within twice that,
// each way of one choice comes at least one time in 8.
constexpr double drawn_reaches = 2;

std::uint64_t name_of_value(double x, std::uint64_t outcome) {
  return scrambled(scrambled(std::bit_cast<std::uint64_t>(std::abs(x))) + outcome);
}

Array moved_about(const Box& box, const Array& value, const Array& reach, std::uint64_t outcome) {
  return box.map(value, reach, [&](double x, double r) {
    const double draw = static_cast<double>(name_of_value(x, outcome) >> 11) * 0x1p-52 - 1;
    return r > 0 && r < infinity ? x + (x < 0 ? -draw : draw) * drawn_reaches * r : x;
  });
}

// Equal keys come in any order.
Array shuffled_order(const Box& box, const Array& keys, int axis, std::uint64_t outcome) {
  return box.scanned(keys, axis, [&](std::span<const double> run, double* places) {
    write_order(run, places);
    const auto key = [&](double place) { return run[static_cast<std::size_t>(place)]; };
    for (double *first = places, *end = places + run.size(); first < end;) {
      double* past =
          std::find_if(first + 1, end, [&](double at) { return key(at) != key(*first); });
      const std::uint64_t seed = name_of_value(key(*first), outcome);
      std::ranges::sort(first, past, {}, [&](double at) { return name_of_value(at, seed); });
      first = past;
    }
  });
}

}  // namespace

bool is_choice(const Node& node) {
  return node.kind == Kind::order || (node.either_side && !node.whole && !node.is(Function::loose));
}

bool can_branch(const Program& program, const Plan& plan) {
  const auto chooses = [&](int step) { return is_choice(*program[step].node); };
  const auto follows_choice = [&](int kept) {
    return std::ranges::any_of(program.cone(kept), chooses);
  };
  // An outcome has no radius, which only a kernel in fp32 makes negligible.
  return program.arithmetic().compute.bits() == 32 && program.views().empty() &&
         std::ranges::any_of(plan.steps, chooses) &&
         std::ranges::none_of(plan.kept, follows_choice);
}

bool has_masks(const Program& program, const Result& result) {
  std::vector<bool> masks(result.step + 1);
  for (const int index : program.cone(result.step)) {
    const Step& step = program[index];
    const Node& node = *step.node;
    const auto is_masked = [&](int operand) { return masks[operand]; };
    const bool moves = node.is(Function::where) || node.is(Function::copy) ||
                       node.is(Function::hold) || node.is(Function::add) ||
                       node.is(Function::loose) || node.kind == Kind::gather ||
                       node.kind == Kind::scatter || node.kind == Kind::sum;
    masks[index] = node.kind == Kind::constant
                       ? std::isinf(node.number) && !node.is_catalogued
                       : moves && std::ranges::any_of(step.operands, is_masked);
  }
  return masks[result.step];
}

void choose(TileValues& values, int index, TileErrors& errors, std::uint64_t outcome) {
  const std::vector<Array>& reaches = errors.reaches();
  const Step& step = values.program[index];
  const Box& box = values.box;
  for (const int operand : step.operands) values.of(operand);
  values.compute(index);
  if (outcome == 0) return;
  std::vector<Array> exact, moved;
  for (const int operand : step.operands) {
    exact.push_back(values.value[operand]);
    moved.push_back(moved_about(box, exact.back(), reaches[operand], outcome));
  }
  // Two sides of a comparison may be equal by chance, and then part; or be one number, and not.
  // Any others move as they do everywhere, so that a < b and b < a are never both true.
  if (exact.size() == 2 && outcome % 2 == 1) {
    const std::size_t later = step.operands[0] > step.operands[1] ? 0 : 1;
    const Array apart = moved_about(box, exact[later], reaches[step.operands[later]], ~outcome);
    const Array ties = box.map(exact[0], exact[1], std::equal_to());
    const auto only_if = [&](const Array& x, double tie) {
      return box.map(x, ties, [&](double own, double is) { return is == tie ? own : 0; });
    };
    moved[later] = box.plus(only_if(apart, 1), only_if(moved[later], 0));
  }
  if (step.node->kind == Kind::order) {
    values.value[index] = shuffled_order(box, moved[0], step.along[0], outcome);
    return;
  }
  for (std::size_t i = 0; i < moved.size(); ++i) values.value[step.operands[i]] = moved[i];
  values.compute(index);
  for (std::size_t i = exact.size(); i-- > 0;) values.value[step.operands[i]] = exact[i];
  if (exact.size() < 2) return;
  // Sides that a kernel may find equal are so in some outcomes, and a value and its copy in all.
  Array meet = certain_ties(values, index, errors);
  if (outcome % 2 == 0) meet = box.map(exact[0], exact[1], std::equal_to());
  // The copy may be that of any of some near elements.
  if (outcome % 2 == 0 || (step.compares_copies && outcome % 4 == 1)) {
    const Array both = box.plus(reaches[step.operands[0]], reaches[step.operands[1]]);
    meet = box.plus(
        meet, box.map(box.map(moved[0], moved[1], std::minus()), both,
                      [](double gap, double reach) { return std::abs(gap) <= reach ? 1 : 0; }));
  }
  const double if_equal = step.node->is(Function::equal) ? 1 : 0;
  values.value[index] = box.map(values.value[index], meet, [&](double result, double met) {
    return met > 0 ? if_equal : result;
  });
}

}  // namespace ulpwise::engine
