#include "oracle/judge/refinement.hpp"

#include <ulpwise/error.hpp>

#include "device/vectorised.hpp"
#include "oracle/problem/shape.hpp"

namespace ulpwise {
namespace {

constexpr std::int64_t most_refined_held = 1 << 21;  // Elements, for each thread.

ULPWISE_VECTORISED void write_refined(const engine::Evaluated& made, std::int64_t first,
                                      std::int64_t step, std::span<Refined> out) {
  const double *values = made.value.data + first, *residuals = made.residual.data + first;
  const double* radii = made.radius.data + first;
  for (std::int64_t j = 0; j < std::ssize(out); ++j) {
    const double value = values[j * step];
    const Settled sum = exact_sum(value, residuals[j * step]);
    out[j] = {std::abs(value) < infinity ? sum : Settled{value}, radii[j * step] * (1 + 0x1p-20)};
  }
}

}  // namespace

std::unique_ptr<const RefinedFormula> RefinedFormula::of(const Question& question) {
  const auto is_fp64 = [&](const std::string& name) {
    return question.problem().tensor(name).type() == Type::fp64;
  };
  if (std::ranges::none_of(question.outputs(), is_fp64)) return nullptr;
  try {
    // Its budgets allow for the reference's own error.
    if (engine::Program(question.formula(), {}).samples()) return nullptr;
    return std::make_unique<const RefinedFormula>(question.formula());
  } catch (const BadInput&) {
    return nullptr;  // Too large to be refined whole.
  }
}

void Refinement::turn_to(const Patch& patch) {
  const engine::Program& program = formula_.program;
  result_ = &program.result(patch.output);
  plan_ = &formula_.evaluator.plans()[result_ - program.results().data()];
  tiles_.clear();
  held_ = 0;
  free_axes_ = unsummed_axes(program, *plan_);
  const engine::Order order = engine::order_of(plan_->axes);
  const engine::PerAxis corner = program.place_of(*result_, patch.lines.front().first);
  engine::PerAxis least = corner, most = corner;
  for (const Line& line : patch.lines) {
    for (const std::int64_t end : {line.first, line.index(line.count - 1)}) {
      const engine::PerAxis place = program.place_of(*result_, end);
      for (const int axis : order) {
        least[axis] = std::min(least[axis], place[axis]);
        most[axis] = std::max(most[axis], place[axis]);
      }
    }
  }
  for (const int axis : order) {
    hull_.first[axis] = least[axis];
    hull_.count[axis] = most[axis] + 1 - least[axis];
    if (plan_->tile[axis] < program.whole().count[axis]) free_axes_ |= engine::only(axis);
  }
}

// The patch is cut into tiles of about the planned size. The plan's own would overhang it.
engine::Box Refinement::box_around(const engine::PerAxis& place) const {
  const engine::Program& program = formula_.program;
  engine::Box box = program.box(*plan_, program.tile_of(*plan_, place));
  for (const int axis : engine::order_of(free_axes_)) {
    const std::int64_t all = hull_.count[axis], planned = plan_->tile[axis];
    const std::int64_t within = place[axis] - hull_.first[axis];
    if (within < 0 || within >= all) continue;  // A line may wrap around an axis.
    const std::int64_t size =
        ceil_div(all, std::max<std::int64_t>((all + planned / 2) / planned, 1));
    const Range part = Range::piece(within / size, size, all);
    box.first[axis] = hull_.first[axis] + part.first;
    box.count[axis] = part.count;
  }
  return box;
}

const Refinement::Tile& Refinement::tile_at(const engine::PerAxis& place) {
  const engine::Box box = box_around(place);
  const std::pair key(box.first, box.count);
  if (const auto known = tiles_.find(key); known != tiles_.end()) return known->second;
  if (held_ > most_refined_held) {
    tiles_.clear();
    held_ = 0;
  }
  held_ += box.size(plan_->axes);
  engine::Evaluated made = formula_.evaluator.run(*plan_, box);
  for (engine::Array* part : {&made.value, &made.residual, &made.radius})
    *part = box.dense(*part, plan_->axes);
  return tiles_[key] = {box, std::move(made)};
}

std::vector<Refined> Refinement::of_line(const Line& line) {
  const engine::Program& program = formula_.program;
  const engine::Order order = engine::order_of(result_->axes);
  const auto along = std::ranges::find_if(order, [&](int axis) {
    return result_->strides[axis] == line.step && program.whole().count[axis] > 1;
  });
  std::vector<Refined> refined(line.count);
  for (std::int64_t done = 0; done < line.count;) {
    const engine::PerAxis place = program.place_of(*result_, line.index(done));
    const auto& [box, made] = tile_at(place);
    std::int64_t at = 0, step = 0, run = 1;
    for (const int axis : order) {
      at = at * box.count[axis] + place[axis] - box.first[axis];
      step *= box.count[axis];
      if (along == order.end() || axis != *along) continue;
      step = 1;
      run = std::min(box.first[axis] + box.count[axis] - place[axis], line.count - done);
    }
    write_refined(made, at, step, std::span(refined).subspan(done, run));
    done += run;
  }
  return refined;
}

}  // namespace ulpwise
