// The elementwise steps. reduction_errors.cpp and dot_errors.cpp have the others.
#include "oracle/formula/errors.hpp"

#include <numbers>
#include <numeric>

#include "oracle/formula/choices.hpp"
#include "oracle/formula/copies.hpp"
#include "oracle/formula/lanes.hpp"
#include "oracle/formula/pooling.hpp"

namespace ulpwise::engine {
namespace {

// Past so many, a reach that adds them all in size is too wide even for second order.
constexpr int most_listed = 24;

// The rms of the mean of n roundings, against one's: 1 if all are alike, 1/sqrt(n) if none is. The
// values are some of the n.
double coherence_of(std::span<const double> values, int key_bits, double n) {
  const std::span some = values.first(std::min<std::size_t>(values.size(), 1 << 14));
  std::vector<double> counts(some.size());
  count_alike(some, key_bits, counts.data());
  const auto seen = static_cast<double>(some.size());
  return std::sqrt((std::reduce(counts.begin(), counts.end()) - seen) / (seen * seen) + 1 / n);
}

}  // namespace

TileErrors::TileErrors(TileValues& values, AxisSet row_axes)
    : values_(values),
      program_(values.program),
      box_(values.box),
      row_axes_(row_axes),
      reach_(program_.size()),
      listed_(program_.size()),
      in_doubt_(program_.size()),
      own_(program_.size()),
      all_(program_.size()) {}

Source TileErrors::source_at(int step, Cause cause, const char* name) const {
  return {.origin = step * static_cast<int>(Cause::count) + static_cast<int>(cause),
          .name = name,
          .varies = program_[step].axes,
          .key = values_.value[step],
          .key_bits = key_bits_of(program_.arithmetic_of(program_[step]).compute)};
}

Share TileErrors::bounded(int step, Cause cause, const char* name, const Array& bound) const {
  Source source = source_at(step, cause, name);
  source.bias = source.worst = scalar(1);
  return {std::make_shared<const Source>(std::move(source)), bound};
}

Share TileErrors::remainder(int step, const Array& bound) const {
  Source source =
      source_at(step, Cause::second_order, in_doubt_[step] ? either_side_term : "second order");
  source.bias = source.worst = scalar(1);
  source.is_remainder = true;
  return {std::make_shared<const Source>(std::move(source)), bound};
}

// A sum of n terms may make what is pooled the root of n larger against the rest: an eighth of it.
void TileErrors::pool(int step, Errors& errors) const {
  if (program_.samples() || !program_[step].leads_to_dot) return;
  const auto longest = static_cast<double>(std::ranges::max(program_.whole().count));
  pool_slight_sources(box_, program_[step].axes, 1 / (8 * std::sqrt(longest)),
                      source_at(step, Cause::pooled, "slight roundings"), errors);
}

Errors TileErrors::direction_of(int step) const {
  if (program_[step].direction < 0) return {};
  Array moved = values_.value[step];
  if (quantises(*program_[step].node)) {
    // What the rounding does, where it is not in doubt. There a sound kernel is biased against it.
    moved = box_.map(moved, values_.value[program_[step].operands[0]], std::minus());
    moved =
        box_.map(moved, reach_[step], [](double by, double doubt) { return doubt > 0 ? 0 : by; });
  }
  return {{std::make_shared<const Source>(Source{.direction = program_[step].direction}), moved}};
}

// The larger operand of a sum lies on the result's grid, so its rounding follows from the smaller
// one, to an eighth of a spacing. A recurrence that adds the same term errs alike at each step.
Array TileErrors::addend_of(int step, const Format& format) const {
  const bool holds = program_[step].node->is(Function::hold);
  const Step& sum = program_[holds ? program_[step].operands[0] : step];
  const bool adds = sum.node->is(Function::add);
  if (!adds && !sum.node->is(Function::subtract)) return {};
  const Array &left = values_.value[sum.operands[0]], &right = values_.value[sum.operands[1]];
  if (!left || !right) return {};  // The sum was kept.
  const Array smaller = box_.map(left, right, [&](double x, double y) {
    return std::abs(x) < std::abs(y) ? x : adds ? y : -y;
  });
  return box_.map(smaller, values_.value[step], [&](double term, double result) {
    if (term == 0) return result;
    const double eighth = format.ulp(result) / 8;
    return std::copysign((std::floor(std::abs(term) / eighth) + 0.5) * eighth, term);
  });
}

// An error of at most `size`, spread evenly, has a sigma of size / sqrt(3).
Share TileErrors::rounding(int step, const Format& format, const Array& size) const {
  constexpr double even = std::numbers::inv_sqrt3;
  Source source = source_at(step, Cause::own, program_[step].label.c_str());
  // Hardware functions are biased, and a rounded constant is the same everywhere. So errors of the
  // compute type are never taken as independent; a sum's own error is about as large as they get.
  source.sigma = scalar(even);
  source.correlated = source.worst = scalar(1);
  if (program_.samples()) {
    const Function function = program_[step].node->function;
    source.key_bits = key_bits_of(format);
    source.alike = addend_of(step, format);
    source.bias_group = is_approximate(function) ? static_cast<int>(function) : 0;
  } else if (format.unit_roundoff > program_.arithmetic_of(program_[step]).u()) {
    source.independent = source.varies;
    source.key_bits = key_bits_of(format);
    // Subnormals have the spacing of the lowest binade.
    source.key = box_.map(source.key, [&](double x) {
      return x != 0 && std::abs(x) < format.min_normal ? std::abs(x) + format.min_normal : x;
    });
    const Array values = box_.dense(source.key, source.varies);
    const double alike =
        coherence_of(std::span(values.data, box_.size(source.varies)), source.key_bits,
                     static_cast<double>(program_.whole().size(source.varies)));
    source.sigma = scalar(even + (1 - even) * std::min(alike, 1.0));
    // It puts the value on a grid, so all that get the same bias then round the same way.
    const Step& held = program_[step];
    double shared = alike;
    if (held.scales.empty() && !held.addends.empty()) {
      const std::int64_t biases = program_.whole().size(program_[held.addends[0]].axes);
      if (biases < program_.whole().size(held.axes))
        shared = std::max(alike, 1 / std::sqrt(static_cast<double>(biases)));
    }
    // Three times the rms, as the worst is only 1.7 times that of one rounding.
    source.correlated = scalar(std::min(3 * shared, 1.0));
  }
  return {std::make_shared<const Source>(std::move(source)), size};
}

void TileErrors::deviate(int step, const ElementwiseCall& call, Runs reaches, Runnable& runs) {
  const AxisSet axes = program_[step].axes;
  const Array own = box_.make(axes), underflow = box_.make(axes), second_order = box_.make(axes);
  const Array reach = box_.make(axes);
  const Arithmetic arithmetic = program_.arithmetic_of(program_[step]);
  // The radius tells a result that fp64 did not hold. Where there is none, any may be such.
  const bool may_be_rounded =
      program_.samples() && arithmetic.compute.bits() == 64 && !program_[step].node->compute;
  const Array radius =
      may_be_rounded
          ? box_.map(values_.value[step], [](double y) { return fp64_roundoff * std::abs(y); })
          : values_.radius[step];
  const Present present =
      engine::deviate(call, reaches, runs.of(radius), arithmetic,
                      {own.data, underflow.data, second_order.data, reach.data});
  if (present.reach) reach_[step] = reach;
  if (program_[step].node->either_side && (present.own || present.second_order))
    in_doubt_[step] = true;
  if (present.own && call.function == Function::loose) {
    own_[step].push_back(bounded(step, Cause::own, either_side_term, own));
  } else if (present.own) {
    own_[step].push_back(rounding(
        step, call.function == Function::hold ? format_of(call.type) : arithmetic.compute, own));
  }
  if (present.underflow)
    own_[step].push_back(bounded(step, Cause::underflow, "underflow", underflow));
  if (!present.second_order) return;
  own_[step].push_back(remainder(step, second_order));
  const bool is_convex = call.function == Function::divide || call.function == Function::rsqrt ||
                         call.function == Function::log;
  const int bent = is_convex ? program_[step].operands.back() : -1;
  if (bent < 0 || program_.samples() || in_doubt_[step] || !reach_[bent]) return;
  // A convex remainder shrinks at least as fast as the error does, which is seldom near its reach.
  // So on average it is that much less, and only the average is a gain.
  Array usual;
  for (const Share& share : of(bent)) {
    usual = box_.plus(usual, box_.times(box_.magnitude(share.factor),
                                        box_.plus(share.source->sigma, share.source->bias)));
  }
  Source source = *own_[step].back().source;
  source.correlated = box_.map(usual, reach_[bent], [](double mean, double most) {
    return mean < most && most < infinity ? mean / most - 1 : 0;
  });
  own_[step].back().source = std::make_shared<const Source>(std::move(source));
}

// A constant is rounded once to the compute type. So is a wider input, and any may be flushed.
void TileErrors::round_leaf(int step) {
  const Step& at = program_[step];
  const Arithmetic arithmetic = program_.arithmetic_of(program_[step]);
  const Node& node = at.node->kind == Kind::gather ? *program_[at.operands[0]].node : *at.node;
  Type type = arithmetic.compute.bits() == 64 ? Type::fp64 : Type::fp32;
  const bool fits = !node.constant && format_of(node.type).bits() <= arithmetic.compute.bits();
  if (fits && !arithmetic.flushes_operands) return;
  if (fits) type = node.type;
  Runnable runs(box_, at.axes);
  double* values = runs.of(values_.value[step]);
  const double* exact = runs.of(Array{});
  deviate(step, {Function::hold, type, box_.size(at.axes), {values, values, values}, values},
          {exact, exact, exact}, runs);
  // What its own type holds is flushed or else exact.
  if (fits) std::erase_if(own_[step], [](const Share& share) { return bool(share.source->sigma); });
}

void TileErrors::compute(int index) {
  const Step& step = program_[index];
  const Kind kind = step.node->kind;
  in_doubt_[index] = std::ranges::any_of(step.operands, [&](int used) { return in_doubt_[used]; });
  if (step.node->whole || box_.size(step.axes) == 0 || (step.is_shift && !program_.samples()))
    return set(index, Errors{});
  values_.of(index);
  for (const int operand : step.operands) {
    if (kind != Kind::dot && !step.node->is(Function::erring_as) && !program_.reads(index))
      values_.of(operand);
  }
  Errors errors;
  if (step.node->constant || program_.reads(index)) {
    round_leaf(index);
    errors = own_[index];
  } else if (step.node->is(Function::erring_as)) {
    errors = of(step.operands[1]);
  } else if (kind == Kind::elementwise) {
    return compute_elementwise(index);
  } else if (kind == Kind::stored) {
    const Sampled& whole = program_.viewed(index);
    set(index, Sampled{{}, box_.part_of(whole.lanes), box_.part_of(whole.reach)});
    add_errors(box_, *all_[index], direction_of(index), scalar(1));
    listed_[index] = static_cast<int>(all_[index]->size());
    return;
  } else if (kind == Kind::scan) {
    errors = of_scan(index);
  } else {
    errors = kind == Kind::dot      ? of_dot(index)
             : kind == Kind::gather ? of_gather(index)
             : kind == Kind::max    ? of_max(index)
                                    : of_sum(index);
  }
  add_errors(box_, errors, direction_of(index), scalar(1));
  pool(index, errors);
  const bool picks_lanes = kind == Kind::gather && !program_.reads(index) && program_.samples();
  const Array reach =
      picks_lanes ? values_.gathered(step, reach_[step.operands[0]]) : reach_of(box_, errors);
  set(index, std::move(errors), reach);
}

void TileErrors::compute_as_chosen(int index) {
  const Step& step = program_[index];
  if (step.node->is_ranked) return set(index, of(step.operands[0]));
  is_choice(*step.node) ? set(index, Errors{}) : compute(index);
}

void TileErrors::compute_elementwise(int index) {
  const Step& step = program_[index];
  Runnable runs(box_, step.axes);
  const SoftmaxMean* softmax = program_.softmax_of(index);
  // The scores' errors go around the weights, by the softmax's own rule.
  const bool starts_afresh = softmax != nullptr && index == softmax->exponential;
  ElementwiseCall call = runs.call(step, values_.value, values_.value[index]);
  call.never_flushes = softmax != nullptr && index == softmax->mean;
  // Under lazy rescaling not even the largest weight is exact.
  const double* slight = starts_afresh ? runs.of(scalar(0x1p-100)) : nullptr;
  Runs reaches = starts_afresh ? Runs{slight, slight, slight} : runs.of(reach_, step.operands);
  if (const Array certain = certain_ties(values_, index, *this)) {
    for (std::size_t i = 0; i < reaches.size(); ++i) {
      reaches[i] =
          runs.of(box_.map(reach_[step.operands[i % 2]], certain,
                           [](double reach, double is_tie) { return is_tie > 0 ? 0 : reach; }));
    }
  }
  deviate(index, call, reaches, runs);
  if (starts_afresh) return set(index, own_[index]);
  if (softmax != nullptr && index == softmax->logarithm) {
    const Errors of_softmax = of_softmax_logarithm(*softmax);
    add_errors(box_, own_[index], of_softmax, scalar(1));
    reach_[index] = box_.plus(reach_[index], reach_of(box_, of_softmax));
  }
  add_errors(box_, own_[index], direction_of(index), scalar(1));
  if (!program_.samples()) {
    listed_[index] = reach_[index] ? 1 : 0;
    return;
  }
  listed_[index] = static_cast<int>(own_[index].size());
  for (const int operand : step.operands) listed_[index] += listed_[operand];
  if (listed_[index] > most_listed) condensed(index);
}

void TileErrors::set(int step, Errors errors) {
  const Array reach = reach_of(box_, errors);
  set(step, std::move(errors), reach);
}

void TileErrors::set(int step, Errors errors, const Array& reach) {
  reach_[step] = reach;
  for (const Share& share : errors) {
    if (share.source->name == either_side_term) in_doubt_[step] = true;
  }
  listed_[step] = program_.samples() ? static_cast<int>(errors.size()) : reach_[step] ? 1 : 0;
  all_[step] = std::move(errors);
}

void TileErrors::set(int step, const Sampled& sampled) {
  set(step, carried(sampled.lanes), sampled.reach);
}

Sampled TileErrors::condensed(int step, const Array& into) {
  const Errors& errors = of(step);
  const bool is_drawn = are_drawn(errors);
  Sampled sampled{values_.of(step), is_drawn ? errors[0].source->lanes : Array{}, reach_[step]};
  if (!is_drawn && !errors.empty()) {
    sampled.lanes = drawn(box_, program_.whole(), program_[step].axes, sampled.value, errors,
                          program_.seed(), into);
    // Both bound the error: the one by adding its parts in size, and the other nearly always.
    if (sampled.reach) {
      sampled.reach = box_.map(
          sampled.reach, spread_of(box_, sampled.lanes),
          [](double reach, double spread) { return std::min(reach, usual_sigmas * spread); });
    }
  }
  set(step, sampled);
  return sampled;
}

const Errors& TileErrors::entering(int operand) {
  if (program_.samples()) condensed(operand);
  return of(operand);
}

// One reverse pass over the elementwise steps that have the root's axes. Those with fewer, and the
// reductions, have their errors worked out at their own size.
const Errors& TileErrors::of(int root) {
  if (all_[root]) return *all_[root];
  const AxisSet axes = program_[root].axes;
  Errors errors;
  std::vector<Array> slope(root + 1);  // Of the root, by each step.
  slope[root] = scalar(1);
  for (int index = root; index >= 0; --index) {
    const Step& step = program_[index];
    const Array by_step = std::move(slope[index]);
    if (!by_step || listed_[index] == 0) continue;
    if (step.axes != axes || step.node->kind != Kind::elementwise || all_[index]) {
      add_errors(box_, errors, of(index), by_step);
      continue;
    }
    add_errors(box_, errors, own_[index], by_step);
    Runnable runs(box_, axes);
    std::optional<ElementwiseCall> call;
    for (int which = 0; which < std::ssize(step.operands); ++which) {
      const int operand = step.operands[which];
      if (listed_[operand] == 0 || (step.node->is(Function::off_by) && which == 1)) continue;
      if (!call) call = runs.call(step, values_.value, values_.value[index]);
      const Array further = box_.make(axes);
      times_slope(*call, which, runs.of(by_step), further.data);
      slope[operand] = box_.plus(slope[operand], further);
    }
  }
  pool(root, errors);
  return all_[root].emplace(std::move(errors));
}

}  // namespace ulpwise::engine
