// A *rewrite* is a loss of precision at one value of a formula. The diagnosis finds it and a
// contract declares it, under the same name, such as bf16-scores.
#pragma once

#include <ulpwise/type.hpp>

#include <optional>
#include <span>
#include <string>

#include <string_view>
#include <vector>

namespace ulpwise {

struct Rewrite {
  enum class Loss {
    rounded,
    truncated,
    prescaled,  // Rounded after a constant is folded in, and so even where the type holds it.
    inexact,    // A function, which is the subject, is good to 2^-11.
  };
  Loss loss = Loss::rounded;
  Type type = Type::bf16;
  // A value's slug, alone or with its line. It stands for the unnamed steps that make it too.
  std::string subject = {};

  // The subjects that are no value's name: all computed steps, the terms of products' sums, and
  // constants that are 1 - x.
  static constexpr std::string_view arithmetic = "arithmetic", terms = "terms",
                                    complement = "complement";
};

// `sixteen_bit` is the problem's type of that size, if it has one.
std::string clause_of(const Rewrite& rewrite, std::optional<Type> sixteen_bit);
// Empty for a clause of another kind.
std::vector<Rewrite> rewrites_of(std::string_view clause, std::optional<Type> sixteen_bit);

// "mul (model.py:12)" as a part of a clause: mul, or mul-line-12.
std::string slug_of(std::string_view name, bool with_line = false);

// A constant that is 1 - beta^power, or its root, or the reciprocal of either, as Adam's are.
struct Complement {
  double beta, power;
  double value;  // What it comes to from a beta in fp32,
  double share;  // and a bound on its relative error there.
};
// Nothing unless 1 - beta is among the formula's constants, for a beta that fp32 does not hold.
std::optional<Complement> complement_of(double constant, std::span<const double> constants);

}  // namespace ulpwise
