// Errors as sums over their sources. A source is one step's error: a tensor of unknown numbers of
// known size. A later value is off by the sum of each source times a factor, which is its
// derivative by that step. Factors have signs, so what is shared stays shared: the error of a row's
// mean drops out of its variance, and that of a softmax's maximum drops out altogether.
#pragma once

#include <functional>

#include "oracle/budget/budget.hpp"
#include "oracle/formula/array.hpp"

namespace ulpwise::engine {

struct Source {
  // Sources with one origin are the same errors, seen through different sums. A kernel may compute
  // a value once for a sum and again for its own element, so these never cancel; nor are they
  // independent. They add linearly.
  int origin = 0;
  const char* name = "";
  Array sigma, bias, worst, correlated;  // As in Term.
  AxisSet varies = 0;                    // Along other axes it is the very same error.
  AxisSet independent = 0;               // Along these, unless the elements round alike.
  // Elements round alike where `key` agrees in its leading fraction bits.
  Array key;
  int key_bits = 0;
  // For sums of such errors: it agrees where their terms all rounded alike, whatever their weights.
  Array of_terms;

  // The rest say how it is drawn into lanes.
  Array
      alike;  // Where this agrees in all its bits, the roundings are alike. `key` stands in for it.
  // Sources with one number here are biased together, as all uses of one hardware function do. 0
  // for one that is rounded correctly, and has no bias.
  int bias_group = 0;
  static constexpr int of_sum = -1;  // Each sum has a bias of its own.
  bool is_remainder = false;  // It bounds what first order misses at the very end of the reach.
  int direction = -1;         // It is no error, and goes to that direction's own lane.
  Array lanes;                // It is errors that have been drawn already.
};
inline constexpr std::array source_parts{&Source::sigma, &Source::bias, &Source::worst,
                                         &Source::correlated};

struct Share {
  std::shared_ptr<const Source> source;
  Array factor;
};
using Errors = std::vector<Share>;

// Steps' own sources count up from zero, and the known one takes -1.
constexpr int origin_of_lanes = -2;
inline int origin_of_floor(int step) { return -3 - step; }
// The source that is 1 everywhere. Its factor is an Expectation's `known_error`.
const std::shared_ptr<const Source>& known_source();
// Empty if the source is not among them.
Array factor_of(const Errors& errors, const std::shared_ptr<const Source>& source);
// Errors that have been drawn. A factor costs them nothing until they are drawn again.
Errors carried(const Array& lanes);
// The sum of all such among the errors, times their factors.
Array lanes_in(const Box& box, const Errors& errors);
// Whether they are one such, with a factor of 1.
bool are_drawn(const Errors& errors);

// Values within an eighth of an ulp of each other are taken to round alike.
inline int key_bits_of(const Format& format) { return std::min(format.fraction_bits + 3, 52); }
inline std::uint64_t key_of(double value, int bits) {
  return std::bit_cast<std::uint64_t>(std::abs(value)) >> (52 - bits);
}
// For each element of the run, how many round like it, beyond those that do so by chance.
void count_alike(std::span<const double> run, int bits, double* counts);

// Adds `more` times `factor`.
void add_errors(const Box& box, Errors& errors, const Errors& more, const Array& factor);
// A bound on the whole error, with each random part taken to 6 sigma.
Array reach_of(const Box& box, const Errors& errors);

// A linear step that uses up some axes, as it acts on an array over its operand's axes.
struct Contraction {
  AxisSet used_up = 0;
  // With the step's weights as they are, in magnitude, and squared. A gather has no squares.
  std::function<Array(const Array&)> with_signs, in_magnitude, squared;
  AxisSet weights_vary = 0;  // Along these axes of the result.
  Array result;
  bool rearranges = false;       // As in Node.
  std::function<void()> finish;  // If there is one, the three give arrays that only this writes.
};
// The errors of the result, given the operand's.
Errors contracted(const Box& box, const Errors& errors, const Contraction& contraction);

}  // namespace ulpwise::engine
