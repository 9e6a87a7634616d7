#include "sweeps/runner/invariance.hpp"

#include <fmt/ranges.h>

#include <numeric>

#include "cases/example/example.hpp"
#include "cases/inputs/aimed.hpp"
#include "oracle/aiming/draws.hpp"
#include "oracle/problem/shape.hpp"
#include "oracle/problem/text.hpp"
#include "sweeps/runner/outputs.hpp"
#include "sweeps/runner/runner.hpp"

namespace ulpwise {
namespace {

using Rows = std::vector<std::int64_t>;  // Of the pool, in the order of a batch.

// Another order of a sum in fp32 shows in one row of 16-bit numbers in a hundred or so. So each
// size of batch takes many rows that the one before has had.
constexpr std::int64_t least_rows = 16, most_rows = 1024;
constexpr std::int64_t most_batch_elements = 1 << 22;
constexpr double most_batch_work = 0x1p29;

// The elements of one row of a batch of `count`, in a row-major tensor of shape `alone` for one.
// Empty if the tensor does not have one axis that grows with the batch.
std::optional<Tensor> row_of(const Tensor& tensor, const Shape& alone, std::int64_t count,
                             std::int64_t row) {
  if (tensor.rank() != std::ssize(alone)) return std::nullopt;
  const auto axis = std::ranges::mismatch(tensor.shape(), alone).in2 - alone.begin();
  if (axis == tensor.rank()) return count == 1 ? std::optional(tensor) : std::nullopt;
  Shape whole = alone;
  whole[axis] *= count;
  if (whole != tensor.shape()) return std::nullopt;
  return tensor.restrided(alone, tensor.strides(), row * alone[axis] * tensor.strides()[axis]);
}

void copy_bits(const Tensor& from, const Tensor& to) {
  if (from.is_row_major() && to.is_row_major()) {
    std::copy_n(from.data(), from.size() * bytes_per_element(from.type()), to.data());
    return;
  }
  for (std::int64_t i = 0; i < from.size(); ++i) to.set_code(i, from.code_at(i));
}

struct Invariance {
  std::optional<Cause> fault;
  std::string remark;  // What was compared; or why nothing was.
  bool is_checked = false;
  std::vector<Case> not_run;  // Sizes that gave no outputs, rightly or not.
};

class Batches {
 public:
  Batches(const Case& test_case, std::string key, const OutputsOf& outputs_of)
      : case_(test_case), key_(std::move(key)), outputs_of_(outputs_of) {
    if (const Example* example = case_.recipe().example)
      step_ = std::ranges::find(example->sizes, key_, &FreeSize::name)->step;
    step_ *= ceil_div(std::llround(std::max(bounds_of(case_, key_).low, 1.0)), step_);
    shapes_ = outline(sized(1)).problem.tensors();
  }

  // The same rows run alone, and shuffled in batches of up to `most`. Throws BadInput.
  void compare(std::int64_t most, Invariance& found) {
    const std::vector<std::int64_t> counts = ladder(most / step_);
    pool_size_ = std::max(counts.back(), least_rows);
    // An example's own rows would only repeat.
    const Example* example = case_.recipe().example;
    const bool repeats = case_.text("inputs") == example_name && !is_idle(*example, "inputs");
    pool_ = generate(sized(pool_size_).changed(repeats ? Keys{{"inputs", "normal"}} : Keys{}))
                .problem.tensors();
    std::int64_t largest = 0;
    bool has_rows = false;
    for (const std::int64_t count : counts) {
      for (const Rows& rows : batches_of(count)) {
        const std::optional<Tensors> outputs = outputs_of_(sized(count), inputs_of(rows));
        if (!outputs) {
          found.not_run.push_back(sized(count));
          break;
        }
        if (count == 1) alone_ = *outputs;
        largest = count;
        has_rows = count > 1 && !row_in(*outputs, count, 0).empty();
        for (std::int64_t place = 0; place < count; ++place) {
          const auto [first, is_new] =
              seen_.try_emplace(rows[place], count, row_in(*outputs, count, place));
          if (is_new || !difference(first->second.second, row_in(*outputs, count, place))) continue;
          found.fault = explained(rows, place, *outputs, counts);
          return;
        }
      }
      if (largest == 0) refuse("the kernel does not run {}={}", key_, step_);
    }
    if (largest == 1 || !has_rows)
      refuse("the kernel ran no larger batch, or no output has that size");
    found.remark = fmt::format("each row had the same bits for {} from {} to {}", key_, step_,
                               largest * step_);
    found.is_checked = true;
  }

