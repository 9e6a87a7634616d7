#include "oracle/formula/library.hpp"
#include "oracle/formula/node.hpp"
#include "oracle/operations/gemm/arguments.hpp"
#include "oracle/operations/gemm/gemm.hpp"
#include "oracle/problem/shape.hpp"

namespace ulpwise {
namespace {

Value no_more_than(const Value& x, const Value& most) { return -maximum(-x, -most); }

// In a grouped GEMM, M or K counts within the group, and is as long as the longest group.
class GemmFormula {
 public:
  explicit GemmFormula(const Problem& problem)
      : problem_(problem),
        arguments_(problem),
        f_(problem),
        batch_(f_.axis(arguments_.grouping == Grouping::none ? "batch" : "groups",
                       arguments_.batch_shape)),
        m_(f_.axis("M", {longest(Grouping::by_rows, arguments_.m)})),
        n_(f_.axis("N", {arguments_.n})),
        k_(f_.axis("K", {longest(Grouping::by_depth, arguments_.k)})) {
    if (arguments_.grouping != Grouping::none) divide_into_groups();
  }

  Formula build() {
    const Value a =
        problem_.flag("trans_a") ? read("a", {depths_, rows_}) : read("a", {rows_, depths_});
    const Value b = problem_.flag("trans_b") ? read("b", {n_, depths_}) : read("b", {depths_, n_});
    Value t = arguments_.alpha != 0 ? product_of(a, b) : 0;
    if (arguments_.beta != 0)
      t = t + scaled(scaled(converted(read("c", {rows_, n_})), arguments_.beta, "beta"), "c_scale");
    if (problem_.has("bias")) t = t + converted(read("bias", {arguments_.bias_on_m ? rows_ : n_}));
    t = t.named("pre-activation");
    const Value u = activated(t).named("activation"), d = scaled(u, "d_scale");

    engine::Traits traits;
    if (problem_.flag("saturate")) traits.saturated = {"d", "e"};
    if (arguments_.d_blocks)
      traits.saturated.insert(traits.saturated.end(), {"d", "d_block_scale"});
    engine::Access::set_traits(f_, traits);
    if (arguments_.d_blocks) {
      quantise(d, *arguments_.d_blocks);
    } else {
      f_.output("d", d, {batch_, m_, n_});
    }
    if (!arguments_.is_gradient) f_.output("e", scaled(t, "e_scale"), {batch_, m_, n_});
    if (arguments_.grouping == Grouping::by_rows) return f_;
    const std::string& source = arguments_.bias_source;
    const bool along_m = arguments_.bias_grad_along_m();
    f_.output("bias_grad",
              source == "d" ? sum(d, along_m ? n_ : m_) : sum(in_group(source == "a" ? a : b), k_),
              {batch_, along_m ? m_ : n_});
    return f_.output("amax", maximum(max(max(max(abs(u), n_), m_), batch_), 0), {});
  }

 private:
  std::int64_t longest(Grouping grouping, std::int64_t whole) const {
    if (arguments_.grouping != grouping) return whole;
    std::int64_t most = 0;
    for (const Range& group : arguments_.groups) most = std::max(most, group.count);
    return most;
  }

  void divide_into_groups() {
    const bool by_rows = arguments_.grouping == Grouping::by_rows;
    const Axis entries = f_.axis("offsets", {arguments_.batches + 1});
    const Value offsets = f_.input(by_rows ? "m_offsets" : "k_offsets", {entries});
    const Value first = gather(offsets, {{entries, position(batch_)}}).named("group start");
    const Value end = gather(offsets, {{entries, position(batch_) + 1}}).named("group end");
    const Value place = first + position(by_rows ? m_ : k_), is_inside = place < end;
    const Value index = where(is_inside, place, 0).named(by_rows ? "row" : "depth");
    const Axis all =
        by_rows ? f_.axis("all rows", {arguments_.m}) : f_.axis("all of K", {arguments_.k});
    indices_.emplace_back(all, index);
    (by_rows ? rows_ : depths_) = all;
    (by_rows ? row_ : depth_) = index;
    if (by_rows) {
      engine::Access::pack(f_, {batch_, m_, arguments_.groups, arguments_.m});
    } else {
      is_summed_ = is_inside;
    }
  }

