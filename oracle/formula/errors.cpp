// The elementwise steps. reduction_errors.cpp has the others.
#include "oracle/formula/errors.hpp"

#include <numbers>
#include <numeric>

namespace ulpwise::engine {
namespace {

// The rms of the mean of n roundings, against one's: 1 if all are alike, 1/sqrt(n) if none is.
double coherence_of(std::span<const double> values, int key_bits) {
  std::vector<double> counts(values.size());
  count_alike(values, key_bits, counts.data());
  return std::sqrt(std::reduce(counts.begin(), counts.end())) / static_cast<double>(values.size());
}

}  // namespace

TileErrors::TileErrors(const TileValues& values)
    : values_(values),
      program_(values.program),
      box_(values.box),
      reach_(program_.size()),
      in_doubt_(program_.size()),
      own_(program_.size()),
      all_(program_.size()) {}

Source TileErrors::source_at(int step, Cause cause, const char* name) const {
  return {.origin = step * static_cast<int>(Cause::count) + static_cast<int>(cause),
          .name = name,
          .varies = program_[step].axes,
          .key = values_.value[step],
          .key_bits = key_bits_of(program_.arithmetic().compute)};
}

Share TileErrors::bounded(int step, Cause cause, const char* name, const Array& bound) const {
  Source source = source_at(step, cause, name);
  source.drift = source.worst = scalar(1);
  return {std::make_shared<const Source>(std::move(source)), bound};
}

// An error of at most `size`, spread evenly, has a sigma of size / sqrt(3).
Share TileErrors::rounding(int step, const Format& format, const Array& size) const {
  constexpr double even = std::numbers::inv_sqrt3;
  Source source = source_at(step, Cause::own, program_[step].label.c_str());
  // Hardware functions are biased, and a rounded constant is the same everywhere. So errors of the
  // compute type are never taken as independent; a sum's own error is about as large as they get.
  source.sigma = scalar(even);
  source.lean = source.worst = scalar(1);
  if (format.unit_roundoff > program_.arithmetic().u()) {
    source.independent = source.varies;
    source.key_bits = key_bits_of(format);
    const Array values = box_.dense(source.key, source.varies);
    const double alike =
        coherence_of(std::span(values.data, box_.size(source.varies)), source.key_bits);
    source.sigma = scalar(even + (1 - even) * std::min(alike, 1.0));
    // Three times the rms, as the worst is only 1.7 times that of one rounding.
    source.lean = scalar(std::min(3 * alike, 1.0));
  }
  return {std::make_shared<const Source>(std::move(source)), size};
}

void TileErrors::deviate(int step, const Call& call, Runs reaches, Runnable& runs) {
  const AxisSet axes = program_[step].axes;
  const Array own = box_.make(axes), underflow = box_.make(axes), second_order = box_.make(axes);
  const Array reach = box_.make(axes);
  const Arithmetic& arithmetic = program_.arithmetic();
  const Present present =
      engine::deviate(call, reaches, runs.of(values_.radius[step]), arithmetic,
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
  if (present.second_order) {
    const char* name = in_doubt_[step] ? either_side_term : "second order";
    own_[step].push_back(bounded(step, Cause::second_order, name, second_order));
  }
}

// A constant is rounded once to the compute type. So is a wider input, and any may be flushed.
void TileErrors::round_leaf(int step) {
  const Step& at = program_[step];
  const Arithmetic& arithmetic = program_.arithmetic();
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
  if (step.node->whole || box_.size(step.axes) == 0) return set(index, {});
  if (step.node->constant || kind == Kind::input ||
      (kind == Kind::gather && program_[step.operands[0]].node->kind == Kind::input)) {
    round_leaf(index);
    return set(index, own_[index]);
  }
  if (step.node->is(Function::erring_as)) return set(index, of(step.operands[1]));
  if (kind == Kind::sum) return set(index, of_sum(index));
  if (kind == Kind::dot) return set(index, of_dot(index));
  if (kind == Kind::gather) return set(index, of_gather(index));
  if (kind == Kind::max) {
    const Array shift = shift_of_max(box_, values_.value[step.operands[0]],
                                     reach_[step.operands[0]], values_.value[index], step.along[0]);
    return set(index,
               shift ? Errors{bounded(index, Cause::own, step.label.c_str(), shift)} : Errors{});
  }
  Runnable runs(box_, step.axes);
  deviate(index, runs.call(step, values_.value, values_.value[index]),
          runs.of(reach_, step.operands), runs);
}

void TileErrors::set(int step, Errors errors) {
  reach_[step] = reach_of(box_, errors);
  for (const Share& share : errors) {
    if (share.source->name == either_side_term) in_doubt_[step] = true;
  }
  all_[step] = std::move(errors);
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
    if (!by_step || !reach_[index]) continue;
    if (step.axes != axes || step.node->kind != Kind::elementwise || all_[index]) {
      add_errors(box_, errors, of(index), by_step);
      continue;
    }
    add_errors(box_, errors, own_[index], by_step);
    Runnable runs(box_, axes);
    std::optional<Call> call;
    for (int which = 0; which < std::ssize(step.operands); ++which) {
      const int operand = step.operands[which];
      if (!reach_[operand]) continue;
      if (!call) call = runs.call(step, values_.value, values_.value[index]);
      const Array further = box_.make(axes);
      times_slope(*call, which, runs.of(by_step), further.data);
      slope[operand] = box_.plus(slope[operand], further);
    }
  }
  return all_[root].emplace(std::move(errors));
}

}  // namespace ulpwise::engine
