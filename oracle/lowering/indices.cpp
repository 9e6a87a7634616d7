#include "oracle/lowering/indices.hpp"

#include <numeric>

namespace ulpwise::lowering {
namespace {

using Kind = Computed::Kind;

std::int64_t floor_quotient(std::int64_t x, std::int64_t by) {
  return x / by - (x % by < 0 ? 1 : 0);
}

Atom atom_of(Computed computed) {
  return {{}, std::make_shared<const Computed>(std::move(computed))};
}

std::pair<std::int64_t, std::int64_t> ends_of(const Atom& atom) {
  const Computed* of = atom.computed.get();
  if (of == nullptr) return {0, atom.axis.extent - 1};
  if (of->kind != Kind::quotient) return {0, of->by - 1};
  return {floor_quotient(of->of.lowest, of->by), floor_quotient(of->of.highest, of->by)};
}

Step value_of(const Atom& atom) {
  const Computed* of = atom.computed.get();
  if (of == nullptr) return step("position", atom.axis);
  if (of->value) return *of->value;
  const Step x = of->of.value(), by = of->by;
  if (of->kind == Kind::clamp) return minimum(maximum(x, 0), of->by - 1);
  return of->kind == Kind::quotient ? step("quotient", x, by) : x - step("quotient", x, by) * by;
}

std::int64_t times_of(const Index& index, const Atom& atom) {
  const auto found = std::ranges::find(index.terms, atom, &Index::Term::first);
  return found == index.terms.end() ? 0 : found->second;
}

// With x in place of n (x // n) + x % n.
Index rejoined(Index sum) {
  for (const auto& [atom, times] : sum.terms) {
    if (!atom.computed || atom.computed->kind != Kind::remainder) continue;
    const Computed& division = *atom.computed;
    const Atom quotient = atom_of({Kind::quotient, division.of, division.by});
    if (times_of(sum, quotient) != times * division.by) continue;
    std::vector<Index::Term> rest = sum.terms;
    std::erase_if(rest, [&, &own = atom](const Index::Term& term) {
      return term.first == own || term.first == quotient;
    });
    return Index(sum.constant, rest) + division.of * times;
  }
  return sum;
}

}  // namespace

bool Atom::operator==(const Atom& other) const {
  const Computed *x = computed.get(), *y = other.computed.get();
  if (x == nullptr || y == nullptr || x == y) return x == y && axis == other.axis;
  return x->kind == y->kind && x->by == y->by &&
         (x->value ? x->value->is_same(*y->value) : x->of == y->of);
}

Index::Index(std::int64_t constant, std::vector<Term> terms)
    : constant(constant), terms(std::move(terms)), lowest(constant), highest(constant) {
  std::erase_if(this->terms, [](const Term& term) { return term.second == 0; });
  for (const auto& [atom, times] : this->terms) {
    const auto [low, high] = ends_of(atom);
    lowest += times * (times > 0 ? low : high);
    highest += times * (times > 0 ? high : low);
  }
}

bool Index::operator==(const Index& other) const {
  return constant == other.constant && std::ranges::is_permutation(terms, other.terms);
}

std::optional<Axis> Index::axis() const {
  const bool is_one = constant == 0 && terms.size() == 1 && terms[0].second == 1 && is_strided();
  return is_one ? std::optional(terms[0].first.axis) : std::nullopt;
}

bool Index::is_strided() const {
  return std::ranges::none_of(terms, [](const Term& term) { return bool(term.first.computed); });
}

bool Index::divides() const {
  return std::ranges::any_of(terms, [](const Term& term) {
    const Computed* of = term.first.computed.get();
    return of != nullptr && (of->kind <= Kind::remainder || of->of.divides() ||
                             std::ranges::any_of(of->place, &Index::divides));
  });
}

void Index::add_axes_to(Axes& axes) const {
  for (const auto& [atom, times] : terms) {
    if (!atom.computed) {
      axes.insert(atom.axis);
      continue;
    }
    atom.computed->of.add_axes_to(axes);
    for (const Index& index : atom.computed->place) index.add_axes_to(axes);
  }
}

Step Index::value() const {
  std::optional<Step> sum;
  for (const auto& [atom, times] : terms)
    sum = sum ? *sum + value_of(atom) * times : value_of(atom) * times;
  Step result = !sum ? Step(constant) : constant != 0 ? *sum + constant : *sum;
  result->bounds = {static_cast<double>(lowest), static_cast<double>(highest)};
  return result;
}

Step Index::is_within(std::int64_t extent) const {
  if (highest < 0 || lowest >= extent) return 0;
  const Step below = highest >= extent ? less(value(), extent) : 1;
  return lowest < 0 ? less(-1, value()) * below : below;
}

Index Index::clamped(std::int64_t extent) const {
  if (lowest >= 0 && highest < extent) return *this;
  if (highest <= 0 || extent <= 1) return 0;
  if (lowest >= extent - 1) return extent - 1;
  return {0, {{atom_of({Kind::clamp, *this, extent}), 1}}};
}

Index operator+(const Index& x, const Index& y) {
  std::vector<Index::Term> terms = x.terms;
  for (const auto& [atom, times] : y.terms) {
    const auto found = std::ranges::find(terms, atom, &Index::Term::first);
    (found == terms.end() ? terms.emplace_back(atom, 0) : *found).second += times;
  }
  return rejoined({x.constant + y.constant, std::move(terms)});
}

Index operator*(const Index& x, std::int64_t factor) {
  std::vector<Index::Term> terms = x.terms;
  for (Index::Term& term : terms) term.second *= factor;
  return {x.constant * factor, std::move(terms)};
}

std::pair<Index, Index> divided(const Index& x, std::int64_t by) {
  std::vector<Index::Term> multiples, others;
  std::set<std::int64_t, std::greater<>> factors;
  for (const auto& [atom, times] : x.terms) {
    times % by == 0 ? multiples.emplace_back(atom, times / by) : others.emplace_back(atom, times);
    if (times % by != 0 && std::gcd(times, by) > 1) factors.insert(std::gcd(times, by));
  }
  const std::int64_t shift = floor_quotient(Index(x.constant, others).lowest, by);
  const Index whole(shift, std::move(multiples)), rest(x.constant - shift * by, std::move(others));
  if (rest.highest < by) return {whole, rest};
  // Terms too small to reach a common factor of the others take no part in the quotient.
  const auto is_old = [&](const Index::Term& term) { return times_of(rest, term.first) != 0; };
  for (const std::int64_t factor : factors) {
    const auto [coarse, fine] = divided(rest, factor);
    if (!std::ranges::all_of(coarse.terms, is_old) || !std::ranges::all_of(fine.terms, is_old))
      continue;
    const auto [quotient, remainder] = divided(coarse, by / factor);
    return {whole + quotient, remainder * factor + fine};
  }
  return {whole + Index(0, {{atom_of({Kind::quotient, rest, by}), 1}}),
          Index(0, {{atom_of({Kind::remainder, rest, by}), 1}})};
}

Index along(Axis axis) { return {0, {{Atom{axis}, axis.extent > 1 ? 1 : 0}}}; }

Index lookup(const Step& value, std::int64_t extent, const Place& place) {
  return {0, {{atom_of({Kind::lookup, 0, extent, value, place}), 1}}};
}

Axes axes_in(const Place& place) {
  Axes axes;
  for (const Index& index : place) index.add_axes_to(axes);
  return axes;
}

Place whole_place(const Shape& shape) {
  Place place;
  for (const std::int64_t extent : shape)
    place.push_back(along(unused_axis(extent, axes_in(place))));
  return place;
}

std::pair<Place, Axis> run_over(const Shape& extents, const Place& beside) {
  const Axis axis = unused_axis(size_of(extents), axes_in(beside));
  return {place_of(along(axis), extents), axis};
}

std::int64_t size_of(const Shape& shape) {
  return std::accumulate(shape.begin(), shape.end(), std::int64_t{1}, std::multiplies());
}

Shape strides_of(const Shape& shape) {
  Shape strides(shape.size());
  std::exclusive_scan(shape.rbegin(), shape.rend(), strides.rbegin(), std::int64_t{1},
                      std::multiplies());
  return strides;
}

Index offset_of(const Place& place, const Shape& strides) {
  Index offset;
  for (std::size_t dim = 0; dim < place.size(); ++dim) offset = offset + place[dim] * strides[dim];
  return offset;
}

Place place_of(Index offset, const Shape& shape, const Shape& strides) {
  std::vector<std::size_t> dims;
  for (std::size_t dim = shape.size(); dim-- > 0;) {
    if (shape[dim] > 1) dims.push_back(dim);
  }
  if (!strides.empty()) std::ranges::sort(dims, {}, [&](std::size_t dim) { return strides[dim]; });
  Place place(shape.size());
  for (const std::size_t dim : dims) {
    if (dim == dims.back()) return with(place, dim, offset);
    std::tie(offset, place[dim]) = divided(offset, shape[dim]);
  }
  return place;
}

Words with_window(Words words, const Index& offset) {
  words.emplace_back(std::to_string(offset.constant));
  for (const auto& [atom, stride] : offset.terms)
    words.insert(words.end(), {atom.axis, std::to_string(stride)});
  return words;
}

}  // namespace ulpwise::lowering
