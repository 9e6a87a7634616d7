// A formula under a contract, as a list of steps, and how each result is cut into tiles.
#pragma once

#include <map>
#include <set>

#include "oracle/formula/node.hpp"
#include "oracle/formula/windows.hpp"

namespace ulpwise::engine {

struct Step {
  NodePtr node;
  std::vector<int> operands;  // Earlier steps.
  AxisSet axes = 0;
  Order along;        // The node's.
  std::string label;  // For a failure's "largest term".
  // Its own name, or else that of the nearest value that it leads to.
  std::string name;
  bool is_named = false;
  // The types that it could be held in under clauses that the contract lacks.
  std::map<std::string, Type> weaker_holds;
  int direction = -1;  // The one that a gain on this step belongs to, in a program that has them.

  // Program::add_roles() finds the rest.
  bool is_pure = false;   // No sum or other reduction leads to it.
  bool is_exact = false;  // Nor does any error. So it can be computed again wherever it is needed.
  // It, or an elementwise step before it, errs by far more than the compute type does.
  bool is_coarse = false, follows_coarse = false;
  bool leads_to_dot = false;  // Other than a softmax's, whose rule merges its errors anyway.
  // It is a comparison, or a difference that is compared. Its two sides may be copies of one value.
  bool compares = false, compares_copies = false;
  bool is_compared_copy = false;  // It is such a side, or one picks from it.
  // It picks among elements of one expression with no sum, so equal ones stay equal in a kernel.
  bool picks_equals_alike = false;
  int softmax = -1;  // The one that it is a step of.
  bool is_shift =
      false;  // A softmax takes it from all its scores, and so its errors do not matter.
  // Of a dot: whether it gives a softmax's scores, and whether a kernel may scale its terms in
  // place of its result. It, or a sum, may also start from what is added after these scales.
  bool gives_scores = false, takes_scale = false;
  std::vector<int> scales, addends;
};

// A mean under a softmax's weights, by its steps. An error in a score moves the dot and the total
// together, and however large it is the mean stays among the values. So it has a rule of its own.
struct SoftmaxMean {
  int axis = 0;
  int exponent = -1, exponential = -1, weights = -1;
  int keep = -1;  // Where this is zero, a weight counts in the total alone.
  int sum = -1, total = -1, dot = -1, mean = -1, logarithm = -1;
};

// The axis along which a tile's long sums run.
struct LongAxis {
  int axis = -1;
  int visible = -1;  // If there is such a step, those sums have no terms where it is zero.
};

// A step's values over some box, with the lanes of their errors and a bound on those.
struct Sampled {
  Array value, lanes, reach;
};

struct Result {
  std::string name;
  int step = 0;
  AxisSet axes = 0;
  PerAxis strides{};  // In the row-major output.
  bool is_logarithm = false;
  bool keeps_sign = false;  // Even where fp64 rounds it to zero.
};

// One step is computed tile by tile, and with it all the steps that it needs. A sum over an axis
// that the tiles cut cannot be: it is *kept*, which is to say computed whole beforehand, in tiles
// of its own. So attention's backward pass keeps each row's LSE, and no matrix of scores.
struct Plan {
  int root = 0;
  std::vector<int> roots;  // With that one first. The others share its tiles, and much of its work.
  AxisSet axes = 0;
  PerAxis tile{};          // Extents.
  std::vector<int> steps;  // In order.
  std::vector<int> kept;
  std::int64_t tile_count = 1;
  LongAxis along;
  Windows windows;
  std::vector<bool> needs_value, needs_errors;  // By step: whether a root's follow from its own.
};

class Program {
 public:
  // Of those outputs that the formula's problem holds. Throws BadInput, as it does for a formula of
  // several stages.
  Program(const Formula& formula, const Contract& contract);
  // The last of any number of stages.
  static Program last_stage(const Formula& formula, const Contract& contract);
  // One before it. Its one result has the window's axes, in their order.
  Program stage(const Store::Write& write) const;

  // The steps that are views of stores.
  const std::vector<int>& views() const { return views_; }
  // Gives such a step its numbers, from rows of the store's size.
  void bind(int view, const Sampled& store);
  const Sampled& viewed(int view) const { return viewed_.at(view); }

  // Whether errors are carried as lanes, and not as lists of their sources.
  bool samples() const { return samples_; }
  std::uint64_t seed() const { return seed_; }
  // From now on they are, with so many more lanes for directions.
  void sample(std::uint64_t seed, std::int64_t directions);
  void set_direction(int step, int direction) { steps_[step].direction = direction; }

