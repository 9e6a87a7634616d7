// An array over a tile that is yet to be computed. Arithmetic on terms only records what to do, and
// a Launcher then does it all in one pass.
#pragma once

#include <optional>

#include "oracle/gpu/walks.hpp"

namespace ulpwise::gpu {

class Term {
 public:
  struct Node {
    Op op = Op::read;
    engine::Function function = engine::Function::copy;
    Type type = Type::fp64;
    int which = 0;  // As in Fused::Instruction.
    std::vector<Term> operands = {};
    AxisSet axes = 0;
    std::optional<double> number = {};  // Of a constant.
    Strided array = {};                 // That it reads.
    int depth = 0;
  };

  Term(double number = 0) : node_(std::make_shared<Node>(Node{.number = number})) {}
  Term(Strided array, AxisSet axes)
      : node_(std::make_shared<Node>(Node{.axes = axes, .array = std::move(array)})) {}
  // It gains its operands' axes.
  explicit Term(Node node);

  // Copies share it, so all of them read the result once it has been stored.
  Node* operator->() const { return node_.get(); }
  bool is(double number) const { return node_->number == number; }
  bool is_read() const { return node_->op == Op::read && !node_->number; }
  bool is_stored() const {
    return is_read() && node_->array.data != nullptr && node_->array.type == Type::fp64;
  }

 private:
  std::shared_ptr<Node> node_;
};

Term applied(engine::Function function, std::vector<Term> operands, Type type = Type::fp64);

// What floor_rules.hpp needs of a number. A constant zero wins a product.
Term operator+(const Term& x, const Term& y);
Term operator-(const Term& x, const Term& y);
Term operator*(const Term& x, const Term& y);
Term operator<(const Term& x, const Term& y);
inline Term operator&(const Term& x, const Term& y) { return x * y; }
Term select(const Term& condition, const Term& then, const Term& otherwise);
Term sqrt(const Term& x);
Term abs(const Term& x);
Term lesser(const Term& x, const Term& y);
Term finite_size(const Term& x, const Term& factor);
Term plus_square(const Term& sum, const Term& x, double weight);
Term lowest_bit(const Term& x);
Term influence(const Term& x, const Term& y);

}  // namespace ulpwise::gpu
