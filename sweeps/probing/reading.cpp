#include "sweeps/probing/reading.hpp"

#include <algorithm>
#include <cmath>

namespace ulpwise::probing {
namespace {

// A constant that was rounded to 8 bits is nearer to 1.
constexpr double least_misweighting = 0.02;

// A kernel that adds a term and takes it off again may `flicker` in its last bit.
enum class Mark : char { against, flickers, neutral, fits, shows };

Mark mark_of(Fault fault, const Movement& movement, double factor) {
  if (std::isnan(movement.got) || std::isnan(movement.exact)) return Mark::neutral;
  const bool is_still = formula_is_still(movement);
  const bool is_against = fault == Fault::leaked ? !is_still
                          : fault == Fault::unread
                              ? movement.got != 0
                              : std::abs(movement.got - factor * movement.exact) >
                                    std::max(1.0, std::abs(factor)) * 1.5 * movement.noise;
  if (is_against)
    return fault == Fault::unread && std::abs(movement.got) <= movement.noise ? Mark::flickers
                                                                              : Mark::against;
  if (is_wrong(movement)) return Mark::shows;
  return is_still && movement.got == 0 ? Mark::neutral : Mark::fits;
}

// The median of those that the noise leaves clearest.
double factor_in(const Response& response, Elements among) {
  std::erase_if(among, [&](std::int64_t i) {
    return !is_wrong(response[i]) || !is_plain(response[i].exact, response[i]);
  });
  if (among.empty()) return 1;
  std::ranges::sort(among, std::greater(), [&](std::int64_t i) {
    return std::abs(response[i].exact) / response[i].noise;
  });
  among.resize((among.size() + 1) / 2);
  const auto factor = [&](std::int64_t i) { return response[i].got / response[i].exact; };
  std::ranges::sort(among, {}, factor);
  const double median = factor(among[among.size() / 2]);
  return std::abs(median) < least_misweighting ? 0 : median;
}

}  // namespace

double wrong_share_of(const Response& response, const Elements& among) {
  double wrong = 0, all = 0;
  for (const std::int64_t i : among) {
    const Movement& moved = response[i];
    if (!is_plain(std::abs(moved.got) + std::abs(moved.exact), moved)) continue;
    const double size = std::max(std::abs(moved.got), std::abs(moved.exact));
    wrong += is_wrong(moved) ? std::abs(moved.got - moved.exact) / size : 0;
    ++all;
  }
  return wrong / std::max(all, 1.0);
}

double wrongness_of(const Response& response, const Elements& among) {
  double total = 0;
  for (const std::int64_t i : among) {
    if (is_wrong(response[i]))
      total += std::pow((response[i].got - response[i].exact) / response[i].noise, 2);
  }
  return total;
}

std::optional<Reading> reading_of(Fault fault, const Response& response, const Shape& shape,
                                  const Elements& off) {
  const double factor = fault == Fault::misweighted ? factor_in(response, off) : 0;
  if (fault == Fault::misweighted && std::abs(factor - 1) < least_misweighting) return std::nullopt;
  std::vector<Mark> marks(response.size());
  std::ranges::transform(response, marks.begin(),
                         [&](const Movement& each) { return mark_of(fault, each, factor); });
  const auto showing_among = [&](Elements elements) {
    std::erase_if(elements, [&](std::int64_t i) { return marks[i] != Mark::shows; });
    return elements;
  };
  const auto bears_out = [&](const Subarray& region) {
    std::int64_t fitting = 0, flickering = 0;
    for (const std::int64_t i : region.elements()) {
      if (marks[i] == Mark::against) return false;
      fitting += marks[i] >= Mark::fits ? 1 : 0;
      flickering += marks[i] == Mark::flickers ? 1 : 0;
    }
    return fitting > 16 * flickering;
  };

  const Elements seeds = showing_among(off);
  if (seeds.empty()) return std::nullopt;
  Subarray region(shape, seeds);
  // In a narrow type, stray elements show the fault by chance.
  for (int axis = 0; axis < std::ssize(shape) && !bears_out(region); ++axis) {
    const auto count_at = [&](std::int64_t index) {
      return showing_among(region.with(axis, {index}).elements()).size();
    };
    Elements kept = region.along(axis);
    const std::size_t most = count_at(std::ranges::max(kept, {}, count_at));
    std::erase_if(kept, [&](std::int64_t index) { return 4 * count_at(index) < most; });
    region = region.with(axis, kept);
  }
  // Each batch or head may have edges of its own. Then one of them must serve.
  for (int axis = 0; !bears_out(region); ++axis) {
    const Subarray one = region.with(axis, {region.along(axis).front()});
    region = Subarray(shape, showing_among(one.elements()));
  }
  // Elements that move little show nothing plainly, and yet belong to it.
  for (int axis = static_cast<int>(shape.size()); axis-- > 0;) {
    const Elements own = region.along(axis);
    const auto joins = [&](std::int64_t index) { return bears_out(region.with(axis, {index})); };
    const Elements hull = indices_between(own.front(), own.back() + 1);
    if (8 * std::ranges::count_if(hull, joins) < 7 * std::ssize(hull) ||
        !bears_out(region.with(axis, hull)))
      continue;
    std::int64_t from = own.front(), to = own.back() + 1;
    while (from > 0 && joins(from - 1)) --from;
    while (to < shape[axis] && joins(to)) ++to;
    region = region.with(axis, indices_between(from, to));
  }

  const Elements showing = showing_among(region.elements());
  const auto also_off = std::ranges::count_if(
      showing, [&](std::int64_t i) { return std::ranges::binary_search(off, i); });
  if (4 * also_off < std::ssize(showing)) return std::nullopt;
  return Reading{region, showing, factor};
}

}  // namespace ulpwise::probing
