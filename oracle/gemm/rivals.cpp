#include "oracle/catalogue.hpp"
#include "oracle/gemm/arguments.hpp"
#include "oracle/problem/text.hpp"

namespace ulpwise {
namespace {

void add_epilogues(std::vector<Rival>& rivals, const Problem& problem) {
  const std::string activation = problem.text("activation");
  if (const std::size_t dash = activation.find('-'); dash != std::string::npos) {
    const std::string other = activation.substr(0, dash) + (activation.ends_with("erf") ? "-tanh" : "-erf");
    rivals.push_back(with_key("gelu-form", "activation=" + other, "activation", other));
  }
  if (activation != "none") {
    rivals.push_back({"ignored-activation", "no activation", [=](Problem& other) {
                        if (activation.starts_with('d')) other.erase("e");
                        other.set("activation", "none");
                      }});
  }
  if (problem.has("e") && activation.starts_with('d')) {
    rivals.push_back({"aux-not-read", "a slope taken at 0, as if 'e' were not read", [](Problem& other) {
                        other.set("e", Tensor(other.tensor("e").type(), {}));
                      }});
  } else if (problem.has("e") && activation != "none") {
    rivals.push_back({"aux-after-activation", "'e' stored after the activation", [](Problem& other) {
                        const Tensor e = other.tensor("e");
                        other.erase("e").set("d", e);
                      }, Rival::Reach::wholly});
  }
  if (!problem.has("bias")) return;
  rivals.push_back({"bias-missing", "no bias", [](Problem& other) { other.erase("bias"); }});
  for (int times = 2; times <= 4; ++times) {
    rivals.push_back({"bias-doubled", fmt::format("the bias added {} times", times), [=](Problem& other) {
                        other.set("bias", mapped(other.tensor("bias"), Type::fp64,
                                                 [&](double x, std::int64_t) { return x * times; }));
                      }});
  }
  const std::string axis = problem.text("bias_axis") == "m" ? "n" : "m";
  rivals.push_back(with_key("bias-axis", "a bias along " + axis, "bias_axis", axis));
}

// Multiplies a stretch of K in `a`.
void scale_stretch(Problem& problem, Range stretch, double factor) {
  const Tensor& a = problem.tensor("a");
  const std::int64_t inner = a.shape().back(), outer = a.shape().end()[-2];
  const bool transposed = problem.flag("trans_a");
  const Tensor changed = a.clone();
  for (std::int64_t i = 0; i < a.size(); ++i) {
    const std::int64_t k = transposed ? i / inner % outer : i % inner;
    if (k >= stretch.first && k < stretch.end()) changed.set(i, changed.at(i) * factor);
  }
  problem.set("a", changed);
}

// Finds the stretches of K whose products come nearest to what the worst element lacks or has over.
void add_stretches(std::vector<Rival>& rivals, const Symptoms& symptoms, const GemmArguments& arguments) {
  const Cell at = arguments.cell_of(symptoms.index);
  const std::vector<double> a = arguments.a(at.batch).whole_line(at.row);
  const std::vector<double> b = arguments.b(at.batch).whole_line(at.column);
  const std::int64_t depth = std::ssize(a);
  const double factor = arguments.alpha * load_cell(arguments.a_scale, at, 1) * load_cell(arguments.b_scale, at, 1);
  std::vector<double> running{0};
  for (std::int64_t k = 0; k < depth; ++k) running.push_back(running.back() + factor * a[k] * b[k]);
  const double t = running.back() + arguments.beta * arguments.c_scale * load_cell(arguments.c, at, 0) +
                   load_cell(arguments.bias, at, 0);
  const double got = symptoms.problem.tensor(symptoms.output).at(symptoms.index);

  struct Guess {
    double miss;
    Range stretch;
    int times;
  };
  std::vector<Guess> guesses;
  const auto guess = [&](Range stretch, int times) {
    const double changed = t + (times - 1) * (running[stretch.end()] - running[stretch.first]);
    const double output = symptoms.output == "e" ? changed * arguments.e_scale
        : arguments.activation.value({changed}, load_cell(arguments.e, at, 0)).value * arguments.d_scale;
    if (stretch.count > 0 && std::isfinite(output - got)) guesses.push_back({std::abs(output - got), stretch, times});
  };
  guess(Range::between(std::max<std::int64_t>(depth - 1, 0), depth), 0);
  for (std::int64_t length = 8; length <= 256; length *= 2) {
    for (std::int64_t index = 0; index * length < depth; ++index) {
      for (const int times : {0, 2}) guess(Range::piece(index, length, depth), times);
    }
  }
  std::stable_sort(guesses.begin(), guesses.end(), [](auto& left, auto& right) { return left.miss < right.miss; });
  guesses.resize(std::min<std::size_t>(guesses.size(), 6));
  for (const Guess& each : guesses) {
    const bool tail = each.stretch.end() == depth && (each.stretch.count < 16 || each.stretch.count % 16 != 0);
    rivals.push_back({each.times == 2 ? "doubled-iteration" : tail ? "dropped-tail" : "dropped-iteration",
                      fmt::format("k = {} to {} being {}", each.stretch.first, each.stretch.end() - 1,
                                  each.times == 2 ? "added twice" : "left out"),
                      [=](Problem& other) { scale_stretch(other, each.stretch, each.times); },
                      Rival::Reach::nearby});
  }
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
  if (symptoms.output == "d" || symptoms.output == "e") add_stretches(rivals, symptoms, GemmArguments(problem));
  return rivals;
}

}  // namespace ulpwise
