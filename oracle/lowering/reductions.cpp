// Sums, extremes, running sums and matrix products.
#include "oracle/lowering/call_site.hpp"
#include "oracle/operation.hpp"
#include "oracle/problem/shape.hpp"
#include "oracle/problem/text.hpp"

namespace ulpwise::lowering {
namespace {

Step mean_of(const Step& x, Axis axis) { return total(x, axis) / axis.extent; }

// The shortest that leaves at most 2^24 equal parts, whose sum may still be taken in long chains.
// 1 if the run needs none, or has none.
std::int64_t part_length(std::int64_t length) {
  constexpr std::int64_t most_parts = 1 << 24, longest_part = 1 << 16;
  for (std::int64_t part = ceil_div(length, most_parts);
       length > max_reduction && part <= longest_part; ++part) {
    if (length % part == 0) return part;
  }
  return 1;
}

// The terms are converted to the result's type, unless that holds them.
Tensor as_terms(const CallSite& site, const Tensor& x) {
  const bool is_held = x->type.is_real() == site.type.is_real() && x->type.bits < site.type.bits;
  return is_held ? x : converted(site.giving(x->shape), x);
}

Rule rounding_reduction(const Reduction& reduce, bool keeps_logarithms = false) {
  return [=](const CallSite& site) {
    Tensor x;
    Shape dims;
    site.read(0, x), site.read(1, dims);
    const Tensor result = reduced(
        site, as_terms(site, x), dims,
        [=](const Step& terms, Axis axis) { return site.result(reduce(terms, axis)); }, reduce);
    result->is_logarithm = keeps_logarithms && x->is_logarithm;
    return Tensors{result};
  };
}

// With `as_truth`, of whether each is not zero.
template <bool is_largest, bool as_truth>
Tensor extreme(const CallSite& site, const Tensor& x, const Shape& dims) {
  const auto reduce = [site](const Step& given, Axis axis) {
    if (as_truth && axis.extent == 0) return Step(!is_largest);
    const Step terms = as_truth ? where(given, 1, 0) : given;
    return site.named(is_largest ? largest(terms, axis) : smallest(terms, axis));
  };
  Tensor result = reduced(site, x, dims, reduce, reduce);
  result->is_logarithm = x->is_logarithm;
  return result;
}

// As Welford's method gives it, beside a variance. See operations/layer_norm.cpp.
Step running_mean_of(const Step& terms, Axis axis) {
  const auto count = static_cast<double>(std::max<std::int64_t>(axis.extent, 1));
  const Step size =
      step("sqrt", abs(step("variance", terms, axis)) * (std::log2(2 * count) / count));
  return step("off-by", mean_of(terms, axis), size * 4);
}

// And the mean.
template <bool takes_root>
Tensors spread(const CallSite& site, const Tensor& x, const Shape& dims,
               std::optional<double> correction) {
  const auto of_spread = [=](const Step& terms, Axis axis) {
    const double freedom = static_cast<double>(axis.extent) - correction.value_or(1);
    Step variance = step("variance", terms, axis);
    if (correction != 0.0) variance = variance * (Step(axis.extent) / std::max(freedom, 0.0));
    return site.result(takes_root ? step("sqrt", variance) : variance);
  };
  const auto of_mean = [=](const Step& terms, Axis axis) {
    return site.result(running_mean_of(terms, axis));
  };
  return {reduced(site, x, dims, of_spread), reduced(site, x, dims, of_mean)};
}

// And its mean and rstd.
Tensors group_norm(const CallSite& site, const Tensor& x, const Tensor& weight, const Tensor& bias,
                   std::int64_t groups, double eps) {
  const std::int64_t batch = x->shape[0], per_group = x->shape[1] / groups;
  const Tensor grouped = reshaped(x, {batch, groups, per_group * size_of(slice(x->shape, 2))});
  // PyTorch returns the statistics in the type of the parameters, and on a GPU uses them so.
  const CallSite stored = site.giving({batch, groups}, (weight ? weight : bias ? bias : x)->type);
  const Tensor mean = reduced(stored, grouped, {2}, [=](const Step& h, Axis n) {
    return stored.result(running_mean_of(h, n));
  });
  const Tensor rstd = reduced(stored, grouped, {2}, [=](const Step& h, Axis n) {
    const Step small = stored.named(kept_in(eps, stored.type), "eps of ");
    return stored.result(step("rsqrt", step("variance", h, n) + small));
  });
  const auto element = [=](const Place& place) {
    const Place group{place[0], divided(place[1], per_group).first, 0};
    // Kernels fold the mean into the bias, as x a + b.
    Step y = step("off-by", x->at(place) - mean->at(group), mean->at(group) * 2) * rstd->at(group);
    if (weight) y = y * weight->at({place[1]});
    return site.result(bias ? y + bias->at({place[1]}) : y);
  };
  return {site.summed(element), mean, rstd};
}

Tensor vector_norm(const CallSite& site, const Tensor& given, const Shape& dims, double order) {
  const Tensor x = as_terms(site, given);
  const auto term = [=](const Place& place) {
    const Step own = x->at(place);
    if (order == 0 || std::isinf(order)) return order == 0 ? where(own, 1, 0) : abs(own);
    return step("power", order == 2 ? own : abs(own), number_text(order));
  };
  const Reduction join = !std::isinf(order) ? total : order > 0 ? largest : smallest;
  const auto norm = [=](const Step& terms, Axis axis) {
    const Step all = join(terms, axis);
    if (std::isinf(order)) return site.named(all);
    return site.result(order == 0 ? all : step("power", all, number_text(1 / order)));
  };
  return reduced(site, make({x->shape, x->type, term, {x}}), dims, norm, join);
}

// PyTorch runs it as five operators, and stores the result of each.
Tensor log_sum(const CallSite& site, const Tensor& x, const Shape& dims) {
  Tensor result = reduced(site, x, dims, [site](const Step& terms, Axis axis) {
    const Step top = largest(terms, axis), shift = where(equal(abs(top), infinity), 0, top);
    const Step powers = site.result(step("exp", site.result(terms - shift)));
    return site.result(site.result(step("log", site.result(total(powers, axis)))) + shift);
  });
  result->is_logarithm = true;
  return result;
}

Tensor scanned(const CallSite& site, const Tensor& given, std::int64_t dim) {
  const Tensor x = with_a_dimension(as_terms(site, given));
  Tensor result = site.giving(x->shape).summed([=](const Place& place) {
    const std::optional<Axis> axis = place[dim_of(x, dim)].axis();
    return site.result(axis ? step(site.call->rule, x->at(place), *axis) : x->at(place));
  });
  result->needs_axes = {dim_of(x, dim)};
  return result;
}

Step product_at(const Tensor& a, const Tensor& b, const Place& place) {
  const auto [k, axis] = run_over({a->shape.back()}, place);
  if (b->rank() == 1) return step("dot", a->at(place | k), b->at(k), axis);
  return step("matmul", a->at(slice(place, 0, -1) | k),
              b->at(slice(place, 0, -2) | k | slice(place, -1)), axis);
}

// alpha a b + beta c. PyTorch's linear layer stores the product before it adds c, for some strides.
Tensor product(const CallSite& site, const Tensor& a, const Tensor& b, const Tensor& c,
               const Tensor& alpha, const Tensor& beta) {
  const auto element = [=](const Place& place) {
    const Step scale = alpha ? alpha->at({}) : 1;
    const Step sum = scale.is(0) ? scale : site.result(product_at(a, b, place) * scale);
    return c && beta->constant != 0.0 ? site.result(sum + c->at(place) * beta->at({})) : sum;
  };
  return site.tensor(element, Symbolic::Cost::product);
}

Tensor scaled_product(const CallSite& site, const Tensor& a, const Tensor& b, const Tensor& a_scale,
                      const Tensor& b_scale, const Tensor& bias) {
  const bool is_by_row = a_scale->shape == Shape{a->shape[0], 1} && a_scale->type.bits == 32;
  if ((size_of(a_scale->shape) > 1 && !is_by_row) || site.type.bits == 8)
    site.refuse("it has block scales or an 8-bit result; dequantise the factors and multiply them");
  const auto element = [=](const Place& place) {
    const Step sum = product_at(a, b, place) * a_scale->at(place) * b_scale->at(place);
    return site.result(bias ? sum + bias->at(place) : sum);
  };
  return site.tensor(element, Symbolic::Cost::product);
}

}  // namespace

std::pair<Place, Axis> run_along(const Tensor& x, Place place, const std::vector<int>& dims) {
  Shape extents;
  for (const int dim : dims) extents.push_back(x->shape[dim]), place[dim] = 0;
  const Axis axis =
      dims.size() == 1 ? x->axis_for(place, dims[0]) : run_over(extents, place).second;
  const Place run = place_of(along(axis), extents);
  for (std::size_t i = 0; i < dims.size(); ++i) place[dims[i]] = run[i];
  return {place, axis};
}

// Where no dimension is named, the result's size tells whether that means all of them or none.
Tensor reduced(const CallSite& site, const Tensor& x, const Shape& dims, const Reduction& reduce,
               const Reduction& of_parts) {
  std::vector<int> used_up;
  Shape shape = x->shape;
  for (int dim = 0; dim < x->rank(); ++dim) {
    const bool is_named =
        std::ranges::count(dims, dim) + std::ranges::count(dims, dim - x->rank()) > 0;
    if (dims.empty() ? size_of(site.shape) == 1 : is_named) used_up.push_back(dim), shape[dim] = 1;
  }
  Shape extents;
  for (const int dim : used_up) extents.push_back(x->shape[dim]);
  const std::int64_t length = size_of(extents), part = of_parts ? part_length(length) : 1;
  return site.giving(shape).summed([=](Place place) {
    if (part == 1) {
      const auto [run, axis] = run_along(x, place, used_up);
      return reduce(x->at(run), axis);
    }
    const Axis parts = unused_axis(length / part, axes_in(place));
    const Axis within = unused_axis(part, axes_in(place | Place{along(parts)}));
    const Place run = place_of(along(parts) * part + along(within), extents);
    for (std::size_t i = 0; i < used_up.size(); ++i) place[used_up[i]] = run[i];
    return reduce(of_parts(x->at(place), within), parts);
  });
}

Rules reduction_rules() {
  return {
      {"sum", rounding_reduction(total)},
      {"mean", rounding_reduction(mean_of, true)},
      {"product",
       rounding_reduction([](const Step& x, Axis axis) { return step("product", x, axis); })},
      {"largest", rule(extreme<true, false>)},
      {"smallest", rule(extreme<false, false>)},
      {"any", rule(extreme<true, true>)},
      {"all", rule(extreme<false, true>)},
      {"variance", rule(spread<false>)},
      {"deviation", rule(spread<true>)},
      {"group-norm", rule(group_norm)},
      {"vector-norm", rule(vector_norm)},
      {"log-sum-exp", rule(log_sum)},
      {"running-sum", rule(scanned)},
      {"running-product", rule(scanned)},
      {"matmul", rule(product)},
      {"scaled-matmul", rule(scaled_product)},
  };
}

}  // namespace ulpwise::lowering
