#include "sweeps/search/coverage.hpp"

#include <fmt/ranges.h>

#include <charconv>

#include "cases/inputs/aimed.hpp"
#include "oracle/problem/text.hpp"

namespace ulpwise {
namespace {

std::string span_of_values(const std::set<std::string>& values) {
  constexpr std::size_t most_named = 12;
  std::set<double> numbers;
  for (const std::string& value : values) {
    double number = 0;
    const char* end = value.data() + value.size();
    if (std::from_chars(value.data(), end, number).ptr == end) numbers.insert(number);
  }
  if (numbers.size() == values.size() && numbers.size() > 3)
    return fmt::format("{:g} to {:g} ({} values)", *numbers.begin(), *numbers.rbegin(),
                       numbers.size());
  return values.size() > most_named ? fmt::format("({} values)", values.size())
                                    : fmt::format("{}", fmt::join(values, ", "));
}

}  // namespace

void Coverage::add(const Case& test_case, const Trial& trial) {
  ++cases_;
  const Outcome outcome = trial.findings.outcome();
  // Messages that differ only in their numbers are one reason.
  if (outcome == Outcome::declined) {
    std::string words = trial.findings.reason();
    std::erase_if(words, [](char c) { return c >= '0' && c <= '9'; });
    refusals_.try_emplace(words, trial.findings.reason());
  }
  if (outcome != Outcome::pass) {
    ++others_[trial.is_undefined    ? "had no single right answer"
              : went_wrong(outcome) ? "failed"
                                    : fmt::format("were {}", name_of(outcome))];
    return;
  }
  ++passes_;
  budget_used_ = std::fmax(budget_used_, trial.findings.budget_used);
  for (const auto& [key, value] : test_case.keys()) {
    if (key == "strides") {
      passed_[key].insert(split(value, ":").back());
    } else if (key != "seed" && key != "aim") {
      passed_[key].insert(value);
    }
  }
  for (const std::string& name : aims_of(test_case)) passed_["aim"].insert(name);
}

std::vector<std::string> Coverage::account(double seconds) const {
  constexpr std::size_t most_sentences = 8;
  std::string counts = fmt::format(
      "searched {} cases in {:.1f} s: {} passed, using up to {:.2f} of the error budget", cases_,
      seconds, passes_, budget_used_);
  for (const auto& [end, count] : others_) counts += fmt::format("; {} {}", count, end);
  std::vector<std::string> spans;
  for (const auto& [key, values] : passed_) {
    if (values.size() > 1) spans.push_back(fmt::format("{} {}", key, span_of_values(values)));
  }
  std::vector<std::string> sentences{counts};
  if (!spans.empty())
    sentences.push_back(fmt::format("the cases that passed covered {}", fmt::join(spans, "; ")));
  for (const auto& [words, reason] : refusals_) {
    if (sentences.size() < most_sentences) sentences.push_back("the kernel declined: " + reason);
  }
  if (!unsupported_.empty()) {
    sentences.push_back(fmt::format(
        "the kernel raises no error but is wrong with {}; neither the example nor the reference "
        "says that it supports that, so it is no failure unless you pass that keyword",
        fmt::join(unsupported_, ", ")));
  }
  return sentences;
}

}  // namespace ulpwise
