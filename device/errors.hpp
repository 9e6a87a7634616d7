#pragma once

#include <stdexcept>
#include <string>

namespace ulpwise {

// No device can be opened; what() says why.
class NoDevice : public std::runtime_error {
  using std::runtime_error::runtime_error;
};

// A device has too little free memory to launch a program.
class NoMemory : public std::runtime_error {
  using std::runtime_error::runtime_error;
};

// A launch ended in a memory fault, a trap or a hang. The process cannot use the device again.
// On `host`, and with some drivers, a memory fault ends the process with a signal instead.
class DeviceFault : public std::runtime_error {
 public:
  // what() is "CAUSE: message", where the cause is memory-fault, abort or hang.
  DeviceFault(const std::string& cause, const std::string& message)
      : std::runtime_error(cause + ": " + message) {}
};

}  // namespace ulpwise
