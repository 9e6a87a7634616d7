// Calls of the catalogue's operations, which bring their own formulas and default contracts.
#include "oracle/lowering/call_site.hpp"
#include "oracle/problem/text.hpp"

namespace ulpwise::lowering {
namespace {

// The operation is given one row, or one head. Leading dimensions pass through it.
struct CatalogueCall {
  // A letter for each of a tensor's last dimensions names the axis that the operation works along.
  struct Input {
    std::string name;
    Tensor tensor;
    std::string letters;
  };

  CatalogueCall given(const std::string& name, const Tensor& tensor,
                      const std::string& letters) const {
    CatalogueCall call = *this;
    if (tensor) call.inputs.push_back({name, tensor, letters});
    return call;
  }

  Step at(const std::string& name, const Place& place, const std::string& letters,
          Scalar type) const {
    const Place outer = slice(place, 0, std::ssize(place) - std::ssize(letters));
    std::map<char, Index> runs;
    for (std::size_t i = 0; i < letters.size(); ++i) runs[letters[i]] = place[outer.size() + i];
    Place used = place;
    for (const auto& [input, tensor, own] : inputs) {
      for (std::size_t i = 0; i < std::min(own.size(), tensor->shape.size()); ++i) {
        if (tensor->shape.rbegin()[i] != 1 && !runs.contains(own.rbegin()[i]))
          runs[own.rbegin()[i]] =
              used.emplace_back(along(unused_axis(tensor->shape.rbegin()[i], axes_in(used))));
      }
    }
    Words words = op_and_keys;
    const auto describe = [&](const char* role, const std::string& as, Scalar of,
                              const std::string& own) {
      const std::string_view type_name = of.is_real()      ? of.real
                                         : of.is_boolean() ? "bool"
                                                           : "int64";
      words.insert(words.end(),
                   {role, as, std::string(type_name), std::to_string(padding + own.size())});
      words.insert(words.end(), padding, "1");
      Place run = outer;
      for (const char letter : own) {
        const std::optional<Axis> axis = run.emplace_back(runs[letter]).axis();
        words.push_back(axis ? Word(*axis) : "1");
      }
      return run;
    };
    for (const auto& [input, tensor, own] : inputs) {
      const Step value = tensor->at(describe("tensor", input, tensor->type, own));
      words.emplace_back(value);
    }
    describe("result", name, type, letters);
    words.insert(words.end(), {"from", site.call->source});
    return step("call", words);
  }

  Tensor result(const std::string& name, const Shape& shape, const std::string& letters,
                Scalar type, bool rounds = true) const {
    for (const Input& input : inputs) {
      if (size_of(input.tensor->shape) == 0 && size_of(shape) > 0)
        site.refuse("it works along an axis that has no elements; leave that case out");
    }
    const CallSite own = site.giving(shape, type);
    Tensor made = own.summed([=, call = *this](const Place& place) {
      const Step value = call.at(name, place, letters, type);
      return rounds ? own.result(value) : value;
    });
    for (std::size_t i = 1; i <= letters.size(); ++i) made->needs_axes.insert(shape.size() - i);
    return made;
  }

