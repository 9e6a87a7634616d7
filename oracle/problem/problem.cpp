#include <ulpwise/problem.hpp>

#include "oracle/problem/text.hpp"

namespace ulpwise {

Problem::Problem(std::string op, Tensors tensors, Keys keys)
    : op_(std::move(op)), tensors_(std::move(tensors)), keys_(std::move(keys)) {}

Problem& Problem::set(std::string name, Tensor tensor) {
  tensors_.insert_or_assign(std::move(name), std::move(tensor));
  return *this;
}

Problem& Problem::set(std::string key, std::string value) {
  keys_.insert_or_assign(std::move(key), std::move(value));
  return *this;
}

Problem& Problem::set(std::string key, double value) {
  return set(std::move(key), number_text(value));
}

Problem& Problem::erase(std::string_view name) {
  const std::string owned(name);
  tensors_.erase(owned);
  keys_.erase(owned);
  return *this;
}

bool Problem::has(std::string_view name) const {
  return tensors_.contains(name) || keys_.contains(name);
}

const Tensor& Problem::tensor(std::string_view name) const {
  const auto found = tensors_.find(name);
  if (found == tensors_.end()) refuse("missing tensor '{}'", name);
  return found->second;
}

const std::string& Problem::text(std::string_view key) const {
  const auto found = keys_.find(key);
  if (found == keys_.end()) refuse("missing key '{}'", key);
  return found->second;
}

double Problem::number(std::string_view key) const { return parse_number(text(key), key); }

std::int64_t Problem::integer(std::string_view key) const { return parse_integer(text(key), key); }

bool Problem::flag(std::string_view key) const { return parse_flag(text(key), key); }

}  // namespace ulpwise
