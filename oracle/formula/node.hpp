// The graph behind a Value. Nodes never change once made, so formulas share them freely.
#pragma once

#include <ulpwise/formula.hpp>

#include <optional>

#include "oracle/formula/functions.hpp"
#include "oracle/numbers/matrix.hpp"
#include "oracle/problem/shape.hpp"

namespace ulpwise::engine {

// Ids come in runs of so many, and a gradient takes the run in between for its second names.
constexpr int run_of_ids = 12;

enum class Kind {
  input,
  stored,  // A view of a Store.
  constant,
  pi,
  position,
  elementwise,
  sum,
  max,  // It passes over NaN, unless its function is `maximum`.
  dot,
  scan,     // Running sums along its axis, or running products, as its function says.
  scatter,  // Operands: terms and indices. Along: the axis that is summed, and the one they name.
  order,    // Along its axis: the place of the largest element, then of the next, and so on.
  gather,   // Operands: the value, and an index for each axis of `along`.
  variant,  // The usual value, and the one under `clause`.
  sloped,   // The value and, unless it has no gradient, an x and the slope by it.
};

using NodePtr = std::shared_ptr<const Node>;

// Some elements of a row of memory.
struct Window {
  std::int64_t offset = 0;
  std::vector<Axis> axes;
  Shape strides;
};

// A row of memory that is computed whole, with its errors, before anything reads it. Each write is
// a *stage*: a short formula with axes of its own. What no write reaches is zero.
struct Store {
  struct Write {
    NodePtr value;
    Window window;
  };
  std::int64_t size = 0;
  std::vector<Write> writes;  // In order.
  // As storage_type() of what it holds; int64 for whole numbers, and fp64 for the compute type.
  Type type = Type::int64;
  std::int64_t depth = 0;

  // Throws BadInput.
  void add(Write write);
};

struct Node {
  Kind kind = Kind::constant;
  Function function = Function::copy;
  std::vector<NodePtr> operands;
  // The axes that a reduction or gather uses up; an input's, in its tensor's order; or the one
  // that a position counts or a copy is repeated along.
  std::vector<Axis> along;
  double number = 0;
  Type type = Type::fp64;  // Of an input, a hold or a rounding.
  // What it is computed in, where that is not the formula's own. Integers are computed in fp64.
  std::optional<Type> compute;
  std::optional<Tensor> tensor;
  std::shared_ptr<const Store> store;
  std::int64_t offset = 0;  // In the store, with one stride for each axis of `along`.
  Shape strides;
  bool skips_zero_weights = false;
  // Of a dot: it is summed in contiguous parts, as a matrix product is, and not in any order.
  bool in_parts = false;
  // It is a step of an operation of the catalogue, which a longer formula calls.
  bool is_catalogued = false;
  std::string name, clause;
  // Of a comparison, a rounding or a choice: an element that it leaves in doubt is a gap in the
  // verdict, and does not make it inconclusive.
  bool either_side = false;
  // Of a `loose` index: it is loose only because an order is in doubt.
  bool is_ranked = false;
  // Of a gather: errors that were independent stay so, unless their elements round alike.
  bool rearranges = false;

  // finished() fills these in.
  std::vector<Axis> axes;  // By id.
  bool whole = false;      // Whole numbers, which every kernel computes exactly.
  bool constant = false;   // Of constants alone, so the host computes it and rounds it once.
  std::int64_t depth = 0;  // Through stores too.

  bool is(Function which) const { return kind == Kind::elementwise && function == which; }
};

// Sequences of different lengths, whose rows lie end to end in the outputs. These then lack the
// batch's axis, and have `tokens` in place of the rows'. Rows past a sequence's end are not stored.
struct Packing {
  Axis batch, row;
  std::vector<Range> sequences;
  std::int64_t tokens = 0;
};

// What the judge must know of an operation besides its values.
struct Traits {
  // For each line of the first output: its Hidden as a number, and whether it borders on a mask.
  std::optional<Value> hidden = {}, is_edge = {};
  std::vector<std::string> saturated = {};  // Outputs.
  bool lines_may_cancel = false;            // As in Line.
};

// What the engine needs of the public classes.
struct Access {
  using Binding = Formula::Binding;

