// A formula under a contract, as a list of steps, and how each result is cut into tiles.
#pragma once

#include <map>

#include "oracle/formula/array.hpp"
#include "oracle/formula/node.hpp"

namespace ulpwise::engine {

struct Step {
  NodePtr node;
  std::vector<int> operands;  // Earlier steps.
  AxisSet axes = 0;
  Order along;                   // The node's.
  std::string label;             // For a failure's "largest term".
  bool along_last_axis = false;  // Of a sum.
  // Its own name, or else that of the nearest value that it leads to.
  std::string name;
  bool is_named = false;
  // The types that it could be held in under clauses that the contract lacks.
  std::map<std::string, Type> weaker_holds;
};

struct Result {
  std::string name;
  int step = 0;
  AxisSet axes = 0;
  PerAxis strides{};  // In the row-major output.
  bool is_logarithm = false;
};

// One step is computed tile by tile, and with it all the steps that it needs. A sum over an axis
// that the tiles cut cannot be: it is *kept*, which is to say computed whole beforehand, in tiles
// of its own. So attention's backward pass keeps each row's LSE, and no matrix of scores.
struct Plan {
  int root = 0;
  AxisSet axes = 0;
  PerAxis tile{};          // Extents.
  std::vector<int> steps;  // In order.
  std::vector<int> kept;
  std::int64_t tile_count = 1;
};

class Program {
 public:
  // Of those outputs that the formula's problem holds. Throws BadInput.
  Program(const Formula& formula, const Contract& contract);

  const Step& operator[](int step) const { return steps_[step]; }
  int size() const { return static_cast<int>(steps_.size()); }
  const std::vector<Result>& results() const { return results_; }
  const Result& result(std::string_view name) const;
  const Box& whole() const { return whole_; }
  const Contract& contract() const { return contract_; }
  const Arithmetic& arithmetic() const { return arithmetic_; }
  Arithmetic arithmetic_of_dot(const Step& step) const;
  // Throws BadInput unless the index lies on that axis of a gather.
  std::int64_t checked_index(const Step& gather, std::size_t which, double index) const;

  // Throws BadInput where memory would not be linear in the tensors.
  Plan plan(int root, AxisSet axes) const;
  // With tiles of these extents, and arrays of about `most` elements.
  Plan plan(int root, AxisSet axes, const Box& tile, std::int64_t most) const;
  // The steps that one needs, in order and with itself.
  std::vector<int> cone(int root) const;
  // The axes that a step must have whole, and that its result lacks.
  AxisSet used_up(int step) const;
  // Whether it is an input, or a gather from one.
  bool reads(int step) const;
  // It is empty where the tile lies past the end of a packed sequence.
  Box box(const Plan& plan, std::int64_t tile) const;
  std::int64_t tile_of(const Plan& plan, const PerAxis& place) const;
  // Between places along a result's axes and row-major indices in its tensor.
  std::int64_t index_of(const Result& result, PerAxis place) const;
  PerAxis place_of(const Result& result, std::int64_t index) const;

 private:
  std::vector<int> needs(int step) const;
  Box tile_for(int root, AxisSet axes, std::int64_t most) const;
  void add_labels();

  Contract contract_;
  std::vector<Step> steps_;
  std::vector<Result> results_;
  std::optional<Packing> packing_;
  Box whole_;
  Type narrowest_output_ = Type::fp64;
  Arithmetic arithmetic_;
  std::int64_t most_kept_ = 0;
};

// The result's axes along which no step of the plan's root gathers or sums.
AxisSet unsummed_axes(const Program& program, const Plan& plan);

}  // namespace ulpwise::engine
