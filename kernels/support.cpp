#include "kernels/support.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>

namespace ulpwise {

Support::Support(const Problem& problem, std::string_view op) : problem_(problem) {
  if (problem.op() != op) objection_ = fmt::format("it runs {}, not {}", op, problem.op());
}

Support& Support::tensors(Names names, std::span<const Type> types) {
  for (const std::string_view name : names) {
    known_.insert(name);
    if (!problem_.has(name)) continue;
    const Type type = problem_.tensor(name).type();
    if (std::find(types.begin(), types.end(), type) == types.end()) {
      require(false, fmt::format("'{}' cannot be {}", name, name_of(type)));
    }
  }
  return *this;
}

Support& Support::keys(Names names) {
  known_.insert(names);
  return *this;
}

Support& Support::fp32_keys(Names names) {
  using Limits = std::numeric_limits<float>;
  for (const std::string_view name : names) {
    const double size = problem_.has(name) ? std::abs(problem_.number(name)) : 0;
    const bool fits = size == 0 || (size >= Limits::min() && size <= Limits::max());
    if (!fits) require(false, fmt::format("{}={} is not a normal fp32", name, problem_.text(name)));
  }
  return keys(names);
}

Support& Support::require(bool holds, std::string_view reason) {
  if (!holds && !objection_) objection_ = reason;
  return *this;
}

std::optional<std::string> Support::objection() const {
  if (objection_) return objection_;
  for (const auto& [name, tensor] : problem_.tensors()) {
    if (!known_.contains(name)) return fmt::format("the tensor '{}' is not implemented", name);
  }
  for (const auto& [key, value] : problem_.keys()) {
    if (!known_.contains(key)) return fmt::format("{}={} is not implemented", key, value);
  }
  return std::nullopt;
}

}  // namespace ulpwise
