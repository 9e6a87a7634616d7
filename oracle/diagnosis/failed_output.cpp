#include "oracle/diagnosis/failed_output.hpp"

#include "oracle/formula/tile_budgets.hpp"
#include "oracle/parallel.hpp"
#include "oracle/problem/shape.hpp"

namespace ulpwise::engine {
namespace {

constexpr std::size_t slices_of_failed_output = 8, slices_of_other_outputs = 2;
// An edit that moves a value far also moves its budget, so this share of an error may remain.
// In an output of a few elements, each digit must count.
constexpr double forgiven_share = 0.004, forgiven_among_few = 1e-5;
constexpr double costly_shared_work = 2 * slight_shared_work;
constexpr std::int64_t few_elements = 16, most_observed = 512;
constexpr std::ptrdiff_t most_edited_steps = 1024;  // The last so many.
// Of a sound element whose noise is wider than its ulp, and so shows.
constexpr double sound_deviance = 0.2;

double deviance_at(double error, double noise, double most) {
  if (error == 0) return 0;
  const double z = error / noise;
  return z < 1e9 ? std::min<double>(std::log1p(static_cast<float>(z * z)), most) : most;
}

// The slices that hold the worst element, others that are off, and places spread over the output.
// Where their kept values are costly, all are taken from where those are the same, as in one head.
std::vector<Box> boxes_of(const Program& program, const Result& result, const Plan& plan,
                          const Judgement& judgement, const OutputFindings& output,
                          std::size_t most) {
  std::vector<std::int64_t> tiles;
  const bool must_share = shared_work(program, plan, program.box(plan, 0)) > slight_shared_work;
  const auto add = [&](std::int64_t tile) {
    if (must_share && !tiles.empty()) {
      PerAxis place = program.box(plan, tile).first;
      for (const int axis : order_of(unsummed_axes(program, plan)))
        place[axis] = program.box(plan, tiles[0]).first[axis];
      tile = program.tile_of(plan, place);
    }
    if (std::ranges::count(tiles, tile) == 0 && program.box(plan, tile).size(result.axes) > 0)
      tiles.push_back(tile);
  };
  const auto add_element = [&](std::int64_t index) {
    add(program.tile_of(plan, program.place_of(result, index)));
  };
  if (output.worst) {
    std::int64_t index = 0;
    for (std::size_t axis = 0; axis < output.shape.size(); ++axis)
      index = index * output.shape[axis] + output.worst->position[axis];
    add_element(index);
  }
  std::vector<std::int64_t> off;
  for (const ElementOff& element : judgement.off) {
    if (element.output == output.name) off.push_back(element.index);
  }
  // Steps of the golden ratio spread evenly however many are taken.
  const auto spread = [](std::size_t turn, std::int64_t count) {
    return static_cast<std::int64_t>(std::fmod(0.618034 * static_cast<double>(turn), 1) *
                                     static_cast<double>(count));
  };
  for (std::size_t turn = 0; turn < 4 * most && !off.empty() && 2 * tiles.size() < most; ++turn)
    add_element(off[spread(turn, std::ssize(off))]);
  for (std::size_t turn = 0; turn < 4 * most && tiles.size() < most; ++turn)
    add(plan.tile_count - 1 - spread(turn, plan.tile_count));
  std::vector<Box> boxes;
  boxes.reserve(tiles.size());
  for (const std::int64_t tile : tiles) boxes.push_back(program.box(plan, tile));
  return boxes;
}

// As a row of dK needs every query's LSE. The formula's errors for those take many tiled verdicts.
bool keeps_costly_products(const Program& program, const Plan& plan, const Box& box, double most) {
  const auto multiplies = [&](int kept) {
    return std::ranges::any_of(program.cone(kept),
                               [&](int step) { return program[step].node->kind == Kind::dot; });
  };
  return shared_work(program, plan, box) > most && std::ranges::any_of(plan.kept, multiplies);
}

// Keeps elements at an odd stride, which meets every lane, and those that err most.
void thin_out(std::vector<Observed>& elements) {
  if (std::ssize(elements) <= most_observed) return;
  const std::int64_t stride = ceil_div(std::ssize(elements), most_observed) | 1;
  const auto worst = elements.begin() + most_observed / 32;
  std::ranges::nth_element(elements, worst, std::greater(),
                           [](const Observed& element) { return element.error / element.ulp; });
  elements.erase(
      std::remove_if(worst, elements.end(),
                     [&](const Observed& element) { return element.place % stride != 0; }),
      elements.end());
  std::ranges::sort(elements, {}, &Observed::place);
}

std::vector<Observed> observed(const Sample& sample, const Tensor& output, Evaluated made) {
  const Box& box = sample.slice.box();
  const Result& result = *sample.result;
  const Order order = order_of(result.axes);
  const Array exact = box.dense(made.value, order), radius = box.dense(made.radius, order);
  TileBudgets budgets(box, result.axes, std::move(made.errors));
  const std::int64_t columns = order.empty() ? 1 : box.count[order.back()];
  std::vector<Observed> elements;
  const auto add = [&](std::int64_t index) {
    const std::int64_t i = std::ssize(elements);
    Observed& element = elements.emplace_back(
        Observed{.place = i, .got = output.at(index), .exact = exact.data[i]});
    element.ulp = sample.cast.format.ulp(std::isfinite(element.got) ? element.got : 0);
    element.error = sample.cast.inner_error(element.got, {element.exact});
  };
  box.for_each_offset(order, result.strides, add,
                      sample.slice.program().index_of(result, box.first));
  thin_out(elements);
  for (Observed& element : elements) {
    Expectation expected{{element.exact, radius.data[element.place]}};
    if (std::isfinite(element.exact))
      budgets.fill(expected, element.place / columns, element.place % columns);
    element.budget = expected.budget.limit(usual_sigmas) + expected.exact.radius +
                     std::abs(expected.known_error);
  }
  return elements;
}

// The verdict may know closer bounds than the formula, such as the order of a matrix unit's sum, or
// that attention gives a mean of V. So budgets are narrowed to agree with it at the worst element.
// Those that lack some errors are widened likewise.
void add_noise(std::span<Sample> samples, const OutputFindings& findings, bool has_all_errors) {
  double factor = 1, widest = infinity;
  if (findings.worst && std::isfinite(findings.worst->budget) && !samples.empty()) {
    const WorstElement& worst = *findings.worst;
    const Observed& same =
        *std::ranges::min_element(samples[0].elements, {}, [&](const Observed& element) {
          return element.got == worst.got ? std::abs(element.exact - worst.exact) : infinity;
        });
    if (same.got == worst.got && worst.budget > 0)
      factor = std::clamp(worst.budget / same.budget, 1.0 / 64, has_all_errors ? 1.0 : 64.0);
    if (findings.rms_exact > 0) widest = std::max(findings.rms_exact, worst.budget);
  }
  const double forgiven = findings.elements <= few_elements ? forgiven_among_few : forgiven_share;
  std::map<std::pair<double, double>, double> copies;
  for (Sample& sample : samples) {
    sample.most_deviance = -2 * std::log(forgiven);
    for (Observed& element : sample.elements) {
      element.budget = std::fmin(factor * element.budget, widest) / usual_sigmas;
      // A value that is far too small must be predicted in its own digits, and not just as nothing.
      const double moved =
          std::fmin(std::abs(element.got - element.exact), 16 * std::abs(element.got));
      element.noise =
          element.budget + forgiven * (std::isfinite(moved) ? moved : 0) + 0x1p-20 * element.ulp;
      element.deviance = deviance_at(element.error, element.noise, sample.most_deviance);
      const double off = std::abs(element.got - element.exact);
      const double copy = std::isfinite(off) ? ++copies[{element.got, element.exact}] : 1;
      element.worth =
          deviance_at(off, element.noise + element.ulp / 2, sample.most_deviance) / (copy * copy);
    }
  }
}

}  // namespace

Score& Score::operator+=(const Score& other) {
  for (const auto part : {&Score::before, &Score::after, &Score::sound, &Score::special,
                          &Score::evidence, &Score::left})
    this->*part += other.*part;
  spared += other.spared;
  return *this;
}

std::vector<double> Sample::picked(const Box& box, const Array& values) const {
  const Array all = box.dense(values, result->axes);
  std::vector<double> own(elements.size());
  std::ranges::transform(elements, own.begin(),
                         [&](const Observed& element) { return all.data[element.place]; });
  return own;
}

std::vector<double> Sample::predicted(std::span<const Change> changes,
                                      const Parameters& parameters) const {
  return picked(slice.box(), slice.predicted(changes, parameters));
}

double Sample::deviance(const Observed& element, double predicted) const {
  return deviance_at(cast.inner_error(element.got, {predicted}), element.noise, most_deviance);
}

Score Sample::score(std::span<const double> predicted, bool may_be_local,
                    bool is_about_range) const {
  Score score;
  for (std::size_t i = 0; i < elements.size(); ++i) {
    const Observed& element = elements[i];
    double error = cast.inner_error(element.got, {predicted[i]});
    // A second rounding puts many values on ties. If either neighbour would do, it would explain
    // any small error.
    const double moved = std::abs(predicted[i] - element.exact);
    if (2 * std::abs(element.got - predicted[i]) == element.ulp && 2 * moved < element.ulp &&
        !cast.gives(element.got, predicted[i]))
      error = moved;
    if (may_be_local && element.error < 6 * element.noise &&
        error > 4 * element.ulp + 24 * element.noise) {
      error = element.error;
      ++score.spared;
    }
    const double after = deviance_at(error, element.noise, most_deviance);
    score.before += element.deviance;
    score.after += after;
    score.sound += sound_deviance * std::min(1.0, element.noise / element.ulp);
    // Where a run begins and ends is evidence, as a ReLU's zeros are. Its inside is not.
    const bool is_constant = i > 2 &&
                             std::ranges::count(std::span(elements).subspan(i - 3, 3), element.got,
                                                &Observed::got) == 3 &&
                             element.exact != elements[i - 1].exact;
    const bool is_in_run =
        is_constant || (element.is_special() && (i == 0 || elements[i - 1].is_special()));
    if (is_in_run && !is_about_range) {
      score.special += element.deviance - after;
    } else {
      score.evidence += std::clamp(element.deviance - after, 0.0, element.worth);
    }
    const double ratio = error < element.error ? error / element.error : 1;
    score.left +=
        element.deviance * (std::isinf(element.error) ? after / most_deviance : ratio * ratio);
  }
  return score;
}

FailedOutput::FailedOutput(const Question& question, const Judgement& judgement, std::size_t output)
    : question_(question),
      program_(question.formula(), judgement.findings.contract),
      readers_(program_.size()),
      is_shared_(program_.size()) {
  add_samples(judgement, output, slices_of_failed_output);
  own_count_ = samples_.size();
  if (samples_.empty()) throw BadInput("the output is empty");
  for (std::size_t other = 0; other < judgement.findings.outputs.size(); ++other) {
    if (other != output) add_samples(judgement, other, slices_of_other_outputs);
    const OutputFindings& findings = judgement.findings.outputs[other];
    if (findings.failed()) continue;
    for (const int step : program_.cone(program_.result(findings.name).step))
      is_shared_[step] = true;
  }
  const Plan& plan = first().slice.plan();
  const std::ptrdiff_t edited = std::min(std::ssize(plan.steps), most_edited_steps);
  computed_steps_.assign(plan.steps.end() - edited, plan.steps.end());
  std::merge(plan.kept.rbegin(), plan.kept.rend(), computed_steps_.begin(), computed_steps_.end(),
             std::back_inserter(steps_));
  for (const int step : plan.steps) {
    for (const int operand : program_[step].operands) {
      if (std::ranges::count(readers_[operand], step) == 0) readers_[operand].push_back(step);
    }
  }
}

void FailedOutput::add_samples(const Judgement& judgement, std::size_t output, std::size_t most) {
  const OutputFindings& findings = judgement.findings.outputs[output];
  if (findings.elements == 0) return;
  const Result& result = program_.result(findings.name);
  const Box extents = slice_extents(program_, result);
  const Plan plan = plan_of_slice(program_, result.step, result.axes, extents);
  // A slice of another output that costs many of the failed one's is not worth its evidence.
  if (own_count_ > 0 && (work_of(program_, plan.steps, extents) > 8 * first().slice.work() ||
                         shared_work(program_, plan, extents) > slight_shared_work))
    return;
  const std::vector<Box> boxes = boxes_of(program_, result, plan, judgement, findings, most);
  // Those errors are more of the budget of a wider output.
  const bool has_all_errors = !keeps_costly_products(
      program_, plan, extents,
      format_of(findings.type).bits() > 16 ? costly_shared_work : slight_shared_work);
  const Evaluator evaluator = evaluator_for(program_, Wanted::budgets, plan, boxes, has_all_errors);
  std::vector<std::optional<Sample>> made(boxes.size());
  parallel_for(std::ssize(boxes), [&](std::int64_t i) {
    Sample& sample = made[i].emplace(Sample{
        this, &result, Slice(program_, plan, boxes[i], evaluator), judgement.casts[output], {}});
    sample.elements =
        observed(sample, question_.problem().tensor(result.name), evaluator.run(plan, boxes[i]));
  });
  for (std::optional<Sample>& sample : made) samples_.push_back(std::move(*sample));
  add_noise(std::span(samples_).last(made.size()), findings, has_all_errors);
}

std::set<double> FailedOutput::some_values_of(int step) const {
  constexpr std::int64_t most_of_a_slice = 1024;
  std::set<double> values;
  for (const Sample& sample : own_samples()) {
    const std::vector<double> all = sample.slice.elements_of(step);
    const auto stride = static_cast<std::size_t>(ceil_div(std::ssize(all), most_of_a_slice) | 1);
    for (std::size_t i = 0; i < all.size(); i += stride) {
      if (std::isfinite(all[i])) values.insert(all[i]);
    }
  }
  return values;
}

bool FailedOutput::has_type(Type type) const {
  return std::ranges::any_of(question_.problem().tensors(),
                             [&](const auto& named) { return named.second.type() == type; });
}

bool FailedOutput::is_gross() const {
  double sizes = 0, worst = 0;
  for (const Observed& element : first().elements) {
    sizes += std::isfinite(element.exact) ? std::abs(element.exact) : 0;
    worst = std::max(worst, element.error);
    if (element.error > 3000 * element.budget + 16 * element.ulp) return true;
  }
  return worst > sizes / static_cast<double>(first().elements.size()) / 32;
}

double FailedOutput::whole_work() const {
  double work = 0;
  for (const Result& result : program_.results())
    work += work_of(program_, program_.cone(result.step), program_.whole());
  return work;
}

}  // namespace ulpwise::engine
