// A line of dQ, dK or dV is a sum of weights times rows of K, Q or dO. These are the weights, and
// how far each may be off under the default contract, with or without flushing. They follow
// backward_formula.cpp, but bound a dot product's magnitude by its operands' norms.
#pragma once

#include <vector>

#include "oracle/budget/arithmetic.hpp"
#include "oracle/budget/budget.hpp"
#include "oracle/numbers/matrix.hpp"

namespace ulpwise::backward {

// The error of an LSE or a delta, which all the weights of its query share.
template <typename T>
struct SharedError {
  T sigma{}, drift{}, worst{};  // `worst` includes `drift`.
};

// Of one query, or of many.
template <typename T>
struct QueryTermsOf {
  T lse{}, delta{};
  T of_p{};   // Bounds the relative error that fp32 steps leave in each P.
  T of_dp{};  // Bounds the error of each dP.
  SharedError<T> of_lse, of_delta;

  // Calls visit(own member, other's member) on each.
  template <typename Other, typename Visit>
  void with(Other& other, Visit visit) {
    visit(lse, other.lse), visit(delta, other.delta);
    visit(of_p, other.of_p), visit(of_dp, other.of_dp);
    for (const bool is_lse : {true, false}) {
      auto& own = is_lse ? of_lse : of_delta;
      auto& theirs = is_lse ? other.of_lse : other.of_delta;
      visit(own.sigma, theirs.sigma), visit(own.drift, theirs.drift);
      visit(own.worst, theirs.worst);
    }
  }
};
using QueryTerms = QueryTermsOf<double>;

template <typename T>
struct Weights {
  double* value;
  T *variance, *drift, *worst;  // As if no two roundings were alike.
};

struct Rules {
  Format stored;
  Arithmetic arithmetic;  // Of the matrix products.
  double scale;

  // The most that a number below the stored type's normal range loses.
  double most_lost() const {
    return arithmetic.flushes_operands ? stored.min_normal : stored.min_positive;
  }
  // A bound on a dot product's error, against its sum of |a b|.
  double dot_error(std::int64_t length) const;
  // That of a probability, for scores whose sum of |q k| scale is at most `magnitude`.
  double probability_error(std::int64_t length, double magnitude, double lse) const;

  // From one query's probabilities. `top` is the largest, against which a forward pass rounds them.
  void add_forward_errors(QueryTerms& terms, std::span<const double> p, std::span<const double> dp,
                          double top) const;
  // From its O. `magnitude` bounds the sum of |dO P V|.
  void add_stored_o_errors(QueryTerms& terms, std::span<const float> o, std::span<const double> d_o,
                           std::int64_t keys, double magnitude) const;

  // Once all the rest is known.
  void add_second_order(QueryTerms& terms) const;

  // Those of dQ, without the errors that they share.
  template <typename T>
  void weigh_keys(std::span<const double> p, const double* dp, const QueryTerms& query,
                  Weights<T> out) const;
  // Those of dK, or of dV where `dp` is null.
  template <typename T>
  void weigh_queries(std::span<const double> p, const double* dp,
                     const QueryTermsOf<const double*>& queries, Weights<T> out) const;
};

// How many of `values` round like each.
struct Likeness {
  Likeness(std::span<const double> values, const Format& format);
  // Against that of a rounding which is spread evenly.
  double variance_factor(std::size_t i) const { return counts[i] * widening * widening; }

  std::vector<double> counts;
  double among_others;  // The root of the chance that two different ones round alike.
  double widening;
};

}  // namespace ulpwise::backward
