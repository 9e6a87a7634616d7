// Finds the parameters with which an edit comes nearest to what the kernel gave.
#pragma once

#include "oracle/diagnosis/edit.hpp"

namespace ulpwise::engine {

struct Fitted {
  const Edit* edit = nullptr;
  Parameters parameters;
  Score score;
  double price = 0;  // Its oddity, that of its parameters, and what it gets no credit for.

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

// Solves normal equations, whose last column is the right-hand side.
Parameters solved(std::vector<std::vector<double>> rows);

// What a step's values must have been for the kernel's output, if all else was right. Each element
// of the step is fitted alone, to the elements of the output that follow from it.
struct Implied {
  Array value, precision;  // Along the step's axes.
  // What the output's surprise comes to when each value is paid for, or else left as it was.
  double price = 0;
  Score score;
};
// Nothing unless each element of the output follows from one element of the step.
std::optional<Implied> implied(const Sample& sample, int step);

}  // namespace ulpwise::engine
