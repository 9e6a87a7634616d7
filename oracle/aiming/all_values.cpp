#include "oracle/aiming/all_values.hpp"

#include <numeric>

namespace ulpwise::engine {
namespace {

constexpr std::int64_t most_held_elements = 1 << 25;  // 256 MiB
constexpr int most_nested_stages = 1000;

std::vector<std::int64_t> as_indices(const Box& box, const Array& array, AxisSet axes) {
  const Array dense = box.dense(array, axes);
  return {dense.data, dense.data + box.size(axes)};
}

}  // namespace

AllValues::AllValues(const Formula& formula, const Contract& contract) {
  add_stage(Program::last_stage(formula, contract), nullptr, nullptr, 0);
}

void AllValues::add_stage(Program program, const Store* store, const Window* window, int depth) {
  if (depth > most_nested_stages) throw TooLarge();
  for (const int view : program.views()) {
    const Store* read = program[view].node->store.get();
    const auto [held, is_new] = stores_.try_emplace(read);
    if (!is_new) continue;
    if ((elements_ += 3 * read->size) > most_held_elements) throw TooLarge();
    held->second.row.resize(read->size);
    held->second.sources.resize(read->size);
    for (const Store::Write& write : read->writes)
      add_stage(program.stage(write), read, &write.window, depth + 1);
  }

  const int number = static_cast<int>(stages_.size());
  Stage& stage = stages_.emplace_back(Stage{std::move(program), store});
  std::vector<bool> is_read(stage.program.size());
  for (const Result& result : stage.program.results()) is_read[result.step] = true;
  for (int step = stage.program.size(); step-- > 0;) {
    if (!is_read[step]) continue;
    for (const int operand : stage.program.read_by(step)) is_read[operand] = true;
    if (stage.program.reads(step) && !stage.program[step].operands.empty())
      is_read[stage.program[step].operands[0]] = true;
  }
  for (int step = 0; step < stage.program.size(); ++step) {
    if (!is_read[step]) continue;
    if ((elements_ += size(spots_.emplace_back(Spot{number, step}))) > most_held_elements)
      throw TooLarge();
  }
  if (window == nullptr) return;

  const Result& result = stage.program.results().front();
  const Spot writer{number, result.step};
  const Box& whole = stage.program.whole();
  PerAxis in_store{};
  std::ranges::copy(window->strides, in_store.begin());
  stage.from = as_indices(whole, whole.offsets(result.axes, strides(writer)), result.axes);
  stage.to = as_indices(whole, whole.offsets(result.axes, in_store, window->offset), result.axes);
  Held& held = stores_.at(store);
  held.writers.push_back(writer);
  for (std::size_t i = 0; i < stage.to.size(); ++i)
    held.sources[stage.to[i]] = {writer, stage.from[i]};
}

std::vector<Spot> AllValues::outputs() const {
  std::vector<Spot> all;
  for (const Result& result : stages_.back().program.results())
    all.push_back({static_cast<int>(stages_.size()) - 1, result.step});
  return all;
}

TileValues& AllValues::values_in(int wanted) {
  while (computed_ <= wanted) {
    const int number = computed_++;
    Stage& stage = stages_[number];
    for (const int view : stage.program.views()) {
      Held& held = stores_.at(stage.program[view].node->store.get());
      stage.program.bind(view, {.value = {.data = held.row.data()}});
    }
    stage.values.emplace(stage.program, stage.program.whole(), Numbers::fp64);
    if (stage.store == nullptr) continue;
    const std::vector<double> made = of({number, stage.program.results().front().step});
    std::vector<double>& row = stores_.at(stage.store).row;
    for (std::size_t i = 0; i < stage.to.size(); ++i) row[stage.to[i]] = made[stage.from[i]];
  }
  return stages_[wanted].values.value();
}

std::vector<double> AllValues::of(Spot spot) {
  if (size(spot) == 0) return {};
  const Array dense = box(spot).dense(values_in(spot.stage).of(spot.step), step(spot).axes);
  return {dense.data, dense.data + size(spot)};
}

PerAxis AllValues::strides(Spot spot) const {
  PerAxis steps{};
  const Order order = order_of(step(spot).axes);
  std::int64_t stride = 1;
  for (auto axis = order.rbegin(); axis != order.rend(); stride *= box(spot).count[*axis++])
    steps[*axis] = stride;
  return steps;
}

std::vector<std::int64_t> AllValues::offsets(Spot spot, const PerAxis& strides) const {
  const AxisSet axes = step(spot).axes;
  return as_indices(box(spot), box(spot).offsets(axes, strides), axes);
}

std::vector<AllValues::Element> AllValues::sources(Spot spot) {
  std::vector<Element> found;
  const Step& here = step(spot);
  if (here.node->kind == Kind::stored) {
    PerAxis in_store{};
    for (std::size_t i = 0; i < here.along.size(); ++i)
      in_store[here.along[i]] = here.node->strides[i];
    const Held& held = stores_.at(here.node->store.get());
    for (const std::int64_t offset : offsets(spot, in_store))
      found.push_back(held.sources[here.node->offset + offset]);
    return found;
  }
  const Spot from = operand(spot, 0);
  TileValues& values = values_in(spot.stage);
  for (std::size_t i = 1; i < here.operands.size(); ++i) values.of(here.operands[i]);
  const Array counted = box(spot).offsets(step(from).axes, strides(from));
  for (const std::int64_t index : as_indices(box(spot), values.gathered(here, counted), here.axes))
    found.push_back({from, index});
  return found;
}

}  // namespace ulpwise::engine
