// An *edit* is one way in which a kernel may depart from the formula. The diagnosis makes every
// edit that each step allows, and keeps those whose results are what the kernel gave.
#pragma once

#include <fmt/format.h>

#include "oracle/diagnosis/specimen.hpp"

namespace ulpwise::engine {

enum class Fit { none, real, whole };

// What is computed in place of the formula: that of another problem or contract, or another step.
struct Substitute {
  std::shared_ptr<const Program> program;
  std::map<std::string, int> step_by_output;  // Where it is not the output's own.
  Tensors outputs;                            // Where the program has other axes.
};

struct Edit {
  std::string cause;
  std::string story;  // Each parameter stands in it as `parameter_mark`.
  std::vector<Change> changes;
  // How unlikely the edit is beforehand, in units of surprise. Of two that fit, the less odd leads.
  double oddity = 0;

  // Parameters to try. The best of them is then fitted further, if `fit` says so.
  std::vector<Parameters> starts = {{}};
  Fit fit = Fit::none;
  double extra_work = 0;                   // Of one prediction, beyond computing the steps again.
  std::function<Substitute()> substitute;  // Throws BadInput where there is none.
  std::function<double(double)> written;   // What the output holds for a value, if not that value.

  bool explains_specials = false;  // NaN, infinities and zeros are what it is about.
  bool may_be_local = false;       // A kernel may have it in some tiles only.
  bool is_approximate = false;     // It fits the shape of a function, and never all its digits.
  bool only_locates = false;       // It says what the error is like, and names no mechanism.
  bool is_admitted = false;        // The contract allows it, so it only goes with a cause.
  bool is_rare = false;            // It is tried only on gross errors that nothing else explains.
  bool depends_on_order = false;   // Its errors are others in each order of summing.
};

using Edits = std::vector<Edit>;

constexpr std::string_view parameter_mark = "\x01";
std::string story_of(const Edit& edit, const Parameters& parameters);
std::vector<Parameters> each_of(const std::vector<double>& values);

// Parts of an edit's oddity.
constexpr double unnamed_step = 2, one_use_only = 2, unusual = 4;

// "'scores'", or "a step of 'scores'" for one without a name of its own.
std::string mention(const Step& step);
// Its name as a part of a cause's.
std::string slug(const Step& step);
// The cause where a step or an argument has no effect, or another stands in its place.
std::string left_out(const std::string& subject, bool is_argument = false);
std::string replaced(const std::string& subject);
// Whether it is the mask or a window, or what they leave.
bool hides_keys(std::string_view subject);
double oddity_of(const Step& step);
// Whether it holds real numbers, and not indices or truth values.
bool is_real(const Step& step);
bool is_reduction(const Step& step);
// Whether two sets of axes differ only in those of extent 1.
bool are_alike(const Program& program, AxisSet left, AxisSet right);
// The step that a value is known by: itself, or the named one that it only passes on.
int known_as(const Program& program, int step);

// Rounding a step that only passes values on is the same as rounding those, so it is not new.
bool is_new_value(const Specimen& specimen, int step);

// A change to function(value, first parameter) of each element.
template <typename Function>
Change each_element(int step, Function function, int reader = -1) {
  const auto make = [function](const Site& site) {
    const double parameter = site.parameters.empty() ? 0 : site.parameters[0];
    return site.box().map(site.value, [&](double value) { return function(value, parameter); });
  };
  return {step, make, reader, true};
}

// Adds an edit with one change, and the same for each single reader of a step that has several.
void add_for_each_use(const Specimen& specimen, Edits& edits, const Edit& edit);

// The families.
void add_rounding_edits(const Specimen& specimen, Edits& edits);
void add_range_edits(const Specimen& specimen, Edits& edits);
void add_algebra_edits(const Specimen& specimen, Edits& edits);
void add_constant_edits(const Specimen& specimen, Edits& edits);
void add_function_edits(const Specimen& specimen, Edits& edits);
void add_sum_edits(const Specimen& specimen, Edits& edits);
void add_padding_edits(const Specimen& specimen, Edits& edits);
void add_online_edits(const Specimen& specimen, Edits& edits);
void add_accumulator_edits(const Specimen& specimen, Edits& edits);
void add_index_edits(const Specimen& specimen, Edits& edits);
void add_whole_edits(const Specimen& specimen, Edits& edits);
void add_problem_edits(const Specimen& specimen, Edits& edits);

// The clause that admits a sum which is carried in that type.
std::string accumulator_cause(const Step& sum, Type type);

// The types that a kernel may round to on the way.
struct NarrowType {
  Type type;
  bool is_in_sight;  // Whether the problem gives a reason to use it.

  double oddity() const { return is_in_sight ? 0 : unusual; }
};
std::vector<NarrowType> narrow_types(const Specimen& specimen);

}  // namespace ulpwise::engine