 private:
  Case sized(std::int64_t count) const {
    return case_.changed({{key_, std::to_string(count * step_)}});
  }

  // Kernels switch at powers of two, on one side or the other, and where a size is a multiple.
  std::vector<std::int64_t> ladder(std::int64_t most) const {
    const std::int64_t own = std::max<std::int64_t>(case_.integer(key_) / step_, 2);
    std::set<std::int64_t> counts{1, 2, 4, 8, 16, 24, 32, 48, 64, 128, 256, own};
    for (std::int64_t power = 2; power < most; power *= 2) counts.insert(power + 1);
    std::vector<std::int64_t> kept;
    for (const std::int64_t count : counts) {
      const Case batch = sized(count);
      std::int64_t elements = 0;
      for (const auto& [name, tensor] : Tensors(outline(batch).problem.tensors()))
        elements += tensor.shape() == shapes_.at(name).shape() ? 0 : tensor.size();
      const bool is_cheap = count <= most && elements <= most_batch_elements &&
                            batch.recipe().work(batch) <= most_batch_work;
      if (count == 1 || ((is_cheap || count <= 3 || count == own) && is_within_bounds(batch)))
        kept.push_back(count);
    }
    return kept;
  }

  // The pool's first rows, shuffled anew for each size.
  std::vector<Rows> batches_of(std::int64_t count) const {
    Rows all(std::min(std::clamp(8 * count, least_rows, std::max(most_rows, count)), pool_size_));
    std::iota(all.begin(), all.end(), 0);
    Draws draws(count);
    for (std::int64_t i = std::ssize(all); i > 1; --i) std::swap(all[i - 1], all[draws.below(i)]);
    std::vector<Rows> batches;
    for (auto first = all.begin(); all.end() - first >= count; first += count)
      batches.emplace_back(first, first + count);
    return batches;
  }

  Inputs inputs_of(const Rows& rows) const {
    Inputs batch = outline(sized(std::ssize(rows)));
    for (auto& [name, placement] : batch.placements) {
      placement.generator.reset();
      const Tensor& pooled = pool_.at(name);
      const Shape& alone = shapes_.at(name).shape();
      const bool is_shared = pooled.shape() == alone;
      const Tensor tensor =
          is_shared ? pooled : Tensor(pooled.type(), batch.problem.tensor(name).shape());
      batch.problem.set(name, tensor);
      for (std::int64_t place = 0; !is_shared && place < std::ssize(rows); ++place) {
        const auto from = row_of(pooled, alone, pool_size_, rows[place]),
                   to = row_of(tensor, alone, std::ssize(rows), place);
        if (!from || !to) refuse("'{}' does not divide into rows along it", name);
        copy_bits(*from, *to);
      }
    }
    return batch;
  }

  // Without the outputs that sum over the rows, as a weight's gradient does.
  Tensors row_in(const Tensors& outputs, std::int64_t count, std::int64_t place) const {
    Tensors row;
    for (const auto& [name, output] : outputs) {
      const auto alone = alone_.find(name);
      if (alone == alone_.end()) continue;
      if (const auto part = row_of(output, alone->second.shape(), count, place))
        row.emplace(name, part->clone());
    }
    return row;
  }

  // A causal mask, for one, makes a query depend on its place. A reference that is run is taken at
  // its user's word.
  void require_invariant_formula(const Rows& rows, std::int64_t place) const {
    if (const Example* example = case_.recipe().example; example != nullptr && example->trace)
      return;
    const auto exact_row = [&](const Rows& batch, std::int64_t at) {
      return row_in(reference(inputs_of(batch).problem).tensors(), std::ssize(batch), at);
    };
    if (difference(exact_row({rows[place]}, 0), exact_row(rows, place)))
      refuse("the reference's own rows depend on their place or their batch");
  }

