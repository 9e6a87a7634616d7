#include "oracle/formula/windows.hpp"

#include "oracle/formula/values.hpp"

namespace ulpwise::engine {
namespace {

// An index with more elements would cost as much as the window saves.
constexpr std::int64_t most_indices = 1 << 18;

bool follows_from_positions(const Program& program, int index) {
  return std::ranges::all_of(program.cone(index), [&](int step) {
    const Kind kind = program[step].node->kind;
    return program[step].is_exact &&
           (kind == Kind::position || kind == Kind::constant || kind == Kind::elementwise);
  });
}

}  // namespace

Windows::Windows(const Program& program, std::span<const int> steps, AxisSet of_results) {
  AxisSet needed_whole = of_results;
  for (auto index = steps.rbegin(); index != steps.rend(); ++index) {
    const Step& step = program[*index];
    const AxisSet used_up = program.used_up(*index);
    if (step.node->kind != Kind::gather || used_up == 0) {
      needed_whole |= used_up;
      continue;
    }
    needed_whole |= used_up & step.axes;
    for (std::size_t i = 0; i < step.along.size(); ++i) {
      const int axis = step.along[i], picks = step.operands[i + 1];
      if (!follows_from_positions(program, picks)) needed_whole |= only(axis);
      const auto known = std::ranges::find(windows_, axis, &Window::axis);
      Window& window = known != windows_.end() ? *known : windows_.emplace_back(Window{axis});
      window.indices.push_back(picks);
      window.follows |= program[picks].axes;
    }
  }
  std::erase_if(windows_,
                [&](const Window& each) { return (needed_whole & only(each.axis)) != 0; });
}

Box Windows::narrowed(const Program& program, Box box) const {
  for (const Window& window : windows_) {
    const std::int64_t count = box.size(window.follows);
    if (count == 0 || count > most_indices) continue;
    TileValues values(program, box, Numbers::fp64);
    double least = infinity, most = -infinity;
    for (const int index : window.indices) {
      const AxisSet axes = program[index].axes;
      const Array places = box.dense(values.of(index), axes);
      const auto [low, high] = std::ranges::minmax(std::span(places.data, box.size(axes)));
      least = std::min(least, low);
      most = std::max(most, high);
    }
    // The gather itself refuses an index that is out of range.
    if (least >= 0 && most < static_cast<double>(box.count[window.axis]))
      box = box.slice(window.axis, Range::between(static_cast<std::int64_t>(least),
                                                  static_cast<std::int64_t>(most) + 1));
  }
  return box;
}

AxisSet Windows::moved_by(int axis) const {
  AxisSet moved = only(axis);
  for (const Window& window : windows_)
    moved |= (window.follows & moved) != 0 ? only(window.axis) : 0;
  return moved;
}

}  // namespace ulpwise::engine
