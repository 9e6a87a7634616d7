// Gathers and scatters. An index that a rounding may turn is followed as its exact value says.
// Wherever it is in doubt, what it picks or places may be anything else that it could have.
#include "oracle/lowering/call_site.hpp"
#include "oracle/lowering/selection.hpp"

namespace ulpwise::lowering {
namespace {

Step decided(const Step& index) { return index->whole ? index : step("decided", index); }

// Zero, with an error of 1 where the index is in doubt.
Step doubt_of(const Step& index) {
  if (index->whole) return 0;
  Step doubt = where(index - decided(index), 1, 0);
  claim(doubt, Compute::integers);
  return doubt;
}

Step either_doubt(const Step& x, const Step& y) { return y.is(0) ? x : where(x, 1, y); }

Step unless_in_doubt(const Step& doubt, const Step& value, const Step& lowest,
                     const Step& highest) {
  return where(doubt, highest, where(doubt, lowest, value));
}

Step from_the_end(const Step& index, std::int64_t extent) {
  return index->bounds.lowest >= 0 ? index : where(less(index, 0), index + extent, index);
}

Tensor gathered(const CallSite& site, const Tensor& given, std::int64_t dim,
                const Tensor& indices) {
  const Tensor x = with_a_dimension(given), index = with_a_dimension(indices);
  Tensor result = site.giving(index->shape).tensor([=](const Place& place) {
    return looked_up(x, place, {{dim_of(x, dim), index->at(place)}}, place);
  });
  result->is_logarithm = x->is_logarithm;
  return result;
}

// NumPy's x[indices]: the indices are broadcast together, and stand for their dimensions.
struct Indexing {
  Indexing(Shape of, const Tensors& given) : whole(std::move(of)) {
    for (int dim = 0; dim < std::ssize(given); ++dim) {
      if (!given[dim]) continue;
      const Shape& own = indices.emplace(dim, given[dim]).first->second->shape;
      shape.insert(shape.begin(), own.size() - std::min(own.size(), shape.size()), 1);
      std::transform(own.rbegin(), own.rend(), shape.rbegin(), shape.rbegin(),
                     [](std::int64_t x, std::int64_t y) { return x == 1 ? y : x; });
    }
    const bool are_adjacent =
        indices.rbegin()->first - indices.begin()->first < std::ssize(indices);
    first = are_adjacent ? indices.begin()->first : 0;
  }

  std::map<int, Step> steps(const Place& among) const {
    std::map<int, Step> all;
    for (const auto& [dim, index] : indices)
      all.emplace(dim, from_the_end(index->at(among), whole[dim]));
    return all;
  }

  // The entries of the dimensions that are indexed, or of the others.
  template <typename List>
  List those(const List& list, bool indexed) const {
    List some;
    for (int dim = 0; dim < std::ssize(list); ++dim) {
      if (indices.contains(dim) == indexed) some.push_back(list[dim]);
    }
    return some;
  }

  Place merged(const Place& indexed, const Place& others) const {
    Place place;
    for (int dim = 0, i = 0, j = 0; dim < std::ssize(whole); ++dim)
      place.push_back(indices.contains(dim) ? indexed[i++] : others[j++]);
    return place;
  }

  Shape whole, shape;
  std::map<int, Tensor> indices;
  std::ptrdiff_t first = 0;  // Where their dimensions stand among the others.
};

Tensor indexed(const CallSite& site, const Tensor& x, const Tensors& indices) {
  Tensor result = site.tensor([x, by = Indexing(x->shape, indices)](const Place& place) {
    const std::ptrdiff_t end = by.first + std::ssize(by.shape);
    const Place among = slice(place, by.first, end);
    const Place own =
        by.merged(Place(by.indices.size()), slice(place, 0, by.first) | slice(place, end));
    return looked_up(x, own, by.steps(among), among | own);
  });
  result->is_logarithm = x->is_logarithm;
  return result;
}

// Those along `axis` write `terms` to the place whose `target` their index is.
struct Writers {
  Axis axis;
  Step terms, index;
  Index target;
  // The part of their index that is certain, and that of the target.
  Step group = 0, target_group = 0;

