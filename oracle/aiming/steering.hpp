// Works back from the values that a step should have to inputs that give them, or come near.
#pragma once

#include "oracle/aiming/aiming.hpp"
#include "oracle/aiming/all_values.hpp"
#include "oracle/aiming/draws.hpp"

namespace ulpwise::engine {

struct Wish {
  Spot spot;
  std::vector<double> values;  // For each element; NaN where any will do.
  // A sum is then met by scaling its terms, which serves all the sums that share them. Otherwise by
  // the least change to them.
  bool scales = false;
};

class Steering {
 public:
  Steering(AllValues& values, const Freedom& freedom);

  // Whether an input that may change leads to it, by steps that can be undone.
  bool is_movable(Spot spot) const { return movable_.contains(spot); }
  // Where an input leads to the step by several paths, the others spoil the result a little.
  void grant(const Wish& wish, Draws draws);
  // Sets elements of an input, if its bounds hold them. A NaN needs no bounds.
  void plant(Spot input, std::span<const std::int64_t> elements, double value);
  // Fills with NaN the inputs that the formula does not read, as it may not a bias when beta is 0.
  // False if there are none.
  bool spoil_unread();

 private:
  std::vector<double>& wishes_at(Spot spot);
  std::vector<std::int64_t> places_in_tensor(Spot input) const;
  int chosen_operand(Spot spot, Draws& draws) const;
  void write(const Wish& wish);
  void undo_elementwise(const Wish& wish, int which);
  void undo_reduction(const Wish& wish, int which);

  AllValues& values_;
  std::map<Spot, Bounds> bounds_;  // Of inputs.
  std::vector<Tensor> unread_;
  std::set<Spot> movable_;
  std::map<Spot, std::vector<double>> pending_;
};

}  // namespace ulpwise::engine
