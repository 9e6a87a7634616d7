// An *edit* is one way in which a kernel may depart from the formula. It is plain data. The
// diagnosis makes every edit that each step allows, and keeps those that give what the kernel gave.
#pragma once

#include <fmt/format.h>

#include "oracle/budget/rewrite.hpp"
#include "oracle/diagnosis/failed_output.hpp"

namespace ulpwise::engine {

enum class Fit { none, real, whole };

// What may count for an edit.
enum class Nature {
  plain,          // It must hold everywhere, and NaN and zeros are no evidence for it.
  local,          // A kernel may have it in some tiles only.
  range,          // NaN, infinities and zeros are what it is about.
  masking,        // Both of those.
  order,          // It is local, and its errors are others in each order of summing.
  approximation,  // It fits the shape of a function, and never all its digits.
  admitted,       // The contract allows it, so it only goes with a cause.
};

// What the kernel computed, where that is not this formula with some steps changed.
struct OtherProblem {
  Keys keys = {};                                   // An empty value leaves the key out.
  std::map<std::string, std::string> tensors = {};  // Each is read from the other, or left out.
  std::string clause = {};                          // The formula's variants under it.
  int step = -1;                                    // The output holds this one.
};

struct Edit {
  std::string cause;
  std::string story;  // Each $ stands for the next parameter.
  std::vector<Change> changes = {};
  // Its negative log prior, in units of deviance. Of two edits that fit, the cheaper leads.
  double prior_cost = 0;
  Nature nature = Nature::plain;
  // Parameters to try. The best of them is then fitted further, if `fit` says so.
  std::vector<Parameters> starts = {{}};
  Fit fit = Fit::none;
  double unchanged = 1;      // The first parameter with which it would change nothing.
  std::string clauses = {};  // That admit it, if its cause is not their name.
  std::optional<OtherProblem> problem = {};
  std::string identity = {};  // By which it is found again among the edits for other inputs.
  std::string parts = {};     // Where it combines edits: those, as text_of() has them.

  const std::string& admitted_by() const { return clauses.empty() ? cause : clauses; }
  bool is_rounding() const {
    return nature == Nature::admitted || !rewrites_of(admitted_by(), Type::bf16).empty();
  }
  bool explains_specials() const { return nature == Nature::range || nature == Nature::masking; }
  bool may_be_local() const {
    return nature == Nature::local || nature == Nature::masking || nature == Nature::order;
  }
};

using Edits = std::vector<Edit>;

std::string story_of(const Edit& edit, const Parameters& parameters);
// A line for each edit that it is made of: its identity, a tab, and its parameters in full.
std::string text_of(const Edit& edit, const Parameters& parameters);

std::vector<Parameters> each_of(const std::vector<double>& values);
// From `least` up, below `end`.
std::vector<double> powers_of_two(std::int64_t least, std::int64_t end);

// Parts of an edit's prior cost.
constexpr double unnamed_step = 2, one_use_only = 2, unusual = 4;

// "'scores'", or "the product in 'scores'" for a step without a name of its own.
std::string mention(const Step& step);
// Adds the line of the reference that the step belongs to, unless the words give one.
std::string with_line(std::string words, const FailedOutput& failed, int step);
// A traced axis has no name that its user would know, and goes by its length.
std::string mention(const Axis& axis);
// Its name as a part of a cause's.
inline std::string slug(const Step& step) { return slug_of(step.name); }
// The cause where a step or an argument has no effect, or another stands in its place.
std::string left_out(const std::string& subject, bool is_argument = false);
std::string replaced(const std::string& subject);
// Whether it is the mask or a window, or what they leave.
bool hides_keys(std::string_view subject);
inline double prior_cost_of(const Step& step) { return step.is_named ? 0 : unnamed_step; }
// Whether it holds real numbers, and not indices or truth values.
inline bool is_real(const Step& step) { return !step.node->whole; }
// Whether it is a sum or a dot of those.
bool is_sum(const Step& step);
// Whether two sets of axes differ only in those of extent 1.
bool are_alike(const Program& program, AxisSet left, AxisSet right);
// The step that a value is known by: itself, or the named one that it only passes on.
int known_as(const Program& program, int step);
// The axis that the step is summed over, if it holds the exponentials of a softmax.
std::optional<int> axis_of_weights(const FailedOutput& failed, int step);
// The usual lengths of tiles that are shorter than the axis. Those that go backwards are negative.
std::vector<double> tile_lengths(std::int64_t extent, bool either_way);
// The clause that admits a sum which is carried in that type.
std::string accumulator_cause(const Step& sum, Type type);
// Gives each term of the sum a weight, which follows from its place.
Change weighted(const Slice& slice, int sum, const Expression& weight);

// The types that a kernel may round to on the way.
struct NarrowType {
  Type type;
  bool is_in_sight;  // Whether the problem gives a reason to use it.

  double prior_cost() const { return is_in_sight ? 0 : unusual; }
};
std::vector<NarrowType> narrow_types(const FailedOutput& failed);

Edit& add_edit(Edits& edits, std::string cause, std::string story, Change change,
               double prior_cost = 0, Nature nature = Nature::plain,
               std::vector<Parameters> starts = {{}}, Fit fit = Fit::none);
// Adds an edit with one change, and the same for each single reader of a step that has several.
void add_for_each_use(const FailedOutput& failed, Edits& edits, const Edit& edit);

// The families. The rare edits are tried only on gross errors that nothing else explains.
void add_rounding_edits(const FailedOutput& failed, Edits& edits);
void add_algebra_edits(const FailedOutput& failed, Edits& edits);
void add_value_edits(const FailedOutput& failed, Edits& edits);
void add_sum_edits(const FailedOutput& failed, Edits& edits);
void add_problem_edits(const FailedOutput& failed, Edits& edits);
void add_whole_edits(const FailedOutput& failed, Edits& edits);
void add_index_edits(const FailedOutput& failed, Edits& edits, bool are_rare);
void add_sums_for_products(const FailedOutput& failed, Edits& edits);
void add_extra_factors(const FailedOutput& failed, Edits& edits, bool are_rare);
Edits edits_of(const FailedOutput& failed, bool are_rare);

}  // namespace ulpwise::engine
