#include "sweeps/scorecard/sensitivity.hpp"

#include <utility>

#include "kernels/catalogue.hpp"
#include "oracle/budget/clauses.hpp"
#include "oracle/judge/judge.hpp"
#include "oracle/numbers/format.hpp"
#include "oracle/numbers/mapped.hpp"
#include "oracle/parallel.hpp"

namespace ulpwise {
namespace {

// To within 4%, by bisection of the exponent.
double smallest_where(const std::function<bool(double)>& is_caught) {
  double low = -28, high = 3;
  if (!is_caught(std::exp2(high))) return infinity;
  if (is_caught(std::exp2(low))) high = std::exchange(low, -56);
  while (high - low > 0.06) {
    const double middle = (low + high) / 2;
    (is_caught(std::exp2(middle)) ? high : low) = middle;
  }
  return std::exp2(high);
}

class Probing {
 public:
  Probing(const Job& job, std::span<const Subject> kernels, Runner& runner) : job_(job) {
    for (const Subject& subject : kernels) {
      const std::string_view cause = kernel_named(subject.name).expected_cause;
      const bool may_be_sound =
          !subject.planted || std::ranges::count(all_clauses(), cause, &Clause::name) > 0;
      if (!may_be_sound || !subject.takes(job)) continue;
      const Trial trial = runner.launch(subject, job);
      if (!trial.problem) continue;
      arch_ = trial.findings.contract.arch();
      runs_.push_back({subject.name, cause, *trial.problem});
    }
    if (!runs_.empty()) exact_ = unrounded_outputs(runs_.front().problem);
  }

  std::vector<Sensitivity> rows() const {
    std::vector<Sensitivity> rows;
    if (runs_.empty()) return rows;
    const std::vector<OutputFindings> plain = judged(runs_.front().problem, "default").outputs;
    for (std::size_t output = 0; output < plain.size(); ++output) {
      add_row(rows, "default", output);
      for (const Clause& clause : all_clauses()) {
        const double width = judged(runs_.front().problem, clause.name).outputs[output].rms_budget;
        if (width > 1.01 * plain[output].rms_budget) add_row(rows, clause.name, output);
      }
    }
    return rows;
  }

 private:
  struct Run {
    std::string kernel;
    std::string_view clause;
    Problem problem;
  };

  Findings judged(const Problem& problem, std::string_view clause) const {
    return judge(problem, Contract(clause, arch_)).findings;
  }

  void add_row(std::vector<Sensitivity>& rows, std::string_view clause, std::size_t output) const {
    const Run* worst = nullptr;
    OutputFindings made;
    for (const Run& run : runs_) {
      if (!run.clause.empty() && run.clause != clause) continue;
      const Findings findings = judged(run.problem, clause);
      if (findings.outcome() == Outcome::fail ||
          findings.outputs[output].rms_error <= made.rms_error)
        continue;
      worst = &run;
      made = findings.outputs[output];
    }
    if (worst == nullptr) return;

    const Tensor &got = worst->problem.tensor(made.name), &exact = exact_.at(made.name);
    const auto error_at = [&](std::int64_t i) { return std::abs(got.at(i) - exact.at(i)); };
    std::int64_t at = 0;
    for (std::int64_t i = 1; i < got.size(); ++i) at = error_at(i) > error_at(at) ? i : at;
    const auto fails = [&](const std::function<double(double, std::int64_t)>& spoilt) {
      Problem problem = worst->problem;
      problem.set(made.name, mapped(exact, got.type(), spoilt));
      return judged(problem, clause).outcome() == Outcome::fail;
    };
    const double uniform = smallest_where([&](double error) {
      return fails([&](double x, std::int64_t) { return x * (1 + error); });
    });
    const double one_element = smallest_where([&](double error) {
      return fails(
          [&](double x, std::int64_t i) { return i == at ? x + error * made.rms_exact : x; });
    });
    rows.push_back({.op = job_.test_case.op(),
                    .type = job_.test_case.text("dtype"),
                    .clause = std::string(clause),
                    .output = made.name,
                    .kernel = worst->kernel,
                    .needs_clause = judged(worst->problem, "default").outcome() == Outcome::fail,
                    .uniform = {uniform, made.rms_error / made.rms_exact},
                    .one_element = {one_element, error_at(at) / made.rms_exact}});
  }

  const Job& job_;
  std::vector<Run> runs_;
  std::string arch_;
  Tensors exact_;
};

}  // namespace

std::vector<Sensitivity> sensitivities(const RunPlan& plan, std::span<const Subject> kernels,
                                       const WorkerOptions& worker, const RunnerOptions& runner) {
  std::set<Keys> distinct;
  for (const Job& job : plan.jobs) {
    if (std::ranges::any_of(kernels, [&](const Subject& kernel) { return kernel.takes(job); }))
      distinct.insert({{"op", job.test_case.op()}, {"dtype", job.test_case.text("dtype")}});
  }
  const std::vector<Keys> cases(distinct.begin(), distinct.end());
  std::vector<Sensitivity> rows;
  map_then_fold(
      std::ssize(cases),
      [&](std::int64_t i) {
        WorkerBench bench(worker);
        Runner launcher(bench, runner);
        launcher.open();
        const Job job{.test_case = Case(cases[i]), .given = cases[i]};
        return Probing(job, kernels, launcher).rows();
      },
      [&](const std::vector<Sensitivity>& more) {
        rows.insert(rows.end(), more.begin(), more.end());
      });
  std::ranges::stable_sort(rows, {}, &Sensitivity::op);
  return rows;
}

}  // namespace ulpwise