  CallSite site;
  Words op_and_keys;
  std::size_t padding = 0;  // Leading dimensions of 1 that the operation's tensors need.
  std::vector<Input> inputs = {};
};

// With `dim` and the last dimension exchanged.
Tensor swapped(const Tensor& given, std::int64_t dimension) {
  Tensor x = with_a_dimension(given);
  const auto swap = [dim = dim_of(x, dimension)](auto list) {
    std::swap(list[dim], list.back());
    return list;
  };
  return dim_of(x, dimension) == x->rank() - 1 ? x : moved(x, swap(x->shape), swap);
}

// The gradient of a tensor of that shape and type, which was broadcast to the shape of `x`.
Tensor summed_to(const CallSite& call, const Tensor& x, const Shape& shape, Scalar type) {
  const CallSite site = call.giving(Shape(x->shape.size() - shape.size(), 1) | shape, type);
  std::vector<int> dims;
  for (int dim = 0; dim < x->rank(); ++dim) {
    if (site.shape[dim] != x->shape[dim]) dims.push_back(dim);
  }
  return site.summed([=](const Place& place) {
    const auto [run, axis] = run_along(x, place, dims);
    return site.result(dims.empty() ? x->at(run) : total(x->at(run), axis));
  });
}

template <bool is_log>
Tensor softmax(const CallSite& site, const Tensor& x, std::int64_t dim) {
  const Tensor rows = swapped(x, dim);
  const CatalogueCall call{site, {"softmax", "log", is_log ? "true" : "false"}};
  const Tensor y = call.given("x", rows, "n").result("y", rows->shape, "n", site.type);
  y->is_logarithm = is_log;
  return swapped(y, dim);
}

template <bool is_log>
Tensor softmax_gradient(const CallSite& site, const Tensor& dy, const Tensor& y, std::int64_t dim) {
  if (dy->type.bits == 16 && !is_log && y->rank() > 0) {
    // On a GPU, PyTorch stores the products before it sums them.
    const Tensor products =
        site.tensor([=](const Place& at) { return site.result(dy->at(at) * y->at(at)); });
    return site.summed([=](const Place& place) {
      const Step own = products->at(place);
      const auto [run, axis] = run_along(products, place, {dim_of(y, dim)});
      return site.result(own - y->at(place) * total(products->at(run), axis));
    });
  }
  const Tensor rows = swapped(y, dim);
  const CatalogueCall call =
      CatalogueCall{site, {"softmax-backward", "log", is_log ? "true" : "false"}}
          .given("y", rows, "n")
          .given("dy", swapped(dy, dim), "n");
  return swapped(call.result("dx", rows->shape, "n", site.type), dim);
}

// With the last dimensions, which have that shape, as one.
Tensor as_rows(const Tensor& x, const Shape& last) {
  return x ? reshaped(x, slice(x->shape, 0, x->rank() - std::ssize(last)) | Shape{size_of(last)})
           : x;
}

// The result, the mean and the rstd; or with `dy`, the gradients of x, the weight and the bias.
Tensors norm(const CallSite& site, const std::string& op, const Tensor& x, const Shape& last,
             const Tensor& weight, const Tensor& bias, double eps, const Tensor& dy) {
  const Tensor rows = as_rows(x, last);
  const CatalogueCall bare =
      CatalogueCall{site, {dy ? op + "-backward" : op, "eps", number_text(eps)}}
          .given("dy", as_rows(dy, last), "n")
          .given("x", rows, "n");
  const CatalogueCall call =
      bare.given("weight", as_rows(weight, last), "n").given("bias", as_rows(bias, last), "n");
  if (!dy) {
    const auto statistic = [&](const char* name) {
      return bare.result(name, slice(rows->shape, 0, -1), "",
                         x->type.bits == 64 ? x->type : Scalar::named("fp32"));
    };
    return {call.result("y", rows->shape, "n", site.type), statistic("mean"), statistic("rstd")};
  }
  const auto of_parameter = [&](const char* name, const Tensor& of) {
    return of ? summed_to(site, call.result(name, rows->shape, "n", of->type, false),
                          {size_of(last)}, of->type)
              : of;
  };
  return {call.result("dx", rows->shape, "n", x->type), of_parameter("dweight", weight),
          of_parameter("dbias", bias)};
}

// With `dy`, the gradients of q, k, v and the mask. Keys and values may have fewer heads.
Tensors attention(const CallSite& site, const Tensor& q, const Tensor& k, const Tensor& v,
                  const Tensor& mask, bool is_causal, std::optional<double> scale,
                  const Tensor& dy) {
  const auto by_query_head = [&](const Tensor& x) {
    const int dim = x->rank() - 3;
    const std::int64_t heads = q->rank() < 3 ? 1 : q->shape.rbegin()[2];
    if (dim < 0 || heads == 1 || x->shape[dim] == 1 || x->shape[dim] == heads) return x;
    return moved(x, with(x->shape, dim, heads),
                 [dim, group = heads / x->shape[dim]](const Place& place) {
                   return with(place, dim, divided(place[dim], group).first);
                 });
  };
  CatalogueCall call{site, {dy ? "sdpa-backward" : "sdpa"}, 2};
  if (is_causal) call.op_and_keys.insert(call.op_and_keys.end(), {"causal", "top-left"});
  if (scale) call.op_and_keys.insert(call.op_and_keys.end(), {"scale", number_text(*scale)});
  call = call.given("q", q, "id")
             .given("k", by_query_head(k), "jd")
             .given("v", by_query_head(v), "je");
  call = call.given(mask && mask->type.is_boolean() ? "mask" : "bias", mask, "ij")
             .given("do", dy, "ie");
  if (!dy) return {call.result("o", site.shape, "ie", site.type)};

  Tensors gradients;
  for (const Tensor& x : {q, k, v, mask}) {
    if (!x || x->type.is_boolean()) break;
    const auto& [name, spread, letters] = call.inputs[gradients.size()];
    const Shape last =
        name == "bias" ? Shape{dy->shape.rbegin()[1], k->shape.rbegin()[1]} : slice(x->shape, -2);
    Tensor each = call.result("d" + name, slice(dy->shape, 0, -2) | last, letters, x->type);
    Shape shape = x->shape;
    if (spread->shape != shape) {
      const std::int64_t heads = shape.rbegin()[2];
      each = reshaped(
          each, slice(dy->shape, 0, -3) | Shape{heads, spread->shape.rbegin()[2] / heads} | last);
      shape = slice(shape, 0, -2) | Shape{1} | last;
    }
    gradients.push_back(summed_to(site, each, shape, x->type));
  }
  return gradients;
}

// With `dy`, the gradient of x.
Tensor cross_entropy(const CallSite& site, const Tensor& x, const Tensor& labels,
                     std::int64_t ignored, double smoothing, const std::string& reduction,
                     const Tensor& dy) {
  // PyTorch's own works in the type of the logits from the log-softmax on.
  const CatalogueCall call =
      CatalogueCall{site,
                    {dy ? "cross-entropy-backward" : "cross-entropy", "ignore_index",
                     std::to_string(ignored), "label_smoothing", number_text(smoothing),
                     "loss_reduction", reduction, "contract", "rounded-log-probabilities"}}
          .given("x", x, "rv")
          .given("labels", labels, "r");
  const std::string by_row = reduction == "none" ? "r" : "";
  if (dy) return call.given("dloss", dy, by_row).result("dx", x->shape, "rv", x->type);
  Tensor loss = call.result("loss", site.shape, by_row, site.type);
  loss->is_logarithm = true;
  return loss;
}

}  // namespace

Rules call_rules() {
  return {{"softmax", rule(softmax<false>)},
          {"log-softmax", rule(softmax<true>)},
          {"softmax-backward", rule(softmax_gradient<false>)},
          {"log-softmax-backward", rule(softmax_gradient<true>)},
          {"norm", rule(norm)},
          {"attention", rule(attention)},
          {"cross-entropy", rule(cross_entropy)}};
}

}  // namespace ulpwise::lowering
