#include "oracle/gemm/gemm.hpp"
#include "oracle/gemm/stretches.hpp"
#include "oracle/problem/text.hpp"

namespace ulpwise {
namespace {

void add_epilogues(std::vector<Rival>& rivals, const Problem& problem) {
  const std::string& activation = problem.text("activation");
  if (const std::size_t dash = activation.find('-'); dash != std::string::npos) {
    const std::string other =
        activation.substr(0, dash) + (activation.ends_with("erf") ? "-tanh" : "-erf");
    rivals.push_back(with_key("gelu-form", "activation=" + other, "activation", other));
  }
  if (activation != "none") {
    rivals.push_back({"ignored-activation", "no activation", [=](Problem& other) {
                        if (activation.starts_with('d')) other.erase("e");
                        other.set("activation", "none");
                      }});
  }
  if (problem.has("e") && activation.starts_with('d')) {
    rivals.push_back(
        {"aux-not-read", "a slope taken at 0, as if 'e' were not read",
         [](Problem& other) { other.set("e", Tensor(other.tensor("e").type(), {})); }});
  } else if (problem.has("e") && activation != "none") {
    rivals.push_back({"aux-after-activation", "'e' stored after the activation",
                      [](Problem& other) {
                        const Tensor e = other.tensor("e");
                        other.erase("e").set("d", e);
                      },
                      Rival::Reach::wholly});
  }
  if (!problem.has("bias")) return;
  rivals.push_back({"bias-missing", "no bias", [](Problem& other) { other.erase("bias"); }});
  for (int times = 2; times <= 4; ++times) {
    rivals.push_back(
        {"bias-doubled", fmt::format("the bias added {} times", times), [=](Problem& other) {
           other.set("bias", mapped(other.tensor("bias"), Type::fp64,
                                    [&](double x, std::int64_t) { return x * times; }));
         }});
  }
  const std::string axis = problem.text("bias_axis") == "m" ? "n" : "m";
  rivals.push_back(with_key("bias-axis", "a bias along " + axis, "bias_axis", axis));
}

}  // namespace

std::vector<Rival> gemm_rivals(const Symptoms& symptoms) {
  const Problem& problem = symptoms.problem;
  std::vector<Rival> rivals;
  add_epilogues(rivals, problem);
  add_ignored(rivals, problem, {"a_scale", "b_scale", "c_scale", "d_scale", "e_scale"});
  if (problem.number("alpha") != 1) add_ignored(rivals, problem, {"alpha"});
  if (problem.number("beta") != 0) add_ignored(rivals, problem, {"beta"});
  add_confused_types(rivals, problem, {"a", "b", "d"});
  if (symptoms.output == "d" || symptoms.output == "e") add_stretches_of_k(rivals, symptoms);
  return rivals;
}

}  // namespace ulpwise