  static const NodePtr& node(const Value& value) { return value.node_; }
  static Value value(NodePtr node) { return Value(std::move(node)); }
  static Axis axis(std::string name, Shape dims, int id);
  // The same axis, which stands for these of a tensor.
  static Axis with_dims(Axis axis, Shape dims) {
    axis.dims_ = std::move(dims);
    return axis;
  }
  // Divides the axis before it in an output, as a group of query heads divides a key head.
  static Axis subdivision(Formula& formula, std::string name, std::int64_t extent) {
    Axis made = formula.axis(std::move(name), {extent});
    made.dims_.clear();
    return made;
  }
  static int id(const Axis& axis) { return axis.id_; }
  static const std::string& name(const Axis& axis) { return axis.name_; }
  static const Shape& dims(const Axis& axis) { return axis.dims_; }
  static const std::vector<Binding>& inputs(const Formula& formula) { return formula.inputs_; }
  static const std::vector<Binding>& outputs(const Formula& formula) { return formula.outputs_; }
  static const Packing* packing(const Formula& formula) { return formula.packing_.get(); }
  static void pack(Formula& formula, Packing packing) {
    formula.packing_ = std::make_shared<const Packing>(std::move(packing));
  }
  static Traits traits(const Formula& formula) {
    return formula.traits_ ? *formula.traits_ : Traits{};
  }
  static void set_traits(Formula& formula, Traits traits) {
    formula.traits_ = std::make_shared<const Traits>(std::move(traits));
  }
  static bool is_catalogued(const Formula& formula) { return formula.is_catalogued_; }
  static Formula catalogued(Formula formula) {
    formula.is_catalogued_ = true;
    return formula;
  }
  // The axes of the output's tensor.
  static std::vector<Axis> stored_axes(const Formula& formula, const Binding& output);
  static void set_problem(Formula& formula, Problem problem) {
    formula.problem_ = std::move(problem);
  }
};

// The node, finished, with these operands after its own.
Value value_of(Node node, const std::vector<Value>& operands = {});
Value elementwise(Function function, const std::vector<Value>& operands);

// Errors that pass through two sums add in size. These two route them through one sum that means
// the same: the first is x without its errors, and the second is zero with them.
Value taken_as_exact(const Value& x);
Value error_of(const Value& x);
// A step that jumps, as a choice: where it is in doubt, a kernel may take either outcome.
Value either_side(const Value& step);

// dot() or weighted_sum(), summed as a matrix product is.
Value dot_in_parts(const Value& x, const Value& y, const Axis& axis,
                   bool skips_zero_weights = false);
// Throws BadInput if the window leaves the store.
NodePtr view_of(std::shared_ptr<const Store> store, Window window);
void require_within(const Window& window, std::int64_t size);
// The type in which the value reaches a matrix unit, if it is stored in one.
std::optional<Type> storage_type(const Node& value);
// Under this the value is a subnormal of that type. 0 if it has been scaled since.
double smallest_normal_of(const Node& value);

// Whether its value is that of its first operand.
inline bool passes_value_on(const Node& node) {
  return node.kind == Kind::elementwise && node.function < Function::round;
}
inline bool is_power_of_two(const Node& node) {
  return node.kind == Kind::constant && node.number != 0 &&
         std::abs(node.number) == binade(node.number);
}

inline bool keeps_nan(const Node& max) { return max.function == Function::maximum; }

// Whether it rounds to a coarse grid, as part of what the formula means.
inline bool quantises(const Node& node) {
  return !node.whole && (node.is(Function::round) || node.is(Function::nearest));
}

// That of its first floating-point input, which decides between fp32 and fp64.
Type leading_type(const Formula& formula);

// The values of its outputs, and the names of all that they use.
std::vector<NodePtr> roots_of(const Formula& formula);
std::vector<std::string_view> names_in(const Formula& formula);

// Works out the node's axes and checks it. Throws BadInput.
NodePtr finished(Node node);
// Its name, or else that of its primitive.
std::string title_of(const Node& node);
bool has_axis(const std::vector<Axis>& axes, const Axis& axis);
// The shape of a tensor with these axes, and their names.
Shape shape_of(const std::vector<Axis>& axes);
std::int64_t elements_of(const std::vector<Axis>& axes);
void require_axes(std::string_view name, const Shape& shape, const std::vector<Axis>& axes);

// Every node that the roots use, each after its operands, as far as the stores that they read.
// Throws BadInput past `max_steps`.
std::vector<NodePtr> in_order(const std::vector<NodePtr>& roots);
// The roots, with each node replaced by `change` of it. Operands are changed first.
std::vector<NodePtr> rewritten(const std::vector<NodePtr>& roots,
                               const std::function<NodePtr(const NodePtr&)>& change);
// The roots, with `change` of each axis.
std::vector<NodePtr> with_axes(const std::vector<NodePtr>& roots,
                               const std::function<Axis(const Axis&)>& change);

}  // namespace ulpwise::engine
