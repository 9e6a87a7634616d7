#include "oracle/formula/studied_rows.hpp"

#include <numeric>

#include "oracle/operation.hpp"

namespace ulpwise::engine {
namespace {

// In full budgets of one element of one step, of which a core does some 30 million a second. A term
// of a product and a lane each cost a small part of that.
constexpr double most_work = 3e8, work_of_term = 1. / 64, work_of_lane = 1. / 8;
constexpr double fewest_elements = 1 << 11;

double work_of(const Program& program, const Plan& plan) {
  double work = 0;
  for (const int index : program.cone(plan.roots)) {
    const Step& step = program[index];
    if (step.is_exact) continue;
    const auto elements = static_cast<double>(program.whole().size(step.axes));
    const auto terms = static_cast<double>(
        step.node->kind == Kind::dot ? program.whole().size(program.used_up(index)) : 0);
    work += elements * (1 + terms * work_of_term);
  }
  return work * std::max(1.0, work_of_lane * static_cast<double>(program.whole().count[lane_axis]));
}

}  // namespace

StudiedRows::StudiedRows(const Program& program, const Plan& plan, AxisSet row_axes) {
  const Order axes = order_of(unsummed_axes(program, plan) & row_axes);
  const auto elements = static_cast<double>(program.whole().size(plan.axes));
  if (axes.empty() || elements == 0) return;
  for (auto axis = axes.rbegin(); axis != axes.rend(); count_ *= program.whole().count[*axis++])
    strides_[*axis] = count_;
  const double work = work_of(program, plan);
  const double of_even_sample =
      plan.kept.empty()
          ? work * std::min(1.0,
                            elements_to_study(plan.tile[std::bit_width(plan.axes) - 1]) / elements)
          : work;
  const double share =
      of_even_sample > most_work ? std::max(most_work / work, fewest_elements / elements) : 1;
  studied_ =
      static_cast<std::int64_t>(std::ceil(std::min(share, 1.0) * static_cast<double>(count_)));
}

std::vector<double> StudiedRows::prominences(const Box& box, AxisSet row_axes) const {
  std::vector<double> all;
  const double raised = static_cast<double>(count_) / static_cast<double>(studied_);
  box.for_each_offset(
      order_of(row_axes), strides_,
      [&](std::int64_t row) {
        all.push_back(2 * row < studied_ || row >= count_ - studied_ / 2 ? raised : 0);
      },
      std::inner_product(box.first.begin(), box.first.end(), strides_.begin(), std::int64_t{0}));
  return all;
}

}  // namespace ulpwise::engine
