#include "sweeps/probing/places.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>

#include "oracle/problem/shape.hpp"

namespace ulpwise::probing {
namespace {

constexpr std::size_t most_runs_shown = 6;

std::vector<std::string> runs_in(const Elements& indices, std::int64_t extent) {
  std::vector<std::string> runs;
  for (std::size_t first = 0, last = 0; first < indices.size(); first = ++last) {
    while (last + 1 < indices.size() && indices[last + 1] == indices[last] + 1) ++last;
    const std::int64_t from = indices[first], to = indices[last] + 1;
    runs.push_back(to - from == 1 && extent > 1
                       ? std::to_string(from)
                       : fmt::format("{}:{}", from == 0 ? "" : std::to_string(from),
                                     to == extent ? "" : std::to_string(to)));
  }
  return runs;
}

// 0 unless there are several, evenly spaced.
std::int64_t spacing_of(const Elements& indices) {
  if (indices.size() < 3) return 0;
  const std::int64_t step = indices[1] - indices[0];
  const auto differs = [&](std::int64_t a, std::int64_t b) { return b - a != step; };
  return std::ranges::adjacent_find(indices, differs) == indices.end() ? step : 0;
}

std::string subscript_of(const Elements& indices, std::int64_t extent) {
  std::vector<std::string> runs = runs_in(indices, extent);
  if (runs.size() == 1) return runs[0];
  if (const std::int64_t step = spacing_of(indices); step > 0) {
    return fmt::format("{}:{}:{}", indices[0],
                       indices.back() + step < extent ? std::to_string(indices.back() + 1) : "",
                       step);
  }
  if (runs.size() > most_runs_shown) {
    runs.resize(most_runs_shown);
    runs.emplace_back("...");
  }
  return fmt::format("[{}]", fmt::join(runs, ", "));
}

}  // namespace

Elements indices_between(std::int64_t from, std::int64_t to) {
  Elements indices(to - from);
  std::iota(indices.begin(), indices.end(), from);
  return indices;
}

std::string elements_text(const std::string& name, const Shape& shape, const Elements& elements) {
  const Subarray region(shape, elements);
  const std::int64_t size = element_count(shape), count = std::ssize(elements);
  if (region.elements() == elements) return region.text(name);
  if (elements.back() - elements.front() + 1 == count) {
    return fmt::format("{} from {} to {}", name, position_of(elements.front(), shape),
                       position_of(elements.back(), shape));
  }
  Elements rest;
  std::ranges::set_difference(indices_between(0, size), elements, std::back_inserter(rest));
  if (const Subarray spared(shape, rest); spared.elements() == rest)
    return fmt::format("all of {} but {}", name, spared.text(name));
  return fmt::format(
      "{:.3g}% of {}",
      100 * static_cast<double>(count) / static_cast<double>(region.elements().size()),
      region.text(name));
}

std::string listed(std::vector<std::string> names, std::string_view word) {
  const std::string last = names.back();
  names.pop_back();
  return names.empty() ? last : fmt::format("{} {} {}", fmt::join(names, ", "), word, last);
}

Slab Slab::along(int other, std::int64_t extent) const {
  Slab turned{tensor, other, 0, extent, within};
  turned.within[axis] = {from, to};
  return turned;
}

Subarray::Subarray(const Shape& shape, const Elements& elements) : shape_(shape) {
  const Shape strides = row_major_strides(shape);
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    std::vector<bool> is_used(shape[axis]);
    for (const std::int64_t i : elements) is_used[i / strides[axis] % shape[axis]] = true;
    std::erase_if(indices_.emplace_back(indices_between(0, shape[axis])),
                  [&](std::int64_t index) { return !is_used[index]; });
  }
}

Subarray::Subarray(const Shape& shape, const Slab& slab) : shape_(shape) {
  for (const std::int64_t extent : shape) indices_.push_back(indices_between(0, extent));
  if (slab.axis >= 0) indices_[slab.axis] = indices_between(slab.from, slab.to);
  for (const auto& [axis, bounds] : slab.within)
    indices_[axis] = indices_between(bounds.first, bounds.second);
}

Subarray Subarray::with(int axis, Elements indices) const {
  Subarray changed = *this;
  changed.indices_[axis] = std::move(indices);
  return changed;
}

Elements Subarray::elements() const {
  Elements all{0};
  for (std::size_t axis = 0; axis < shape_.size(); ++axis) {
    Elements longer;
    longer.reserve(all.size() * indices_[axis].size());
    for (const std::int64_t outer : all) {
      for (const std::int64_t index : indices_[axis])
        longer.push_back(outer * shape_[axis] + index);
    }
    all = std::move(longer);
  }
  return all;
}

bool Subarray::is_regular() const {
  return std::ranges::all_of(indices_, [](const Elements& indices) {
    return spacing_of(indices) > 0 || runs_in(indices, 0).size() <= 2;
  });
}

bool Subarray::is_solid() const {
  return std::ranges::all_of(
      indices_, [](const Elements& indices) { return runs_in(indices, 0).size() == 1; });
}

std::string Subarray::text(const std::string& name, int axis, const std::string& subscript) const {
  std::vector<std::string> subscripts;
  subscripts.reserve(shape_.size());
  for (int each = 0; each < std::ssize(shape_); ++each)
    subscripts.push_back(each == axis ? subscript : subscript_of(indices_[each], shape_[each]));
  while (!subscripts.empty() && subscripts.back() == ":") subscripts.pop_back();
  return subscripts.empty() ? name : fmt::format("{}[{}]", name, fmt::join(subscripts, ", "));
}

}  // namespace ulpwise::probing
