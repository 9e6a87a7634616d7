#include "oracle/judge/tally.hpp"

#include "oracle/problem/shape.hpp"

namespace ulpwise {

double Comparison::budget_used() const {
  if (off && (limit == 0 || std::isinf(inner_error))) return infinity;
  return inner_error == 0 || limit == 0 ? 0 : inner_error / limit;
}

Tally::Slot& Tally::slot_of(std::uint64_t group) {
  slots_.totals.resize(slot_count);
  return slots_[group];
}

void Tally::note_worst(const Comparison& element) {
  const auto badness = [](const Comparison& x) {
    return std::pair(x.budget_used(), x.inner_error);
  };
  if (!worst_ || badness(element) > badness(*worst_)) worst_ = element;
}

void Tally::add_place(std::int64_t index) {
  while (places_off_.size() < shape_.size()) places_off_.emplace_back(shape_[places_off_.size()]);
  for (std::size_t axis = shape_.size(); axis-- > 0; index /= shape_[axis])
    places_off_[axis][index % shape_[axis]] = 1;
}

void Tally::add(const Comparison& element, bool studied) {
  ++elements_;
  settled_ += element.settled_by_mpfr ? 1 : 0;
  note_worst(element);
  const bool finite = std::isfinite(element.got) && std::isfinite(element.exact.high);
  if (element.off) {
    add_place(element.index);
    ++off_;
    wrong_class_ += finite ? 0 : 1;
    zeros_off_ += element.got == 0 ? 1 : 0;
  }
  if (const double used = element.budget_used(); used > 0) picture_.add_to_map(element.index, used);
  const double ulp = cast_.format.ulp(element.exact.high);
  if (studied)
    picture_.add_to_histogram(finite        ? std::abs(element.error()) / ulp
                              : element.off ? infinity
                                            : 0);
  if (!finite) return;
  max_error_ = std::max(max_error_, std::abs(element.error()));
  widest_limit_ = std::max(widest_limit_, element.limit);
  if (!studied) return;

  const long double error = element.error();
  const long double exact = element.exact.high;
  const long double budget = element.limit + (cast_.may_truncate ? ulp : ulp / 2);
  ++finite_;
  error_squares_ += error * error;
  exact_squares_ += exact * exact;
  budget_squares_ += budget * budget;
  add_aggregate(element);
  add_gain(element);
}

void Tally::add_screened(std::int64_t count, double max_error) {
  elements_ += count;
  max_error_ = std::max(max_error_, max_error);
}

void Tally::add_surveyed(std::int64_t first, const Surveyed& line, std::span<const double> shares) {
  add_screened(line.elements, line.max_error);
  off_ += line.off;
  zeros_off_ += line.zeros_off;
  wrong_class_ += line.wrong_class;
  picture_.add_to_map(first, shares);
  if (line.off == 0) return;
  add_place(first +
            (std::ranges::find_if(shares, [](double used) { return used > 1; }) - shares.begin()));
  char* columns = &places_off_.back()[first % shape_.back()];
#pragma omp simd
  for (std::size_t j = 0; j < shares.size(); ++j) columns[j] = shares[j] > 1 ? 1 : columns[j];
}

void Tally::add_aggregate(const Comparison& element) {
  const double sigma = element.budget.sigma();
  if (!(sigma > 0) || std::isinf(sigma)) return;
  const double excess = std::max(0.0, element.inner_error - element.budget.bias()) / sigma;
  excess_squares_ += excess * excess;
  slot_of(element.group).count += 1;
}

// Each relative error is weighted by the inverse of its variance.
void Tally::add_gain(const Comparison& element) {
  const Format& format = cast_.format;
  const double size = std::abs(element.exact.high);
  const double bias = element.budget.mean_limit();
  if (size < format.min_normal || size + element.limit >= format.max_finite) return;
  if (element.exact.high < format.lowest()) return;
  const double inner = element.budget.sigma() / size;
  const double rounding = format.ulp(size) / size / std::sqrt(12.0);
  const double weight = 1 / (inner * inner + rounding * rounding + (bias / size) * (bias / size));
  if (!(weight > 0)) return;

  const double sign = std::copysign(1.0, element.exact.high);
  const auto relative = [&](double value) {
    return ((value - size) - sign * element.exact.low) / size;
  };
  const Rounding lowest = cast_.may_truncate ? Rounding::toward_zero : Rounding::nearest_even;
  weight_ += weight;
  gain_ += weight * relative(sign * element.got);
  bias_ += weight * bias / size;
  lowest_rounded_ += weight * relative(format.round(size - bias, {lowest, true}));
  highest_rounded_ += weight * relative(format.round(size + bias, {.saturate = true}));
  slot_of(element.group).inner_noise += weight * inner;
  // With no budget the rounding is certain, and already among the sound sums.
  if (element.limit > 0) {
    slot_of(std::bit_cast<std::uint64_t>(std::abs(element.got))).rounding_noise +=
        weight * rounding;
  }
}

void Tally::merge(const Tally& other) {
  if (places_off_.empty()) {
    places_off_ = other.places_off_;
  } else {
    for (std::size_t axis = 0; axis < other.places_off_.size(); ++axis) {
      std::vector<char>& off = places_off_[axis];
      std::transform(off.begin(), off.end(), other.places_off_[axis].begin(), off.begin(),
                     std::logical_or());
    }
  }
  if (other.worst_) note_worst(*other.worst_);
  max_error_ = std::max(max_error_, other.max_error_);
  widest_limit_ = std::max(widest_limit_, other.widest_limit_);
  picture_.merge(other.picture_);
  holding_.merge(other.holding_);
  for (const auto count : {&Tally::elements_, &Tally::off_, &Tally::wrong_class_, &Tally::settled_,
                           &Tally::finite_, &Tally::zeros_off_}) {
    this->*count += other.*count;
  }
  for (const auto sum : {&Tally::error_squares_, &Tally::exact_squares_, &Tally::budget_squares_}) {
    this->*sum += other.*sum;
  }
  for (const auto sum : {&Tally::excess_squares_, &Tally::weight_, &Tally::gain_, &Tally::bias_,
                         &Tally::lowest_rounded_, &Tally::highest_rounded_}) {
    this->*sum += other.*sum;
  }
  slots_.totals.resize(std::max(slots_.totals.size(), other.slots_.totals.size()));
  for (std::size_t i = 0; i < other.slots_.totals.size(); ++i) {
    const Slot& more = other.slots_.totals[i];
    slots_.totals[i].count += more.count;
    slots_.totals[i].inner_noise += more.inner_noise;
    slots_.totals[i].rounding_noise += more.rounding_noise;
  }
}

// The rms of n independent unit errors passes 1 + t / sqrt(n) with probability under exp(-t^2 / 2).
double Tally::aggregate_used() const {
  double count = 0;
  double count_squares = 0;
  for (const Slot& slot : slots_.totals) {
    count += slot.count;
    count_squares += slot.count * slot.count;
  }
  if (count == 0) return 0;
  const double independent = count * count / count_squares;
  return std::sqrt(excess_squares_ / count) / (1 + 5 / std::sqrt(independent));
}

// Inner noise smears the final rounding by an unknown amount, so a sound sum lies somewhere
// between that of the rounded values and that of the unrounded ones.
double Tally::gain_used() const {
  double variance = 0;
  for (const Slot& slot : slots_.totals) {
    variance += slot.inner_noise * slot.inner_noise + slot.rounding_noise * slot.rounding_noise;
  }
  const double excess = std::max(std::min(lowest_rounded_, -bias_) - gain_,
                                 gain_ - std::max(highest_rounded_, bias_));
  return excess > 0 && variance > 0 ? excess / (usual_sigmas * std::sqrt(variance)) : 0;
}

OutputFindings Tally::findings(std::string_view name) const {
  const auto rms = [&](long double squares) {
    return finite_ == 0 ? 0 : static_cast<double>(std::sqrt(squares / finite_));
  };
  OutputFindings findings{
      .name = std::string(name),
      .type = type_,
      .shape = shape_,
      .elements = elements_,
      .elements_off = off_,
      .wrong_class = wrong_class_,
      .zeros_off = zeros_off_,
      .aggregate_used = aggregate_used(),
      .gain_used = gain_used(),
      .gain = weight_ > 0 ? gain_ / weight_ / cast_.format.unit_roundoff : 0,
      .max_error = max_error_,
      .rms_error = rms(error_squares_),
      .rms_exact = rms(exact_squares_),
      .rms_budget = rms(budget_squares_),
      .settled_by_mpfr = settled_,
      .justified_atol = widest_limit_ + cast_.format.min_positive / 2,
      .justified_rtol = cast_.format.unit_roundoff * (cast_.may_truncate ? 2 : 1)};
  for (const std::vector<char>& off : places_off_) {
    findings.first_off.push_back(std::find(off.begin(), off.end(), 1) - off.begin());
    findings.last_off.push_back(off.rend() - std::find(off.rbegin(), off.rend(), 1) - 1);
  }
  holding_.describe(findings);
  if (worst_) {
    const double ulps = std::abs(worst_->error()) / cast_.format.ulp(worst_->exact.high);
    findings.element_used = worst_->budget_used();
    findings.worst =
        WorstElement{.position = position_of(worst_->index, shape_),
                     .got = worst_->got,
                     .exact = worst_->exact.high,
                     .error_ulps = std::isnan(ulps) ? (worst_->off ? infinity : 0) : ulps,
                     .budget = worst_->limit,
                     .budget_used = findings.element_used,
                     .largest_term = worst_->budget.largest_term()};
  }
  return findings;
}

}  // namespace ulpwise
