// Each rival is first tried on the line with the worst element, which rules out nearly all, and
// only then on the lines that were studied.
#include "oracle/diagnosis/diagnosis.hpp"

#include "oracle/budget/clauses.hpp"
#include "oracle/diagnosis/patterns.hpp"
#include "oracle/formula/node.hpp"
#include "oracle/numbers/format.hpp"
#include "oracle/parallel.hpp"
#include "oracle/problem/text.hpp"
#include "oracle/problem/vocabulary.hpp"
#include "oracle/rival.hpp"

namespace ulpwise {
namespace {

constexpr std::size_t most_failing_lines = 32;
constexpr std::size_t ranking_lines = 24;
constexpr std::size_t least_evidence = 8;  // Elements that a partial fit must explain.
constexpr std::int64_t neighbourhood = 16;

using Lines = std::set<std::int64_t>;
using Elements = std::set<std::pair<std::string, std::int64_t>>;

Elements elements_off(const Judgement& judgement) {
  Elements elements;
  for (const ElementOff& element : judgement.off) elements.emplace(element.output, element.index);
  return elements;
}

double rms_budget(const Judgement& judgement) {
  double sum = 0;
  for (const OutputFindings& output : judgement.findings.outputs) sum += output.rms_budget;
  return sum;
}

bool failed(const OutputFindings& output) {
  return output.elements_off > 0 || std::max(output.aggregate_used, output.gain_used) > 1;
}

class Diagnosis {
 public:
  Diagnosis(const Question& question, const Judgement& failure)
      : question_(question),
        problem_(question.problem()),
        failure_(failure.findings),
        contract_(failure.findings.contract),
        lines_(failure.studied_lines) {
    std::vector<ElementOff> off = failure.off;
    std::stable_sort(off.begin(), off.end(), [](const ElementOff& left, const ElementOff& right) {
      return left.budget_used > right.budget_used;
    });
    off.resize(std::min(off.size(), most_failing_lines));
    for (const ElementOff& element : off) lines_.insert(element.line_key);
    if (!off.empty()) worst_ = off.front();
    if (worst_) {
      worst_line_ = {worst_->line_key};
    } else if (!lines_.empty()) {
      worst_line_ = {*lines_.rbegin()};
    }
  }

  std::vector<Cause> by_other_problems() {
    if (!question_.is_in_catalogue()) return {};
    const Symptoms symptoms{problem_, worst_ ? std::string_view(worst_->output) : "",
                            worst_ ? worst_->index : 0};
    const std::vector<Rival> rivals = rivals_of(symptoms);
    off_in_worst_line_ = elements_off(judged(question_, contract_, worst_line_));
    std::vector<std::optional<Problem>> survivors(rivals.size());
    parallel_for(std::ssize(rivals),
                 [&](std::int64_t i) { survivors[i] = first_trial(rivals[i]); });

    std::vector<Cause> whole, partial;
    for (const Rival& rival : rivals) {
      if (rival.reach == Rival::Reach::observed) partial.push_back({rival.cause, rival.story});
    }
    for (std::size_t i = 0; i < rivals.size(); ++i) {
      const Rival& rival = rivals[i];
      const std::optional<Problem>& survivor = survivors[i];
      if (!survivor) continue;
      const Judgement result = judged(*survivor, contract_, lines_);
      if (explains(result)) {
        if (!is_nearer(result)) continue;
        whole.push_back({rival.cause, fits(rival.story, result)});
      } else if (rival.reach == Rival::Reach::nearby) {
        partial.push_back(
            {rival.cause, fmt::format("around the worst element, fits {}", rival.story)});
      } else if (rival.reach == Rival::Reach::everywhere && explains_all_off(result)) {
        partial.push_back(
            {rival.cause, fmt::format("the elements that are off fit {}", rival.story)});
      }
    }
    return whole.empty() ? partial : whole;
  }

  std::vector<Cause> by_weaker_contracts() const {
    Lines some = worst_line_;
    std::size_t place = 0;
    for (const std::int64_t line : lines_) {
      if (place++ % (lines_.size() / ranking_lines + 1) == 0) some.insert(line);
    }
    const std::span<const Clause> clauses = all_clauses();
    std::vector<std::pair<double, const Clause*>> ranked(clauses.size());
    const double own_width = rms_budget(judged(question_, contract_, worst_line_));
    parallel_for(std::ssize(clauses), [&](std::int64_t i) {
      const Judgement first = judged(question_, with(clauses[i]), worst_line_);
      const bool may_fit = first.off.empty() && (worst_ || rms_budget(first) != own_width);
      ranked[i] = {may_fit ? implausibility(clauses[i], judged(question_, with(clauses[i]), some))
                           : infinity,
                   &clauses[i]};
    });
    std::sort(ranked.begin(), ranked.end());
    std::vector<Cause> causes;
    for (const auto& [rank, clause] : ranked) {
      if (std::isinf(rank) || causes.size() == 2) break;
      const Judgement result = judged(question_, with(*clause), lines_);
      // Where all operands are subnormal, flushing leaves nothing to judge, and still explains.
      const bool all_flushed =
          clause->name == "flush-subnormals" && result.findings.outcome() == Outcome::inconclusive;
      if (!explains(result) && !all_flushed) continue;
      causes.push_back(
          {std::string(clause->name),
           fits(fmt::format("--contract {}, where {}", clause->name, clause->meaning), result)});
    }
    return causes;
  }

