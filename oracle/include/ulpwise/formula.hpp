// Write an operation once, as a formula. Its references in fp32, fp64 and MPFR, each element's
// budget and its gradients all follow from that. docs/reference/formulas.md is the manual.
#pragma once

#include <ulpwise/oracle.hpp>

#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <vector>

namespace ulpwise {

namespace engine {
struct Node;
struct Packing;
struct Traits;
struct Access;
}  // namespace engine

// An index, as in Einstein's notation. Values line up by the axes that they share, and repeat along
// the others, so nothing is ever transposed or reshaped.
class Axis {
 public:
  std::int64_t extent() const { return extent_; }

 private:
  friend struct engine::Access;
  Axis() = default;

  std::string name_;
  Shape dims_;
  std::int64_t extent_ = 1;
  int id_ = 0;
};

// A real number for each place along its axes. Building one computes nothing. A formula that is
// malformed or past a limit throws BadInput at the step that makes it so.
class Value {
 public:
  Value(double constant);

  // Failures and edits call it by this name.
  Value named(std::string name) const;
  // Rounded to nearest even, as part of what the operation means.
  Value rounded_to(Type type) const;

  // These leave the exact value alone, and say how a sound kernel may compute it.
  // It may be stored in `type`, and so may its gradient; with `clause`, only under that clause.
  Value held_in(Type type, std::string_view clause = {}) const;
  // It may be off by one more rounding, of a number as large as `size`.
  Value off_by_rounding(const Value& size) const;
  // Under `clause` it may be computed as `other`, which is mathematically the same.
  Value or_under(std::string_view clause, const Value& other) const;
  // A backward pass takes `slope` for its derivative by `x`, and follows no other path.
  Value with_slope(const Value& x, const Value& slope) const;
  // A backward pass leaves it out, since its paths cancel.
  Value without_gradient() const;

 private:
  friend struct engine::Access;
  explicit Value(std::shared_ptr<const engine::Node> node) : node_(std::move(node)) {}

  std::shared_ptr<const engine::Node> node_;
};

Value operator-(const Value& x);
Value operator+(const Value& x, const Value& y);
Value operator-(const Value& x, const Value& y);
Value operator*(const Value& x, const Value& y);
Value operator/(const Value& x, const Value& y);
Value square(const Value& x);
Value sqrt(const Value& x);
Value rsqrt(const Value& x);
Value exp(const Value& x);
Value log(const Value& x);
Value tanh(const Value& x);
Value sigmoid(const Value& x);
Value erfc(const Value& x);
Value sin(const Value& x);
Value cos(const Value& x);
Value abs(const Value& x);
// NaN if either is.
Value maximum(const Value& x, const Value& y);
Value pi();

// 1 or 0.
Value operator<(const Value& x, const Value& y);
Value equal(const Value& x, const Value& y);
// The side that is not chosen never reaches the result, whatever it holds.
Value where(const Value& condition, const Value& then, const Value& otherwise);

// 0, 1, 2... along the axis. Arithmetic on whole numbers is exact.
Value position(const Axis& axis);
// Of whole numbers, rounded down.
Value quotient(const Value& x, const Value& y);
// `x` where each of those axes has that index.
Value gather(const Value& x, const std::vector<std::pair<Axis, Value>>& indices);
Value repeated(const Value& x, const Axis& axis);

Value sum(const Value& x, const Axis& axis);
Value mean(const Value& x, const Axis& axis);
// These keep the axis: each place has the sum, or the product, of those up to it.
Value running_sum(const Value& x, const Axis& axis);
Value running_product(const Value& x, const Axis& axis);
Value product(const Value& x, const Axis& axis);
// For each place along `to`, the sum over `axis` of the x whose index is that place.
Value scatter_add(const Value& x, const Value& index, const Axis& axis, const Axis& to);
// Passes over NaN. -inf along an empty axis.
Value max(const Value& x, const Axis& axis);
// sum(x * y, axis), on a matrix unit where the types allow it.
Value dot(const Value& x, const Value& y, const Axis& axis);
// The same, but a value whose weight is exactly zero is not read.
Value weighted_sum(const Value& weights, const Value& values, const Axis& axis);

// The derivative of the sum of y * dy by x.
Value gradient(const Value& y, const Value& dy, const Value& x);

// Named outputs as values of a problem's tensors. Copies are cheap and independent.
class Formula {
 public:
  // Its `op` can be any name.
  explicit Formula(Problem problem);
  const Problem& problem() const { return problem_; }

  // One axis may stand for several adjacent ones of a tensor. Make outer axes first.
  Axis axis(std::string name, Shape extents);
  // All the axes of a tensor but its last, as one, and its last.
  std::pair<Axis, Axis> rows_and_columns(std::string_view tensor);

  // The problem's tensor, whose shape must be that of `axes`, apart from extents of 1.
  Value input(const std::string& name, const std::vector<Axis>& axes);
  // A view of it, or a tensor that the problem does not hold.
  Value input(const std::string& name, const Tensor& tensor, const std::vector<Axis>& axes);
  // It is judged if the problem holds a tensor of that name.
  Formula& output(std::string name, const Value& value, std::vector<Axis> axes);
  // An output that is a logarithm: an error in it is small or large against 1, not against itself.
  Formula& logarithm(std::string name, const Value& value, std::vector<Axis> axes);

  // With `edit(value)` wherever the value of that name was used.
  Formula edited(std::string_view name, const std::function<Value(const Value&)>& edit) const;
  // Reads dNAME for the first output, and gives dNAME for each floating-point input.
  Formula backward() const;

 private:
  friend struct engine::Access;
  struct Binding {
    std::string name;
    Value value;
    std::vector<Axis> axes;
    bool is_logarithm = false;
  };

  Problem problem_;
  int axis_count_ = 0;
  bool is_catalogued_ = false;
  std::vector<Binding> inputs_, outputs_;
  std::shared_ptr<const engine::Packing> packing_;
  std::shared_ptr<const engine::Traits> traits_;
};

// As for a built-in operation. reference() adds the first output if the problem holds none.
Verdict check(const Formula& formula, const Contract& contract = {},
              const CheckOptions& options = {});
Expected expect(const Formula& formula, const Contract& contract = {},
                const CheckOptions& options = {});
Problem reference(const Formula& formula, Precision precision = Precision::fp64);

}  // namespace ulpwise
