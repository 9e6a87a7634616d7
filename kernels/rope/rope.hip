// Turns each pair (u, v) into (u cos - v sin, v cos + u sin), and backward by the opposite angle.
// Contract: the default; everything is fp32.
#include "kernels/rope/arguments.hpp"
#include "kernels/row_wave.hpp"

namespace ulpwise::device {
namespace {

struct Turn {
  float cos, sin;
};

template <typename Hooks>
ULPWISE_DEVICE Turn turn_of(const RopeArguments& a, const Hooks& hooks, Index batch, Index position,
                            Index pair) {
  if (a.cos) {
    return {hooks.value(table_entry, load(a.cos, a.cos.offset(batch, position, pair))),
            hooks.value(table_entry, load(a.sin, a.sin.offset(batch, position, pair)))};
  }
  const auto steps = static_cast<float>(hooks.index(frequency_steps, a.pairs));
  const float frequency =
      hooks.value(pair_frequency, powf(a.base, -static_cast<float>(pair) / steps));
  const float angle = hooks.value(pair_angle, static_cast<float>(position) * frequency);
  return {cosf(angle), sinf(angle)};
}

struct Rope {
  template <typename Hooks>
  static ULPWISE_DEVICE void run(const RopeArguments& a, const Hooks& hooks, Index row) {
    const Row from(a.rows, a.from, row), to(a.rows, a.to, row);
    const Index batch = row / a.rows.inner / a.rows.middle, token = row % a.rows.inner;
    const Index position = hooks.index(
        token_position,
        a.positions ? load_index(a.positions, a.positions.offset(batch, token)) : token);
    for_each_column(a.pairs, [&](Index pair) {
      Turn turn = turn_of(a, hooks, batch, position, pair);
      if (a.backward && hooks.does(turn_back)) turn.sin = -turn.sin;
      const Index i = a.adjacent ? 2 * pair : pair, j = a.adjacent ? i + 1 : i + a.pairs;
      const float u = from[i], v = from[j];
      to.put(i, fmaf(u, turn.cos, -v * turn.sin));
      to.put(j, fmaf(v, turn.cos, u * turn.sin));
    });
    if (!hooks.does(copy_the_rest)) return;
    const Index rest = 2 * a.pairs;
    for_each_column(a.rows.length - rest, [&](Index j) { to.put(rest + j, from[rest + j]); });
  }
};

}  // namespace

void launch_rope(const RopeArguments& arguments, const Queue& queue) {
  launch_rows<Rope>(arguments, arguments.rows.count(), queue);
}

}  // namespace ulpwise::device
