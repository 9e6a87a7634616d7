// Activations and their gradients: the value in fp64, and what a kernel may lose in it.
#pragma once

#include <ulpwise/problem.hpp>

#include "oracle/budget/arithmetic.hpp"
#include "oracle/operation.hpp"

namespace ulpwise {

class Activation {
 public:
  explicit Activation(const Problem& problem);

  bool is_none() const { return kind_ == Kind::none; }
  // A gradient is t times the slope at `e`. The others ignore `e`.
  bool is_gradient() const { return kind_ >= Kind::drelu; }
  Bounded value(Bounded t, double e) const;
  // That of value() where a gate may have underflowed; 0 where it is not certain.
  int sign(Bounded t) const;
  // The budget of value(), given that of t.
  Budget budget(const Budget& of_t, double t, double e, const Arithmetic& arithmetic) const;
  // Turns the estimates of a row of t into those of value().
  void estimate(RowEstimates row, std::span<const double> e, const Arithmetic& arithmetic) const;

 private:
  // In the order of the vocabulary.
  enum class Kind {
    none,
    relu,
    gelu_tanh,
    gelu_erf,
    silu,
    sigmoid,
    clamp,
    drelu,
    dgelu_tanh,
    dgelu_erf
  };

  bool is_tanh_form() const { return kind_ == Kind::gelu_tanh || kind_ == Kind::dgelu_tanh; }
  // The factor from 0 to 1 that multiplies x, or is the sigmoid itself.
  Bounded gate(double x) const;
  Bounded gradient_slope(double e) const;
  double steepest_slope(double t, double reach) const;
  double own_error(double t, const Arithmetic& arithmetic) const;
  void estimate_clamp(RowEstimates row) const;
  void estimate_floors(RowEstimates row, const Arithmetic& arithmetic) const;
  void estimate_sigmoid(RowEstimates row) const;

  Kind kind_;
  double low_ = -infinity, high_ = infinity;  // Of relu and clamp.
  bool keeps_nan_;
};

}  // namespace ulpwise
