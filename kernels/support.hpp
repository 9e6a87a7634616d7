#pragma once

#include <ulpwise/problem.hpp>

#include <initializer_list>
#include <optional>
#include <set>
#include <span>

namespace ulpwise {

// Builds the answer to Kernel::declines. A kernel lists what it implements, and any other tensor or
// key is a reason to decline, so that a name added to the vocabulary is never silently ignored.
class Support {
 public:
  using Names = std::initializer_list<std::string_view>;

  Support(const Problem& problem, std::string_view op);

  Support& tensors(Names names, std::span<const Type> types);
  Support& keys(Names names);
  // Keys whose values reach the kernel as fp32.
  Support& fp32_keys(Names names);
  Support& require(bool holds, std::string_view reason);

  // The first reason found, if any.
  std::optional<std::string> objection() const;

 private:
  const Problem& problem_;
  std::set<std::string_view> known_;
  std::optional<std::string> objection_;
};

// What device::load and device::store take.
inline constexpr Type real_types[] = {Type::fp16, Type::bf16,     Type::fp32,    Type::e4m3,
                                      Type::e5m2, Type::e4m3fnuz, Type::e5m2fnuz};
inline constexpr std::span<const Type> half_types{real_types, 2};
inline constexpr std::span<const Type> wide_types{real_types, 3};
inline constexpr Type index_types[] = {Type::int32, Type::int64};
inline constexpr Type flag_types[] = {Type::boolean, Type::uint8};

}  // namespace ulpwise
