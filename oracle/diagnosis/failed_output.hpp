// A few slices of a failed output, with what the kernel gave there. A prediction is scored by the
// likelihood of the kernel's values if the prediction were right.
#pragma once

#include "oracle/diagnosis/slice.hpp"
#include "oracle/judge/judge.hpp"

namespace ulpwise::engine {

class FailedOutput;

struct Observed {
  std::int64_t place = 0;  // In the slice, in row-major order.
  double got = 0, exact = 0;
  double budget = 0;    // A sixth of the limit: about one sigma.
  double noise = 0;     // How far a sound kernel typically is from a right prediction.
  double ulp = 0;       // Of the output at `got`.
  double error = 0;     // From the exact value, with the final rounding taken off.
  double deviance = 0;  // Under the formula as it stands.
  // The most that predicting it can prove: the deviance of hitting it with any error of its size.
  // That is little for an error of an ulp, and for one more copy of an element.
  double worth = 0;

  // NaN, an infinity, or as good as zero: many faults give these, so they prove little.
  bool is_special() const { return !std::isfinite(got) || std::abs(got) <= budget; }
};

// Deviance is twice the negative logarithm of a likelihood, log(1 + z^2) for an error of z times
// the noise. Its heavy tail keeps a few stray elements from deciding anything.
struct Score {
  double before = 0;    // The deviance without the edit,
  double after = 0;     // and with it.
  double sound = 0;     // What a sound kernel would leave.
  double special = 0;   // The part of `before - after` from special values that prove nothing.
  double evidence = 0;  // The part of `before - after` that the elements are worth.
  double left = 0;      // The part of `before` whose squared error remains.
  // Elements that are sound though the edit would make them plainly wrong, where that is forgiven.
  std::int64_t spared = 0;

  Score& operator+=(const Score& other);
  double explained() const { return before > 0 ? 1 - left / before : 0; }
};

struct Sample {
  const FailedOutput* failed;
  const Result* result;
  Slice slice;
  OutputCast cast;
  std::vector<Observed> elements;  // All of them, or of a long row enough.

  double most_deviance = 0;  // Of one element.

  std::vector<double> predicted(std::span<const Change> changes,
                                const Parameters& parameters = {}) const;
  // Of values for the whole slice, those of the elements.
  std::vector<double> picked(const Box& box, const Array& values) const;
  double deviance(const Observed& element, double predicted) const;
  // `predicted` goes with the elements, as what predicted() gives does.
  Score score(std::span<const double> predicted, bool may_be_local = false,
              bool is_about_range = false) const;
};

class FailedOutput {
 public:
  // `output` indexes the findings' outputs. Throws BadInput.
  FailedOutput(const Question& question, const Judgement& judgement, std::size_t output);
  FailedOutput(const FailedOutput&) = delete;
  FailedOutput& operator=(const FailedOutput&) = delete;
  ~FailedOutput() = default;

  const Question& question() const { return question_; }
  const Program& program() const { return program_; }
  // The first holds the worst element. Those of other outputs come last.
  const std::vector<Sample>& samples() const { return samples_; }
  std::span<const Sample> own_samples() const { return {samples_.data(), own_count_}; }
  const Sample& first() const { return samples_.front(); }
  // The steps of the first slice that edits may change, in order; those of them that it computes
  // itself; and those that use one.
  const std::vector<int>& steps() const { return steps_; }
  const std::vector<int>& computed_steps() const { return computed_steps_; }
  const std::vector<int>& readers(int step) const { return readers_[step]; }
  // Whether an output that is right follows from the step too.
  bool is_shared(int step) const { return is_shared_[step]; }
  // The finite values of a step, from all the slices of the failed output.
  std::set<double> some_values_of(int step) const;
  // Whether a tensor of the problem has that type.
  bool has_type(Type type) const;
  // Whether the first slice errs by a good part of its values, or by hundreds of budgets.
  bool is_gross() const;
  // In elements computed, for all the outputs.
  double whole_work() const;

 private:
  void add_samples(const Judgement& judgement, std::size_t output, std::size_t most);

  const Question& question_;
  Program program_;
  std::vector<Sample> samples_;
  std::size_t own_count_ = 0;
  std::vector<int> steps_, computed_steps_;
  std::vector<std::vector<int>> readers_;
  std::vector<bool> is_shared_;
};

}  // namespace ulpwise::engine