  // Finds the least batch in which that row is not what it is alone.
  Cause explained(const Rows& rows, std::int64_t place, const Tensors& outputs,
                  const std::vector<std::int64_t>& counts) const {
    require_invariant_formula(rows, place);
    const auto [earlier, bits] = seen_.at(rows[place]);
    const auto among_first = [&](std::int64_t count) {
      Rows fewer(rows.begin(), rows.begin() + count);
      const std::int64_t at = std::min(place, count - 1);
      fewer[at] = rows[place];
      const std::optional<Tensors> got = outputs_of_(sized(count), inputs_of(fewer));
      return got ? row_in(*got, count, at) : Tensors{};
    };
    const Tensors alone = among_first(1);
    std::int64_t same = 1, changed = 0;
    std::optional<std::string> change;
    const auto attempt = [&](std::int64_t count) {
      const auto found = difference(alone, among_first(count));
      (found ? changed : same) = count;
      if (found) change = found;
    };
    for (const std::int64_t count : counts) {
      if (changed == 0 && count > 1 && count <= std::ssize(rows)) attempt(count);
    }
    while (changed - same > 1) attempt((same + changed) / 2);
    // Or else it took the neighbours of that earlier batch.
    const auto [one, other] =
        change ? std::pair<std::int64_t, std::int64_t>(1, changed)
               : std::pair<std::int64_t, std::int64_t>(earlier, std::ssize(rows));
    if (!change) change = difference(bits, row_in(outputs, std::ssize(rows), place));
    return {depends_on_batch,
            fmt::format("the same row has different bits with {0}={2} than with {0}={1}: {3}", key_,
                        one * step_, other * step_, change.value_or(""))};
  }

  const Case& case_;
  std::string key_;
  const OutputsOf& outputs_of_;
  std::int64_t step_ = 1;  // The size of the least batch, which counts as one row.
  std::int64_t pool_size_ = 0;
  Tensors shapes_, pool_;
  Tensors alone_;  // The outputs of some batch of one, for their shapes.
  // By row of the pool: the size of its first batch, and its outputs there.
  std::map<std::int64_t, std::pair<std::int64_t, Tensors>> seen_;
};

}  // namespace

void require_size_key(const Case& test_case, std::string_view key) {
  std::vector<std::string_view> sizes;
  for (const CaseKey& each : test_case.recipe().keys) {
    if (is_size(each)) sizes.push_back(each.name);
  }
  if (sizes.empty()) refuse("invariant must name a size; say which sizes may change with free=");
  if (std::ranges::count(sizes, key) == 0) refuse_unknown("size for invariant", key, sizes);
}

void Runner::check_invariance(const Subject& subject, const Job& job, Trial& trial) {
  constexpr std::int64_t large_batch = 4097, small_batch = 5;
  const OutputsOf on_bench = [&](const Case& batch,
                                 const Inputs& inputs) -> std::optional<Tensors> {
    TrialOptions options = options_for(job);
    options.scrutiny = Scrutiny::outputs_only;
    options.shared_inputs = &inputs;
    options.may_decline_values = true;
    const Trial launched = tried(subject, {batch}, options);
    const std::optional<Problem>& problem = launched.problem;
    if (!problem || went_wrong(launched.findings.outcome())) return std::nullopt;
    Tensors outputs;
    for (const std::string& name : output_names(*problem))
      outputs.emplace(name, problem->tensor(name));
    return outputs;
  };
  Keys shape = job.test_case.keys();
  for (const std::string& key :
       split(options_.invariant + " inputs magnitude offset seed aim indices", " "))
    shape.erase(key);
  std::set<Keys>& checked = batched_[subject.address];
  Invariance found;
  try {
    if (!job.test_case.has(options_.invariant)) refuse("the case has no such size");
    Batches(job.test_case, options_.invariant, subject.outputs_of ? subject.outputs_of : on_bench)
        .compare(checked.contains(shape) ? small_batch : large_batch, found);
  } catch (const BadInput& error) {
    found.remark =
        fmt::format("invariance along {} was not checked: {}", options_.invariant, error.what());
  }
  if (found.is_checked) checked.insert(shape);
  if (found.fault) return add_faults({*found.fault}, trial.findings);
  // A kernel may decline a batch, but not crash on it.
  for (const Case& batch : found.not_run) {
    const Findings there =
        glance(subject, {.test_case = batch, .terms = {.is_speculative = true}}).findings;
    if (!went_wrong(there.outcome())) continue;
    const std::string what = there.causes.empty() ? there.reason() : there.causes.front().evidence;
    return add_faults(
        {{depends_on_batch, fmt::format("the kernel goes wrong with {}={}: {}", options_.invariant,
                                        batch.text(options_.invariant), what)}},
        trial.findings);
  }
  // A run is not green for having checked nothing.
  (found.is_checked                        ? trial.findings.notes
   : job.terms.is_named || checked.empty() ? trial.omissions
                                           : trial.findings.gaps)
      .push_back(found.remark);
}

}  // namespace ulpwise
