#pragma once

#include <ulpwise/tensor.hpp>

#include <functional>
#include <map>
#include <string>
#include <string_view>

namespace ulpwise {

using Keys = std::map<std::string, std::string, std::less<>>;
using Tensors = std::map<std::string, Tensor, std::less<>>;

// An operation with its named tensors, inputs and outputs alike, and its keys.
// docs/reference/vocabulary.md lists the names. Asking for one that is absent throws BadInput.
class Problem {
 public:
  explicit Problem(std::string op, Tensors tensors = {}, Keys keys = {});

  Problem& set(std::string name, Tensor tensor);
  Problem& set(std::string key, std::string value);
  Problem& set(std::string key, double value);
  // Removes the tensor or key of that name, if there is one.
  Problem& erase(std::string_view name);

  const std::string& op() const { return op_; }
  const Tensors& tensors() const { return tensors_; }
  const Keys& keys() const { return keys_; }

  bool has(std::string_view name) const;
  const Tensor& tensor(std::string_view name) const;
  const std::string& text(std::string_view key) const;
  double number(std::string_view key) const;
  std::int64_t integer(std::string_view key) const;
  bool flag(std::string_view key) const;

 private:
  std::string op_;
  Tensors tensors_;
  Keys keys_;
};

// The same problem in plain keys: conventions and shorthands expanded, defaults filled in, values
// in one spelling. Throws BadInput for an unknown or missing name. It reads no tensor's elements.
Problem resolve(const Problem& problem);

}  // namespace ulpwise