  // Over those whose index, if it is in doubt, might be the target.
  Step sum_in_group(const Step& each) const {
    const std::optional<Axis> to = target.axis();
    if (!to || group.is(0)) return total(each, axis);
    return step("gather", step("scatter-add", each, group, axis, *to), *to, target_group);
  }
  Step hits() const { return equal(index, target.value()); }
  Step sum(const Step& each) const {
    if (const auto to = target.axis()) return step("scatter-add", each, decided(index), axis, *to);
    return total(where(equal(decided(index), 0), each, 0), axis);
  }
  // For each writer, what its place has.
  Step found(const Step& by_place) const {
    const std::optional<Axis> to = target.axis();
    return to ? step("gather", by_place, *to, clamped(decided(index), {0, to->extent - 1.0}))
              : by_place;
  }
};

// Of several that write to one place any may win. None is further from their mean than the root of
// all their squared distances.
Step overwritten(const Writers& writers, const Step& before) {
  const Step &terms = writers.terms, count = writers.sum(1), is_written = less(0, count);
  Step value = terms;
  if (terms->bounds.lowest != terms->bounds.highest) {
    const Step sum = writers.sum(terms), mean = sum / count, away = terms - writers.found(mean);
    value = where(less(1, count), step("loose", mean, step("sqrt", writers.sum(away * away))), sum);
  }
  Step doubt = doubt_of(writers.index), result = where(is_written, value, before);
  if (doubt.is(0)) return result;
  return unless_in_doubt(writers.sum_in_group(doubt), result,
                         minimum(-step("max", -terms, writers.axis), before),
                         maximum(step("max", terms, writers.axis), before));
}

Step combined(const CallSite& site, const Writers& writers, const Step& before,
              const std::string& way, bool includes_before) {
  if (way.empty()) return site.named(overwritten(writers, before));
  const Step &terms = writers.terms, doubt = doubt_of(writers.index);
  Step count = writers.sum(1), value = 0;
  if (way == "amax" || way == "amin") {
    const Step top =
        largest(where(writers.hits(), way == "amax" ? terms : -terms, -infinity), writers.axis);
    const Step with_before = includes_before ? maximum(top, way == "amax" ? before : -before) : top;
    value = way == "amax" ? with_before : -with_before;
  } else if (way == "prod") {
    value = step("product", where(writers.hits(), terms, 1), writers.axis) *
            (includes_before ? before : 1);
    value = added_in_place(site, value, abs(value), count + 1);
  } else {
    Step magnitude = writers.sum(abs(terms)), added = count;
    value = writers.sum(terms);
    if (!doubt.is(0)) value = value + writers.sum_in_group(where(doubt, abs(terms), 0));
    if (includes_before && !before.is(0))
      value = before + value, magnitude = abs(before) + magnitude, added = count + 1;
    value = added_in_place(site, value, magnitude, added);
    if (way == "mean") {
      const Step number = count + writers.sum_in_group(doubt) + (includes_before ? 1 : 0);
      value =
          site.type.is_real() ? site.result(value) / number : step("floor", (value + 0.5) / number);
    }
  }
  return site.result(includes_before ? value : where(less(0, count), value, before));
}

// `way` is empty to overwrite, or one of sum, mean, prod, amax and amin.
Tensor scattered(const CallSite& site, const Tensor& given, std::int64_t dimension,
                 const Tensor& indices, const Tensor& source, const std::string& way,
                 bool includes_before) {
  const Tensor x = with_a_dimension(given), index = with_a_dimension(indices);
  const Tensor values = source->is_number ? converted(site.giving({}), source) : source;
  if (size_of(index->shape) == 0) return given;
  const int dim = dim_of(x, dimension);
  Tensor result = site.giving(x->shape).summed([=](const Place& place) {
    const Selection* by = index->selection.get();
    if (by != nullptr && !by->chosen && way.empty() && by->dim == dim && by->x->shape == x->shape &&
        index->shape == by->shape() && x->shape[dim] > 1)
      return site.named(by->scattered(place, values, x));
    const Axis axis = index->axis_for(place, dim, axes_in(place));
    Place own = with(place, dim, along(axis));
    const Step at = padded_at(index, own, -1);
    for (int i = 0; i < index->rank(); ++i) own[i] = own[i].clamped(index->shape[i]);
    return combined(site, {axis, values->at(own), at, place[dim]}, x->at(place), way,
                    includes_before);
  });
  result->needs_axes = {dim};
  return result;
}

// x[indices] = values, with the indexed dimensions taken as one.
Tensor put(const CallSite& site, const Tensor& x, const Tensors& indices, const Tensor& values,
           bool adds) {
  const Indexing by(x->shape, indices);
  if (size_of(by.shape) == 0) return x;
  const Shape extents = by.those(x->shape, true), strides = strides_of(extents);
  const CallSite in_a_row = site.giving(Shape{size_of(extents)} | by.those(x->shape, false));
  const Tensor row = in_a_row.summed([=](const Place& place) {
    const auto [among, axis] = run_over(by.shape, place);
    const Place others = slice(place, 1), own = place_of(place[0], extents);
    const Step terms = values->at(slice(others, 0, by.first) | among | slice(others, by.first));
    Writers writers{axis, terms, 0, place[0]};
    const auto add_to = [](Step& sum, const Step& term) { sum = sum.is(0) ? term : sum + term; };
    std::size_t i = 0;
    for (const auto& [dim, index] : by.steps(among)) {
      add_to(writers.index, index * strides[i]);
      if (index->whole) {
        add_to(writers.group, index * strides[i]);
        add_to(writers.target_group, (own[i] * strides[i]).value());
      }
      ++i;
    }
    claim(writers.index, Compute::integers);
    return combined(site, writers, x->at(by.merged(own, others)), adds ? "sum" : "", true);
  });
  row->needs_axes = {0};
  return moved(row, site.shape, [=](const Place& place) {
    return Place{offset_of(by.those(place, true), strides)} | by.those(place, false);
  });
}

}  // namespace

Step looked_up(const Tensor& x, Place place, const std::map<int, Step>& indices,
               const Place& outer) {
  Step doubt = 0;
  Words picks;
  for (const auto& [dim, index] : indices) {
    if (index->whole) place[dim] = lookup(index, x->shape[dim], outer);
  }
  for (const auto& [dim, index] : indices) {
    if (index->whole) continue;
    const Axis axis = x->axis_for(place, dim, axes_in(outer));
    place[dim] = along(axis);
    picks.insert(picks.end(), {axis, clamped(decided(index), {0, axis.extent - 1.0})});
    doubt = either_doubt(doubt_of(index), doubt);
  }
  Step all = x->at(place), lowest = -all, highest = all;
  if (picks.empty()) return all;
  for (std::size_t i = 0; i < picks.size(); i += 2)
    lowest = step("max", lowest, picks[i]), highest = step("max", highest, picks[i]);
  picks.insert(picks.begin(), all);
  return unless_in_doubt(doubt, step("gather", picks), -lowest, highest);
}

Step added_in_place(const CallSite& site, const Step& sum, const Step& magnitude,
                    const Step& count) {
  const bool is_narrow = site.type.is_real() && site.type.bits == 16;
  return is_narrow ? step("added-in", sum, magnitude, count, std::string(site.type.real)) : sum;
}

Rules indexing_rules() {
  return {{"gather", rule(gathered)},
          {"index", rule(indexed)},
          {"scatter", rule(scattered)},
          {"put", rule(put)}};
}

}  // namespace ulpwise::lowering
