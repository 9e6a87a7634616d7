// Values such as "padded+v:transposed": a choice for the main tensors, and exceptions by name.
#pragma once

#include <ulpwise/problem.hpp>

#include <string>
#include <string_view>

namespace ulpwise {

// What may stand between the items of a value.
constexpr std::string_view item_separators = "+, ";

struct PerTensor {
  std::string common;  // Empty if there is none.
  Keys named;

  // `what` names the key in errors. Throws BadInput.
  static PerTensor parse(std::string_view text, std::string_view what);
  std::string text() const;
};

}  // namespace ulpwise