  Value in_group(const Value& x) const { return is_summed_ ? where(*is_summed_, x, 0) : x; }

  // A tensor with these axes, or a batch of them, by NumPy's rules.
  Value read(const std::string& name, std::vector<Axis> axes) {
    axes.insert(axes.begin(), batch_);
    const Shape& shape = problem_.tensor(name).shape();
    std::vector<Axis> varying;
    for (std::size_t dim = 0; dim < shape.size(); ++dim) {
      if (shape[dim] != 1) varying.push_back(axes[axes.size() - shape.size() + dim]);
    }
    auto indices = indices_;
    std::erase_if(indices,
                  [&](const auto& index) { return !engine::has_axis(varying, index.first); });
    const Value whole = f_.input(name, varying);
    return indices.empty() ? whole : gather(whole, indices);
  }

  // The axis along which `side` places of `whole` count as one.
  Axis blocks_of(const Axis& whole, const Value& place, std::int64_t side,
                 const std::string& name) {
    if (side == 1) return whole;
    for (const auto& [axis, index] : indices_) {
      if (engine::Access::name(axis) == name + "s") return axis;
    }
    Axis axis = f_.axis(name + "s", {ceil_div(whole.extent(), side)});
    indices_.emplace_back(axis, quotient(place, static_cast<double>(side)).named(name));
    return axis;
  }

  // A scale or a zero point, at each element of its operand.
  Value read_grid(const std::string& name, const BlockGrid& grid) {
    const bool of_a = name.starts_with('a');
    const Axis lines = of_a ? blocks_of(rows_, row_, grid.height, "row block")
                            : blocks_of(n_, position(n_), grid.height, "column block");
    if (problem_.tensor(name).rank() < 2) return read(name, {lines});
    const Axis blocks =
        grid.depth < arguments_.k ? blocks_of(depths_, depth_, grid.depth, "scale block") : depths_;
    return of_a ? read(name, {lines, blocks}) : read(name, {blocks, lines});
  }

  // A kernel's epilogue is in fp32, unless all of it and d are integers.
  Value converted(const Value& value) const {
    const auto is_whole = [&](const auto& named) { return is_integer(named.second.type()); };
    const bool stays_whole = std::ranges::all_of(problem_.tensors(), is_whole) &&
                             problem_.has("d") &&
                             arguments_.alpha == std::trunc(arguments_.alpha) &&
                             arguments_.beta == std::trunc(arguments_.beta);
    if (!engine::Access::node(value)->whole || stays_whole) return value;
    return value.off_by_rounding(where(0x1p24 < abs(value), value, 0));
  }

  static Value scaled(const Value& value, double factor, std::string name) {
    return factor == 1 ? value : value * Value(factor).named(std::move(name));
  }

  Value scaled(const Value& value, const std::string& name) {
    return problem_.has(name) ? value * f_.input(name, {}) : value;
  }

  // An operand as it is multiplied, and the scales that wait for the finished sum.
  struct Factor {
    Value inner;
    std::vector<Value> outer;
    Value dequantised;  // With all of those.
  };

  Factor factor_of(const std::string& name, Value x, const Quantisation& operand) {
    if (operand.zeros) x = (x - read_grid(name + "_zero", *operand.zeros)).named("centred " + name);
    if (operand.block_scales)
      x = (x * read_grid(name + "_scale", *operand.block_scales)).named("scaled " + name);
    Factor factor{in_group(x), {}, x};
    if (operand.line_scales)
      factor.outer.push_back(read_grid(name + "_scale", *operand.line_scales));
    if (problem_.has(name + "_global_scale"))
      factor.outer.push_back(f_.input(name + "_global_scale", {}));
    for (const Value& scale : factor.outer) x = x * scale;
    factor.dequantised = in_group(operand.dequantised_to ? x.held_in(*operand.dequantised_to) : x);
    return factor;
  }

