// From one type to another, by value or by bits, and tensors that are made from nothing.
#include "oracle/lowering/call_site.hpp"

namespace ulpwise::lowering {
namespace {

Step in_type(const Step& x, Scalar from, Scalar to) {
  if (to.is_boolean()) return where(x, 1, 0);
  if (!to.is_real() && !from.is_real())
    return from.bounds().lie_within(to.bounds()) ? x : wrapped(x, to);
  // Past 32 bits the cast is undefined. A narrower one goes by way of those.
  if (!to.is_real()) return to.bits < 32 ? wrapped(step("trunc", x), to) : step("trunc", x);
  if (to.bits == 32) {
    const bool fits =
        from.bits < 32 || (!from.is_real() && x->bounds.lie_within({-0x1p24, 0x1p24}));
    return fits ? x : step("hold", x, "fp32");
  }
  // It has no sign and no zero.
  if (to.real == "e8m0") return kept_in(maximum(abs(x), format_of(Type::e8m0).min_normal), to);
  return from.is_boolean() && to.bits > 8 ? x : kept_in(x, to);
}

Tensor filled(const CallSite& site, double value) {
  if (site.type.is_boolean()) value = value != 0 ? 1 : 0;
  if (!site.type.is_real()) value = std::isnan(value) ? 0 : std::trunc(value);
  const bool is_plain = value == 0 || value == 1 || std::isinf(value);
  Tensor result = site.tensor([=](const Place&) { return is_plain ? value : site.result(value); });
  result->operands.clear();
  result->constant = value;
  return result;
}

// With `saturates`, what would overflow takes the largest finite value.
Tensor conversion(const CallSite& site, const Tensor& x, bool saturates) {
  if (!saturates) return converted(site, x);
  const double most = format_of(type_named(site.type.real)).max_finite;
  return site.tensor([=](const Place& place) {
    return site.result(clamped(x->at(place), {-most, most}));
  });
}

Tensor range(const CallSite& site, const Tensor& start, const Tensor& stride) {
  return site.tensor([=](const Place& place) {
    return site.result(place[0].value() * (stride ? stride->at({}) : 1) +
                       (start ? start->at({}) : 0));
  });
}

Step code_of(const Step& x, Scalar type) {
  if (!type.is_real()) return x;
  Step code = step("code", before_rounding(x, type.real), std::string(type.real));
  code->bounds = Scalar{{}, type.bits, false}.bounds();
  return code;
}

// The same memory as another type, whose elements may be wider or narrower. It is little-endian.
Tensor recast(const CallSite& site, const Tensor& x) {
  const auto width = [](Scalar type) { return std::max(type.bits, 8); };
  const int from = width(x->type), to = width(site.type);
  if (std::max(from, to) > 32)
    site.refuse("ulpwise can reinterpret computed values only in types of up to 32 bits");
  const auto unsigned_of = [](int bits) { return Scalar{{}, bits, false}; };
  return site.tensor([=](const Place& place) {
    const auto code_at = [&](const Place& at) {
      const Step code = code_of(x->at(at), x->type);
      return x->type.has_sign && from != to ? wrapped(code, unsigned_of(from)) : code;
    };
    Step code = 0;
    if (from == to) {
      code = code_at(place);
    } else if (from < to) {
      for (int i = 0; i < to / from; ++i)
        code = code + code_at({place[0] * (to / from) + i}) * power_of_two(i * from);
    } else {
      const auto [whole, part] = divided(place[0], from / to);
      code = step("floor", code_at({whole}) * step("exp2", (part * -to).value()));
    }
    code = wrapped(code, site.type.is_real() ? unsigned_of(to) : site.type);
    claim(code, Compute::integers);
    return site.named(site.type.is_real() ? step("decoded", code, std::string(site.type.real))
                                          : code);
  });
}

}  // namespace

Tensor converted(const CallSite& site, const Tensor& x) {
  if (x->is_number) return filled(site, *x->constant);
  const Scalar from = x->type, to = site.type;
  if (from == to && x->shape == site.shape) return x;
  if (from == to || (from.is_real() && to.is_real() && to.bits > from.bits)) {
    Tensor result = moved(x, site.shape, [](const Place& place) { return place; });
    result->type = to;
    return result;
  }
  Tensor result =
      site.tensor([=](const Place& at) { return site.named(in_type(x->at(at), from, to)); });
  result->is_logarithm = x->is_logarithm;
  if (x->constant == 0.0 && to.real != "e8m0") result->constant = 0;
  if (!from.is_real() && !to.is_real() && to.bits > 8 && x->shape == site.shape)
    result->selection = x->selection;
  return result;
}

Rules conversion_rules() {
  return {{"convert", rule(conversion)}, {"range", rule(range)}, {"recast", rule(recast)}};
}

}  // namespace ulpwise::lowering
