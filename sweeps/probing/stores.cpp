#include "sweeps/probing/stores.hpp"

#include <fmt/format.h>

#include "oracle/problem/shape.hpp"
#include "sweeps/probing/index_maps.hpp"

namespace ulpwise::probing {
namespace {

// Equal values are told apart by so many that follow them.
constexpr std::int64_t longest_match = 4, most_equal_values = 256;
constexpr std::int64_t narrowest_tile = 8;

// The one element whose exact value the kernel has put at `at`.
std::optional<std::int64_t> owner_of(std::int64_t at, const Response& values,
                                     const Elements& by_exact) {
  const auto exact = [&](std::int64_t i) { return values[i].exact; };
  const double got = values[at].got, noise = 2 * values[at].noise;
  const std::span near(std::ranges::lower_bound(by_exact, got - noise, {}, exact),
                       std::ranges::upper_bound(by_exact, got + noise, {}, exact));
  if (std::ssize(near) > most_equal_values) return std::nullopt;
  std::optional<std::int64_t> owner;
  std::int64_t longest = 0;
  for (const std::int64_t other : near) {
    std::int64_t length = 0;
    while (length < longest_match && std::max(at, other) + length < std::ssize(values) &&
           std::abs(values[at + length].got - exact(other + length)) <=
               values[other + length].noise)
      ++length;
    if (length >= longest) owner = length > longest ? std::optional(other) : std::nullopt;
    longest = std::max(longest, length);
  }
  return owner;
}

// How many indices at the start of an axis are off far more often than any later one.
std::int64_t strip_in(const Elements& counts) {
  const auto extent = std::ssize(counts);
  const auto is_strip = [&](std::int64_t width) {
    return width > 0 && width < extent &&
           2 * std::ranges::min(std::span(counts).first(width)) >
               3 * std::ranges::max(std::span(counts).subspan(width));
  };
  for (std::int64_t tile = narrowest_tile; tile < 2 * extent; tile *= 2) {
    if (const std::int64_t width = ceil_div(extent, tile) * tile - extent; is_strip(width))
      return width;
  }
  return is_strip(1) && std::ranges::max(std::span(counts).subspan(1)) == 0 ? 1 : 0;
}

// The spare lanes of each row's last tile land at the start of the next row, so the first is
// spared.
std::optional<Cause> overrun(Prober& prober, const std::string& output, const Elements& off) {
  const Shape &shape = prober.shape_of(output), strides = row_major_strides(shape);
  const Numbers& got = prober.base().at(output).got;
  // Many faults spoil one index at the start. Only two stores to one place make a race.
  const auto is_overwritten = [&] {
    const Numbers again = prober.look(prober.launch(prober.inputs()), false).at(output).got;
    const auto is_same = [](double a, double b) { return !(std::abs(a - b) > std::abs(b) / 64); };
    return !std::ranges::equal(got, again, is_same) ||
           std::ranges::all_of(off, [&](std::int64_t i) { return got[i] == 0; });
  };
  for (auto axis = std::ssize(shape); axis-- > 0;) {
    Elements counts(shape[axis]), strip = off;
    const auto index = [&](std::int64_t i) { return i / strides[axis] % shape[axis]; };
    for (const std::int64_t i : off) ++counts[index(i)];
    const std::int64_t width = strip_in(counts);
    std::erase_if(strip, [&](std::int64_t i) { return index(i) >= width; });
    if (width == 0 || strip[0] < shape[axis] * strides[axis]) continue;
    if (width == 1 && !is_overwritten()) {
      if (strip == off) break;  // An overrun of an outer axis would spoil more of this one.
      continue;
    }
    const Subarray region(shape, strip);
    return Cause{"overwritten-" + output,
                 fmt::format("stores run {} past the end of axis {} of {}, to index {} of {}, and "
                             "overwrite {}{}",
                             width, axis, output, shape[axis] + width - 1, shape[axis],
                             region.elements() == strip ? "" : "parts of ", region.text(output))};
  }
  return std::nullopt;
}

// What a kernel that works in place does not write.
std::optional<Cause> left_as_it_was(Prober& prober, const std::string& output,
                                    const Elements& off) {
  const Numbers& got = prober.base().at(output).got;
  for (const auto& each : prober.inputs()) {
    const Shape& shape = prober.shape_of(output);
    const bool is_regrouped =
        each.second.rank() != std::ssize(shape) && each.second.size() == std::ssize(got);
    if (each.second.shape() != shape && !is_regrouped) continue;
    Elements kept = off;
    std::erase_if(kept, [&](std::int64_t i) { return got[i] == 0 || got[i] != each.second.at(i); });
    if (2 * kept.size() > off.size() && kept.size() >= least_telling) {
      return Cause{
          "unchanged-" + each.first,
          fmt::format("{} holds {} unchanged: the result is not computed or not written there",
                      elements_text(output, shape, kept), each.first)};
    }
  }
  return std::nullopt;
}

}  // namespace

std::optional<Cause> misplaced_output(Prober& prober, const std::string& output, double share) {
  const Response values = prober.errors(output);
  const Shape& shape = prober.shape_of(output);
  Elements by_exact = indices_between(0, std::ssize(values)), off = by_exact;
  std::erase_if(by_exact, [&](std::int64_t i) { return std::isnan(values[i].exact); });
  std::ranges::sort(by_exact, {}, [&](std::int64_t i) { return values[i].exact; });
  std::erase_if(off, [&](std::int64_t i) {
    return values[i].got == 0 ||
           !(std::abs(values[i].got - values[i].exact) > gross_error * values[i].noise);
  });
  Accesses scattered, gathered;
  double surplus = 0;
  for (const std::int64_t i : sample_of(off, std::ssize(values))) {
    const std::optional<std::int64_t> owner = owner_of(i, values, by_exact);
    const bool is_off = std::ranges::binary_search(off, i);
    surplus += is_off ? (owner ? 1 : 0) - share : 0;
    if (!owner || is_off == (owner == i)) continue;
    scattered.push_back({i, *owner, i});
    gathered.push_back({i, i, *owner});
  }
  if (surplus < 0) return std::nullopt;
  std::optional<IndexMap> map = index_map_of(scattered, shape);
  if (!map) {
    map = index_map_of(gathered, shape);
    if (!map || !map->addresses.empty()) return std::nullopt;
    std::swap(map->should, map->does);
  }
  const std::string where = map->is_partial ? Subarray(shape, off).text(output) : output;
  return Cause{"misplaced-" + output, map->addresses.empty()
                                          ? fmt::format("{0}{1}{2} holds what belongs at {1}{3}",
                                                        where == output ? "" : "in " + where + ", ",
                                                        output, map->does, map->should)
                                          : fmt::format("{} is written {}", where, map->addresses)};
}

std::optional<Cause> wrong_stores(Prober& prober, const std::string& output) {
  const Response values = prober.errors(output);
  Elements off = indices_between(0, std::ssize(values));
  std::erase_if(off, [&](std::int64_t i) {
    return std::isnan(values[i].exact) ||
           std::abs(values[i].got - values[i].exact) <= gross_error * values[i].noise;
  });
  if (off.empty()) return std::nullopt;
  if (std::optional<Cause> cause = overrun(prober, output, off)) return cause;
  const std::optional<Cause> kept = left_as_it_was(prober, output, off);
  // Without holes, right values in wrong places more likely come from wrong loads.
  const auto is_hole = [&](std::int64_t i) { return !(std::abs(values[i].got) > 0); };
  const std::optional<Cause> misplaced =
      kept || std::ranges::any_of(off, is_hole) ? misplaced_output(prober, output) : std::nullopt;
  return misplaced ? misplaced : kept;
}

}  // namespace ulpwise::probing
