#include "oracle/judge/judge.hpp"

#include "oracle/budget/chip.hpp"
#include "oracle/judge/escalation.hpp"
#include "oracle/judge/tally.hpp"
#include "oracle/parallel.hpp"
#include "oracle/problem/text.hpp"
#include "oracle/problem/vocabulary.hpp"

namespace ulpwise {
namespace {

// Once this many in a patch are off even by their close budgets, no other can change the verdict.
constexpr int max_close_failures = 8;

struct BlockTallies {
  std::vector<std::pair<std::string_view, Tally>> by_output;
  std::int64_t elements_off = 0;
};

class BlockJudge {
 public:
  BlockJudge(const Problem& problem, const Operation& operation, const Contract& contract,
             Precision precision)
      : problem_(problem), operation_(operation), contract_(contract), precision_(precision) {}

  OutputCast cast_of(std::string_view output) const {
    return {.format = format_of(problem_.tensor(output).type()),
            .saturates = operation_.saturates(output),
            .may_truncate = contract_.has("truncated-output"),
            .may_flush = contract_.has("flush-subnormals")};
  }

  BlockTallies operator()(std::int64_t block) const {
    BlockTallies tallies;
    Escalation escalation(operation_);
    for (const Patch& patch : operation_.evaluate(block)) {
      if (patch.elements.empty() || !problem_.has(patch.output)) continue;
      const std::vector<Comparison> compared = compare(patch, escalation);
      Tally tally(problem_.tensor(patch.output), cast_of(patch.output));
      for (std::size_t first = 0; first < compared.size(); first += patch.row_length) {
        tally.add_row(std::span(compared).subspan(first, patch.row_length));
      }
      for (const Comparison& element : compared) tallies.elements_off += element.off ? 1 : 0;
      tallies.by_output.emplace_back(patch.output, std::move(tally));
    }
    return tallies;
  }

 private:
  // Whether fp64's own error could change the element test, or is not small beside the budget.
  bool is_open(const Comparison& element, double radius, const OutputCast& cast) const {
    if (precision_ != Precision::fp64) return precision_ == Precision::mpfr;
    if (radius == 0) return false;
    if (!std::isfinite(radius)) return true;
    if (radius < element.limit / 1024) return std::abs(element.inner_error - element.limit) <= radius;
    return cast.inner_error(element.got, {element.exact.high, radius}) > 0 ||
           cast.inner_error(element.got, {element.exact.high, -radius}) > 0;
  }

  std::vector<Comparison> compare(const Patch& patch, Escalation& escalation) const {
    const Tensor& output = problem_.tensor(patch.output);
    const OutputCast cast = cast_of(patch.output);
    const double sigmas = sigmas_for(output.size());
    std::vector<Comparison> compared(patch.elements.size());
    int close_failures = 0;
    for (std::size_t i = 0; i < compared.size(); ++i) {
      const Expectation& expected = patch.elements[i];
      Comparison& element = compared[i];
      element = {.index = expected.index,
                 .got = output.at(expected.index),
                 .exact = {expected.exact.value},
                 .budget = expected.budget,
                 .group = expected.group,
                 .limit = expected.budget.limit(sigmas)};
      element.inner_error = cast.inner_error(element.got, element.exact);
      if (is_open(element, expected.exact.safe_radius(), cast)) {
        const double tolerance = std::isfinite(element.limit) ? element.limit * 0x1p-40 : 0;
        element.exact = escalation.settle(patch.output, element.index, tolerance);
        element.inner_error = cast.inner_error(element.got, element.exact);
        element.settled_by_mpfr = true;
      }
      if (patch.close_budget && close_failures < max_close_failures &&
          element.inner_error > element.budget.limit(1)) {
        element.budget = patch.close_budget(i);
        element.limit = element.budget.limit(sigmas);
        close_failures += element.inner_error > element.limit ? 1 : 0;
      }
      // Where the arithmetic is exact, ties too must go the right way.
      const bool bit_for_bit = element.limit == 0 && expected.exact.radius == 0;
      element.off = bit_for_bit ? !cast.gives(element.got, element.exact.high)
                                : std::isinf(element.inner_error) || !(element.inner_error <= element.limit);
    }
    return compared;
  }

  const Problem& problem_;
  const Operation& operation_;
  const Contract& contract_;
  Precision precision_;
};

void conclude(Findings& findings, bool blind) {
  std::int64_t elements = 0;
  std::int64_t off = 0;
  for (const OutputFindings& output : findings.outputs) {
    findings.budget_used = std::max(
        {findings.budget_used, output.element_used, output.aggregate_used, output.gain_used});
    elements += output.elements;
    off += output.elements_off;
  }
  if (off > 0 || findings.budget_used > 1) {
    findings.outcome = Outcome::fail;
  } else if (elements == 0 || blind) {
    findings.outcome = Outcome::inconclusive;
    const auto& worst = findings.outputs.front().worst;
    findings.reason = elements == 0 || !worst
                          ? "the outputs have no elements"
                          : fmt::format("in most rows the budget is over half the size of the values "
                                        "(largest term: {})", worst->largest_term);
  }
}

}  // namespace

Judgement judge(const Problem& problem, const Contract& contract, const JudgeOptions& options) {
  const auto operation =
      make_operation(problem, {contract, {.fp32 = options.precision == Precision::fp32}});
  const BlockJudge judge_block(problem, *operation, contract, options.precision);
  const std::vector<std::string> names = output_names(problem);
  std::map<std::string_view, Tally> tallies;
  for (const std::string& name : names) {
    tallies.emplace(name, Tally(problem.tensor(name), judge_block.cast_of(name)));
  }

  Judgement judgement{.findings = {.contract = contract}};
  const bool all = options.blocks.empty();
  const auto block_at = [&](std::int64_t i) { return all ? i : options.blocks[i]; };
  std::int64_t folded = 0;
  map_then_fold(
      all ? operation->block_count() : std::ssize(options.blocks),
      [&](std::int64_t i) { return judge_block(block_at(i)); },
      [&](const BlockTallies& block) {
        for (const auto& [name, tally] : block.by_output) tallies.at(name).merge(tally);
        if (!block.by_output.empty()) judgement.blocks.push_back({block_at(folded), block.elements_off});
        ++folded;
      });

  Findings& findings = judgement.findings;
  for (const std::string& name : names) findings.outputs.push_back(tallies.at(name).findings(name));
  conclude(findings, tallies.at(names.front()).is_blind());
  if (!contract.arch().empty() && !chip_named(contract.arch()).modelled) {
    findings.notes.push_back(fmt::format(
        "{} has no published or measured model of its matrix unit; the default one was assumed",
        contract.arch()));
  }
  if (options.precision == Precision::fp32) {
    findings.notes.emplace_back("judged against an fp32 reference, whose own error counts as the kernel's");
  }
  return judgement;
}

}  // namespace ulpwise