  Value product_of(const Value& a, const Value& b) {
    const Factor left = factor_of("a", a, arguments_.of_a),
                 right = factor_of("b", b, arguments_.of_b);
    Value product = converted(engine::dot_in_parts(left.inner, right.inner, k_).named("product"));
    for (const Factor* factor : {&left, &right}) {
      for (const Value& scale : factor->outer) product = product * scale;
    }
    if (arguments_.of_a.dequantised_to || arguments_.of_b.dequantised_to) {
      product = product.or_under("dequantised-operands",
                                 engine::dot_in_parts(left.dequantised, right.dequantised, k_)
                                     .named("dequantised product"));
    }
    return scaled(product, arguments_.alpha, "alpha");
  }

  Value activated(const Value& t) {
    const std::string& name = problem_.text("activation");
    if (arguments_.is_gradient) {
      const Value e = read("e", {rows_, n_});
      Value slope = gradient(activation(name.substr(1), e), t, e);
      // Libraries give the constants to six digits.
      if (name != "drelu") slope = slope.off_by_rounding(16 * t);
      // At an infinity the slope is its limit, where the chain rule would give NaN.
      return name == "drelu" ? slope : where(equal(abs(e), infinity), t * (0 < e), slope);
    }
    if (name != "relu" && name != "clamp") return activation(name, t);
    const auto bound = [&](const char* key, double absent) {
      return Value(name == "clamp" && problem_.has(key) ? problem_.number(key) : absent).named(key);
    };
    const Value low = bound("clamp_min", name == "relu" ? 0 : -infinity);
    const Value clamped = no_more_than(maximum(t, low), bound("clamp_max", infinity));
    return problem_.text("activation_nan") == "keep" ? clamped : where(-infinity < t, clamped, low);
  }

  void quantise(const Value& d, const OutputBlocks& blocks) {
    const Axis block = f_.axis("blocks of d", {ceil_div(arguments_.n, blocks.width)});
    const Axis within = f_.axis("d_block", {std::min(blocks.width, arguments_.n)});
    const auto width = static_cast<double>(blocks.width);
    const Value column = no_more_than(position(block) * width + position(within),
                                      static_cast<double>(arguments_.n - 1));
    const Value amax =
        maximum(max(gather(repeated(abs(d), n_), {{n_, column}}), within), blocks.least_amax);
    const Format& format = format_of(blocks.scale_type);
    Value scale = no_more_than(amax.named("block amax") / blocks.divisor, format.max_finite);
    const auto by_column = [&](const Value& of_block) {
      return gather(of_block, {{block, quotient(position(n_), width).named("output block")}});
    };
    if (format.exponent_only) {
      const Value logarithm =
          engine::elementwise(engine::Function::log2, {maximum(scale, format.min_normal)});
      const auto floor = [](const Value& x) {
        return engine::either_side(engine::elementwise(engine::Function::floor, {x}));
      };
      const Value exponent = blocks.rounds_down ? floor(logarithm) : -floor(-logarithm);
      scale = engine::elementwise(engine::Function::exp2, {exponent}).named("output scale");
      f_.output("d", d * by_column(engine::elementwise(engine::Function::exp2, {-exponent})),
                {batch_, m_, n_});
    } else {
      scale = scale.named("output scale");
      const Value stored = by_column(engine::either_side(scale.rounded_to(blocks.scale_type)));
      f_.output("d", where(equal(stored, 0), 0, d / stored), {batch_, m_, n_});
    }
    f_.output("d_block_scale", scale, {batch_, m_, block});
  }

  const Problem& problem_;
  GemmArguments arguments_;
  Formula f_;
  Axis batch_, m_, n_, k_;
  // The tensors' own axes for M and K, and the places along them.
  Axis rows_ = m_, depths_ = k_;
  Value row_ = position(m_), depth_ = position(k_);
  std::optional<Value> is_summed_;
  std::vector<std::pair<Axis, Value>> indices_;  // Along the axes that only tensors have.
};

}  // namespace

Formula gemm_formula(const Problem& problem) { return GemmFormula(problem).build(); }

}  // namespace ulpwise
