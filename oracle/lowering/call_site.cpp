#include "oracle/lowering/call_site.hpp"

#include "oracle/problem/text.hpp"

namespace ulpwise::lowering {
namespace {

// Null for nothing.
template <typename Wanted>
const Wanted* argument_of(const CallSite& site, std::size_t place) {
  const std::vector<Argument>& all = site.call->arguments;
  if (place >= all.size() || std::holds_alternative<std::monostate>(all[place])) return nullptr;
  if (!std::holds_alternative<Wanted>(all[place]))
    site.refuse("one of its arguments is computed, and must be a constant");
  return &std::get<Wanted>(all[place]);
}

}  // namespace

Step kept_in(const Step& value, Scalar type) {
  if (!type.is_real() || type.bits > 16) return value;
  return type.bits == 16 ? held(value, type.real) : step("round", value, std::string(type.real));
}

// 64 bits are left alone, since the front end refuses what passes 2^53.
Step wrapped(const Step& value, Scalar type) {
  const Bounds range = type.bounds();
  if (type.bits == 64 || value->bounds.lie_within(range)) return value;
  const double count = power_of_two(type.bits);
  const Step above = value - range.lowest;
  const Step turns =
      value->whole ? step("quotient", above, count) : step("floor", above * (1 / count));
  Step result = value - turns * count;
  result->bounds = range;
  return result;
}

void CallSite::refuse(std::string_view why) const {
  ulpwise::refuse("cannot trace {}, at {}: {}", call->name, call->source, why);
}

std::string CallSite::label() const { return fmt::format("{} ({})", call->name, call->source); }

Step CallSite::named(const Step& value, std::string_view prefix) const {
  if (value->verb == "name" || value->verb == "read" || (value->whole && value->verb != "number"))
    return value;
  return step("name", value, std::string(prefix) + label());
}

Step CallSite::result(const Step& value) const {
  const bool wraps = !type.is_real() && !type.is_boolean();
  return named(wraps ? wrapped(value, type) : kept_in(value, type));
}

CallSite CallSite::giving(Shape other_shape, std::optional<Scalar> other_type) const {
  return {by_id, call, std::move(other_shape), other_type.value_or(type), operands};
}

Tensor CallSite::tensor(Element element, Symbolic::Cost cost) const {
  return make(
      {shape, type, std::move(element), operands, label(), std::max(cost, cost_after(operands))});
}

void CallSite::read(std::size_t place, Tensor& x) const {
  const double* number =
      place < call->arguments.size() ? std::get_if<double>(&call->arguments[place]) : nullptr;
  if (number != nullptr) {
    x = make({.element = [value = *number](const Place&) { return Step(value); },
              .constant = *number,
              .is_number = true});
  } else if (const auto* id = argument_of<TensorId>(*this, place)) {
    x = by_id->at(*id);
  }
}

void CallSite::read(std::size_t place, Tensors& list) const {
  if (const auto* ids = argument_of<TensorList>(*this, place)) {
    for (const auto& id : *ids) list.push_back(id ? by_id->at(*id) : nullptr);
  }
}

void CallSite::read(std::size_t place, std::optional<double>& number) const {
  if (const auto* given = argument_of<double>(*this, place)) number = *given;
}

void CallSite::read(std::size_t place, Shape& list) const {
  if (place < call->arguments.size() && std::holds_alternative<double>(call->arguments[place]))
    return read(place, list.emplace_back());
  if (const auto* given = argument_of<std::vector<double>>(*this, place))
    list.assign(given->begin(), given->end());
}

void CallSite::read(std::size_t place, std::string& word) const {
  if (const auto* given = argument_of<std::string>(*this, place)) word = *given;
}

}  // namespace ulpwise::lowering
