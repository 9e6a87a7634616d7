#include "oracle/formula/library.hpp"
#include "oracle/gemm/arguments.hpp"
#include "oracle/gemm/gemm.hpp"
#include "oracle/problem/shape.hpp"

namespace ulpwise {
namespace {

class GemmFormula {
 public:
  explicit GemmFormula(const Problem& problem)
      : problem_(problem),
        arguments_(problem),
        f_(problem),
        batch_(f_.axis("batch", {arguments_.d_shape.begin(), arguments_.d_shape.end() - 2})),
        m_(f_.axis("M", {arguments_.m})),
        n_(f_.axis("N", {arguments_.n})),
        k_(f_.axis("K", {arguments_.k})),
        block_(problem.has("scale_block") ? problem.integer("scale_block") : 32),
        blocks_(f_.axis("scale blocks", {ceil_div(arguments_.k, block_)})) {}

  Formula build() {
    const Value a = problem_.flag("trans_a") ? read("a", {k_, m_}) : read("a", {m_, k_});
    const Value b = problem_.flag("trans_b") ? read("b", {n_, k_}) : read("b", {k_, n_});
    Value t = arguments_.alpha != 0 ? product_of(a, b) : 0;
    if (arguments_.c)
      t = t + scaled(scaled(read("c", {m_, n_}), arguments_.beta, "beta"), "c_scale");
    if (arguments_.bias) t = t + read("bias", {arguments_.bias_on_m ? m_ : n_});
    t = t.named("pre-activation");
    const Value u = activated(t).named("activation"), d = scaled(u, "d_scale");

    f_.output("d", d, {batch_, m_, n_});
    if (!arguments_.e) f_.output("e", scaled(t, "e_scale"), {batch_, m_, n_});
    const std::string& source = arguments_.bias_source;
    const bool along_m = arguments_.bias_grad_along_m();
    f_.output("bias_grad",
              source == "d" ? sum(d, along_m ? n_ : m_) : sum(source == "a" ? a : b, k_),
              {batch_, along_m ? m_ : n_});
    return f_.output("amax", maximum(max(max(max(abs(u), n_), m_), batch_), 0), {});
  }

 private:
  // A tensor with these axes, or a batch of them, by NumPy's rules.
  Value read(const std::string& name, std::vector<Axis> axes) {
    axes.insert(axes.begin(), batch_);
    const Shape& shape = problem_.tensor(name).shape();
    std::vector<Axis> varying;
    for (std::size_t dim = 0; dim < shape.size(); ++dim) {
      if (shape[dim] != 1) varying.push_back(axes[axes.size() - shape.size() + dim]);
    }
    return f_.input(name, varying);
  }

  static Value scaled(const Value& value, double factor, std::string name) {
    return factor == 1 ? value : value * Value(factor).named(std::move(name));
  }

  Value scaled(const Value& value, const std::string& name) {
    return problem_.has(name) ? value * f_.input(name, {}) : value;
  }

  Value product_of(Value a, Value b) {
    const auto of_block = [&](const Value& scales) {
      return gather(repeated(scales, blocks_),
                    {{blocks_, quotient(position(k_), static_cast<double>(block_))}});
    };
    if (problem_.has("a_scale") && !arguments_.a_scale)
      a = a * of_block(read("a_scale", {m_, blocks_}));
    if (problem_.has("b_scale") && !arguments_.b_scale)
      b = b * of_block(read("b_scale", {blocks_, n_}));
    Value product = scaled(dot(a, b, k_).named("product"), arguments_.alpha, "alpha");
    if (arguments_.a_scale) product = product * read("a_scale", {m_});
    return arguments_.b_scale ? product * read("b_scale", {n_}) : product;
  }

  Value activated(const Value& t) {
    const std::string& name = problem_.text("activation");
    if (arguments_.e) {
      const Value e = read("e", {m_, n_}), slope = gradient(activation(name.substr(1), e), t, e);
      // At an infinity the slope is its limit, where the chain rule would give NaN.
      return name == "drelu" ? slope : where(equal(abs(e), infinity), t * (0 < e), slope);
    }
    if (name != "relu" && name != "clamp") return activation(name, t);
    const auto bound = [&](const char* key, double absent) {
      return Value(name == "clamp" && problem_.has(key) ? problem_.number(key) : absent).named(key);
    };
    const Value low = bound("clamp_min", name == "relu" ? 0 : -infinity);
    const Value clamped = -maximum(-maximum(t, low), -bound("clamp_max", infinity));
    return problem_.text("activation_nan") == "keep" ? clamped : where(-infinity < t, clamped, low);
  }

  const Problem& problem_;
  GemmArguments arguments_;
  Formula f_;
  Axis batch_, m_, n_, k_;
  std::int64_t block_;
  Axis blocks_;
};

}  // namespace

Formula gemm_formula(const Problem& problem) { return GemmFormula(problem).build(); }

}  // namespace ulpwise
