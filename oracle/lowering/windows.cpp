// Convolution and pooling.
#include "oracle/lowering/call_site.hpp"
#include "oracle/lowering/selection.hpp"

namespace ulpwise::lowering {
namespace {

// How the last dimensions of an output and of a kernel lead to those of an input.
struct Window {
  // One entry serves for all the dimensions. With no stride, the windows do not overlap.
  Window(std::ptrdiff_t rank, const Shape& size, const Shape& stride, const Shape& padding,
         const Shape& dilation = {1})
      : rank(rank),
        size(size),
        stride(stride.empty() ? size : stride),
        padding(padding),
        dilation(dilation) {
    for (Shape* each : {&this->size, &this->stride, &this->padding, &this->dilation})
      each->resize(rank, each->front());
  }

  // These take whole places, and change their last dimensions.
  Place source(Place place, const Place& tap) const {
    Index* last = place.data() + place.size() - rank;
    for (int i = 0; i < rank; ++i)
      last[i] = last[i] * stride[i] + tap[i] * dilation[i] - padding[i];
    return place;
  }
  // Whether an output reads that input with that tap, and which.
  std::pair<Step, Place> reader(Place place, const Place& tap, const Shape& outputs) const {
    Step is_read = 1;
    for (std::ptrdiff_t i = 0, dim = std::ssize(place) - rank; i < rank; ++i, ++dim) {
      const auto [output, rest] =
          divided(place[dim] + padding[i] - tap[i] * dilation[i], stride[i]);
      is_read = both(both(is_read, rest.is_within(1)), output.is_within(outputs[dim]));
      place[dim] = output.clamped(outputs[dim]);
    }
    return {is_read, place};
  }

  std::ptrdiff_t rank;
  Shape size, stride, padding, dilation;
};

struct Convolution {
  Step forward(const Tensor& x, const Place& place) const {
    const auto [run, axis] = run_over(slice(weight->shape, 1), place);
    const Index first = divided(place[1], weight->shape[0] / groups).first * weight->shape[1];
    const Place source = window.source(with(place, 1, first + run[0]), slice(run, 1));
    return step("dot", padded_at(x, source, 0), weight->at(Place{place[1]} | run), axis);
  }

  Step transposed(const Tensor& y, const Place& place) const {
    const std::int64_t per_group = weight->shape[0] / groups;
    const auto [run, axis] = run_over(with(slice(weight->shape, 1), 0, per_group), place);
    const auto [group, channel] = divided(place[1], weight->shape[1]);
    const Index filter = group * per_group + run[0];
    const auto [is_read, reader] = window.reader(with(place, 1, filter), slice(run, 1), y->shape);
    return step("dot", where(is_read, y->at(reader), 0),
                weight->at(Place{filter, channel} | slice(run, 1)), axis);
  }

  Step of_weight(const Tensor& x, const Tensor& dy, const Place& place) const {
    const auto [run, axis] = run_over(with(dy->shape, 1, 1), place);
    const Index first = divided(place[0], dy->shape[1] / groups).first * (x->shape[1] / groups);
    const Place source = window.source(with(run, 1, first + place[1]), slice(place, 2));
    return step("dot", padded_at(x, source, 0), dy->at(with(run, 1, place[0])), axis);
  }

