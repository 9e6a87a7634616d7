// Compositions that several operations share.
#pragma once

#include <ulpwise/formula.hpp>

#include "oracle/problem/convention.hpp"

namespace ulpwise {

// `name` is none, relu, silu, sigmoid, gelu-tanh or gelu-erf.
Value activation(std::string_view name, const Value& x);
// Rewrites the key `activation` where it says swish, or gelu without a form.
void expand_activation(Problem& problem, const Convention& convention);

// exp(x - max) along an axis, their sum, and the maximum.
struct Exponentials {
  Exponentials(const Value& x, const Axis& axis, Type stored = Type::fp64,
               bool may_scale_first = false);
  Value log_sum() const { return max + log(sum); }

  Value max, shifted, terms, sum;
};

// A constant that a kernel may round to that type.
Value number_in(Type type, double number);
// `value`, which may be off by a rounding of `size` in that type, in a kernel with such inputs.
Value off_by_rounding_in(Type type, const Value& value, const Value& size, Type inputs);

// Of `h` along `n`, where its mean is `centre`.
Value variance_of(const Value& h, const Value& centre, const Axis& n);

// The most precise type among those of the named tensors that the problem holds.
Type widest_type(const Problem& problem, std::initializer_list<std::string_view> names);
// What the clauses that begin with "16-bit" mean, for an input of this type.
inline Type sixteen_bit(Type input) { return input == Type::fp16 ? input : Type::bf16; }
// A key's value, which must be finite and not negative.
double size_from(const Problem& problem, std::string_view key);

}  // namespace ulpwise
