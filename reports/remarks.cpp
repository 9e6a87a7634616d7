#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "oracle/problem/text.hpp"
#include "reports/formats.hpp"
#include "reports/kernel_diagnosis.hpp"
#include "reports/outcomes.hpp"
#include "reports/phrases.hpp"
#include "reports/variants.hpp"

namespace ulpwise {
namespace {

// Digits within a name, such as fp16, stay.
std::string without_figures(const std::string& sentence) {
  std::string rest;
  for (const std::string& word : split(sentence, " ")) {
    if (word.find_first_not_of("0123456789.,:+-e%[]") != std::string::npos) rest += word + " ";
  }
  return rest;
}

// The cases of which the same sentence is said, but for its figures, with the features of the suite
// that they test.
class Sayings {
 public:
  void add(const std::string& sentence, const Record& record) {
    Cases& cases = by_sentence_[without_figures(sentence)];
    if (cases.count++ == 0) cases.first = sentence;
    cases.differ = cases.differ || sentence != cases.first;
    if (!record.name.empty()) cases.features.insert(record.name);
  }

  // The commonest first.
  void append_to(std::vector<std::string>& lines, std::string_view label,
                 std::size_t most_lines) const {
    std::multimap<std::int64_t, std::string, std::greater<>> ordered;
    for (const auto& [words, cases] : by_sentence_)
      ordered.emplace(cases.count,
                      (cases.differ ? "for example, " : "") + cases.first + cases.where());
    std::size_t shown = 0;
    std::int64_t others = 0;
    for (const auto& [count, text] : ordered) {
      if (++shown > most_lines) {
        others += count;
      } else {
        lines.push_back(fmt::format("{} {}: {}", count, label, text));
      }
    }
    if (others > 0) lines.push_back(fmt::format("{} more {}, for other reasons", others, label));
  }

 private:
  struct Cases {
    std::int64_t count = 0;
    std::string first;
    bool differ = false;
    std::set<std::string> features;

    std::string where() const {
      constexpr std::ptrdiff_t most_named = 4;
      if (features.empty()) return "";
      const std::ptrdiff_t named = std::min(std::ssize(features), most_named);
      const std::ptrdiff_t more = std::ssize(features) - named;
      return fmt::format(" [{}{}]",
                         fmt::join(features.begin(), std::next(features.begin(), named), ", "),
                         more > 0 ? fmt::format(" and {} more", more) : "");
    }
  };
  std::map<std::string, Cases> by_sentence_;
};

// Of one output, over the cases that passed.
struct Checked {
  double elements = 0, unchecked = 0;
  std::vector<double> tightness;

  void add(const OutputFindings& output) {
    elements += static_cast<double>(output.elements);
    unchecked += (1 - output.held_share) * static_cast<double>(output.elements);
    if (!std::isnan(output.held_to)) tightness.push_back(tightness_of(output));
  }

  std::string text(const std::string& name) {
    const std::string part = unchecked > 0 ? percent_text(1 - unchecked / elements) + " of " : "";
    if (tightness.empty()) return fmt::format("in the passes, {}{} was checked", part, name);
    std::sort(tightness.begin(), tightness.end());
    const std::string median = tightness_text(tightness[tightness.size() / 2]),
                      loosest = tightness_text(tightness.back());
    if (median == loosest)
      return fmt::format("in the passes, {}{} was checked {}", part, name, median);
    return fmt::format("{}{} was checked {} in the median pass, and {} in the loosest", part, name,
                       median, loosest);
  }
};

}  // namespace

std::vector<std::string> remarks_on_unchecked(std::span<const Record> records,
                                              std::size_t most_reasons) {
  Sayings gaps, declined, inconclusive;
  for (const Record& record : records) {
    const Findings& findings = record.findings;
    const Outcome outcome = gated_outcome(record);
    for (const std::string& gap : findings.gaps) gaps.add(gap, record);
    if (outcome == Outcome::declined && record.expect != "declined")
      declined.add(findings.reason(), record);
    if (outcome == Outcome::inconclusive && record.omissions.empty())
      inconclusive.add(findings.reason(), record);
  }
  std::vector<std::string> lines;
  for (const std::string& warning : OutcomeCounts(records).warnings())
    lines.push_back("warning: " + warning);
  gaps.append_to(lines, "with a gap", most_reasons);
  declined.append_to(lines, "declined", most_reasons);
  inconclusive.append_to(lines, "inconclusive", most_reasons);
  return lines;
}

std::vector<std::string> remarks_on(std::span<const Record> records) {
  std::map<std::string, Checked> by_output;
  for (const Record& record : records) {
    for (const OutputFindings& output : record.findings.outputs) {
      if (record.findings.outcome() == Outcome::pass && output.elements > 0 &&
          !std::isnan(output.held_share))
        by_output[output.name].add(output);
    }
  }
  std::vector<std::string> lines = remarks_on_unchecked(records, 20);
  for (auto& [name, checked] : by_output) lines.push_back(checked.text(name));
  std::ranges::move(remarks_on_variants(records), std::back_inserter(lines));
  for (const auto& [kernel, diagnosis] : diagnoses_in(records))
    lines.push_back(kernel + ": " + describe(diagnosis));
  return lines;
}

}  // namespace ulpwise
