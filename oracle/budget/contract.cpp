#include <ulpwise/contract.hpp>

#include <fmt/ranges.h>

#include <algorithm>
#include <array>

#include "oracle/budget/chip.hpp"
#include "oracle/budget/clauses.hpp"
#include "oracle/budget/rewrite.hpp"
#include "oracle/problem/spelling.hpp"
#include "oracle/problem/text.hpp"

namespace ulpwise {
namespace {

constexpr std::string_view promoted = "promoted-fp8-accumulator";
constexpr std::int64_t usual_interval = 128;

// 0 for any other clause.
std::int64_t interval_in(const std::string& clause) {
  if (clause == promoted) return usual_interval;
  if (!clause.starts_with(fmt::format("{}-", promoted))) return 0;
  const std::int64_t interval = parse_integer(clause.substr(promoted.size() + 1), promoted);
  if (interval < 32 || interval % 32 != 0)
    refuse("{}-N takes a multiple of 32 products, not {}", promoted, interval);
  return interval;
}

// As bf16-rsqrt does. Whether there is such a step shows when a formula is judged.
bool may_name_step(const std::string& clause) {
  const auto is_meant = [&](const Clause& each) { return is_misspelling(clause, each.name); };
  return slug_of(clause) == clause && !rewrites_of(clause, Type::bf16).empty() &&
         !clause.ends_with("-accumulator") && !clause.ends_with("-partials") &&
         std::ranges::none_of(all_clauses(), is_meant);
}

}  // namespace

std::int64_t promotion_interval(const Contract& contract) {
  std::int64_t longest = 0;
  for (const std::string& clause : contract.clauses())
    longest = std::max(longest, interval_in(clause));
  return longest;
}

std::span<const Clause> all_clauses() {
  static constexpr auto table = std::to_array<Clause>({
      {"flush-subnormals", "subnormal operands, sums and outputs may become zero"},
      {"truncated-output", "the output may be rounded toward zero"},
      {"ties-away", "a tie may be rounded away from zero, and not to even"},
      {"hardware-tanh", "tanh is good to 2^-11 only, even for fp32 outputs"},
      {"interleaved-accumulators", "products may be summed in any order, not only in runs along K"},
      {"tf32", "fp32 operands are cut or rounded to tf32, on a matrix unit"},
      {"hopper-fp8-accumulator", "fp8 products are summed with 13 fraction bits, truncating"},
      {promoted, "short fp8 sums are added to an fp32 one every 128 products, or every N with -N"},
      {"dequantised-operands", "a scaled operand of 8 bits or fewer is rounded to 16 bits first"},
      {"inexact-matrix-unit", "the matrix unit is inexact even on small integers, as RDNA3's is"},
      {"fp16-partials", "up to 32 partial sums are stored and merged in fp16"},
      {"bf16-partials", "up to 32 partial sums are stored and merged in bf16"},
      {"fp16-accumulator", "running sums are held in fp16"},
      {"bf16-accumulator", "running sums are held in bf16"},
      {"16-bit-operands", "the operands of every matrix product may be rounded to 16 bits"},
      {"truncated-probabilities",
       "attention probabilities, and their gradients, may be rounded toward zero"},
      {"16-bit-atomics", "tiles of 32 keys, or multiples, are added to dq in the input type"},
      {"offset-maximum", "attention subtracts up to 4 ln 2 more than the largest score"},
      {"sequential-sum", "one thread does a whole sum, on any axis, online or in any order"},
      {"16-bit-scores", "scores are rounded to the input type (bf16 unless that is fp16)"},
      {"16-bit-sum", "a softmax's denominator, or a norm's or a loss's sum, is kept in 16 bits"},
      {"rounded-exponentials", "a softmax stores its exponentials in 16 bits, then divides"},
      {"fp32-complement", "a constant that is 1 - beta is formed from an fp32 beta"},
      {"rounded-before-weight", "a norm works in the input type from the normalised value on"},
      {"one-pass-variance", "a variance is taken as E[x^2] - E[x]^2"},
      {"stored-activation",
       "a sigmoid's derivative is computed from its output, as stored in the input type"},
      {"rounded-products", "RoPE works in the type of x, though its tables are wider"},
      {"rounded-log-probabilities",
       "a cross-entropy works in the input type from the log-softmax on"},
      {"fp8-probabilities", "attention probabilities, raised by 2^8, are rounded to e4m3"},
      {"winograd", "a convolution goes through Winograd's transforms, with tiles of up to 4 x 4"},
      {"winograd-2x2", "the same with tiles of 2 x 2, whose error is far smaller"},
  });
  return table;
}

Contract::Contract(std::string_view clauses, std::string_view arch) {
  for (const std::string& clause : split(clauses, ",+ ")) {
    const std::string name = normalised(clause, '-');
    if (name == "default") continue;
    if (const std::int64_t interval = interval_in(name); interval > 0) {
      clauses_.push_back(interval == usual_interval ? std::string(promoted)
                                                    : fmt::format("{}-{}", promoted, interval));
    } else if (may_name_step(name)) {
      clauses_.push_back(name);
    } else {
      clauses_.emplace_back(entry_named(all_clauses(), clause, "contract clause").name);
    }
  }
  std::sort(clauses_.begin(), clauses_.end());
  clauses_.erase(std::unique(clauses_.begin(), clauses_.end()), clauses_.end());
  if (!normalised(arch).empty()) arch_ = chip_named(arch).name;
}

Contract Contract::with(const Contract& other) const {
  return Contract(name() + "," + other.name(), other.arch_.empty() ? arch_ : other.arch_);
}

bool Contract::has(std::string_view clause) const {
  return std::find(clauses_.begin(), clauses_.end(), clause) != clauses_.end();
}

std::string Contract::name() const {
  return clauses_.empty() ? "default" : fmt::format("{}", fmt::join(clauses_, ","));
}

}  // namespace ulpwise
