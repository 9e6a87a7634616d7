#include "oracle/lowering/selection.hpp"

#include "oracle/lowering/call_site.hpp"

namespace ulpwise::lowering {
namespace {

// One run of a selection's elements, by their exact values. The largest key comes first.
class Ranking {
 public:
  Ranking(const Selection& of, const Place& place)
      : axis(of.x->axis_for(place, of.dim, axes_in(place))),
        elements(of.x->at(with(place, of.dim, along(axis)))),
        keys(key_of(of, elements)),
        order_(axis.extent == 1 ? Step(0) : step("order", keys, axis)) {}

  Step index(const Index& rank) const { return at(order_, rank.clamped(axis.extent).value()); }
  Step at(const Step& run, const Step& index) const {
    return axis.extent == 1 ? run : step("gather", run, axis, index);
  }
  Step key(const Index& rank) const { return at(keys, index(rank)); }
  Step exists(const Index& rank) const { return rank.is_within(axis.extent); }
  // Whether the element of that rank and the next may change places: 1, or 0 with an error of 1.
  Step may_swap(const Index& rank, bool is_stable) const {
    const Step apart = less(key(rank + 1), key(rank));
    // apart (1 - apart) is zero, with the comparison's doubt.
    return where(both(exists(rank), exists(rank + 1)), (1 - apart) * (is_stable ? apart : 1), 0);
  }

  const Axis axis;
  const Step elements, keys;

 private:
  // NaN takes the place of infinity, and that the place of the largest double.
  static Step key_of(const Selection& of, const Step& x) {
    const Step key = !of.x->type.is_real() ? x
                                           : where(is_nan(x), infinity,
                                                   minimum(x, std::numeric_limits<double>::max()));
    claim(key, Compute::integers);
    return of.descending ? key : -key;
  }

