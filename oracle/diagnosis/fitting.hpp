// Finds the parameters with which an edit comes nearest to what the kernel gave.
#pragma once

#include "oracle/diagnosis/edit.hpp"

namespace ulpwise::engine {

struct Fitted {
  const Edit* edit = nullptr;
  Parameters parameters;
  Score score;
  double price = 0;  // Its prior cost, that of its parameters, and what it gets no credit for.

  double total() const { return score.after + price; }
  // Those of its parameters that were fitted, and not merely tried.
  double free_numbers() const {
    const bool is_start = std::ranges::count(edit->starts, parameters) > 0;
    return is_start ? 0 : static_cast<double>(parameters.size());
  }
};

// From the best of `starts`. Nothing if the edit cannot be made.
std::optional<Fitted> fitted(const Edit& edit, std::span<const Sample> samples,
                             const std::vector<Parameters>& starts);
// With exactly these parameters. Throws BadInput.
std::vector<std::vector<double>> predicted_by(const Edit& edit, std::span<const Sample> samples,
                                              const Parameters& parameters);
Score score_of(const Edit& edit, std::span<const Sample> samples, const Parameters& parameters);
// The least that fitted() can find its price to be.
double least_price(const Edit& edit);
// About what fitted() computes, in elements.
double work_to_fit(const Edit& edit, const Sample& sample);

// What a step's values must have been for the kernel's output, if all else was right. Each element
// of the step is fitted alone, to the elements of the output that follow from it.
struct Implied {
  Array value, precision;  // Along the step's axes.
  // What the output's deviance comes to when each value is paid for, or else left as it was.
  double price = 0;
  Score score;
};
// What is fitted: the step's values, or one number by which they are scaled or shifted for each
// place along some of its axes.
enum class Free { values, factor, offset };
// Nothing unless each element of the output follows from one of the fitted numbers.
std::optional<Implied> implied(const Sample& sample, int step, Free how = Free::values,
                               AxisSet along = ~AxisSet{0});

// A step whose values alone, freely chosen, give the kernel's output.
struct SuspectStep {
  int step = 0;
  std::vector<Implied> by_sample;
  Score score;

  double price() const;
};
// Nothing where that does little for the first slice.
std::optional<SuspectStep> suspected(const FailedOutput& failed, int step, Free how = Free::values,
                                     AxisSet along = ~AxisSet{0});

}  // namespace ulpwise::engine
