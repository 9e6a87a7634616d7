#include "oracle/judge/gpu_judge.hpp"

#include <future>
#include <unordered_set>

#include "oracle/parallel.hpp"
#include "oracle/problem/shape.hpp"
#include "oracle/problem/text.hpp"

namespace ulpwise {
namespace {

// Up to so many open lines are all judged. Of more, the CPU first takes the worst and an even
// spread, and if any is off, the rest are estimated.
constexpr std::size_t most_counted = 1024, worst_taken = 32, spread_taken = 96;
constexpr std::int64_t lines_in_task = 1 << 13;

struct OpenLine {
  std::size_t output;
  std::int64_t number;
  gpu::LineSummary summary;
};

// In the background, so that the CPU can study meanwhile.
class RunningScreen {
 public:
  RunningScreen(gpu::ScreenOnGpu& screen, std::span<const Tensors> answers)
      : found_(std::async(std::launch::async, [&screen, answers, this] {
          return screen.run(answers, [&](std::int64_t done, std::int64_t planned) {
            if (is_abandoned_) throw gpu::Unfit("it was stopped");
            done_ = done;
            planned_ = planned;
          });
        })) {}
  ~RunningScreen() { is_abandoned_ = true; }

  std::vector<gpu::Summaries> summaries() {
    while (found_.wait_for(std::chrono::milliseconds(50)) != std::future_status::ready)
      tell_progress(done_, planned_);
    return found_.get();
  }

 private:
  std::atomic<bool> is_abandoned_ = false;
  std::atomic<std::int64_t> done_ = 0, planned_ = 0;
  std::future<std::vector<gpu::Summaries>> found_;
};

}  // namespace

// Turns one answer's summaries, and the score of its studied lines, into its whole score.
class GpuJudge::Settlement {
 public:
  Settlement(const GpuJudge& judge, const Tensors& answer, const gpu::Summaries& summaries,
             AnswerScore& score)
      : judge_(judge),
        lines_(judge.screen_.lines()),
        answer_(answer),
        summaries_(summaries),
        score_(score) {
    for (const gpu::Lines& lines : lines_) is_judged_.emplace_back(lines.count());
  }

  void run() {
    take_in(score_.lines);
    std::vector<OpenLine> open;
    count_passed(&open);
    if (open.empty()) return score_.merge(passed_);
    if (open.size() > most_counted) {
      const double most_passed = judge_sample(open);
      std::erase_if(open,
                    [&](const OpenLine& line) { return is_judged_[line.output][line.number]; });
      if (most_passed < infinity || !score_.disagreement.empty())
        estimate(std::exchange(open, {}), most_passed);
    }
    judge(open);
    // Outputs that share their rows are judged together, so fewer lines may be left.
    count_passed(nullptr);
    score_.merge(passed_);
  }

 private:
  std::size_t output_named(std::string_view name) const {
    return std::ranges::find(lines_, name, &gpu::Lines::output) - lines_.begin();
  }

  // fp64 errs by some 2^-29 of a budget, so a whole budget between the two sums is no rounding.
  void take_in(std::span<const JudgedLine> judged) {
    for (const JudgedLine& line : judged) {
      const std::size_t output = output_named(line.output);
      const std::int64_t number = lines_[output].number_of(line.first);
      is_judged_[output][number] = true;
      const gpu::LineSummary summary = gpu::summary_in(summaries_[output], number);
      // A sampled floor is twice its budget for under one element in 10^7.
      const bool is_sampled = judge_.screen_.has_sampled_floors();
      if (line.is_studied && std::isfinite(line.checksum) &&
          summary.floors > line.limits * (is_sampled ? 2 : 1.001) + 1e-44 &&
          std::isfinite(summary.checksum))
        has_high_floors_ = true;
      const double allowed = line.widest_limit + (line.is_studied ? 0 : summary.floors) +
                             0x1p-30 * (summary.sizes + std::abs(line.checksum));
      const double apart = std::abs(summary.checksum - line.checksum);
      const bool has_other_values = apart > allowed && std::isfinite(apart) &&
                                    (line.is_studied || line.is_off || summary.floors > 0);
      if (!score_.disagreement.empty() ||
          !(has_other_values || summary.was_left_out ||
            (line.is_off && !summary.is_open && !has_high_floors_ && !is_sampled)))
        continue;
      score_.disagreement = fmt::format(
          "the device is at fault: {} and the CPU disagree on {}{}, so nothing that it computed is "
          "trusted; judge with oracle=cpu",
          judge_.screen_.gpu().name(), line.output,
          shape_text(position_of(line.first, answer_.find(line.output)->second.shape())));
    }
    if (has_high_floors_ && score_.disagreement.empty())
      throw gpu::Unfit("the GPU's lower bounds on the budgets were too high");
  }

  // Of the lines that the CPU has not judged.
  void count_passed(std::vector<OpenLine>* open) {
    passed_ = {};
    for (std::size_t output = 0; output < lines_.size(); ++output) {
      const gpu::Lines& lines = lines_[output];
      const auto count_some = [&](std::int64_t task) {
        std::pair<AnswerScore, std::vector<OpenLine>> found;
        Tally& tally = judge_.study().tally_of(found.first, lines.output());
        const Range range = Range::piece(task, lines_in_task, lines.count());
        for (std::int64_t number = range.first; number < range.end(); ++number) {
          const gpu::LineSummary summary = gpu::summary_in(summaries_[output], number);
          if (is_judged_[output][number] || summary.was_left_out) continue;
          if (summary.is_open) {
            found.second.push_back({output, number, summary});
            continue;
          }
          const Line line{.count = lines.length_of(number), .care = Care::screen};
          LineHolding holding(lines.is_logarithm());
          holding.add_held(line.count, summary.sizes);
          tally.add_screened(line.count, summary.max_error);
          tally.end_line(holding, line);
        }
        return found;
      };
      map_then_fold(ceil_div(lines.count(), lines_in_task), count_some, [&](const auto& found) {
        passed_.merge(found.first);
        if (open != nullptr) open->insert(open->end(), found.second.begin(), found.second.end());
      });
    }
  }

