#include "oracle/judge/holding.hpp"

#include "oracle/budget/budget.hpp"
#include "oracle/problem/shape.hpp"
#include "oracle/problem/text.hpp"

namespace ulpwise {
namespace {

// No more than one element in so many may be NaN, or be too loosely held for its own row.
constexpr std::int64_t few_unheld = 4;

}  // namespace

void LineHolding::add(const HeldElement& element) {
  // A logarithm's infinity is an exact zero.
  if (logarithm_ && std::isinf(element.exact)) return add_held(1, 0);
  if (!std::isfinite(element.exact)) {
    ++non_finite_;
    return;
  }
  const double size = SizeRule(logarithm_)(element.exact);
  add_held(1, size);
  largest_ = std::max(largest_, size);
  if (element.limit <= plainly_wrong * size) {
    reaches_ += element.limit + element.rounding;
    values_ += std::max(size, std::abs(element.exact));
  } else {
    loose_.push_back(element);
  }
}

void LineHolding::add_held(std::int64_t count, double sizes) {
  finite_ += count;
  sizes_ += sizes;
}

void Holding::add(const LineHolding& elements, const Line& line) {
  elements_ += line.count;
  hidden_rows_ += line.hidden == Hidden::no ? 0 : 1;
  if (line.hidden == Hidden::unjudged) return;

  const double mean =
      elements.logarithm_ ? 1 : elements.sizes_ / std::max<std::int64_t>(elements.finite_, 1);
  std::int64_t too_wide = 0;
  double reaches = elements.reaches_, limits = 0;
  for (const HeldElement& element : elements.loose_) {
    const bool is_on_step = element.largest_term == either_side_term;
    if (!is_on_step) limits += element.limit;
    if (element.limit <= plainly_wrong * mean) {
      reaches += element.limit + element.rounding;
      continue;
    }
    ++too_wide;
    if (line.hidden != Hidden::no) continue;
    if (is_on_step) {
      ++on_steps_;
    } else if (!(element.limit <= widest_.limit)) {
      widest_ = element;
    }
  }
  held_ += elements.finite_ - too_wide;
  if (line.hidden != Hidden::no) return;

  if (elements.sizes_ > 0 || too_wide + elements.non_finite_ > 0) telling_ += line.count;
  non_finite_ += elements.non_finite_;
  too_wide_ += too_wide;
  largest_ = std::max(largest_, elements.largest_);
  if (too_wide > 0 && !line.may_cancel) {
    const double mean_limit = limits / static_cast<double>(elements.finite_);
    if (mean_limit > plainly_wrong * mean) widest_line_ = std::max(widest_line_, mean_limit);
  }
  if (elements.sizes_ > 0) ++by_binade_[binade(mean)];
  if (line.care == Care::study && reaches > 0 && elements.values_ > 0) {
    log_shares_ += std::log(std::clamp(reaches / elements.values_, 0x1p-60, 1.0));
    measured_lines_ += 1;
  }
}

void Holding::merge(const Holding& other) {
  for (const auto count :
       {&Holding::elements_, &Holding::held_, &Holding::hidden_rows_, &Holding::telling_,
        &Holding::non_finite_, &Holding::too_wide_, &Holding::on_steps_}) {
    this->*count += other.*count;
  }
  if (!(other.widest_.limit <= widest_.limit)) widest_ = other.widest_;
  widest_line_ = std::max(widest_line_, other.widest_line_);
  largest_ = std::max(largest_, other.largest_);
  for (const auto& [size, lines] : other.by_binade_) by_binade_[size] += lines;
  log_shares_ += other.log_shares_;
  measured_lines_ += other.measured_lines_;
}

// That of the median line, rounded down to a power of two: from half its size to all of it.
double Holding::typical_size() const {
  std::int64_t all = 0, below = 0;
  for (const auto& [size, lines] : by_binade_) all += lines;
  for (const auto& [size, lines] : by_binade_) {
    below += lines;
    if (2 * below >= all) return size;
  }
  return 0;
}

void Holding::describe(OutputFindings& output) const {
  if (elements_ == 0) return;
  output.held_share = static_cast<double>(held_) / static_cast<double>(elements_);
  output.held_to = measured_lines_ > 0 ? std::exp(log_shares_ / measured_lines_) : 0;
}

std::optional<std::string> Holding::blindness(const OutputFindings& output) const {
  const bool many = few_unheld * (too_wide_ + non_finite_) > telling_;
  if (many && non_finite_ > too_wide_) {
    return fmt::format(
        "these inputs make {} of {} elements of '{}' NaN or infinite, so a wrong kernel could pass "
        "too; use inputs with a finite result",
        non_finite_, elements_, output.name);
  }
  if (many && 2 * on_steps_ > too_wide_) {
    return fmt::format(
        "{} of {} elements of '{}' are so near a threshold that either side is right, so a wrong "
        "kernel could pass too; use inputs further from it",
        on_steps_, elements_, output.name);
  }
  if (many || widest_line_ > typical_size() || !(widest_.limit <= largest_)) {
    return fmt::format(
        "a wrong kernel could pass too: for {} of {} elements of '{}' the error budget is over "
        "half the value; it is {:.3g} at {}, where the value is {:.3g}{}. Use inputs of ordinary "
        "size, whose terms cancel less",
        too_wide_, elements_, output.name, widest_.limit,
        shape_text(position_of(widest_.index, output.shape)), widest_.exact,
        widest_.largest_term == nullptr ? ""
                                        : fmt::format(" (largest term: {})", widest_.largest_term));
  }
  if (telling_ == 0 && held_ < elements_)
    return fmt::format(
        "every row of '{}' is fully masked or zero, so a wrong kernel could pass too", output.name);
  return std::nullopt;
}

void Holding::add_remarks(const OutputFindings& output, Findings& findings) const {
  if (hidden_rows_ > 0) {
    findings.notes.push_back(
        fmt::format("{} of the rows of '{}' are fully masked, so their arithmetic is unchecked",
                    hidden_rows_, output.name));
  }
  if (blindness(output)) return;
  if (non_finite_ > 0) {
    findings.gaps.push_back(fmt::format(
        "the inputs make {} of the elements of '{}' NaN or infinite, so their arithmetic is "
        "unchecked",
        non_finite_, output.name));
  }
  if (on_steps_ > 0) {
    findings.gaps.push_back(
        fmt::format("{} of the elements of '{}' are so near a threshold that either side is right, "
                    "so they are unchecked",
                    on_steps_, output.name));
  }
  if (too_wide_ > on_steps_) {
    findings.gaps.push_back(
        fmt::format("{} of the elements of '{}' are barely checked: their error budgets reach "
                    "{:.2g}, which is large beside the rest of their rows",
                    too_wide_ - on_steps_, output.name, widest_.limit));
  }
}

}  // namespace ulpwise
