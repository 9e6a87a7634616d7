// The graph behind a Value. Nodes never change once made, so formulas share them freely.
#pragma once

#include <ulpwise/formula.hpp>

#include <optional>

#include "oracle/formula/functions.hpp"
#include "oracle/numbers/matrix.hpp"

namespace ulpwise::engine {

constexpr int max_axes = 12;
constexpr int max_depth = 256;
constexpr std::size_t max_nodes = 4096;

enum class Kind {
  input,
  constant,
  pi,
  position,
  elementwise,
  sum,
  max,
  dot,
  order,    // Along its axis: the place of the largest element, then of the next, and so on.
  gather,   // Operands: the value, and an index for each axis of `along`.
  variant,  // The usual value, and the one under `clause`.
  sloped,   // The value and, unless it has no gradient, an x and the slope by it.
};

using NodePtr = std::shared_ptr<const Node>;

struct Node {
  Kind kind = Kind::constant;
  Function function = Function::copy;
  std::vector<NodePtr> operands;
  // The axes that a reduction or gather uses up; an input's, in its tensor's order; or the one
  // that a position counts or a copy is repeated along.
  std::vector<Axis> along;
  double number = 0;
  Type type = Type::fp64;  // Of an input, a hold or a rounding.
  std::optional<Tensor> tensor;
  bool skips_zero_weights = false;
  std::string name, clause;
  // Of a comparison, a rounding or a choice: an element that it leaves in doubt is a gap in the
  // verdict, and does not make it inconclusive.
  bool either_side = false;
  // Of a gather: errors that were independent stay so, unless their elements round alike.
  bool rearranges = false;

  // finished() fills these in.
  std::vector<Axis> axes;  // By id.
  bool whole = false;      // Whole numbers, which every kernel computes exactly.
  bool constant = false;   // Of constants alone, so the host computes it and rounds it once.
  int depth = 0;

  bool is(Function which) const { return kind == Kind::elementwise && function == which; }
};

// Sequences of different lengths, whose rows lie end to end in the outputs. These then lack the
// batch's axis, and have `tokens` in place of the rows'. Rows past a sequence's end are not stored.
struct Packing {
  Axis batch, row;
  std::vector<Range> sequences;
  std::int64_t tokens = 0;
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
  // The axes of the output's tensor.
  static std::vector<Axis> stored_axes(const Formula& formula, const Binding& output);
  static void set_problem(Formula& formula, Problem problem) {
    formula.problem_ = std::move(problem);
  }
};

// Errors that pass through two sums add in size. These two route them through one sum that means
// the same: the first is x without its errors, and the second is zero with them.
Value taken_as_exact(const Value& x);
Value error_of(const Value& x);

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
void require_axes(std::string_view name, const Shape& shape, const std::vector<Axis>& axes);

// Every node that the roots use, each after its operands. Throws BadInput past `max_nodes`.
std::vector<NodePtr> in_order(const std::vector<NodePtr>& roots);
// The roots, with each node replaced by `change` of it. Operands are changed first.
std::vector<NodePtr> rewritten(const std::vector<NodePtr>& roots,
                               const std::function<NodePtr(const NodePtr&)>& change);

}  // namespace ulpwise::engine
