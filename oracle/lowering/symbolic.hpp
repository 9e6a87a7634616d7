// A tensor as a function from a place to the step that gives its element there.
//
// The engine's values line up by shared axes and are never reshaped. So a view changes the place
// that is asked for, and that is handed down to the inputs.
#pragma once

#include <functional>

#include "oracle/lowering/indices.hpp"

namespace ulpwise::lowering {

// The type of a tensor's elements.
struct Scalar {
  static Scalar named(const std::string& name);
  bool operator==(const Scalar&) const = default;
  bool is_boolean() const { return bits == 1; }
  bool is_real() const { return !real.empty(); }
  Compute compute() const {
    return !is_real() ? Compute::integers : bits == 64 ? Compute::fp64 : Compute::fp32;
  }
  Bounds bounds() const;

  std::string_view real = {};  // The name of its Type, if it is floating-point.
  int bits = 64;
  bool has_sign = true;
};

struct Symbolic;
struct Selection;
using Tensor = std::shared_ptr<Symbolic>;
using Tensors = std::vector<Tensor>;
using Element = std::function<Step(const Place&)>;

// One of the tensors that another is made of.
struct Part {
  Tensor tensor;
  Place lies_at;  // For its whole_place(). Each index is strided.
};

struct Symbolic {
  enum class Cost {
    slight,
    sum,  // It is computed once and gathered from, where it would be repeated.
    product,
  };

  int rank() const { return static_cast<int>(shape.size()); }
  // Dimensions are broadcast, by NumPy's rules.
  Step at(const Place& place) { return (view ? *view : *this).computed_at(place); }
  Step computed_at(const Place& place);
  // One to run along `dim`: that on which it is already computed, so that errors stay shared.
  Axis axis_for(const Place& place, int dim, Axes used = {}) const;

  Shape shape;
  Scalar type;
  Element element;
  Tensors operands = {};
  std::string name =
      {};  // Of the operator that computed it. One that only moves elements has none.
  Cost cost = Cost::slight;
  std::set<int> needs_axes = {};  // Dimensions that `element` must be given as whole axes.
  bool is_logarithm = false;
  std::optional<double> constant = {};
  bool is_number = false;                     // It is an operator's argument, and has no type.
  std::shared_ptr<Selection> selection = {};  // Whose indices it is, or whose real values.
  // If it is made of others: its parts, which lie side by side, and what they are written over.
  std::vector<Part> parts = {};
  Tensor under = {};

  // stages.cpp sets these.
  Tensor view = {};  // Of the store that holds it.
  // Wanted along other axes, it is gathered. Computed again it would get errors of its own.
  bool is_computed_once = false;

  std::vector<std::pair<Place, Step>> made = {};
};

inline Tensor make(Symbolic tensor) { return std::make_shared<Symbolic>(std::move(tensor)); }
// The largest among them, but for a product, which is a sum to what follows it.
Symbolic::Cost cost_after(const Tensors& operands);

// With the element from `source(place)` at each place.
Tensor moved(const Tensor& x, Shape shape, std::function<Place(const Place&)> source);
Tensor reshaped(const Tensor& x, const Shape& shape);
// A tensor with no dimension gets one.
inline Tensor with_a_dimension(const Tensor& x) { return x->rank() > 0 ? x : reshaped(x, {1}); }
// Counted from the end if it is negative.
int dim_of(const Tensor& x, std::int64_t dim);

// A row-major input or store. `verb` and `name` begin the line that reads it.
Tensor in_memory(const std::string& verb, const std::string& name, Shape shape, Scalar type,
                 bool whole, Bounds bounds, const std::string& label = {});
// `outside` is its value beyond its edges.
Step padded_at(const Tensor& x, const Place& place, const Step& outside);

}  // namespace ulpwise::lowering
