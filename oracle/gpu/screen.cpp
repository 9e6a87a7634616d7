#include "oracle/gpu/screen.hpp"

#include <cstring>
#include <numeric>

#include "oracle/formula/floor_rules.hpp"
#include "oracle/formula/masks.hpp"
#include "oracle/gpu/tiling.hpp"
#include "oracle/problem/remote.hpp"
#include "oracle/problem/shape.hpp"

namespace ulpwise::gpu {
namespace {

// Larger tiles are no quicker. With less than the least, the CPU is.
constexpr double most_tile_bytes = 4.5e9, least_tile_bytes = 1 << 20;

}  // namespace

Lines::Lines(const engine::Program& program, const engine::ResultGroup& group,
             const engine::Result& result, std::int64_t width)
    : program_(program),
      result_(result),
      keyed_(*group.results.front()),
      rows_(order_of(group.row_axes())) {
  if (const AxisSet columns = result.axes & ~group.row_axes(); columns != 0) {
    column_ = std::countr_zero(columns);
    columns_ = program.whole().count[column_];
    width_ = width;
    count_ = parts_ = ceil_div(columns_, width);
  }
  for (auto axis = rows_.rbegin(); axis != rows_.rend(); count_ *= program.whole().count[*axis++])
    strides_[*axis] = count_;
}

Line Lines::line(std::int64_t number) const {
  PerAxis place{};
  for (const int axis : rows_) place[axis] = number / strides_[axis] % program_.whole().count[axis];
  if (column_ >= 0) place[column_] = number % parts_ * width_;
  return {.first = program_.index_of(result_, place),
          .step = column_ < 0 ? 1 : result_.strides[column_],
          .count = length_of(number),
          .care = Care::screen,
          .key = key_of_line(keyed_.name, program_.index_of(keyed_, place)),
          .output = result_.name};
}

std::int64_t Lines::number_of(std::int64_t first) const {
  const PerAxis place = program_.place_of(result_, first);
  return std::inner_product(place.begin(), place.end(), strides_.begin(),
                            column_ < 0 ? 0 : place[column_] / width_);
}

LineSummary summary_in(const Tensor& summaries, std::int64_t number) {
  LineSummary summary{};
  const std::byte* address = Remote::address_of(summaries) + number * sizeof summary;
  std::memcpy(&summary, Remote::of(summaries)->run_from(address, 0, 1).start, sizeof summary);
  return summary;
}

ScreenOnGpu::ScreenOnGpu(std::shared_ptr<Gpu> gpu, const Formula& formula, const Contract& contract,
                         bool keeps)
    : program_(engine::Program::last_stage(formula, contract)),
      whole_{std::move(gpu), program_},
      keeps_(keeps) {
  require_fit(program_);
  if (const engine::Packing* packing = engine::Access::packing(formula))
    grain_[engine::Access::id(packing->batch)] = -1;
  groups_ = groups_of(program_);
  for (const engine::ResultGroup& group : groups_) {
    const engine::Plan plan = plan_of(program_, group);
    for (const engine::Result* result : group.results)
      lines_.emplace_back(program_, group, *result,
                          result->axes == 0 ? 1 : plan.tile[std::bit_width(result->axes) - 1]);
  }
}

// Only a few tiles are queued ahead, so that the work can be stopped.
void ScreenOnGpu::for_each_tile(const engine::Plan& plan, const Tell& tell,
                                const std::function<void(Tile&, const Box&)>& visit) {
  keep_what_is_summed_across(plan, tell);
  for (std::int64_t index = 0; index < plan.tile_count; ++index) {
    const Box box = program_.box(plan, index);
    if (box.size(plan.axes) == 0) continue;
    if (index % 8 == 7) gpu().finish();
    tell(index, plan.tile_count);
    Tile tile(whole_, trimmed(program_, box, plan));
    visit(tile, box);
  }
}

void ScreenOnGpu::keep_what_is_summed_across(const engine::Plan& plan, const Tell& tell) {
  for (auto step = plan.kept.rbegin(); step != plan.kept.rend(); ++step) {
    if (whole_.kept.contains(*step)) continue;
    const AxisSet axes = program_[*step].axes;
    std::vector<Strided> arrays;
    for_each_tile(plan_within(program_, {*step}, axes, grain_, tile_bytes_), tell,
                  [&](Tile& tile, const Box& box) {
                    std::size_t next = 0;
                    const auto keep = [&](const std::vector<Term>& terms, AxisSet own) {
                      std::vector<Strided> parts;
                      for (const std::size_t end = next + terms.size(); next < end; ++next) {
                        if (next == arrays.size())
                          arrays.push_back(made(whole_.gpu, program_.whole(), lanes_first(own)));
                        parts.push_back(part_of(box, arrays[next]));
                      }
                      tile.launcher().write(terms, own, parts);
                    };
                    if (!program_.samples()) {
                      const Floor floor = tile.floor(*step);
                      return keep({tile.value(*step), floor.spread, floor.cap}, axes);
                    }
                    keep({tile.value(*step)}, axes);
                    if (const Term lanes = tile.lanes(*step); !lanes.is(0))
                      keep({lanes}, axes | only(engine::lane_axis));
                  });
    whole_.kept[*step] = arrays;
  }
}

void ScreenOnGpu::estimate(const Tell& tell, const Use& use) {
  std::size_t first = 0;
  for (const engine::ResultGroup& group : groups_) {
    std::vector<int> roots;
    AxisSet axes = 0;
    PerAxis grain = grain_;
    for (std::size_t which = 0; which < group.results.size(); ++which) {
      const Lines& lines = lines_[first + which];
      roots.push_back(lines.result_.step);
      axes |= lines.result_.axes;
      if (lines.column_ >= 0 && grain[lines.column_] == 0) grain[lines.column_] = lines.width_;
    }
    for_each_tile(plan_within(program_, roots, axes, grain, tile_bytes_), tell,
                  [&](Tile& tile, const Box& box) {
                    for (std::size_t which = 0; which < roots.size(); ++which) {
                      Term value = tile.value(roots[which]);
                      const Floor floor = tile.floor(roots[which]);
                      // The CPU says what a hidden row may hold.
                      if (const int hidden = program_.hidden_step();
                          hidden >= 0 && (program_[hidden].axes & ~group.row_axes()) == 0)
                        value = select(tile.value(hidden), not_a_number, value);
                      const std::vector<Term> both{
                          value, engine::floor_rules::floor_from(floor.spread, floor.cap)};
                      tile.launcher().store(both);
                      use({first + which, box, both[0]->array, both[1]->array});
                    }
                  });
    first += roots.size();
  }
  whole_.kept.clear();
  whole_.inputs.clear();
}

void ScreenOnGpu::screen(const Estimates& estimates, const Tensor& got,
                         std::byte* summaries) const {
  const Lines& lines = lines_[estimates.output];
  const Box& box = estimates.box;
  const int column = lines.column_ < 0 ? engine::lane_axis : lines.column_;
  Box walked = box;
  walked.count[engine::lane_axis] = 1;
  Strided of_lines = part_of(box, {.data = summaries, .strides = lines.strides_});
  of_lines.start += box.first[column] / lines.width_;
  of_lines.strides[column] = 1;
  const Strided output{Remote::address_of(got), got.type(),
                       program_.index_of(lines.result_, box.first), lines.result_.strides};
  Order order = lines.rows_;
  order.push_back(column);
  std::array<Lie, 4> lies;
  Walk walk = walk_over(walked, order, Run::last_axis,
                        std::array{output, estimates.value, estimates.floor, of_lines}, lies);
  walk.cut_into_parts(lines.width_);
  const ElementScreen test(format_of(got.type()), program_.contract().has("truncated-output"),
                           SizeRule(lines.is_logarithm()));
  const Screen job{walk, lies[0], lies[1], lies[2], lies[3], test, tables_on(gpu())};
  gpu().run(&job);
}

std::vector<Summaries> ScreenOnGpu::run(std::span<const Tensors> answers, const Tell& tell) {
  std::vector<std::vector<Tensor>> outputs(answers.size());
  std::vector<Summaries> found(answers.size());
  double bytes_to_keep = 0;
  for (const Lines& lines : lines_) {
    bytes_to_keep +=
        2 * sizeof(double) * static_cast<double>(program_.whole().size(lines.result_.axes));
    const auto bytes = static_cast<std::int64_t>(lines.count() * sizeof(LineSummary));
    for (std::size_t i = 0; i < answers.size(); ++i) {
      outputs[i].push_back(uploaded(whole_.gpu, answers[i].find(lines.output())->second));
      const Buffer memory = allocated(whole_.gpu, bytes);
      gpu().fill(memory.get(), 0xff, bytes);
      found[i].push_back(Remote::settled(
          whole_.gpu, Tensor::view(Type::uint8, {bytes}, memory.get(), {}, memory)));
    }
  }
  const auto screen_all = [&](const Estimates& estimates) {
    for (std::size_t i = 0; i < answers.size(); ++i)
      screen(estimates, outputs[i][estimates.output],
             Remote::address_of(found[i][estimates.output]));
  };
  std::ranges::for_each(kept_, screen_all);
  if (kept_.empty()) {
    auto free = static_cast<double>(gpu().free_bytes());
    const bool keeps = keeps_ && bytes_to_keep < free / 2;
    tile_bytes_ = std::min(0.6 * (keeps ? free - bytes_to_keep : free), most_tile_bytes);
    if (tile_bytes_ < least_tile_bytes) throw Unfit(too_little_memory);
    std::vector<Estimates> all;
    estimate(tell, [&](const Estimates& estimates) {
      screen_all(estimates);
      if (keeps) all.push_back(estimates);
    });
    kept_ = std::move(all);
  }
  gpu().finish();
  return found;
}

}  // namespace ulpwise::gpu
