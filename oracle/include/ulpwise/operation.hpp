// An operation of your own, for a plug-in or a GoogleTest program. It gets the suites, sweeps and
// guards of a built-in one. docs/reference/own-operation.md is the manual.
#pragma once

#include <ulpwise/formula.hpp>

#include <optional>

namespace ulpwise {

struct OwnTensor {
  std::string name;
  // Between blanks, each a number or a size, as in "rows cols*2" or "rows cols/32" (rounded up).
  std::string shape;
  std::optional<Type> type = {};  // If unset, the case's `dtype`.
  // Of an input: a pattern, a number, or the size along which it holds indices.
  std::string values = "normal";
  // Whether no case gives it other values. None does to a number or to integers.
  bool is_fixed = false;
};

struct OwnSize {
  std::string name;
  std::int64_t usual = 1;
  std::int64_t step = 1;  // It is always a multiple of this.
};

struct OwnOperation {
  std::string name;
  std::vector<OwnSize> sizes;
  std::vector<Type> types = {Type::bf16};  // The values of `dtype` in the built-in suites.
  std::map<std::string, double> scalars = {};
  std::vector<OwnTensor> inputs, outputs;
  // It may read the scalars, as keys, and the tensors' types and shapes, but not their elements.
  // It throws BadInput for sizes at which it is not defined.
  std::function<Formula(const Problem&)> formula;
};

// For ulpwise_operation(), in <ulpwise/plugin.h>. The text lasts until the thread's next call.
const char* answer_for(const OwnOperation& operation, const char* question);

}  // namespace ulpwise

// Once in a plug-in, outside any namespace.
#define ULPWISE_PLUGIN_OPERATION(operation)                                        \
  extern "C" __attribute__((visibility("default"))) const char* ulpwise_operation( \
      const char* question) {                                                      \
    return ulpwise::answer_for(operation, question);                               \
  }
