#include "oracle/judge/branching.hpp"

#include "oracle/numbers/load.hpp"
#include "oracle/numbers/scrambled.hpp"
#include "oracle/parallel.hpp"

namespace ulpwise {
namespace {

// Outcomes are drawn. So few come from at most three choices, each of whose ways is drawn at least
// one time in 8 and as a rule in 3, and so many draws then meet them all.
constexpr std::size_t most_outcomes = 8;
constexpr std::int64_t most_draws = 512;

// The outcomes that were seen, of a line or an element, until there are too many.
class Seen {
 public:
  void add(std::uint64_t outcome) {
    if (are_few() && std::ranges::count(names_, outcome) == 0) names_.push_back(outcome);
  }
  bool are_few() const { return names_.size() <= most_outcomes; }

 private:
  std::vector<std::uint64_t> names_;
};

struct Matching {
  const OutputCast& cast;
  double sigmas;

  bool operator()(double got, const Expectation& expected) const {
    const double error = cast.inner_error(got, {expected.exact.value});
    return !std::isinf(error) && error <= expected.budget.limit(sigmas);
  }
};

// An integer may pack fields, and a budget that spans the outcomes of one frees all those below it.
// But a bit that no outcome turns is certain, however many outcomes there are.
class Word {
 public:
  explicit Word(double got) : got_(got) {}

  void add(const Expectation& outcome) {
    const double x = outcome.exact.value;
    is_integer_ = is_integer_ && is_integer(x) && outcome.budget.limit(usual_sigmas) == 0;
    if (!is_integer_) return;
    ones_ |= bits_of(x);
    zeros_ |= ~bits_of(x);
  }
  // Whether each of its bits is that of some outcome so far.
  bool is_explained() const { return !is_integer_ || strange_bits() == 0; }
  // A count may carry past all the outcomes that were drawn, so only lower bits are certain.
  bool is_wrong() const {
    return is_integer_ && std::countr_zero(strange_bits()) < std::bit_width(ones_ & zeros_);
  }

 private:
  static bool is_integer(double x) { return x == std::floor(x) && std::abs(x) <= 0x1p53; }
  static std::uint64_t bits_of(double x) { return static_cast<std::int64_t>(x); }
  std::uint64_t strange_bits() const {
    return (bits_of(got_) & ~ones_) | (~bits_of(got_) & ~zeros_);
  }

  double got_;
  bool is_integer_ = is_integer(got_);
  std::uint64_t ones_ = 0, zeros_ = 0;  // The bits that some outcome has so.
};

class LineSearch {
 public:
  // Unless it is thorough, it goes on only while a word is not explained. `got` is the whole line.
  LineSearch(std::int64_t row, std::span<const std::int64_t> columns, std::span<const double> got,
             std::map<std::int64_t, Word> words, bool is_thorough)
      : row_(row),
        columns_(columns),
        words_(std::move(words)),
        is_thorough_(is_thorough),
        fitting_(columns.size()),
        seen_by_element_(columns.size()) {
    for (const std::int64_t column : columns) got_.push_back(got[column]);
  }

  void consider(const Expect& outcome, const Matching& matches) {
    std::vector<Expectation> line;
    std::uint64_t name = 0;
    std::int64_t off = 0;
    for (std::int64_t j = 0; j < std::ssize(got_); ++j) {
      const Expectation& expected = line.emplace_back(outcome(row_, columns_[j]));
      // The same terms in another order are the same outcome.
      const auto own = std::bit_cast<std::uint32_t>(static_cast<float>(expected.exact.value));
      name = scrambled(name + own);
      const bool fits = matches(got_[j], expected);
      off += fits ? 0 : 1;
      if (fitting_[j]) continue;
      seen_by_element_[j].add(own);
      if (fits) fitting_[j] = expected;
    }
    for (auto& [j, word] : words_) word.add(line[j]);
    seen_.add(name);
    if (nearest_.empty() || off < off_) {
      nearest_ = std::move(line);
      off_ = off;
    }
  }