  Step order_;
};

// And so has no error.
bool is_read(const Step& x) {
  return x->verb == "read" || (x->verb == "gather" && is_read(x.operand()));
}

Step chosen_at(const Selection& of, const Place& place) {
  return clamped(of.chosen->at(place), {0, of.x->shape[of.dim] - 1.0});
}

// Its values and its indices.
Tensors results_of(const CallSite& site, const Selection& made) {
  const auto of = std::make_shared<Selection>(made);
  Tensors results{
      site.giving(of->shape(), of->x->type).summed([=](const Place& at) {
        return site.named(of->value(at));
      }),
      site.giving(of->shape(), Scalar{}).summed([=](const Place& at) { return of->index(at); })};
  results[1]->selection = of;
  if (of->x->type.is_real()) results[0]->selection = of;
  return results;
}

Tensors top(const CallSite& site, const Tensor& x, std::int64_t count, std::int64_t dim,
            bool descending, bool is_sorted) {
  return results_of(site, {with_a_dimension(x), dim_of(x, dim), count, descending,
                           is_sorted ? Selection::Order::sorted : Selection::Order::any});
}

Tensors sorted(const CallSite& site, const Tensor& given, std::int64_t dim, bool descending,
               bool is_stable) {
  const Tensor x = with_a_dimension(given);
  return results_of(site, {x, dim_of(x, dim), x->shape[dim_of(x, dim)], descending,
                           is_stable ? Selection::Order::stable : Selection::Order::sorted});
}

// Where there is a NaN, the first one is both the largest and the smallest.
template <bool is_largest>
Tensor place_of_extreme(const CallSite& site, const Tensor& given, std::optional<double> dim) {
  const Tensor x = dim ? with_a_dimension(given) : reshaped(given, {size_of(given->shape)});
  const Tensor keys =
      is_largest ? x : make({x->shape, x->type, [x](const Place& at) { return -x->at(at); }, {x}});
  return results_of(site, {keys, dim_of(x, static_cast<std::int64_t>(dim.value_or(0)))})[1];
}

template <bool is_largest>
Tensors extreme_and_place(const CallSite& site, const Tensor& x, std::optional<double> dim) {
  const auto reduce = [site](const Step& terms, Axis axis) {
    return site.named(is_largest ? largest(terms, axis) : smallest(terms, axis));
  };
  return {reduced(site, x, dim ? Shape{static_cast<std::int64_t>(*dim)} : Shape{}, reduce),
          place_of_extreme<is_largest>(site, x, dim)};
}

}  // namespace

// A neighbour that overtakes it takes its rank.
Step Selection::value(const Place& place) const {
  const Ranking ranking(*this, place);
  if (chosen && order == Order::any) return ranking.at(ranking.elements, chosen_at(*this, place));
  Step own = ranking.at(ranking.elements, ranking.index(place[dim]));
  if (is_read(own)) return own;
  const auto neighbour = [&](int side, double none) {
    const Index rank = place[dim] + (descending ? side : -side);
    const Step other = ranking.at(ranking.elements, ranking.index(rank));
    return where(ranking.exists(rank),
                 x->type.is_real() ? where(is_nan(other), none, other) : other, none);
  };

  return minimum(maximum(own, neighbour(1, -infinity)), neighbour(-1, infinity));
}

Step Selection::index(const Place& place) const {
  if (chosen) return chosen_at(*this, place);
  const Ranking ranking(*this, place);
  const Index& rank = place[dim];
  if (order == Order::stable && ranking.keys->whole) return ranking.index(rank);
  const bool is_stable = order == Order::stable;
  const Step doubt = ranking.may_swap(rank - 1, is_stable) + ranking.may_swap(rank, is_stable);
  return step("ranked", ranking.index(rank), doubt * x->shape[dim]);
}

// Equal keys form a run, in any order. Within one, a value moves by no more than all its changes
// from rank to rank. Where a run is within its errors of the next, it may become any other.
Step Selection::scattered(const Place& place, const Tensor& values, const Tensor& before) const {
  const Axis to = *place[dim].axis(), ranks = unused_axis(to.extent, axes_in(place));
  const Index rank = along(ranks);
  const Ranking ranking(*this, with(place, dim, rank));
  const auto value_at = [&](const Index& at) {
    return values->at(with(place, dim, at.clamped(count)));
  };
  const auto may_swap = [&](const Index& at) {
    return ranking.may_swap(at, order == Order::stable);
  };
  const auto is_tied = [&](const Index& at) {
    return step("decided", equal(ranking.key(at), ranking.key(at + 1)));
  };
  const Step run = clamped(step("running-sum", 1 - is_tied(rank - 1), ranks), {0, to.extent - 1.0});
  const auto over_run = [&](const Step& terms) {
    return step("gather", step("scatter-add", terms, run, ranks, to), to, run);
  };
  const Step value = value_at(rank),
             next = step("gather", value, ranks, (rank + 1).clamped(to.extent).value());
  const Step leaves = over_run(where(is_tied(rank), 0, may_swap(rank)) +
                               where(is_tied(rank - 1), 0, may_swap(rank - 1)));
  Step slack = over_run(where(is_tied(rank), where(may_swap(rank), abs(next - value), 0), 0)) +
               where(leaves, step("max", value, ranks) + step("max", -value, ranks), 0);
  Step own = value;
  if (count < to.extent) {
    const Step old = before->at(
        with(place, dim, lookup(ranking.index(rank), to.extent, with(place, dim, rank))));
    const Step crosses = where(equal(run, step("gather", run, ranks, Step(count))), 1, leaves);
    own = where(rank.is_within(count), value, old);
    slack = where(rank.is_within(count), slack, 0) +
            where(may_swap(count - 1), where(crosses, abs(old - value) + slack, 0), 0);
  }
  const Step inverse = step("scatter-add", rank.value(), ranking.index(rank), ranks, to);
  return step("gather", step("ranked", own, slack), ranks, inverse);
}

Step Selection::judged_index(const Place& place) const {
  const Ranking ranking(*this, place);
  const Axis slots = unused_axis(count, axes_in(place | Place{along(ranking.axis)}));
  const Step own = chosen_at(*this, place), all = chosen_at(*this, with(place, dim, along(slots)));
  const Step key = ranking.at(ranking.keys, own), last = ranking.key(count - 1);
  const Step is_alone =
      count == 1 ? 1 : equal(ranking.at(step("scatter-add", 1, all, slots, ranking.axis), own), 1);
  const Step is_tied = equal(key, ranking.key(place[dim]));
  Step fits = order == Order::stable ? is_tied * (1 - is_tied) : is_tied;
  if (order == Order::any) {
    // Of those that are tied with the last, none may push out one that is ahead.
    const Step ahead = total(less(last, ranking.at(ranking.keys, all)), slots);
    fits = both(at_most(last, key), equal(ahead, total(less(last, ranking.keys), ranking.axis)));
  }
  return where(both(fits, is_alone), own, ranking.index(place[dim]));
}

Rules selection_rules() {
  return {{"top", rule(top)},
          {"sort", rule(sorted)},
          {"argmax", rule(place_of_extreme<true>)},
          {"argmin", rule(place_of_extreme<false>)},
          {"max", rule(extreme_and_place<true>)},
          {"min", rule(extreme_and_place<false>)}};
}

}  // namespace ulpwise::lowering