 private:
  static Judgement judged(const Question& question, const Contract& contract, const Lines& lines) {
    return judge(question, contract, {.only_lines = &lines});
  }

  // A rival that leaves most of a failed output free to hold anything explains nothing.
  bool explains(const Judgement& rival) const {
    if (rival.findings.outcome() != Outcome::inconclusive)
      return rival.findings.outcome() == Outcome::pass;
    return std::ranges::all_of(failure_.outputs, [&](const OutputFindings& output) {
      const auto& others = rival.findings.outputs;
      const auto same = std::ranges::find(others, output.name, &OutputFindings::name);
      return !failed(output) || (same != others.end() && same->held_share >= 0.5);
    });
  }

  static std::string fits(std::string_view story, const Judgement& result) {
    return fmt::format("fits {} ({:.2g} of that budget)", story, result.findings.budget_used);
  }

  // First by how well the budgets' shape matches the errors. Among alike shapes, by how near the
  // share is to what a kernel with that clause uses: less for partials, since few have all 32.
  double implausibility(const Clause& clause, const Judgement& result) const {
    if (!result.off.empty()) return infinity;
    double misfit = 0;
    for (const OutputFindings& output : result.findings.outputs) misfit += output.misfit;
    const double usual_share = clause.name.ends_with("partials") ? 0.1 : 0.3;
    const double share = clause.name == "truncated-output"
                             ? usual_share
                             : std::max(result.findings.budget_used, 1e-3);
    // Kernels seldom sum in a 16-bit type that is not their own, and the budget for interleaving is
    // so wide that it hides errors which interleaving would never make.
    const Type input = engine::leading_type(question_.formula());
    const bool foreign =
        clause.name.substr(2).starts_with("16") && !clause.name.starts_with(name_of(input));
    const double prior = clause.name == "interleaved-accumulators" ? 1
                         : !foreign                                ? 0
                         : input == Type::fp16                     ? 0.05
                                                                   : 0.3;
    return misfit + prior + std::abs(std::log(share / usual_share)) / 10;
  }

  Contract with(const Clause& clause) const { return contract_.with(Contract(clause.name)); }

  std::optional<Problem> first_trial(const Rival& rival) const {
    if (rival.reach == Rival::Reach::observed) return std::nullopt;
    Problem other = problem_;
    try {
      rival.change(other);
      const Judgement result = judged(other, contract_, worst_line_);
      if (result.findings.outcome() == Outcome::inconclusive && !explains(result))
        return std::nullopt;
      for (const ElementOff& element : result.off) {
        if (!worst_ || rival.reach == Rival::Reach::wholly) return std::nullopt;
        const std::int64_t place = element.index - element.line_key,
                           worst = worst_->index - worst_->line_key;
        const bool counts = rival.reach == Rival::Reach::everywhere ||
                            place / neighbourhood == worst / neighbourhood;
        if (counts && off_in_worst_line_.contains({element.output, element.index}))
          return std::nullopt;
      }
      return other;
    } catch (const BadInput&) {
      return std::nullopt;
    }
  }

  // A failure that is only just one may pass a rival by chance, without being any nearer to it.
  bool is_nearer(const Judgement& rival) const {
    const auto relative = [](const OutputFindings& output) {
      return output.rms_error / output.rms_exact;
    };
    double before = 0, after = 0;
    for (const OutputFindings& output : failure_.outputs) {
      if (output.element_used > 4) return true;
      if (!failed(output)) continue;
      before += relative(output);
      for (const OutputFindings& other : rival.findings.outputs)
        after += other.name == output.name ? relative(other) : 0;
    }
    return after < 0.9 * before;
  }

  bool explains_all_off(const Judgement& rival) {
    if (!off_) off_ = elements_off(judged(question_, contract_, lines_));
    return off_->size() >= least_evidence && rival.findings.outcome() == Outcome::fail &&
           std::none_of(rival.off.begin(), rival.off.end(), [&](const ElementOff& element) {
             return off_->contains({element.output, element.index});
           });
  }

  const Question& question_;
  const Problem& problem_;
  const Findings& failure_;
  Contract contract_;
  Lines lines_, worst_line_;
  std::optional<ElementOff> worst_;
  Elements off_in_worst_line_;
  std::optional<Elements> off_;
};

}  // namespace

void diagnose(const Question& question, Judgement& judgement) {
  Findings& findings = judgement.findings;
  Diagnosis diagnosis(question, judgement);
  std::vector<Cause> causes = diagnosis.by_other_problems();
  if (causes.empty()) causes = diagnosis.by_weaker_contracts();
  for (const Cause& cause : patterns_in(findings, causes.empty())) causes.push_back(cause);
  for (const Cause& cause : causes) {
    const auto same = [&](const Cause& other) { return other.name == cause.name; };
    if (std::none_of(findings.causes.begin(), findings.causes.end(), same))
      findings.causes.push_back(cause);
  }
  if (findings.causes.empty()) findings.notes.emplace_back(no_cause_found);
}

}  // namespace ulpwise
