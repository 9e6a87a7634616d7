#include "cases/example/indices.hpp"

#include <cctype>
#include <numeric>
#include <set>

#include "cases/inputs/generate.hpp"
#include "oracle/aiming/draws.hpp"

namespace ulpwise {
namespace {

using Indices = std::vector<std::int64_t>;

// The extent of an axis of some tensor, in the example and in the case.
struct Extent {
  std::int64_t was = 0, is = 0;
};

// What all the example's values have in common, and so the new ones too.
struct IndexPattern {
  std::int64_t low = 0, high = 0;  // Both are allowed.
  // A single negative value, such as -1 for a slot that is not used.
  std::optional<std::int64_t> blank;
  bool is_sorted = false;
  // Whether no value repeats within the last axis, or anywhere.
  bool differs_in_rows = false, differs_throughout = false;
  // Offsets end at an extent, and counts add up to one.
  enum class Parts { none, offsets, counts } parts = Parts::none;
  bool has_moved = false;  // The example's own would be out of range.

  bool has_structure() const {
    return is_sorted || differs_in_rows || parts != Parts::none || has_moved;
  }
};

bool is_comparable(const ExampleTensor& tensor, const Problem& problem) {
  return tensor.given && tensor.given->rank() == problem.tensor(tensor.name).rank();
}

std::vector<Extent> extents_in(const Example& example, const Problem& problem,
                               const ExampleTensor* but = nullptr) {
  std::vector<Extent> extents;
  for (const ExampleTensor& tensor : example.tensors) {
    if (&tensor == but || !is_comparable(tensor, problem)) continue;
    for (int axis = 0; axis < tensor.given->rank(); ++axis)
      extents.push_back({tensor.given->shape()[axis], problem.tensor(tensor.name).shape()[axis]});
  }
  return extents;
}

// A free size comes before a fixed one that happens to be equal.
std::optional<Extent> least_extent_in(std::int64_t low, std::int64_t high, const Example& example,
                                      const Problem& problem) {
  std::optional<Extent> least;
  for (const Extent extent : extents_in(example, problem)) {
    if (extent.was >= low && extent.was <= high &&
        (!least || std::pair(extent.was, extent.is) < std::pair(least->was, least->is) ||
         (extent.was == least->was && least->is == least->was)))
      least = extent;
  }
  return least;
}

bool all_differ(std::span<const std::int64_t> values, std::size_t run) {
  for (std::size_t first = 0; first < values.size(); first += run) {
    std::set<std::int64_t> seen;
    for (const std::int64_t value : values.subspan(first, run)) {
      if (value >= 0 && !seen.insert(value).second) return false;
    }
  }
  return run > 1;
}

// Any extent above the example's highest index may be the one that bounds it, and an index out of
// range ends a process's use of its GPU. So they stay under all those, and grow only with a free
// size of another tensor that they come close to. Lengths may reach it. An integer argument just
// above them, such as a number of classes, bounds them too.
std::int64_t highest_safe(const ExampleTensor& own, std::int64_t high, const Case& test_case,
                          const Problem& problem) {
  const Example& example = *test_case.recipe().example;
  std::int64_t limit = std::numeric_limits<std::int64_t>::max();
  bool may_grow = false;
  for (const ExampleTensor& tensor : example.tensors) {
    for (int axis = 0; is_comparable(tensor, problem) && axis < tensor.given->rank(); ++axis) {
      const std::int64_t was = tensor.given->shape()[axis],
                         is = problem.tensor(tensor.name).shape()[axis];
      const std::string& dim = tensor.dims[axis];
      const bool is_own = std::ranges::count(own.dims, dim) > 0;
      if (was < high || (was == high && is_own)) continue;
      limit = std::min(limit, was == high ? is : is - 1);
      may_grow = may_grow || (was <= 2 * high + 1 && !is_own && std::isdigit(dim[0]) == 0);
    }
  }
  for (const auto& [name, kind] : example.scalar_kinds) {
    const std::int64_t was = kind == KeyKind::integer ? std::stoll(example.scalars.at(name)) : -1;
    if (was < high || was > 2 * high + 1 || test_case.integer(name) == was) continue;
    limit = std::min(limit, std::max<std::int64_t>(test_case.integer(name) - (was > high), 0));
  }
  return may_grow ? limit : std::min(limit, high);
}

// Lengths may count the tokens in each row of a table of pages. Any extent that makes those rows
// just long enough may be the size of a page.
std::int64_t longest_in_pages(const ExampleTensor& own, std::int64_t high, const Example& example,
                              const Problem& problem) {
  std::int64_t limit = std::numeric_limits<std::int64_t>::max();
  for (const ExampleTensor& table : example.tensors) {
    if (own.dims.size() != 1 || !table.holds_indices || !is_comparable(table, problem) ||
        table.dims.size() != 2 || table.dims[0] != own.dims[0])
      continue;
    const Extent width{table.given->shape()[1], problem.tensor(table.name).shape()[1]};
    for (const Extent page : extents_in(example, problem, &own)) {
      if (width.was * page.was >= high && width.was * page.was <= 2 * high)
        limit = std::min(limit, width.is * page.is);
    }
  }
  return limit;
}

// A permutation grows with its tensor, but not past what it may be a permutation of.
std::int64_t highest_permuted(const ExampleTensor& own, const Example& example,
                              const Problem& problem) {
  std::int64_t count = problem.tensor(own.name).size();
  for (const Extent extent : extents_in(example, problem, &own)) {
    if (extent.was == own.given->size()) count = std::min(count, extent.is);
  }
  return count - 1;
}

IndexPattern pattern_of(const ExampleTensor& own, const Tensor& given, const Case& test_case,
                        const Problem& problem) {
  const Example& example = *test_case.recipe().example;
  Indices values(given.size());
  for (std::int64_t i = 0; i < given.size(); ++i) values[i] = std::llround(given.at(i));
  std::set<std::int64_t> distinct(values.begin(), values.end());
  IndexPattern pattern;
  if (distinct.size() > 1 && *distinct.begin() < 0 && *std::next(distinct.begin()) >= 0)
    pattern.blank = distinct.extract(distinct.begin()).value();
  pattern.low = *distinct.begin();
  pattern.high = *distinct.rbegin();
  // Bytes, and numbers of both signs, are data.
  if (pattern.low < 0 || bytes_per_element(given.type()) == 1) return pattern;

  pattern.is_sorted = given.rank() == 1 && values.size() > 1 && std::ranges::is_sorted(values);
  const std::int64_t total = std::reduce(values.begin(), values.end());
  const auto end = least_extent_in(pattern.high, pattern.high, example, problem);
  const auto whole = least_extent_in(total, total, example, problem);
  if (pattern.is_sorted && end && !pattern.blank && distinct.size() > 1) {
    return {.low = pattern.low, .high = end->is, .parts = IndexPattern::Parts::offsets};
  }
  if (given.rank() == 1 && values.size() > 1 && whole && !pattern.blank && total > given.size())
    return {.high = whole->is, .parts = IndexPattern::Parts::counts};

  const bool fills_its_range = 4 * std::ssize(distinct) > pattern.high - pattern.low;
  pattern.differs_throughout =
      all_differ(values, values.size()) && (fills_its_range || !example.indices_may_repeat);
  pattern.differs_in_rows =
      pattern.differs_throughout || (given.rank() > 1 && all_differ(values, given.shape().back()));
  const bool permutes = pattern.differs_throughout && pattern.high + 1 == given.size();
  const std::int64_t high = permutes
                                ? highest_permuted(own, example, problem)
                                : std::min(highest_safe(own, pattern.high, test_case, problem),
                                           longest_in_pages(own, pattern.high, example, problem));
  // Rows of a table that is only read may share their entries, where there are too few.
  if (given.rank() > 1 && example.indices_may_repeat && problem.tensor(own.name).size() > high + 1)
    pattern.differs_throughout = false;
  pattern.has_moved = high < pattern.high;
  pattern.high = high;
  pattern.low = std::min(pattern.low, high);
  return pattern;
}

Indices drawn(std::int64_t count, std::int64_t low, std::int64_t high, std::string_view manner,
              Draws& draws) {
  const auto any = [&] { return low + draws.below(high - low + 1); };
  const Indices few = manner == "extreme" ? Indices{low, high} : Indices{any(), any(), any()};
  const std::int64_t used = 1 + draws.below(std::ssize(few));
  Indices values(count);
  for (std::int64_t& value : values)
    value = manner == "random" || draws.chance(0.1) ? any() : few.end()[-1 - draws.below(used)];
  return values;
}

// Each repeat gives way to the next value that is free.
void set_apart(std::span<std::int64_t> run, std::int64_t low, std::int64_t high, Draws& draws) {
  if (std::ssize(run) > high - low + 1)
    throw BadInput("these sizes leave too few distinct indices");
  std::set<std::int64_t> taken;
  for (std::int64_t& value : run) {
    while (!taken.insert(value).second) value = low + draws.below(high - low + 1);
  }
}

// No part is empty, unless they are to be extreme or there are too many.
Indices parts_of(const IndexPattern& pattern, std::int64_t count, std::string_view manner,
                 Draws& draws) {
  const bool starts_at_zero = pattern.parts == IndexPattern::Parts::offsets && pattern.low == 0;
  const std::int64_t cuts = std::max<std::int64_t>(count - (starts_at_zero ? 2 : 1), 0);
  const bool may_be_empty = manner == "extreme" || cuts >= pattern.high;
  Indices ends = may_be_empty
                     ? drawn(cuts, 0, pattern.high, manner, draws)
                     : drawn(cuts, 1, std::max<std::int64_t>(pattern.high - 1, 1), manner, draws);
  if (!may_be_empty) set_apart(ends, 1, pattern.high - 1, draws);
  ends.push_back(pattern.high);
  if (starts_at_zero) ends.push_back(0);
  std::ranges::sort(ends);
  if (pattern.parts == IndexPattern::Parts::counts)
    std::adjacent_difference(ends.begin(), ends.end(), ends.begin());
  return ends;
}

Indices values_for(const IndexPattern& pattern, const Tensor& tensor, std::string_view manner,
                   Draws& draws) {
  if (pattern.parts != IndexPattern::Parts::none)
    return parts_of(pattern, tensor.size(), manner, draws);
  // A length may be 0, and an index the first, though the example happens to have none.
  const bool reaches_zero = manner == "extreme" && pattern.low > 0 && draws.chance(0.5);
  Indices values =
      drawn(tensor.size(), reaches_zero ? 0 : pattern.low, pattern.high, manner, draws);
  const std::int64_t run = pattern.differs_throughout ? tensor.size()
                           : pattern.differs_in_rows  ? tensor.shape().back()
                                                      : 0;
  for (std::int64_t first = 0; run > 0 && first < tensor.size(); first += run)
    set_apart(std::span(values).subspan(first, run), pattern.low, pattern.high, draws);
  const double blank_share = pattern.blank ? draws.among({0, 0.2, 0.2, 0.9}) : 0;
  for (std::int64_t& value : values)
    value = draws.chance(blank_share) ? pattern.blank.value_or(0) : value;
  if (pattern.is_sorted) std::ranges::sort(values);
  return values;
}

// Each row keeps one element of either kind, since a row that is all hidden has no one answer.
void fill_mask(const Tensor& mask, std::string_view manner, Draws& draws) {
  const std::int64_t length = mask.rank() == 0 ? 1 : mask.shape().back();
  const bool usual = draws.chance(0.5);
  for (std::int64_t first = 0; first < mask.size(); first += length) {
    const std::int64_t edge = draws.below(length);
    for (std::int64_t i = 0; i < length; ++i) {
      const bool is_usual = manner == "random"      ? i == edge || draws.chance(0.5)
                            : manner == "clustered" ? i >= edge
                                                    : i != edge;
      mask.set(first + i, is_usual == usual ? 1 : 0);
    }
  }
}

}  // namespace

void vary_indices(const Case& test_case, const Problem& problem) {
  const Example& example = *test_case.recipe().example;
  const bool is_asked = test_case.has("indices");
  const std::string manner = is_asked ? test_case.text("indices") : "random";
  for (const ExampleTensor& own : example.tensors) {
    const Tensor& tensor = problem.tensor(own.name);
    if (!own.holds_indices || !own.given || own.given->size() == 0 || tensor.size() == 0) continue;
    Draws draws(stream_of(test_case.integer("seed"), own.name));
    if (tensor.type() == Type::boolean) {
      if (is_asked) fill_mask(tensor, manner, draws);
      continue;
    }
    const IndexPattern pattern = pattern_of(own, *own.given, test_case, problem);
    const bool is_broken = pattern.has_moved ||
                           (pattern.has_structure() && tensor.shape() != own.given->shape()) ||
                           (pattern.parts != IndexPattern::Parts::none &&
                            std::ranges::any_of(example.sizes, [&](const FreeSize& size) {
                              return test_case.integer(size.name) != size.extent;
                            }));
    if (!is_asked && !is_broken) continue;
    const Indices values = values_for(pattern, tensor, manner, draws);
    for (std::int64_t i = 0; i < tensor.size(); ++i) tensor.set(i, static_cast<double>(values[i]));
  }
}

}  // namespace ulpwise
