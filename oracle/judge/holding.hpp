// How much of one output a verdict speaks for. An element is held if a plainly wrong value in its
// place would not have passed. docs/how-it-works/verdict.md gives the rules.
#pragma once

#include <map>

#include "oracle/budget/element_screen.hpp"
#include "oracle/findings.hpp"
#include "oracle/operation.hpp"

namespace ulpwise {

struct HeldElement {
  std::int64_t index = 0;
  double exact = 0;
  double limit = 0;
  const char* largest_term = nullptr;  // Unknown where the limit is only a floor.
  double rounding = 0;                 // The most that the final one adds.
};

// The elements of one line, until its mean size is known.
class LineHolding {
 public:
  explicit LineHolding(bool logarithm) : logarithm_(logarithm) {}

  void add(const HeldElement& element);
  // Elements that are known to be held, and the sum of their sizes.
  void add_held(std::int64_t count, double sizes);

 private:
  friend class Holding;

  bool logarithm_;
  std::int64_t finite_ = 0, non_finite_ = 0;
  double sizes_ = 0, largest_ = 0;
  double reaches_ = 0, values_ = 0;  // Of those that are held by their own sizes.
  std::vector<HeldElement> loose_;   // The others.
};

class Holding {
 public:
  void add(const LineHolding& elements, const Line& line);
  void merge(const Holding& other);

  // Fills in held_share and held_to.
  void describe(OutputFindings& output) const;
  // Why a pass of this output would mean too little, if it would.
  std::optional<std::string> blindness(const OutputFindings& output) const;
  // What a pass leaves out. Hidden rows are only a note, since even a strict run accepts them.
  void add_remarks(const OutputFindings& output, Findings& findings) const;

 private:
  double typical_size() const;

  std::int64_t elements_ = 0, held_ = 0, hidden_rows_ = 0;
  // Of the lines that are neither hidden nor exact zeros.
  std::int64_t telling_ = 0, non_finite_ = 0, too_wide_ = 0;
  std::int64_t on_steps_ = 0;  // Of those that are too wide: either side of a step passes.
  HeldElement widest_;         // Of those that are too wide.
  double widest_line_ = 0;     // The mean limit of a line that is too wide as a whole.
  double largest_ = 0;         // Of the sizes that came one by one.
  std::map<double, std::int64_t> by_binade_;  // Lines, by their mean size.
  double log_shares_ = 0, measured_lines_ = 0;
};

}  // namespace ulpwise
