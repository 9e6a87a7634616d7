#include "oracle/formula/studied_lines.hpp"

#include <numeric>

#include "oracle/operation.hpp"

namespace ulpwise::engine {
namespace {

// In full budgets of one element of one step, of which a core does some 30 million a second. A term
// of a product or a sum, a lane, and reading an element each cost a part of that.
constexpr double most_work = 1e8, work_of_product = 1. / 64, work_of_term = 1. / 3,
                 work_of_lane = 1. / 8, work_of_reading = 1. / 8;

// An exact step that has none of these axes is needed by any sample, and does not count.
double work_of(const Program& program, const Plan& plan, AxisSet sampled) {
  const Box& whole = program.whole();
  const double of_lanes = std::max(1.0, work_of_lane * static_cast<double>(whole.count[lane_axis]));
  double work = 0;
  for (const int index : program.cone(plan.roots)) {
    const Step& step = program[index];
    const auto elements = static_cast<double>(whole.size(step.axes));
    const auto terms = static_cast<double>(whole.size(program.used_up(index) & ~step.axes));
    const Kind kind = step.node->kind;
    const double of_term = kind == Kind::dot      ? work_of_product
                           : kind == Kind::gather ? 0
                                                  : work_of_term;
    if (!step.is_exact) {
      work += elements * (of_lanes + terms * of_term * (kind == Kind::dot ? of_lanes : 1));
    } else if ((step.axes & sampled) != 0 && program.reads(index)) {
      work += elements * work_of_reading;
    }
  }
  return work;
}

}  // namespace

StudiedLines::StudiedLines(const Program& program, const Plan& plan, AxisSet row_axes) {
  const AxisSet unsummed = unsummed_axes(program, plan);
  const auto elements = static_cast<double>(program.whole().size(plan.axes));
  if (unsummed == 0 || elements == 0) return;
  const int last = std::bit_width(plan.axes) - 1;
  if (const AxisSet columns = plan.axes & ~row_axes;
      columns == only(last) && (unsummed & columns) != 0) {
    column_ = last;
    width_ = plan.tile[last];
    count_ = ceil_div(program.whole().count[last], width_);
  }
  const Order rows = order_of(unsummed & row_axes);
  for (auto axis = rows.rbegin(); axis != rows.rend(); count_ *= program.whole().count[*axis++])
    strides_[*axis] = count_;
  const double work = work_of(program, plan, rows.empty() ? unsummed : unsummed & row_axes);
  const double of_even_sample =
      plan.kept.empty() ? work * std::min(1.0, elements_to_study(plan.tile[last]) / elements)
                        : work;
  const double share = of_even_sample > most_work ? most_work / work : 1;
  studied_ = static_cast<std::int64_t>(std::ceil(share * static_cast<double>(count_)));
}

std::vector<double> StudiedLines::prominences(const Box& tile, AxisSet row_axes) const {
  std::vector<double> all;
  const double raised = static_cast<double>(count_) / static_cast<double>(studied_);
  tile.for_each_offset(
      order_of(row_axes), strides_,
      [&](std::int64_t line) {
        all.push_back(2 * line < studied_ || line >= count_ - studied_ / 2 ? raised : 0);
      },
      std::inner_product(tile.first.begin(), tile.first.end(), strides_.begin(),
                         column_ < 0 ? 0 : tile.first[column_] / width_));
  return all;
}

}  // namespace ulpwise::engine
