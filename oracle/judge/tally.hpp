// The element, aggregate and gain tests of one output, as sums that blocks can add up.
// docs/how-it-works/verdict.md gives the statistics.
#pragma once

#include "oracle/judge/error_picture.hpp"
#include "oracle/judge/holding.hpp"
#include "oracle/judge/output_cast.hpp"
#include "oracle/numbers/hashed_bins.hpp"
#include "oracle/operation.hpp"

namespace ulpwise {

// For each axis and index, 1 if any element there is off.
using PlacesOff = std::vector<std::vector<char>>;

struct Comparison {
  std::int64_t index = 0;
  double got = 0;
  Settled exact;
  Budget budget;
  std::uint64_t group = 0;
  double inner_error = 0;
  double limit = 0;
  bool off = false;
  bool settled_by_mpfr = false;

  double error() const { return (got - exact.high) - exact.low; }
  double budget_used() const;
};

class Tally {
 public:
  Tally(const Tensor& output, const OutputCast& cast)
      : shape_(output.shape()), type_(output.type()), cast_(cast), picture_(shape_) {}

  // Only studied elements enter the aggregate and gain tests, and the rms figures.
  void add(const Comparison& element, bool studied);
  void end_line(const LineHolding& elements, const Line& line) { holding_.add(elements, line); }
  void add_screened(std::int64_t count, double max_error);
  // What a survey estimates of the elements of one line that failed the screen.
  struct Surveyed {
    std::int64_t elements = 0, off = 0, zeros_off = 0, wrong_class = 0;
    double max_error = 0;
  };
  // For a part of one row of the output, with the share of its budget that each element uses.
  void add_surveyed(std::int64_t first, const Surveyed& line, std::span<const double> shares);
  void merge(const Tally& other);

  OutputFindings findings(std::string_view name) const;
  void add_pictures(OutputFindings& output) const { picture_.draw(output); }
  const PlacesOff& places_off() const { return places_off_; }
  const Holding& holding() const { return holding_; }

 private:
  // Errors add linearly within a slot and in quadrature between slots. Groups that share a slot
  // only make the tests milder.
  struct Slot {
    double count = 0;
    double inner_noise = 0;
    double rounding_noise = 0;
  };
  static constexpr std::size_t slot_count = 1024;

  Slot& slot_of(std::uint64_t group);
  void add_place(std::int64_t index);
  void note_worst(const Comparison& element);
  void add_aggregate(const Comparison& element);
  void add_gain(const Comparison& element);
  double aggregate_used() const;
  double gain_used() const;

  Shape shape_;
  Type type_;
  OutputCast cast_;
  ErrorPicture picture_;
  std::int64_t elements_ = 0, off_ = 0, wrong_class_ = 0, settled_ = 0, finite_ = 0;
  std::int64_t zeros_off_ = 0;
  Holding holding_;
  PlacesOff places_off_;  // Made at the first that is.
  std::optional<Comparison> worst_;
  double max_error_ = 0, widest_limit_ = 0;
  long double error_squares_ = 0, exact_squares_ = 0, budget_squares_ = 0;
  double excess_squares_ = 0;
  // Weighted sums of relative errors: the one seen, and the least and most that are sound with and
  // without the final rounding.
  double weight_ = 0, gain_ = 0, bias_ = 0, lowest_rounded_ = 0, highest_rounded_ = 0;
  HashedBins<Slot> slots_;  // Made at the first studied element.
};

}  // namespace ulpwise
