// Looks for inputs that make a verdict slow: `ulpwise_cliffs [OP [FAMILY...]]` times each family,
// sound and spoilt, against a sound output on normal inputs.
#include <err.h>
#include <fmt/core.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <thread>

#include "cases/recipe.hpp"
#include "tests/benchmarks/work.hpp"

namespace ulpwise {
namespace {

using work::with;

constexpr double longest_ratio = 40;

std::vector<Keys> subjects() {
  const Keys rows = with(work::rms_norm, {{"rows", "2048"}});
  const Keys logits = with(work::cross_entropy, {{"rows", "64"}});
  const Keys glu{{"op", "glu"}, {"rows", "2048"}, {"cols", "4096"}};
  return {work::attention,
          with(work::attention, {{"op", "sdpa-backward"}, {"seq_q", "2048"}, {"heads", "4"}}),
          work::gemm,
          with(work::gemm, {{"activation", "none"}}),
          work::softmax,
          rows,
          with(rows, {{"op", "rms-norm-backward"}}),
          with(rows, {{"op", "layer-norm"}}),
          with(rows, {{"op", "layer-norm-backward"}}),
          glu,
          with(glu, {{"op", "glu-backward"}}),
          {{"op", "rope"}, {"heads", "16"}, {"seq_q", "4096"}, {"head_dim", "128"}},
          logits,
          with(logits, {{"op", "cross-entropy-backward"}})};
}

std::vector<std::string> families_of(std::string_view op) {
  std::vector<std::string> names;
  for (const NamedPattern& pattern : patterns()) names.emplace_back(pattern.name);
  for (const Family& family : recipe_of(op).families) names.emplace_back(family.name);
  names.emplace_back("fp64");
  return names;
}

double seconds_to_judge(const Problem& problem) {
  const auto start = std::chrono::steady_clock::now();
  check(problem);
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

Problem problem_of(const Keys& keys, const std::string& family) {
  const Keys change{{family == "fp64" ? "dtype" : "inputs", family}};
  return work::answered(generate(Case(with(keys, change))).problem);
}

// In a child, so that a verdict that would take hours can be ended. Infinite for one that was.
std::array<double, 2> ratios_on(const Keys& keys, const std::string& family, double ordinary) {
  std::array<double, 2> ratios{infinity, infinity};
  std::array<int, 2> ends{};
  if (pipe(ends.data()) != 0) err(1, "pipe");
  const pid_t child = fork();
  if (child == 0) {
    // On a new thread, which gets a pool of its own.
    std::thread([&] {
      const Problem problem = problem_of(keys, family);
      for (int run = 0; run < 2; ++run, work::spoil(problem)) {
        alarm(static_cast<unsigned>(std::ceil(longest_ratio * ordinary)));
        const double ratio = seconds_to_judge(problem) / ordinary;
        if (write(ends[1], &ratio, sizeof ratio) < 0) break;
      }
    }).join();
    _exit(0);
  }
  close(ends[1]);
  for (double& ratio : ratios) {
    if (read(ends[0], &ratio, sizeof ratio) <= 0) break;
  }
  close(ends[0]);
  waitpid(child, nullptr, 0);
  return ratios;
}

void time_families(const Keys& keys, const std::vector<std::string>& families) {
  const Problem normal = problem_of(keys, "normal");
  const double ordinary = std::min(seconds_to_judge(normal), seconds_to_judge(normal));
  fmt::print("{}: {:.3f} s; then times that, sound and spoilt\n", keys.at("op"), ordinary);
  std::pair<double, std::string> worst;
  for (const std::string& family : families) {
    const auto [sound, spoilt] = ratios_on(keys, family, ordinary);
    fmt::print("  {:<20} {:6.1f} {:6.1f}\n", family, sound, spoilt);
    std::fflush(stdout);
    if (family != "fp64") worst = std::max(worst, {std::max(sound, spoilt), family});
  }
  fmt::print("  worst ratio {:.1f}, on {}\n", worst.first, worst.second);
}

}  // namespace
}  // namespace ulpwise

int main(int argc, char** argv) {
  const std::vector<std::string> words(argv + 1, argv + argc);
  for (const ulpwise::Keys& keys : ulpwise::subjects()) {
    if (!words.empty() && words[0] != keys.at("op")) continue;
    ulpwise::time_families(keys, words.size() > 1 ? std::vector(words.begin() + 1, words.end())
                                                  : ulpwise::families_of(keys.at("op")));
  }
}
