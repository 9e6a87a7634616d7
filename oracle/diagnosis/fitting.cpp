#include "oracle/diagnosis/fitting.hpp"

#include <numeric>

#include "oracle/formula/operation.hpp"
#include "oracle/numbers/normal_equations.hpp"
#include "oracle/numbers/row_math.hpp"

namespace ulpwise::engine {
namespace {

constexpr int most_rounds = 8, most_whole_steps = 24;
// A constant that grows so many times stands for a term that the formula lacks.
constexpr double most_likely_growth = 1000;
constexpr double price_of_a_parameter = 6, dearest_free_value = 9;

// In elements computed. A formula with other axes shares no slice, and is computed whole.
constexpr double most_whole_work = 2e7;

using Values = std::vector<double>;

// Of a squared residual.
double weight_of(const Observed& element) {
  const double variance = element.noise * element.noise + element.ulp * element.ulp / 12;
  return std::isfinite(variance) && variance > 0 ? 1 / variance : 0;
}

double price_of_starts(const Edit& edit) {
  return edit.prior_cost + 1.5 * std::log(static_cast<double>(edit.starts.size()));
}

class Fitting {
 public:
  Fitting(const Edit& edit, std::span<const Sample> samples) : edit_(edit), samples_(samples) {}

  void consider(const Parameters& parameters) {
    const Score score = score_of(edit_, samples_, parameters);
    if (best_ && !(score.after < best_->score.after)) return;
    best_ = {&edit_, parameters, score};
  }

  // Gauss-Newton steps, which go on only while the edit shows promise.
  void fit_reals() {
    Parameters at = best_->parameters;
    for (int round = 0; round < most_rounds; ++round) {
      const double before = best_->score.after;
      const auto [step, share_removed] = newton_step(at);
      if (!(share_removed > (round == 0 ? 0.15 : 0.02))) return;
      for (std::size_t i = 0; i < at.size(); ++i) {
        // A step past zero is an overshoot for a number that is a size, such as an epsilon.
        const bool overshoots = at.size() == 1 && round > 0 && at[i] * (at[i] + step[i]) < 0;
        at[i] = overshoots ? at[i] / 8 : at[i] + step[i];
      }
      consider(at);
      if (round > 1 && best_->score.after > 0.97 * before) return;
    }
  }

  void fit_wholes() {
    for (double step = 1, tried = 0; tried < most_whole_steps; ++tried) {
      const Parameters from = best_->parameters;
      consider({from[0] + step});
      if (best_->parameters == from) consider({from[0] - step});
      if (best_->parameters == from && std::abs(step) == 1) return;
      step = best_->parameters == from ? 1 : 2 * (best_->parameters[0] - from[0]);
    }
  }

  const std::optional<Fitted>& best() const { return best_; }

 private:
  // With the share of the weighted squares that it would remove if all were linear.
  std::pair<Parameters, double> newton_step(const Parameters& at) const {
    const std::size_t count = at.size();
    NormalEquations equations(count);
    for (const Sample& sample : samples_) {
      const Values here = sample.predicted(edit_.changes, at);
      std::vector<Values> slopes(here.size(), Values(count));
      for (std::size_t i = 0; i < count; ++i) {
        Parameters moved = at;
        const double step = count == 1 && at[i] != 0 ? at[i] / 128 : 1.0 / 128;
        moved[i] += step;
        const Values there = sample.predicted(edit_.changes, moved);
        for (std::size_t e = 0; e < here.size(); ++e) slopes[e][i] = (there[e] - here[e]) / step;
      }
      for (std::size_t e = 0; e < here.size(); ++e) {
        const double residual = sample.elements[e].got - here[e];
        if (std::isfinite(residual + total_of(slopes[e])))
          equations.add(slopes[e], residual, weight_of(sample.elements[e]));
      }
    }
    const Parameters step = equations.solution();
    return {step, equations.share_explained_by(step)};
  }