  bool is_settled() const {
    if (off_ <= 0) return off_ == 0;
    const auto is_explained = [](const auto& at) { return at.second.is_explained(); };
    if (!std::ranges::all_of(words_, is_explained)) return false;
    if (!is_thorough_) return true;
    for (std::size_t j = 0; j < got_.size() && !seen_.are_few(); ++j) {
      if (!fitting_[j] && seen_by_element_[j].are_few()) return false;
    }
    return !seen_.are_few();
  }

  // A line of many choices is matched an element at a time.
  std::vector<std::optional<Expectation>> result(std::int64_t length) const {
    const bool has_seen_all = is_thorough_ || !is_settled();
    std::vector<std::optional<Expectation>> chosen(length);
    const bool is_whole = off_ == 0 || (has_seen_all && seen_.are_few());
    for (std::size_t j = 0; j < got_.size(); ++j) {
      const bool is_off = has_seen_all && !fitting_[j] && seen_by_element_[j].are_few();
      chosen[columns_[j]] = is_whole || is_off ? nearest_[j] : fitting_[j];
    }
    for (const auto& [j, word] : words_) {
      if (has_seen_all && word.is_wrong()) chosen[columns_[j]] = nearest_[j];
    }
    return chosen;
  }

  std::int64_t row() const { return row_; }

 private:
  std::int64_t row_;
  std::span<const std::int64_t> columns_;
  std::vector<double> got_;
  std::map<std::int64_t, Word> words_;  // By their place among the columns.
  bool is_thorough_;
  std::vector<Expectation> nearest_;
  std::int64_t off_ = -1;
  std::vector<std::optional<Expectation>> fitting_;
  Seen seen_;
  std::vector<Seen> seen_by_element_;
};

// A line that is off under the budget for all outcomes is off under each. But no budget spans a
// change of class, as from a mask's -inf to a number.
std::vector<LineSearch> lines_to_search(const Patch& patch, const Branches& branches,
                                        const Tensor& output, const Matching& matches) {
  std::vector<LineSearch> lines;
  for (const std::int64_t row : branches.rows) {
    const Line& line = patch.lines[row];
    std::vector<double> got(line.count);
    load(output, line.first, line.step, got);
    bool is_off = false;
    std::map<std::int64_t, Word> words;
    for (std::int64_t j = 0; j < line.count && !is_off; ++j) {
      const Expectation expected = patch.expect(row, j);
      is_off = std::isfinite(got[j] + expected.exact.value) && !matches(got[j], expected);
      if (!branches.may_pack || !(expected.budget.limit(matches.sigmas) >= 2)) continue;
      const auto place = std::ranges::lower_bound(branches.columns, j);
      if (place != branches.columns.end() && *place == j)
        words.emplace(place - branches.columns.begin(), got[j]);
    }
    if (!is_off)
      lines.emplace_back(row, branches.columns, got, std::move(words), branches.are_searched);
  }
  return lines;
}

}  // namespace

ChosenOutcomes outcomes_chosen(const Patch& patch, std::span<const std::int64_t> rows,
                               const Tensor& got, const OutputCast& cast) {
  const Matching matches{cast, sigmas_for(got.size())};
  ChosenOutcomes chosen;
  for (const Branches& branches : patch.branches(rows)) {
    std::vector<LineSearch> lines = lines_to_search(patch, branches, got, matches);
    for (std::int64_t draw = 0; draw < most_draws; ++draw) {
      std::vector<std::int64_t> open;
      for (const LineSearch& line : lines) {
        if (!line.is_settled()) open.push_back(line.row());
      }
      if (open.empty()) break;
      stop_if_asked();
      const Expect outcome = branches.under(draw, open);
      for (LineSearch& line : lines) {
        if (!line.is_settled()) line.consider(outcome, matches);
      }
    }
    for (const LineSearch& line : lines)
      chosen[line.row()] = line.result(patch.lines[line.row()].count);
  }
  return chosen;
}

}  // namespace ulpwise