  const Step& operator[](int step) const { return steps_[step]; }
  int size() const { return static_cast<int>(steps_.size()); }
  const std::vector<Result>& results() const { return results_; }
  const Result& result(std::string_view name) const;
  const Box& whole() const { return whole_; }
  const Contract& contract() const { return contract_; }
  // Whether that clause of the contract changes what some step may do.
  bool matches(const std::string& clause) const;
  const Arithmetic& arithmetic() const { return arithmetic_; }
  Arithmetic arithmetic_of(const Step& step) const;
  Arithmetic arithmetic_of_dot(const Step& step) const;
  // Throws BadInput unless the index lies on that axis of a gather.
  std::int64_t checked_index(const Step& gather, std::size_t which, double index) const;

  // Null where the step is part of none, or errors are sampled.
  const SoftmaxMean* softmax_of(int step) const;
  // As in Traits, or -1.
  int hidden_step() const { return hidden_step_; }
  int edge_step() const { return edge_step_; }
  // As Evaluation::looks_closely, and the dots that this bears on.
  bool looks_closely() const { return looks_closely_; }
  void look_closely() { looks_closely_ = true; }
  bool may_look_closer(const Step& dot) const;

  // Throws BadInput where memory would not be linear in the tensors.
  Plan plan(int root, AxisSet axes) const;
  // With tiles of these extents, and arrays of about `most` elements.
  Plan plan(int root, AxisSet axes, const Box& tile, std::int64_t most) const;
  // With tiles for a screen, which takes long sums a part at a time. The axes in `whole` stay so.
  Plan screening_plan(const std::vector<int>& roots, AxisSet axes, AxisSet whole = 0) const;
  // For a GPU, which holds only some of a tile's steps. The caller sees that those fit.
  Plan fused_plan(const std::vector<int>& roots, AxisSet axes, const Box& tile) const {
    return plan(roots, axes, tile, 0, Keeps::latest_of_fused);
  }
  // The steps that some need, in order and with themselves.
  std::vector<int> cone(int root) const { return cone(std::vector{root}); }
  std::vector<int> cone(const std::vector<int>& roots, bool ends_at_windows = false) const;
  // The operands whose values make a step's, and those whose errors reach it.
  std::vector<int> read_by(int step) const;
  std::vector<int> erring_into(int step) const;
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
  Program(Contract contract, Type leading, Type narrowest_output);
  void add_steps(std::vector<Access::Binding>& outputs, bool renumbers);
  void add_outputs(const Formula& formula);
  std::int64_t weight_of(int step) const;
  bool unfolds(int step) const;
  bool can_be_kept(int step) const;
  std::vector<int> needs(int step) const;
  Order axes_to_cut(const std::vector<int>& steps, AxisSet axes) const;
  Box tile_for(const std::vector<int>& steps, AxisSet axes, std::int64_t most) const;
  Box screening_tile(const std::vector<int>& steps, AxisSet axes, AxisSet whole) const;
  // What to keep: the first steps that must be, or the last that can stand for them.
  enum class Keeps { earliest, latest, latest_of_fused };
  Plan plan(const std::vector<int>& roots, AxisSet axes, const Box& tile, std::int64_t most,
            Keeps keeps) const;
  void add_labels();
  void add_roles();

  Contract contract_;
  std::set<std::string> rewritten_by_;  // Clauses.
  std::vector<Step> steps_;
  std::vector<Result> results_;
  std::vector<SoftmaxMean> softmaxes_;
  int hidden_step_ = -1, edge_step_ = -1;
  std::optional<Packing> packing_;
  Box whole_;
  Type leading_type_, narrowest_output_;
  bool is_catalogued_ = false;
  Type sixteen_bit_ = Type::bf16;  // That of the inputs.
  Arithmetic arithmetic_;
  std::int64_t most_kept_ = 0;
  std::vector<int> views_;
  std::map<int, Sampled> viewed_;
  bool samples_ = false, looks_closely_ = false;
  std::uint64_t seed_ = 0;
};

// Whether some error passes through so many sums and products that a list of its sources, which
// can only add them in size there, would be far too wide.
bool is_deep(const Program& program);

// The result's axes along which no step of the plan's root gathers or sums.
AxisSet unsummed_axes(const Program& program, const Plan& plan);

}  // namespace ulpwise::engine