  // Gives the lines that are off, by their outputs and numbers.
  std::set<std::pair<std::size_t, std::int64_t>> judge(std::span<const OpenLine> open) {
    if (open.empty()) return {};
    const auto keys = std::make_shared<std::unordered_set<std::int64_t>>();
    for (const OpenLine& line : open) keys->insert(lines_[line.output].line(line.number).key);
    Evaluation evaluation = judge_.evaluation_;
    evaluation.choose = [keys](const Line& line, bool) {
      return keys->contains(line.key) ? Care::screen : Care::skip;
    };
    std::set<std::int64_t> studied;
    BlockJudge blocks(judge_.question_, evaluation, judge_.options_, {.lists_lines = true});
    AnswerScore more = std::move(blocks.scores_of({&answer_, 1}, studied).front());
    take_in(more.lines);
    std::set<std::pair<std::size_t, std::int64_t>> off;
    for (const JudgedLine& line : std::exchange(more.lines, {})) {
      const std::size_t output = output_named(line.output);
      if (line.is_off) off.emplace(output, lines_[output].number_of(line.first));
    }
    score_.merge(more);
    return off;
  }

  // Gives the most floors by which a line that passed was off; or infinity, if none failed.
  double judge_sample(std::vector<OpenLine> open) {
    std::vector<OpenLine> sample;
    for (std::size_t i = 0; i < spread_taken; ++i)
      sample.push_back(open[(2 * i + 1) * open.size() / (2 * spread_taken)]);
    std::ranges::partial_sort(open, open.begin() + worst_taken, std::greater(),
                              [](const OpenLine& line) { return line.summary.worst; });
    sample.insert(sample.end(), open.begin(), open.begin() + worst_taken);
    const auto off = judge(sample);
    double most_passed = 1;
    for (const OpenLine& line : sample) {
      if (!off.contains({line.output, line.number}) && std::isfinite(line.summary.worst))
        most_passed = std::max<double>(most_passed, line.summary.worst);
    }
    if (off.empty()) return infinity;
    return most_passed;
  }

  // As a survey does, it takes each budget for that multiple of its floor.
  void estimate(const std::vector<OpenLine>& open, double multiple) {
    const auto estimate_some = [&](std::int64_t task) {
      AnswerScore found;
      const Range range = Range::piece(task, lines_in_task / 8, std::ssize(open));
      for (const auto& [output, number, summary] :
           std::span(open).subspan(range.first, range.count)) {
        const Line line = lines_[output].line(number);
        const Shape& shape = answer_.find(line.output)->second.shape();
        const double used = multiple < infinity ? summary.worst / multiple : 0;
        const bool fills_row = 2 * std::int64_t{summary.strained} > line.count && line.step == 1 &&
                               !shape.empty() &&
                               line.first % shape.back() + line.count <= shape.back();
        judge_.study()
            .tally_of(found, line.output)
            .add_surveyed(fills_row ? line.first : line.index(summary.column),
                          {.elements = line.count,
                           .off = used > 1 ? std::int64_t{summary.strained} : 0,
                           .max_error = std::isfinite(summary.max_error) ? summary.max_error : 0},
                          std::vector(fills_row ? line.count : 1, used));
        found.surveyed += multiple < infinity ? line.count : 0;
      }
      return found;
    };
    map_then_fold(ceil_div(std::ssize(open), lines_in_task / 8), estimate_some,
                  [&](const AnswerScore& found) { score_.merge(found); });
  }

  const GpuJudge& judge_;
  const std::vector<gpu::Lines>& lines_;
  const Tensors& answer_;
  const gpu::Summaries& summaries_;
  AnswerScore& score_;
  AnswerScore passed_;
  std::vector<std::vector<bool>> is_judged_;
  bool has_high_floors_ = false;
};

GpuJudge::GpuJudge(const Question& question, Evaluation evaluation, const JudgeOptions& options,
                   bool keeps)
    : question_(question),
      evaluation_(std::move(evaluation)),
      options_(options),
      keeps_(keeps),
      screen_(options.gpu, question.formula(), evaluation_.contract, keeps) {
  if (options.precision != Precision::fp64)
    throw gpu::Unfit("the GPU's reference is in fp64 alone");
  evaluation_.skips_lines = true;
  evaluation_.choose = [choose = evaluation_.choose](const Line& line, bool edge) {
    return choose(line, edge) == Care::study ? Care::study : Care::skip;
  };
}

std::vector<AnswerScore> GpuJudge::scores_of(std::span<const Tensors> answers,
                                             std::set<std::int64_t>& studied,
                                             const std::function<void()>& meanwhile) {
  RunningScreen running(screen_, answers);
  if (!study_) study_.emplace(question_, evaluation_, options_, BlockJudge::Habits{keeps_, true});
  std::vector<AnswerScore> scores = study_->scores_of(answers, studied);
  meanwhile();
  const std::vector<gpu::Summaries> summaries = running.summaries();
  for (std::size_t i = 0; i < answers.size(); ++i)
    Settlement(*this, answers[i], summaries[i], scores[i]).run();
  return scores;
}

}  // namespace ulpwise
