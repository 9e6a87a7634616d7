#include "sweeps/runner/outputs.hpp"

#include <fmt/ranges.h>

#include <cmath>
#include <cstring>
#include <mutex>

#include "cases/chunks.hpp"
#include "oracle/problem/shape.hpp"

namespace ulpwise {
namespace {

std::uint64_t poison_code(Guarding guarding, Type type) {
  std::uint64_t code = 0;
  std::memset(&code, poison_byte(guarding, type), bytes_per_element(type));
  return code;
}

// A Python kernel chooses for itself which optional outputs it returns.
bool has_like(const Tensors& tensors, const std::string& name, const Tensor& model) {
  const auto found = tensors.find(name);
  return found != tensors.end() && found->second.type() == model.type() &&
         found->second.shape() == model.shape();
}

// How many indices of a tensor meet a condition, and the first of them.
struct Tally {
  std::int64_t count = 0;
  std::int64_t first = 0;

  template <typename Condition>
  Tally(const Tensor& tensor, Condition condition) {
    std::mutex adding;
    in_chunks(tensor.size(), [&](std::int64_t start, std::int64_t end) {
      std::int64_t found = 0, earliest = 0;
      for (std::int64_t i = start; i < end; ++i) {
        if (condition(i) && found++ == 0) earliest = i;
      }
      const std::lock_guard lock(adding);
      if (found > 0 && (count == 0 || earliest < first)) first = earliest;
      count += found;
    });
  }

  std::string text(const std::string& name, const Tensor& tensor, std::string_view verb) const {
    return fmt::format("{} of {} elements of '{}' {}, first at {}", count, tensor.size(), name,
                       verb, shape_text(position_of(first, tensor.shape())));
  }
};

}  // namespace

std::optional<std::string> difference(const Tensors& first, const Tensors& second) {
  for (const auto& output : second) {
    const Tensor& after = output.second;
    if (!has_like(first, output.first, after))
      return fmt::format("'{}' came back, which the first launch did not give so", output.first);
    const Tensor& before = first.at(output.first);
    const std::size_t bytes = after.size() * bytes_per_element(after.type());
    if (std::memcmp(before.data(), after.data(), bytes) == 0) continue;
    const Tally changed(after, [&](std::int64_t i) {
      return before.code_at(i) != after.code_at(i) &&
             !(std::isnan(before.at(i)) && std::isnan(after.at(i)));
    });
    if (changed.count == 0) continue;
    return fmt::format("{} ({}, then {})", changed.text(output.first, after, "changed"),
                       before.at(changed.first), after.at(changed.first));
  }
  return std::nullopt;
}

std::optional<Cause> never_written(const Tensors& under_nan, const Tensors* under_finite) {
  std::vector<std::string> evidence;
  for (const auto& output : under_nan) {
    const Tensor& first = output.second;
    const Tensor* second = under_finite != nullptr && has_like(*under_finite, output.first, first)
                               ? &under_finite->at(output.first)
                               : nullptr;
    // An integer's poison is a value like any other, so one launch proves nothing.
    if (second == nullptr && !is_floating(first.type())) continue;
    const std::uint64_t nan = poison_code(Guarding::nan_at_end, first.type());
    const std::uint64_t finite = poison_code(Guarding::finite_at_start, first.type());
    const Tally kept(first, [&](std::int64_t i) {
      return first.code_at(i) == nan && (second == nullptr || second->code_at(i) == finite);
    });
    if (kept.count > 0) evidence.push_back(kept.text(output.first, first, "kept their poison"));
  }
  if (evidence.empty()) return std::nullopt;
  return Cause{cause::never_written, fmt::format("{}", fmt::join(evidence, "; "))};
}

}  // namespace ulpwise