  const Edit& edit_;
  std::span<const Sample> samples_;
  std::optional<Fitted> best_;
};

Problem changed_into(const OtherProblem& other, const Problem& own) {
  Problem problem = own;
  for (const auto& [key, value] : other.keys)
    value.empty() ? problem.erase(key) : problem.set(key, value);
  for (const auto& [name, source] : other.tensors)
    source.empty() ? problem.erase(name) : problem.set(name, own.tensor(source));
  return problem;
}

bool shares_slices(const Program& program, const Program& own) {
  return std::ranges::equal(
      program.results(), own.results(), [&](const Result& left, const Result& right) {
        return left.axes == right.axes && left.strides == right.strides &&
               std::ranges::all_of(order_of(left.axes), [&](int axis) {
                 return program.whole().count[axis] == own.whole().count[axis];
               });
      });
}

// Where the output holds a step of that program: `step`, or its own.
Values predicted_by(const Program& program, const Sample& sample, int step) {
  Box box = program.whole();
  for (const int axis : order_of(sample.result->axes)) {
    box.first[axis] = sample.slice.box().first[axis];
    box.count[axis] = sample.slice.box().count[axis];
  }
  const int root = step >= 0 ? step : program.result(sample.result->name).step;
  return sample.picked(box, computed_over(program, root, sample.result->axes, box));
}

Values predicted_by(const Tensors& outputs, const Sample& sample) {
  const auto found = outputs.find(sample.result->name);
  if (found == outputs.end()) throw BadInput("the other problem lacks an output");
  const Box& box = sample.slice.box();
  const Order order = order_of(sample.result->axes);
  const Array values = box.make(order);
  double* next = values.data;
  box.for_each_offset(
      order, sample.result->strides, [&](std::int64_t index) { *next++ = found->second.at(index); },
      sample.slice.program().index_of(*sample.result, box.first));
  return sample.picked(box, values);
}

std::vector<Values> predicted_by(const OtherProblem& other, std::span<const Sample> samples) {
  const FailedOutput& failed = *samples[0].failed;
  const Program& own = failed.program();
  std::vector<Values> all;
  if (other.step >= 0) {
    for (const Sample& sample : samples)
      all.push_back(
          predicted_by(own, sample, sample.result == failed.first().result ? other.step : -1));
    return all;
  }
  const Formula formula = other.clause.empty()
                              ? formula_of(changed_into(other, failed.question().problem()))
                              : failed.question().formula();
  const Program program(formula, own.contract().with(Contract(other.clause)));
  const bool is_whole = !shares_slices(program, own);
  if (is_whole && failed.whole_work() > most_whole_work) throw BadInput("too large");
  const Tensors outputs = is_whole ? outputs_in_fp32(formula, {}) : Tensors();
  for (const Sample& sample : samples) {
    all.push_back(is_whole ? predicted_by(outputs, sample) : predicted_by(program, sample, -1));
  }
  return all;
}

bool is_elementwise_from(const Slice& slice, int step, AxisSet axes) {
  const auto uses_up = [&](int later) { return (slice.program().used_up(later) & axes) != 0; };
  return (axes & ~slice.plan().axes) == 0 && std::ranges::none_of(slice.following(step), uses_up);
}

}  // namespace

std::vector<Values> predicted_by(const Edit& edit, std::span<const Sample> samples,
                                 const Parameters& parameters) {
  if (edit.problem && !samples.empty()) return predicted_by(*edit.problem, samples);
  std::vector<Values> all;
  for (const Sample& sample : samples) all.push_back(sample.predicted(edit.changes, parameters));
  return all;
}

Score score_of(const Edit& edit, std::span<const Sample> samples, const Parameters& parameters) {
  const std::vector<Values> predicted = predicted_by(edit, samples, parameters);
  Score score;
  for (std::size_t i = 0; i < samples.size(); ++i)
    score += samples[i].score(predicted[i], edit.may_be_local(), edit.explains_specials());
  return score;
}

std::optional<Fitted> fitted(const Edit& edit, std::span<const Sample> samples,
                             const std::vector<Parameters>& starts) {
  Fitting fitting(edit, samples);
  try {
    for (const Parameters& start : starts) fitting.consider(start);
    if (!fitting.best()) return std::nullopt;
    if (edit.fit == Fit::real) fitting.fit_reals();
    if (edit.fit == Fit::whole) fitting.fit_wholes();
  } catch (const BadInput&) {
    return std::nullopt;
  }
  Fitted best = *fitting.best();
  best.price = price_of_starts(edit) + price_of_a_parameter * best.free_numbers() +
               (best.score.spared > 0 ? 2 * unusual : 0) + std::max(best.score.special, 0.0);
  if (best.free_numbers() == 1 && edit.fit == Fit::real && edit.unchanged != 0 &&
      std::abs(best.parameters[0] / edit.unchanged) > most_likely_growth)
    best.price += 3 * unusual;
  return best;
}

double least_price(const Edit& edit) {
  // A single real start is only somewhere to begin.
  const bool must_be_fitted = edit.fit == Fit::real && edit.starts.size() == 1;
  return price_of_starts(edit) + (must_be_fitted ? price_of_a_parameter : 0);
}

double work_to_fit(const Edit& edit, const Sample& sample) {
  // Making another problem's formula takes about as long as so many elements.
  if (edit.problem) {
    const Slice& slice = sample.slice;
    const double shared = shared_work(slice.program(), slice.plan(), slice.box());
    return slice.work() + 50'000 + (shared > slight_shared_work ? shared : 0);
  }
  const std::size_t steps = edit.fit == Fit::none ? 0 : edit.starts.front().size() + 2;
  // Comparing an element takes a logarithm and some roundings.
  const auto comparing = static_cast<double>(8 * sample.elements.size());
  return (sample.slice.work(edit.changes) + comparing) *
         static_cast<double>(edit.starts.size() + steps);
}

std::optional<Implied> implied(const Sample& sample, int step, Free how, AxisSet along) {
  const Slice& slice = sample.slice;
  const AxisSet axes = slice.program()[step].axes & along;
  if (!slice.value(step) || !is_elementwise_from(slice, step, axes)) return std::nullopt;
  const Box& box = slice.box();
  const std::int64_t groups = box.size(axes);
  const Array numbers = box.make(axes);
  std::iota(numbers.data, numbers.data + groups, 0.0);
  const Values group_of = sample.picked(box, numbers);
  const auto group = [&](std::size_t e) { return static_cast<std::size_t>(group_of[e]); };
  const auto predicted = [&](const Array& free) {
    return sample.picked(
        box, slice.predicted(step, box.map(slice.value(step), free, [&](double x, double y) {
          return how == Free::values ? y : how == Free::factor ? x * y : x + y;
        })));
  };

  const Array exact = how == Free::values
                          ? box.dense(slice.value(step), axes)
                          : box.map(numbers, [&](double) { return how == Free::factor ? 1. : 0.; });
  Implied result{box.map(exact, [](double x) { return x; }), box.zeros(axes)};
  const double typical = largest_magnitude(slice.elements_of(step));
  const auto step_at = [&](double x) {
    return (x != 0 && how != Free::offset ? std::abs(x) : typical + 1e-3) / 512;
  };
  const bool are_sizes =
      how == Free::values && *std::min_element(exact.data, exact.data + groups) >= 0;
  for (int round = 0, moving = 1; round < most_rounds && (round < 2 || moving > 0); ++round) {
    moving = 0;
    const Values here = predicted(result.value);
    const Values moved = predicted(box.map(result.value, [&](double x) { return x + step_at(x); }));
    Values pull(groups), stiffness(groups);
    for (std::size_t e = 0; e < here.size(); ++e) {
      const double slope = moved[e] - here[e], residual = sample.elements[e].got - here[e];
      if (!std::isfinite(slope * residual)) continue;
      const double weight = weight_of(sample.elements[e]);
      pull[group(e)] += weight * slope * residual;
      stiffness[group(e)] += weight * slope * slope;
    }
    for (std::int64_t g = 0; g < groups; ++g) {
      const double unit = step_at(result.value.data[g]);
      result.precision.data[g] = unit / std::sqrt(stiffness[g]);
      double& value = result.value.data[g];
      const double change = stiffness[g] > 0 ? unit * pull[g] / stiffness[g] : 0;
      moving += std::abs(change) > 4 * unit && std::abs(change) > result.precision.data[g] ? 1 : 0;
      value = are_sizes && value > 0 && value + change < 0 ? value / 8 : value + change;
    }
  }

  const Values best = predicted(result.value);
  Values before(groups), after(groups);
  for (std::size_t e = 0; e < best.size(); ++e) {
    before[group(e)] += sample.elements[e].deviance;
    after[group(e)] += sample.deviance(sample.elements[e], best[e]);
  }
  for (std::int64_t g = 0; g < groups; ++g) {
    const double z = (result.value.data[g] - exact.data[g]) / result.precision.data[g];
    const double paid =
        after[g] + std::min(price_of_a_parameter / 2 + std::log1p(z * z), dearest_free_value);
    result.price += paid < before[g] ? paid : before[g];
  }
  // Many values give a ReLU's zero, or NaN.
  std::vector<bool> is_seen(groups);
  for (std::size_t e = 0; e < best.size(); ++e)
    is_seen[group(e)] = is_seen[group(e)] || !sample.elements[e].is_special();
  for (std::int64_t g = 0; g < groups; ++g) {
    if (!is_seen[g]) result.precision.data[g] = infinity;
  }
  result.score = sample.score(best);
  return result;
}

double SuspectStep::price() const {
  return std::transform_reduce(by_sample.begin(), by_sample.end(), 0.0, std::plus(),
                               std::mem_fn(&Implied::price));
}

std::optional<SuspectStep> suspected(const FailedOutput& failed, int step, Free how,
                                     AxisSet along) {
  SuspectStep suspect{step};
  for (const Sample& sample : failed.own_samples()) {
    const std::optional<Implied> own = implied(sample, step, how, along);
    if (!own || (suspect.by_sample.empty() && own->price > 0.8 * own->score.before))
      return std::nullopt;
    suspect.score += suspect.by_sample.emplace_back(*own).score;
  }
  return suspect;
}

}  // namespace ulpwise::engine
