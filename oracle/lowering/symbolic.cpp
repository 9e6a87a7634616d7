#include "oracle/lowering/symbolic.hpp"

#include "oracle/problem/text.hpp"

namespace ulpwise::lowering {
namespace {

bool is_whole_axis(const Symbolic& x, const Place& place, int dim) {
  const std::optional<Axis> axis = place[dim].axis();
  return x.shape[dim] == 1 ||
         (axis && axis->extent == x.shape[dim] && !axes_in(with(place, dim, 0)).contains(*axis));
}

// `whole` at a place that has new axes along `dims`, and from that the elements at `place`.
Step gathered(const Shape& shape, const Place& place, const std::vector<int>& dims,
              const Element& whole) {
  Place direct = place;
  Words words;
  for (const int dim : dims) {
    const Axis axis = unused_axis(shape[dim], axes_in(direct | place));
    direct[dim] = along(axis);
    words.insert(words.end(), {axis, place[dim].value()});
  }
  words.insert(words.begin(), whole(direct));
  return step("gather", words);
}

Step anew(Symbolic& x, const Place& place) {
  // What only moves elements leaves this to its source, where the place may yet simplify.
  const bool is_costly = x.cost != Symbolic::Cost::slight && !x.name.empty();
  if (!is_costly && x.needs_axes.empty()) return x.element(place);
  double asked = 1;
  for (const Axis axis : axes_in(place)) asked *= static_cast<double>(axis.extent);
  const bool repeats = asked > static_cast<double>(size_of(x.shape));
  std::vector<int> dims;
  for (int dim = 0; dim < x.rank(); ++dim) {
    const bool is_wanted =
        x.needs_axes.contains(dim) || (is_costly && (repeats || place[dim].divides()));
    if (is_wanted && !is_whole_axis(x, place, dim)) dims.push_back(dim);
  }
  if (dims.empty()) return x.element(place);
  return gathered(x.shape, place, dims, [&](const Place& at) { return x.computed_at(at); });
}

Step once(Symbolic& x, const Place& place) {
  if (x.made.empty()) {
    bool is_whole = true;
    for (int dim = 0; dim < x.rank(); ++dim) is_whole = is_whole && is_whole_axis(x, place, dim);
    if (is_whole) return x.element(place);
    x.computed_at(whole_place(x.shape));
  }
  const auto& [first, value] = x.made.front();
  Words words{value};
  for (int dim = 0; dim < x.rank(); ++dim) {
    if (first[dim] != place[dim])
      words.insert(words.end(), {first[dim].terms[0].first.axis, place[dim].value()});
  }
  return step("gather", words);
}

// Elements are asked for by recursion, which stages keep shallow. Only moves are not cut.
class Nesting {
 public:
  Nesting() {
    if (depth_ == deepest)
      refuse("the reference moves one tensor's elements over 1000 times in a row");
    ++depth_;
  }
  ~Nesting() { --depth_; }

 private:
  static constexpr int deepest = 1000;
  static inline thread_local int depth_ = 0;
};

}  // namespace

Scalar Scalar::named(const std::string& name) {
  if (name == "bool") return {.bits = 1, .has_sign = false};
  const bool has_sign = name.starts_with("int");
  if (has_sign || name.starts_with("uint"))
    return {{}, static_cast<int>(parse_integer(name.substr(has_sign ? 3 : 4), name)), has_sign};
  const Type type = type_named(name);
  return {name_of(type), format_of(type).bits()};
}

Bounds Scalar::bounds() const {
  if (is_real()) return {};
  const double lowest = has_sign ? -power_of_two(bits - 1) : 0;
  return {lowest, lowest + power_of_two(bits) - 1};
}

Step Symbolic::computed_at(const Place& place) {
  if (size_of(shape) == 0) return 0;  // It is only ever summed over.
  Place own = slice(place, std::ssize(place) - rank());
  for (int dim = 0; dim < rank(); ++dim) own[dim] = shape[dim] > 1 ? own[dim] : 0;
  for (const auto& [known, value] : made) {
    if (known == own) return value;
  }
  const Nesting nesting;
  Step value = is_computed_once ? once(*this, own) : anew(*this, own);
  if (!is_number) claim(value, type.compute());
  made.emplace_back(std::move(own), value);
  return value;
}

Axis Symbolic::axis_for(const Place& place, int dim, Axes used) const {
  const Place rest = with(place, dim, 0);
  used.merge(axes_in(rest));
  for (const auto& [known, value] : made) {
    const std::optional<Axis> axis = known[dim].axis();
    if (axis && axis->extent == shape[dim] && !used.contains(*axis) && with(known, dim, 0) == rest)
      return *axis;
  }
  return unused_axis(shape[dim], used);
}

Symbolic::Cost cost_after(const Tensors& operands) {
  const auto is_slight = [](const Tensor& x) { return x->cost == Symbolic::Cost::slight; };
  return std::ranges::all_of(operands, is_slight) ? Symbolic::Cost::slight : Symbolic::Cost::sum;
}

Tensor moved(const Tensor& x, Shape shape, std::function<Place(const Place&)> source) {
  return make(
      {.shape = std::move(shape),
       .type = x->type,
       .element = [x, from = std::move(source)](const Place& at) { return x->at(from(at)); },
       .operands = {x},
       .cost = cost_after({x}),
       .is_logarithm = x->is_logarithm,
       .constant = x->constant});
}

Tensor reshaped(const Tensor& x, const Shape& shape) {
  if (shape == x->shape) return x;
  Tensor result =
      moved(x, shape, [strides = strides_of(shape), old = x->shape](const Place& place) {
        return place_of(offset_of(place, strides), old);
      });
  result->selection = x->selection;
  return result;
}

int dim_of(const Tensor& x, std::int64_t dim) {
  return static_cast<int>(dim < 0 ? dim + std::max(x->rank(), 1) : dim);
}

Tensor in_memory(const std::string& verb, const std::string& name, Shape shape, Scalar type,
                 bool whole, Bounds bounds, const std::string& label) {
  const auto read = [=, strides = strides_of(shape)](const Place& place) {
    const Step value = step(verb, with_window({name}, offset_of(place, strides)));
    value->whole = whole;
    value->bounds = bounds;
    return label.empty() ? value : step("name", value, label);
  };
  const auto element = [=, strides = strides_of(shape)](const Place& place) {
    if (offset_of(place, strides).is_strided()) return read(place);
    std::vector<int> dims;
    for (int dim = 0; dim < std::ssize(place); ++dim) {
      if (!place[dim].is_strided()) dims.push_back(dim);
    }
    return gathered(shape, place, dims, read);
  };
  return make({std::move(shape), type, element});
}

Step padded_at(const Tensor& x, const Place& place, const Step& outside) {
  Step is_inside = 1;
  Place nearest;
  for (int dim = 0; dim < x->rank(); ++dim) {
    is_inside = both(is_inside, place[dim].is_within(x->shape[dim]));
    nearest.push_back(place[dim].clamped(x->shape[dim]));
  }
  return where(is_inside, x->at(nearest), outside);
}

}  // namespace ulpwise::lowering
