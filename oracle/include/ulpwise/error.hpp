#pragma once

#include <stdexcept>

namespace ulpwise {

// The caller's input cannot be used. what() is one line that names the cause.
class BadInput : public std::invalid_argument {
 public:
  using std::invalid_argument::invalid_argument;
};

}  // namespace ulpwise
