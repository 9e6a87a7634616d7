// One call of an operator, and what its rule shares with the others: where a kernel may round.
#pragma once

#include <map>

#include "oracle/lowering/graph.hpp"
#include "oracle/lowering/symbolic.hpp"

namespace ulpwise::lowering {

// A kernel may skip a rounding to 16 bits. One to 8 bits quantises, and is the meaning.
Step kept_in(const Step& value, Scalar type);
// An integer, modulo the type's range.
Step wrapped(const Step& value, Scalar type);

struct CallSite {
  [[noreturn]] void refuse(std::string_view why) const;
  std::string label() const;
  Step named(const Step& value, std::string_view prefix = {}) const;
  // As the operator stores it.
  Step result(const Step& value) const;
  // The same call, for a result of another shape or type.
  CallSite giving(Shape shape, std::optional<Scalar> type = {}) const;

  // A result, which follows from all the tensors among the arguments.
  Tensor tensor(Element element, Symbolic::Cost cost = Symbolic::Cost::slight) const;
  Tensor summed(Element element) const { return tensor(std::move(element), Symbolic::Cost::sum); }

  void read(std::size_t place, Tensor& x) const;  // Null for nothing. It may be a number.
  void read(std::size_t place, Tensors& list) const;
  void read(std::size_t place, std::optional<double>& number) const;
  void read(std::size_t place, Shape& list) const;
  void read(std::size_t place, std::string& word) const;
  template <typename Number>
  void read(std::size_t place, Number& number) const {
    std::optional<double> given;
    read(place, given);
    number = static_cast<Number>(given.value_or(0));
  }

  const Tensors* by_id;
  const Operator* call;
  Shape shape;  // Of its first result.
  Scalar type;
  Tensors operands;
};

// Gives a tensor for each result, or null for one that cannot be used. Each is then reshaped to
// fit.
using Rule = std::function<Tensors(const CallSite&)>;
using Rules = std::map<std::string, Rule, std::less<>>;

// The function's parameters after the site are the operator's arguments. Missing ones are nothing.
template <typename Result, typename... Parameters>
Rule rule(Result (*function)(const CallSite&, Parameters...)) {
  return [function](const CallSite& site) {
    if (site.call->arguments.size() > sizeof...(Parameters))
      site.refuse("it has more arguments than its rule reads");
    std::tuple<std::decay_t<Parameters>...> arguments;
    return std::apply(
        [&](auto&... each) {
          [[maybe_unused]] std::size_t place = 0;
          (site.read(place++, each), ...);
          return Tensors{function(site, each...)};
        },
        arguments);
  };
}

// These serve the rules of other files too.
// To the site's type and shape.
Tensor converted(const CallSite& site, const Tensor& x);
// Null unless `y` is zeros but for one part, to which the sum is then confined.
Tensor added_in_part(const CallSite& site, const Tensor& x, const Tensor& y);
Tensor added(const CallSite& site, const Tensor& x, const Tensor& y);
// `x` at `place`, but where steps at `outer` give the indices of some dimensions.
Step looked_up(const Tensor& x, Place place, const std::map<int, Step>& indices,
               const Place& outer);
// The sum of `count` terms that are added one by one to an element of the result.
Step added_in_place(const CallSite& site, const Step& sum, const Step& magnitude,
                    const Step& count);
// `place`, with one axis that runs over all of those dimensions.
std::pair<Place, Axis> run_along(const Tensor& x, Place place, const std::vector<int>& dims);
// The result keeps the dimensions, with an extent of 1.
using Reduction = std::function<Step(const Step&, Axis)>;
// A run that is too long for one sum is first reduced a few neighbours at a time, by `of_parts`.
Tensor reduced(const CallSite& site, const Tensor& x, const Shape& dims, const Reduction& reduce,
               const Reduction& of_parts = {});

// Each file of rules has one.
Rules call_rules();
Rules conversion_rules();
Rules elementwise_rules();
Rules indexing_rules();
Rules memory_rules();
Rules reduction_rules();
Rules selection_rules();
Rules window_rules();

}  // namespace ulpwise::lowering