  Tensor weight;
  Window window;
  std::int64_t groups;
};

Tensor convolution(const CallSite& site, const Tensor& x, const Tensor& weight, const Tensor& bias,
                   const Shape& stride, const Shape& padding, const Shape& dilation,
                   bool is_transposed, std::int64_t groups) {
  const Convolution by{
      weight, {x->rank() - 2, slice(weight->shape, 2), stride, padding, dilation}, groups};
  // cuDNN stores the sum, and PyTorch then adds the bias.
  const auto element = [=](const Place& place) {
    const Step sum = site.result(is_transposed ? by.transposed(x, place) : by.forward(x, place));
    return bias ? site.result(sum + bias->at({place[1]})) : sum;
  };
  return site.tensor(element, Symbolic::Cost::product);
}

// Of the input, the weight and the bias.
Tensors convolution_gradients(const CallSite& site, const Tensor& dy, const Tensor& x,
                              const Tensor& weight, const Shape& stride, const Shape& padding,
                              const Shape& dilation, bool is_transposed, std::int64_t groups) {
  const Convolution by{
      weight, {x->rank() - 2, slice(weight->shape, 2), stride, padding, dilation}, groups};
  const auto of_input = [=](const Place& place) {
    return site.result(is_transposed ? by.forward(dy, place) : by.transposed(dy, place));
  };
  const auto of_weight = [=](const Place& place) {
    return site.result(is_transposed ? by.of_weight(dy, x, place) : by.of_weight(x, dy, place));
  };
  const auto of_bias = [=](const Place& place) {
    const auto [run, axis] = run_over(with(dy->shape, 1, 1), place);
    return site.result(total(dy->at(with(run, 1, place[0])), axis));
  };
  return {site.giving(x->shape).summed(of_input), site.giving(weight->shape).summed(of_weight),
          site.giving({dy->shape[1]}).summed(of_bias)};
}

// Each output's window, along a last dimension.
Tensor taps_of(const Tensor& x, const Window& window, const Shape& pooled, double outside) {
  return make({pooled | Shape{size_of(window.size)}, x->type, [=](const Place& place) {
                 const Place tap = place_of(place.back(), window.size);
                 return padded_at(x, window.source(slice(place, 0, -1), tap), outside);
               }});
}

// The gradient, from what each output gives to each of its taps.
Tensor spread_back(const CallSite& site, const Window& window, const Shape& pooled,
                   const std::function<Step(const Place&, const Index&)>& share) {
  return site.summed([=](const Place& place) {
    const auto [tap, axis] = run_over(window.size, place);
    const auto [is_read, reader] = window.reader(place, tap, pooled);
    const Step terms = where(is_read, share(reader, along(axis)), 0);
    return site.result(
        added_in_place(site, total(terms, axis), total(abs(terms), axis), total(is_read, axis)));
  });
}

// With `dy`, its gradient. The divisor counts the elements of x, and of the padding if so told.
template <int rank>
Tensor average_pool(const CallSite& site, const Tensor& x, const Shape& size, const Shape& stride,
                    const Shape& padding, bool overhangs, bool counts_padding,
                    std::optional<double> given_divisor, const Tensor& dy) {
  const Window window(rank, size, stride, padding);
  const auto divisor = [=](const Place& place) -> Step {
    if (given_divisor || (counts_padding && !overhangs))
      return given_divisor.value_or(size_of(window.size));
    const Place starts = slice(window.source(place, Place(rank)), -rank);
    Step count = 1;
    for (int i = 0; i < rank; ++i) {
      const std::int64_t margin = counts_padding ? window.padding[i] : 0;
      const Step end =
          minimum((starts[i] + window.size[i]).value(), x->shape[x->rank() - rank + i] + margin);
      count = (end - maximum(starts[i].value(), -margin)) * count;
    }
    return count;
  };
  if (dy) {
    // PyTorch stores each share before it adds them.
    return spread_back(site, window, dy->shape, [=](const Place& place, const Index&) {
      return site.result(dy->at(place) / divisor(place));
    });
  }
  return site.summed([=, taps = taps_of(x, window, site.shape, 0)](const Place& place) {
    const auto [tap, axis] = run_over({taps->shape.back()}, place);
    return site.result(total(taps->at(place | tap), axis) / divisor(place));
  });
}

// Its values and their places in x's last dimensions; or with `dy`, its gradient.
template <int rank>
Tensors max_pool(const CallSite& site, const Tensor& x, const Shape& size, const Shape& stride,
                 const Shape& padding, const Shape& dilation, const Tensor& dy) {
  const Window window(rank, size, stride, padding, dilation);
  const Shape pooled = dy ? dy->shape : site.shape;
  const Tensor taps = taps_of(x, window, pooled, -infinity);
  const Tensor chosen = site.giving(pooled, Scalar{})
                            .summed([of = Selection{taps, taps->rank() - 1}](const Place& place) {
                              return of.index(place | Place(1));
                            });
  if (dy) {
    return {spread_back(site, window, pooled, [=](const Place& place, const Index& tap) {
      return where(equal(chosen->at(place), tap.value()), dy->at(place), 0);
    })};
  }
  const auto values = [=](const Place& place) {
    const auto [tap, axis] = run_over({taps->shape.back()}, place);
    return largest(taps->at(place | tap), axis);
  };
  const Tensor serials =
      make({taps->shape, Scalar{}, [=](const Place& place) {
              const Place source =
                  window.source(slice(place, 0, -1), place_of(place.back(), window.size));
              return offset_of(slice(source, -rank), strides_of(slice(x->shape, -rank))).value();
            }});
  const auto places = [=](const Place& place) {
    return looked_up(serials, place | Place(1), {{x->rank(), chosen->at(place)}}, place);
  };
  return {site.summed(values), site.giving(pooled, Scalar{}).summed(places)};
}

}  // namespace

Rules window_rules() {
  return {{"convolution", rule(convolution)},
          {"convolution-backward", rule(convolution_gradients)},
          {"average-pool-2", rule(average_pool<2>)},
          {"average-pool-3", rule(average_pool<3>)},
          {"max-pool-2", rule(max_pool<2>)},
          {"max-pool-3", rule(max_pool<3>)}};
}

}  // namespace ulpwise::lowering
