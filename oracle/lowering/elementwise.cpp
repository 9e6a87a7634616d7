// Operators that work on each element alone.
#include <numbers>

#include "oracle/lowering/call_site.hpp"
#include "oracle/problem/text.hpp"

namespace ulpwise::lowering {
namespace {

// The operands' elements. Those that the operator lacks are 1.
struct Elements {
  const CallSite& site;
  Step x = 1, y = 1, z = 1;

  bool are_integers() const { return !site.type.is_real(); }
};
using In = const Elements&;

struct Mapping {
  std::function<Step(In)> function;
  bool rounds = true;
  bool casts_numbers = false;  // To the tensors' type, before it uses them.
};

// For a comparison, a tensor with no dimension counts only if no other is floating-point.
Scalar common_type(const CallSite& site, const Tensors& operands) {
  if (!site.type.is_boolean()) return site.type;
  Scalar common;
  for (const bool has_dimension : {true, false}) {
    for (const Tensor& x : operands) {
      if (!x || !x->type.is_real() || (x->rank() > 0) != has_dimension || x->type == common)
        continue;
      const bool is_wider = !common.is_real() || x->type.bits > common.bits;
      common = is_wider ? x->type : x->type.bits == common.bits ? Scalar::named("fp32") : common;
    }
    if (common.is_real()) break;
  }
  return common;
}

// Tensors are converted to their common type first.
Tensor mapped(CallSite site, const Mapping& mapping, const Tensors& operands) {
  const Scalar common = common_type(site, operands);
  site.operands = operands;
  std::erase_if(site.operands, [](const Tensor& x) { return !x || x->is_number; });
  return site.tensor([=](const Place& place) {
    const auto element = [&](std::size_t i) {
      if (i >= operands.size() || !operands[i]) return Step(1);
      Symbolic& x = *operands[i];
      Step value = x.at(place);
      if (!x.is_number)
        return x.type == common || x.type.is_boolean() ? value : kept_in(value, common);
      if (value.is(0) || value.is(1)) return value;
      return site.named(mapping.casts_numbers ? kept_in(value, common) : value, "constant of ");
    };
    const Step value = mapping.function({site, element(0), element(1), element(2)});
    claim(value, common.compute());
    return mapping.rounds ? site.result(value) : site.named(value);
  });
}

Step truth(const Step& x) { return where(x, 1, 0); }
Step sqrt(const Step& x) { return step("sqrt", x); }
Step exp(const Step& x) { return step("exp", x); }
Step log(const Step& x) { return step("log", x); }
Step floor(const Step& x) { return step("floor", x); }
Step is_infinite(const Step& x) { return equal(abs(x), infinity); }
Step bit_and(const Step& x, const Step& y) { return step("bit-and", x, y); }

// That of a zero shows only in its code.
Step sign_bit(const Step& x) {
  return where(equal(x, 0), less(0x1p30, step("code", x, "fp32")), less(x, 0));
}
// It keeps the sign of a zero, which a cast to an integer does not.
Step truncated(const Step& x) { return floor(maximum(-0.0, x)) - floor(maximum(-x, 0)); }

// The plain number that it is, behind its name.
std::optional<double> number_in(const Step& x) {
  const Step& inner = x->verb == "name" ? x.operand() : x;
  return inner->verb == "number" ? std::optional(inner->bounds.lowest) : std::nullopt;
}

Step two_to(const Step& n) {
  const std::optional<double> number = number_in(n);
  return number ? Step(std::exp2(*number)) : step("exp2", n);
}

// `way` is floor or trunc. A division errs, so one of integers is moved half a step off its edge.
Step rounded_quotient(In in, std::string_view way) {
  if (!in.are_integers()) return step(way, kept_in(in.x / in.y, in.site.type));
  if (way == "floor" && in.x->whole && in.y->whole) return step("quotient", in.x, in.y);
  const Step ratio = in.x / in.y, half = 0.5 / abs(in.y);
  return way == "floor" ? floor(ratio + half)
                        : floor(maximum(ratio, 0) + half) - floor(maximum(-ratio, 0) + half);
}

Step rest_of(In in, std::string_view way) {
  return in.x - (in.are_integers() ? rounded_quotient(in, way) : step(way, in.x / in.y)) * in.y;
}

Step power(In in) {
  if (const std::optional<double> exponent = number_in(in.y)) {
    // In 16 bits, PyTorch forms a cube and an inverse square from a stored square.
    const Step square = kept_in(in.x * in.x, in.site.type);
    if (*exponent == 3 || *exponent == -2) return *exponent == 3 ? square * in.x : 1 / square;
    return step("power", in.x, number_text(*exponent));
  }
  if (number_in(in.x) == 2) return step("exp2", in.y);
  const Step base = number_in(in.x) ? kept_in(in.x, in.site.type) : in.x;
  const bool is_positive = base->bounds.lowest > 0;
  Step size = step("exp2", in.y * step("log2", is_positive ? base : abs(base)));
  if (in.are_integers()) size = where(less(size, 0.75), 0, step("nearest", size));
  if (is_positive) return size;
  const Step odd = in.y - floor(in.y * 0.5) * 2;
  const Step of_negative = where(equal(odd, 0), size, where(equal(odd, 1), -size, not_a_number));
  return where(equal(in.y, 0), 1, where(less(base, 0), of_negative, size));
}

// PyTorch starts from the nearer end, which shows where one is infinite. A kernel may start from
// the other, and then rounds the weight, the difference and their product.
Step blend(In in) {
  const Step from_start = in.x + (in.y - in.x) * in.z, back = in.x - in.y;
  const Step from_end = step("off-by", in.y + back * (1 - in.z), back * 3);
  const std::optional<double> weight = number_in(in.z);
  return where(weight ? Step(std::abs(*weight) < 0.5) : less(abs(in.z), 0.5), from_start, from_end);
}

// Inside an activation, such as softplus or ELU, kernels write these two out.
Step near_zero(In in) {
  const Operator& call = *in.site.call;
  if (call.name.ends_with(call.rule)) return step(call.rule, in.x);
  return call.rule == "log1p" ? log(in.x + 1) : exp(in.x) - 1;
}

Step inverse_sinh(In in) {
  const Step size = abs(in.x), square = size * size;
  const Step result = step("log1p", size + square / (sqrt(square + 1) + 1));
  return where(is_infinite(in.x), in.x, where(less(in.x, 0), -result, result));
}

Step other_leg(const Step& x) { return sqrt((1 - x) * (x + 1)); }

Step sum_of(In in) { return in.site.type.is_boolean() ? maximum(in.x, in.y) : in.x + in.y * in.z; }

std::map<std::string, Mapping> mappings() {
  std::map<std::string, Mapping> all{
      {"subtract", {[](In in) { return in.x - in.y * in.z; }, true, true}},
      {"multiply", {[](In in) { return step("multiply", in.x, in.y); }}},
      {"divide", {[](In in) { return in.x / in.y; }}},
      {"divide-floor", {[](In in) { return rounded_quotient(in, "floor"); }}},
      {"divide-trunc", {[](In in) { return rounded_quotient(in, "trunc"); }}},
      {"reciprocal", {[](In in) { return 1 / in.x; }}},
      {"negate", {[](In in) { return in.are_integers() ? in.site.result(-in.x) : -in.x; }, false}},
      {"power", {power}},
      {"lerp", {blend}},
      {"ldexp", {[](In in) { return in.x * kept_in(step("exp2", in.y), in.site.type); }}},
      {"log10", {[](In in) { return log(in.x) / log(10); }}},
      {"log1p", {near_zero}},
      {"expm1", {near_zero}},
      {"hypot", {[](In in) { return sqrt(in.x * in.x + in.y * in.y); }}},
      {"tan", {[](In in) { return step("sin", in.x) / step("cos", in.x); }}},
      {"asin", {[](In in) { return step("atan2", in.x, other_leg(in.x)); }}},
      {"acos", {[](In in) { return step("atan2", other_leg(in.x), in.x); }}},
      {"atan2", {[](In in) { return step("atan2", in.x, in.y); }}},
      {"sinh", {[](In in) { return (step("expm1", in.x) - step("expm1", -in.x)) * 0.5; }}},
      {"cosh", {[](In in) { return (exp(in.x) + exp(-in.x)) * 0.5; }}},
      {"asinh", {inverse_sinh}},
      {"acosh", {[](In in) { return log(in.x + sqrt((in.x - 1) * (in.x + 1))); }}},
      {"atanh", {[](In in) { return (step("log1p", in.x) - step("log1p", -in.x)) * 0.5; }}},
      // On a GPU, PyTorch computes these two in the tensors' own type, step by step.
      {"tanh-backward",
       {[](In in) { return in.x * in.site.result(1 - in.site.result(in.y * in.y)); }}},
      {"sigmoid-backward",
       {[](In in) { return in.site.result(in.x * in.site.result(1 - in.y)) * in.y; }}},
      {"shift-left", {[](In in) { return in.x * two_to(in.y); }}},
      {"shift-right",
       {[](In in) {
          return floor(in.x * (number_in(in.y) ? two_to(-*number_in(in.y)) : two_to(-in.y)));
        },
        false}},
      {"bit-not",
       {[](In in) { return (in.site.type.has_sign ? -1 : in.site.type.bounds().highest) - in.x; },
        false}},
      {"bit-and", {[](In in) { return bit_and(in.x, in.y); }, false}},
      {"bit-or", {[](In in) { return -1 - bit_and(-1 - in.x, -1 - in.y); }, false}},
      {"bit-xor", {[](In in) { return in.x + in.y - bit_and(in.x, in.y) * 2; }, false}},
      {"not", {[](In in) { return where(in.x, 0, 1); }}},
      {"and", {[](In in) { return where(in.x, truth(in.y), 0); }}},
      {"or", {[](In in) { return where(in.x, 1, truth(in.y)); }}},
      {"xor", {[](In in) { return where(in.x, where(in.y, 0, 1), truth(in.y)); }}},
      {"where", {[](In in) { return where(in.x, in.y, in.z); }, false}},
      {"relu", {[](In in) { return maximum(in.x, 0); }, false}},
      {"sign", {[](In in) { return less(0, in.x) - less(in.x, 0); }, false}},
      {"signbit", {[](In in) { return sign_bit(in.x); }}},
      {"trunc", {[](In in) { return truncated(in.x); }, false}},
      {"isinf", {[](In in) { return is_infinite(in.x); }}},
      {"isnan", {[](In in) { return is_nan(in.x); }}},
  };
  for (const auto& [name, function] : std::map<std::string, Step (*)(In)>{
           {"less", [](In in) { return less(in.x, in.y); }},
           {"at-most", [](In in) { return at_most(in.x, in.y); }},
           {"equal", [](In in) { return equal(in.x, in.y); }},
           {"unequal", [](In in) { return where(equal(in.x, in.y), 0, 1); }},
           {"remainder", [](In in) { return rest_of(in, "floor"); }},
           {"fmod", [](In in) { return rest_of(in, "trunc"); }}})
    all[name] = {.function = function, .casts_numbers = true};
  for (const char* verb : {"sqrt", "rsqrt", "exp", "exp2", "log", "log2", "tanh", "sigmoid", "erf",
                           "erfc", "sin", "cos"})
    all[verb] = {[verb](In in) { return step(verb, in.x); }};
  for (const char* verb : {"abs", "floor", "ceil", "nearest"})
    all[verb] = {.function = [verb](In in) { return step(verb, in.x); }, .rounds = false};
  for (const char* verb : {"maximum", "minimum"})
    all[verb] = {.function = [verb](In in) { return step(verb, in.x, in.y); },
                 .rounds = false,
                 .casts_numbers = true};
  for (const std::string name : {"silu", "gelu-tanh", "gelu-erf"}) {
    all[name] = {[name](In in) { return step("activation", name, in.x); }};
    all[name + "-backward"] = {[name](In in) { return in.x * step("slope", name, in.y); }};
  }
  return all;
}

// x + alpha y.
Tensor sum_with(const CallSite& site, const Tensor& x, const Tensor& y, const Tensor& alpha) {
  if (!alpha || alpha->constant == 1.0) return added(site, x, y);
  return mapped(site, {.function = sum_of, .casts_numbers = true}, {x, y, alpha});
}

Tensor clamp(const CallSite& site, const Tensor& x, const Tensor& low, const Tensor& high) {
  const auto function = [has_low = bool(low), has_high = bool(high)](In in) {
    const Step above = has_low ? maximum(in.x, in.y) : in.x;
    return has_high ? minimum(above, in.z) : above;
  };
  return mapped(site, {.function = function, .rounds = false, .casts_numbers = true},
                {x, low, high});
}

}  // namespace

Tensor added(const CallSite& site, const Tensor& x, const Tensor& y) {
  Tensor sum = added_in_part(site, x, y);
  return sum ? sum : mapped(site, {.function = sum_of, .casts_numbers = true}, {x, y});
}

Rules elementwise_rules() {
  Rules rules{{"add", rule(sum_with)}, {"clamp", rule(clamp)}};
  for (const auto& [name, mapping] : mappings()) {
    rules[name] = [own = mapping](const CallSite& site) {
      Tensors operands(site.call->arguments.size());
      for (std::size_t i = 0; i < operands.size(); ++i) site.read(i, operands[i]);
      return Tensors{mapped(site, own, operands)};
    };
  }
  return rules;
}

}  // namespace ulpwise::lowering
