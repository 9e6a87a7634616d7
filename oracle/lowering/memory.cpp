// Views and writes, which follow from strides alone, and tensors that are made of parts.
#include "oracle/lowering/call_site.hpp"

namespace ulpwise::lowering {
namespace {

using Source = std::function<Place(const Place&)>;

std::size_t dim_along(const Place& whole, const Atom& atom) {
  return std::ranges::find(whole, along(atom.axis)) - whole.begin();
}

// Whether a place lies in the part, and where.
std::pair<Step, Place> located(const Part& part, const Place& place) {
  const Shape& shape = part.tensor->shape;
  const Place whole = whole_place(shape);
  std::vector<std::optional<Index>> found(shape.size());
  Step is_inside = 1;
  for (std::size_t dim = 0; dim < place.size(); ++dim) {
    Index rest = place[dim] - part.lies_at[dim].constant, index;
    std::vector<Index::Term> terms = part.lies_at[dim].terms;
    std::ranges::sort(terms, std::greater(), &Index::Term::second);
    for (const auto& [atom, stride] : terms) {
      std::tie(index, rest) = divided(rest, stride);
      // A diagonal runs along two dimensions.
      std::optional<Index>& own = found[dim_along(whole, atom)];
      is_inside =
          both(is_inside, own ? (index - *own).is_within(1) : index.is_within(atom.axis.extent));
      own = own.value_or(index);
    }
    is_inside = both(is_inside, rest.is_within(1));
  }
  Place own;
  for (std::size_t dim = 0; dim < shape.size(); ++dim)
    own.push_back(found[dim].value_or(0).clamped(shape[dim]));
  return {is_inside, own};
}

bool are_apart(const Place& first, const Place& second) {
  return !std::ranges::equal(first, second, [](const Index& x, const Index& y) {
    return x.lowest <= y.highest && y.lowest <= x.highest;
  });
}

// With nothing under them, the parts cover it all.
Tensor made_of(const CallSite& site, const Tensor& under, std::vector<Part> parts) {
  const auto element = [under, parts](const Place& place) {
    std::vector<std::pair<Step, Step>> layers;
    for (std::size_t i = 0; i < parts.size(); ++i) {
      const auto [is_inside, own] = located(parts[i], place);
      if (is_inside.is(1)) return parts[i].tensor->at(own);
      if (!is_inside.is(0)) layers.emplace_back(is_inside, parts[i].tensor->at(own));
    }
    if (under) layers.emplace_back(1, under->at(place));
    Step value = layers.empty() ? Step(0) : layers.back().second;
    for (std::size_t i = layers.size(); i-- > 1;)
      value = where(layers[i - 1].first, layers[i - 1].second, value);
    return value;
  };
  CallSite own = site;
  own.operands = under ? Tensors{under} : Tensors{};
  for (const Part& part : parts) own.operands.push_back(part.tensor);
  Tensor result = own.tensor(element);
  result->under = under;
  result->parts = std::move(parts);
  return result;
}

// As moved(), but from the part that holds all that is asked for, if one does. So a loop that reads
// and writes slices of one tensor never needs the whole of it.
Tensor viewed(Tensor x, const Shape& shape, const Source& source) {
  const Place place = source(whole_place(shape));
  while (!x->parts.empty()) {
    const auto part = std::ranges::find_if(x->parts, [&](const Part& each) {
      return !are_apart(each.lies_at, place) && !located(each, place).first.is(0);
    });
    if (part != x->parts.end() && located(*part, place).first.is(1)) {
      return viewed(part->tensor, shape, [source, part = *part](const Place& at) {
        return located(part, source(at)).second;
      });
    }
    if (part != x->parts.end() || !x->under) break;
    x = x->under;
  }
  return shape == x->shape && place == whole_place(shape) ? x : moved(x, shape, source);
}

// `x` lies in memory with `layout` for its strides, and the result with `strides` from `offset`.
Tensor view(const CallSite& site, const Tensor& x, const Shape& layout, std::int64_t offset,
            const Shape& strides) {
  if (size_of(site.shape) == 0) return moved(x, site.shape, {});
  const auto is_row_major = [](const Shape& shape, const Shape& its) {
    return offset_of(whole_place(shape), its) == offset_of(whole_place(shape), strides_of(shape));
  };
  if (size_of(site.shape) == size_of(x->shape) && is_row_major(x->shape, layout) &&
      is_row_major(site.shape, strides))
    return reshaped(x, site.shape);
  return viewed(x, site.shape, [=, shape = x->shape](const Place& place) {
    return place_of(offset_of(place, strides) + offset, shape, layout);
  });
}

// `old`, with `value` in such a view of it.
Tensor write(const CallSite& site, const Tensor& old, const Shape& layout, std::int64_t offset,
             const Shape& strides, const Tensor& value) {
  if (size_of(value->shape) == 0) return old;
  const Index in_memory = offset_of(whole_place(value->shape), strides) + offset;
  const Place place = place_of(in_memory, old->shape, layout);
  if (std::ranges::all_of(place, &Index::is_strided)) return made_of(site, old, {{value, place}});
  // It runs across dimensions, and so is a part only of the memory as one row.
  const CallSite row = site.giving({size_of(old->shape)});
  return view(site, made_of(row, view(row, old, layout, 0, {1}), {{value, {in_memory}}}), {1}, 0,
              layout);
}

Tensor joined(const CallSite& site, const Tensors& tensors, std::int64_t dim) {
  dim += dim < 0 ? std::ssize(site.shape) : 0;
  std::vector<Part> parts;
  std::int64_t start = 0;
  for (const Tensor& x : tensors) {
    if (size_of(x->shape) == 0) continue;
    const Place place = whole_place(x->shape);
    CallSite own = site.giving(x->shape);
    own.operands = {x};
    parts.push_back({converted(own, x), with(place, dim, place[dim] + start)});
    start += x->shape[dim];
  }
  return made_of(site, nullptr, std::move(parts));
}

// `amounts` go before and after each dimension, from the last.
Tensor padded(const CallSite& site, const Tensor& x, const Shape& amounts, const Tensor& value) {
  return site.tensor([=, outside = converted(site.giving({}), value)](Place place) {
    for (std::size_t i = 0; i < amounts.size(); i += 2)
      place.rbegin()[i / 2] = place.rbegin()[i / 2] - amounts[i];
    return padded_at(x, place, outside->at({}));
  });
}

Tensor flipped(const CallSite& /*site*/, const Tensor& x, const Shape& dims) {
  return moved(x, x->shape, [x, dims](Place place) {
    for (const std::int64_t dim : x->rank() > 0 ? dims : Shape{})
      place[dim_of(x, dim)] = x->shape[dim_of(x, dim)] - 1 - place[dim_of(x, dim)];
    return place;
  });
}

Tensor repeated(const CallSite& site, const Tensor& x) {
  return moved(x, site.shape, [x](const Place& place) {
    Place own = slice(place, std::ssize(place) - x->rank());
    for (int dim = 0; dim < x->rank(); ++dim) own[dim] = divided(own[dim], x->shape[dim]).second;
    return own;
  });
}

// Integers come with their least and greatest.
Tensor input(const CallSite& site, const std::string& name, std::optional<double> lowest,
             std::optional<double> highest) {
  return in_memory("read", name, site.shape, site.type, !site.type.is_real(),
                   {lowest.value_or(-infinity), highest.value_or(infinity)});
}

}  // namespace

// That is the gradient of a slice. A loop's would otherwise take quadratic time.
Tensor added_in_part(const CallSite& site, const Tensor& x, const Tensor& y) {
  const auto fits = [&](const Tensor& z) { return z->shape == site.shape && z->type == site.type; };
  if (!y->under || y->under->constant != 0.0 || !fits(x) || !fits(y)) return nullptr;
  const auto& [term, lies_at] = y->parts.front();
  const Tensor old = viewed(x, term->shape, [part = y->parts.front()](const Place& own) {
    const Place whole = whole_place(part.tensor->shape);
    Place place;
    for (const Index& index : part.lies_at) {
      Index& sum = place.emplace_back(index.constant);
      for (const auto& [atom, stride] : index.terms)
        sum = sum + own[dim_along(whole, atom)] * stride;
    }
    return place;
  });
  const Tensor sum = old->constant == 0.0 ? term : added(site.giving(term->shape), old, term);
  return made_of(site, x, {{sum, lies_at}});
}

Rules memory_rules() {
  return {{"input", rule(input)},    {"view", rule(view)},  {"write", rule(write)},
          {"join", rule(joined)},    {"pad", rule(padded)}, {"flip", rule(flipped)},
          {"repeat", rule(repeated)}};
}

}  // namespace ulpwise::lowering
