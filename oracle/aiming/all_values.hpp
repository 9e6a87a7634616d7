// The fp64 value of every step of a small formula, held whole, through all its stages.
#pragma once

#include <deque>

#include "oracle/formula/values.hpp"

namespace ulpwise::engine {

// A step of a stage. Whatever it reads has a lesser Spot.
struct Spot {
  int stage = 0, step = 0;

  bool operator==(const Spot&) const = default;
  bool operator<(Spot other) const {
    return std::pair(stage, step) < std::pair(other.stage, other.step);
  }
};

class AllValues {
 public:
  // An element of a step, counted in row-major order along its axes.
  struct Element {
    Spot spot{-1};
    std::int64_t index = 0;
  };
  struct TooLarge : std::exception {};

  // Throws TooLarge, and BadInput.
  explicit AllValues(const Formula& formula, const Contract& contract = {});

  // Those that the outputs' values follow from, in order.
  const std::vector<Spot>& spots() const { return spots_; }
  std::vector<Spot> outputs() const;
  const Step& step(Spot spot) const { return stages_[spot.stage].program[spot.step]; }
  const Node& node(Spot spot) const { return *step(spot).node; }
  Spot operand(Spot spot, int which) const { return {spot.stage, step(spot).operands[which]}; }
  const Box& box(Spot spot) const { return stages_[spot.stage].program.whole(); }
  std::int64_t size(Spot spot) const { return box(spot).size(step(spot).axes); }

  std::vector<double> of(Spot spot);
  // To be called once an input has changed.
  void forget() { computed_ = 0; }

  // Of the row-major elements of a step; 0 along the axes that it lacks.
  PerAxis strides(Spot spot) const;
  // For each element of a step, where it lies in something with these strides.
  std::vector<std::int64_t> offsets(Spot spot, const PerAxis& strides) const;
  // For each element of a gather, that of its operand. For each of a view, what was stored there.
  std::vector<Element> sources(Spot spot);
  // The steps whose values a view may see.
  const std::vector<Spot>& writers(Spot view) const {
    return stores_.at(node(view).store.get()).writers;
  }

 private:
  struct Stage {
    Program program;
    const Store* store = nullptr;
    std::vector<std::int64_t> from = {}, to = {};  // Elements of its result, and of the store.
    std::optional<TileValues> values = {};
  };
  struct Held {
    std::vector<double> row;
    std::vector<Element> sources;
    std::vector<Spot> writers;
  };

  void add_stage(Program program, const Store* store, const Window* window, int depth);
  TileValues& values_in(int stage);

  std::deque<Stage> stages_;
  std::map<const Store*, Held> stores_;
  std::vector<Spot> spots_;
  std::int64_t elements_ = 0;
  int computed_ = 0;  // So many stages are up to date.
};

}  // namespace ulpwise::engine
