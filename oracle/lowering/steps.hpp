// The lines of a stored formula, as a graph. oracle/stored/ says what each verb means.
#pragma once

#include <memory>
#include <set>
#include <string>
#include <unordered_map>
#include <variant>
#include <vector>

#include "oracle/numbers/format.hpp"

namespace ulpwise::lowering {

struct Axis {
  std::int64_t extent = 1;
  int ordinal = 0;  // Among the axes of that extent.

  bool operator==(const Axis&) const = default;
  bool operator<(Axis other) const {
    return std::pair(extent, ordinal) < std::pair(other.extent, other.ordinal);
  }
};
using Axes = std::set<Axis>;

Axis unused_axis(std::int64_t extent, const Axes& used);

// What a value's elements lie between, as far as its steps show.
struct Bounds {
  double lowest = -infinity, highest = infinity;

  bool lie_within(Bounds other) const { return lowest >= other.lowest && highest <= other.highest; }
};

// The arithmetic of a step. A formula in fp32 has its fp64 steps in fp32 too, since a reference
// takes those only to be accurate. Integers are exact, as doubles of up to 53 bits.
enum class Compute { unclaimed, fp32, fp64, integers };

struct Line;

class Step {
 public:
  Step(double number);
  explicit Step(std::shared_ptr<Line> line) : line_(std::move(line)) {}

  Line* operator->() const { return line_.get(); }
  bool is(double number) const;
  bool is_same(const Step& other) const { return line_ == other.line_; }
  const Step& operand(std::size_t place = 0) const;

 private:
  std::shared_ptr<Line> line_;
};

using Word = std::variant<Step, Axis, std::string>;
using Words = std::vector<Word>;

struct Line {
  std::string verb;
  Words words;
  bool whole = false;  // Integers that no rounding can put in doubt.
  Bounds bounds;
  Compute compute = Compute::unclaimed;
  std::string label;  // Once it is written.
};

Step step(std::string_view verb, Words words);
template <typename... Each>
Step step(std::string_view verb, const Each&... words) {
  return step(verb, Words{Word(words)...});
}

Step operator-(const Step& x);
Step operator+(const Step& x, const Step& y);
Step operator-(const Step& x, const Step& y);
Step operator*(const Step& x, const Step& y);
Step operator/(const Step& x, const Step& y);
Step where(const Step& condition, const Step& then, const Step& otherwise);
inline Step both(const Step& x, const Step& y) { return x.is(1) ? y : where(y, x, 0); }
inline Step less(const Step& x, const Step& y) { return step("less", x, y); }
inline Step equal(const Step& x, const Step& y) { return step("equal", x, y); }
inline Step at_most(const Step& x, const Step& y) { return where(less(x, y), 1, equal(x, y)); }
// Not as x != x, which would be in doubt wherever x has an error.
inline Step is_nan(const Step& x) { return where(at_most(-infinity, x), 0, 1); }
inline Step maximum(const Step& x, const Step& y) { return step("maximum", x, y); }
inline Step minimum(const Step& x, const Step& y) { return step("minimum", x, y); }
inline Step abs(const Step& x) { return step("abs", x); }
inline Step total(const Step& x, Axis axis) { return step("sum", x, axis); }
inline Step largest(const Step& x, Axis axis) { return step("max-or-nan", x, axis); }
inline Step smallest(const Step& x, Axis axis) { return -largest(-x, axis); }
// Only as far as its bounds require.
Step clamped(const Step& x, Bounds bounds);

// A value that is rounded twice to one type is rounded once.
Step held(const Step& value, std::string_view type);
// Without its last rounding to that type, which whatever takes it allows for.
Step before_rounding(const Step& value, std::string_view type);
// For the steps that lead to the value and are unclaimed.
void claim(const Step& value, Compute compute);

// A formula's text. Equal lines are written once, and so share their errors.
class Text {
 public:
  explicit Text(Compute compute) : compute_(compute) {}

  // With the lines that its values need before it.
  void add(const Words& words);
  std::string new_store(std::int64_t size);
  // The engine takes the last axis that was made for an output's rows, so each of `orders` is kept.
  std::string finished(const std::vector<std::vector<Axis>>& orders) const;
  const std::set<std::string>& inputs() const { return inputs_; }

 private:
  std::string joined(const Words& words);
  const std::string& label_of(const Step& value);

  Compute compute_;
  std::string body_;
  std::unordered_map<std::string, std::string> labels_;
  std::vector<Axis> axes_;
  std::set<std::string> inputs_;
  std::int64_t stores_ = 0;
};

}  // namespace ulpwise::lowering
