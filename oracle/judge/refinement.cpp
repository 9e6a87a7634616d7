#include "oracle/judge/refinement.hpp"

#include <ulpwise/error.hpp>

#include "oracle/problem/shape.hpp"

namespace ulpwise {
namespace {

constexpr std::int64_t most_refined_held = 1 << 21;  // Elements, for each thread.

Refined refined_from(double value, double residual, double radius) {
  if (!std::isfinite(value)) return {{value}, radius};
  const double high = value + residual, of_residual = high - value;
  return {{high, (value - (high - of_residual)) + (residual - of_residual)},
          radius * (1 + 0x1p-20)};
}

}  // namespace

std::unique_ptr<const RefinedFormula> RefinedFormula::of(const Question& question) {
  const auto is_fp64 = [&](const std::string& name) {
    return question.problem().tensor(name).type() == Type::fp64;
  };
  if (std::ranges::none_of(question.outputs(), is_fp64)) return nullptr;
  try {
    return std::make_unique<const RefinedFormula>(question.formula());
  } catch (const BadInput&) {
    return nullptr;  // MPFR takes any size.
  }
}

const Refinement::Tile& Refinement::tile_at(std::size_t result, const engine::PerAxis& place) {
  const engine::Program& program = formula_.program;
  const engine::Plan& plan = formula_.evaluator.plans()[result];
  const std::pair key(result, program.tile_of(plan, place));
  if (const auto known = tiles_.find(key); known != tiles_.end()) return known->second;
  if (held_ > most_refined_held) {
    tiles_.clear();
    held_ = 0;
  }
  const engine::Box box = program.box(plan, key.second);
  held_ += box.size(plan.axes);
  engine::Evaluated made = formula_.evaluator.run(plan, box);
  for (engine::Array* part : {&made.value, &made.residual, &made.radius})
    *part = box.dense(*part, plan.axes);
  return tiles_[key] = {box, std::move(made)};
}

std::span<const Refined> Refinement::of_line(std::string_view output, const Line& line) {
  const std::tuple asked(output, line.first, line.count);
  if (std::exchange(last_, asked) == asked) return line_;
  const engine::Program& program = formula_.program;
  const engine::Result& result = program.result(output);
  const engine::Order order = engine::order_of(result.axes);
  const auto along = std::ranges::find_if(order, [&](int axis) {
    return result.strides[axis] == line.step && program.whole().count[axis] > 1;
  });
  line_.clear();
  while (std::ssize(line_) < line.count) {
    const engine::PerAxis place = program.place_of(result, line.index(std::ssize(line_)));
    const auto& [box, made] = tile_at(&result - program.results().data(), place);
    std::int64_t at = 0, step = 0, run = 1;
    for (const int axis : order) {
      at = at * box.count[axis] + place[axis] - box.first[axis];
      step *= box.count[axis];
      if (along == order.end() || axis != *along) continue;
      step = 1;
      run =
          std::min(box.first[axis] + box.count[axis] - place[axis], line.count - std::ssize(line_));
    }
    for (; run-- > 0; at += step)
      line_.push_back(
          refined_from(made.value.data[at], made.residual.data[at], made.radius.data[at]));
  }
  return line_;
}

}  // namespace ulpwise
