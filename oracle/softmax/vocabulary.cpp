#include "oracle/problem/text.hpp"
#include "oracle/softmax/softmax.hpp"

namespace ulpwise {
namespace {

void expand_mode(Problem& problem, const Convention& /*convention*/) {
  if (!problem.has("mode")) return;
  const std::string mode = normalised(problem.text("mode"));
  if (mode != "instance" && mode != "channel")
    refuse_unknown("mode", mode, {"instance", "channel"});
  if (problem.has("axis") || problem.has("flatten")) {
    refuse("mode sets axis and flatten; give either it or them");
  }
  problem.erase("mode").set("axis", "1").set("flatten", mode == "instance" ? "true" : "false");
}

std::vector<KeyEntry> softmax_keys() {
  return {
      {"axis", KeyKind::integer, "-1", "The axis to normalise; negative counts from the end"},
      {"flatten", KeyKind::flag, "false", "Normalise over that axis and all later ones together"},
      {"mode", KeyKind::shorthand, "", "MIOpen's and cuDNN's: axis=1, flattened for instance",
       "instance channel"},
      {"log", KeyKind::flag, "false", "The log form"},
      {"alpha", KeyKind::number, "1", "Multiplies the result"},
      {"beta", KeyKind::number, "0", "Multiplies prior, which is added"},
  };
}

TensorEntry prior() {
  return {"prior", Role::optional_input,
          "What the output held before the call; not read when beta is 0"};
}

Vocabulary softmax_vocabulary() {
  return {
      .name = "softmax",
      .tensors = {{"x", Role::input, "Any shape"}, {"y", Role::output, "As x"}, prior()},
      .keys = softmax_keys(),
      .expand = expand_mode,
  };
}

Vocabulary softmax_backward_vocabulary() {
  return {
      .name = "softmax-backward",
      .tensors = {{"y", Role::input, "The forward output, of any shape"},
                  {"dx", Role::output, "As y"},
                  {"dy", Role::input, "As y"},
                  prior()},
      .keys = softmax_keys(),
      .expand = expand_mode,
  };
}

}  // namespace

Definition define_softmax() { return {softmax_vocabulary(), softmax_formula, make_softmax}; }

Definition define_softmax_backward() {
  return {softmax_backward_vocabulary(), softmax_backward_formula};
}

}  // namespace ulpwise
