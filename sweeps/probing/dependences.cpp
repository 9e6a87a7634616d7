#include "sweeps/probing/dependences.hpp"

#include <fmt/ranges.h>

#include <array>
#include <set>
#include <utility>

#include "sweeps/probing/edges.hpp"
#include "sweeps/probing/own_terms.hpp"

namespace ulpwise::probing {
namespace {

// One half of a slab is followed at once if it is so many times as wrong as the other.
constexpr double lopsided = 3;
// The error of a recurrence's first wrong step, against that of any step before.
constexpr double least_jump = 4;

class Inquiry {
 public:
  Inquiry(Prober& prober, const std::string& output, const Elements& off, Dependences& found)
      : prober_(prober), output_(output), off_(off), found_(found) {}

  // From what says most to what says least, and from few launches to many.
  void run() {
    std::vector<Slab> axes;
    for (const std::string& name : prober_.names()) {
      if (is_wholly_wrong(name)) return;
      if (!prober_.inputs().contains(name) || wrongness({name}) == 0) continue;
      const Shape& shape = prober_.inputs().at(name).shape();
      for (int axis = 0; axis < std::ssize(shape); ++axis) {
        if (shape[axis] > 1) axes.push_back({name, axis, 0, shape[axis]});
      }
    }
    if (has_misweighted_inputs() || has_leak_beside_a_choice()) return;
    if (!found_.partial) found_.partial = wrong_own_or_shared_term(prober_, output_, off_);
    sort_inputs();
    find_onset(axes);
    // A small input, such as a scale, says the most. Tiles and masks lie along the long axes.
    std::map<std::string, double> shares;
    double worst = 0;
    for (const Slab& axis : axes)
      worst = std::max(worst, shares[axis.tensor] = wrong_share_of(response({axis.tensor}), off_));
    std::ranges::stable_sort(axes, {}, [&](const Slab& axis) {
      return std::tuple(shares.at(axis.tensor) < worst / 2, prober_.inputs().at(axis.tensor).size(),
                        -axis.to);
    });
    for (const bool to_the_end : {false, true}) {
      for (const Slab& axis : axes) {
        if (descend(axis, to_the_end)) return;
      }
    }
  }

 private:
  Response response(const Slab& slab) { return prober_.response(slab, output_); }
  double wrongness(const Slab& slab) { return wrongness_of(response(slab), off_); }
  std::optional<Reading> read(Fault fault, const Slab& slab, const Elements& among) {
    return reading_of(fault, response(slab), shape_, among);
  }

  // A ReLU, a clamp or a maximum holds scattered elements still for some values, and not for
  // others.
  std::optional<Reading> read_if_lasting(Fault fault, const Slab& slab) {
    std::optional<Reading> reading = read(fault, slab, off_);
    if (!reading || reading->is_telling()) return reading;
    if (by_chance_.contains({slab.tensor, fault})) return std::nullopt;
    const std::optional<Reading> again =
        reading_of(fault, prober_.fresh_response(slab, output_), shape_, reading->showing);
    if (again && again->region.elements() == reading->region.elements()) return reading;
    by_chance_.emplace(slab.tensor, fault);
    return std::nullopt;
  }

  bool has_wrong_support(const Slab& slab) {
    return std::ranges::any_of(std::array{Fault::leaked, Fault::unread}, [&](Fault fault) {
      if (taken_back_.contains({slab.tensor, slab.axis}) || !read_if_lasting(fault, slab))
        return false;
      const std::optional<Cause> before = found_.cause;
      if (trace_edges(prober_, output_, off_, fault, slab,
                      [&](Cause cause) { found_.cause = std::move(cause); }))
        return true;
      found_.cause = before;
      taken_back_.emplace(slab.tensor, slab.axis);
      return false;
    });
  }

  // What accounts for few of the elements that are off stands only until a slab says more.
  bool is_wholly_wrong(const std::string& name) {
    for (const Fault fault : {Fault::leaked, Fault::unread}) {
      const std::optional<Reading> reading = read_if_lasting(fault, {name});
      if (!reading) continue;
      Elements accounted;
      std::ranges::set_intersection(reading->region.elements(), off_,
                                    std::back_inserter(accounted));
      const bool is_final = 2 * accounted.size() > off_.size();
      if (!is_final && found_.partial) continue;
      std::optional<Cause>& cause = is_final ? found_.cause : found_.partial;
      trace_edges(prober_, output_, off_, fault, {name},
                  [&](Cause said) { cause = std::move(said); });
      if (cause.value().name == "unread-" + name) {
        const Cause alone = *std::exchange(cause, std::nullopt);
        cause = {alone.name, unread_by(reading->region.text(output_))};
      }
      if (is_final) return true;
    }
    return false;
  }

  // Where a whole term is missing, or nothing was computed, to name one input would mislead.
  std::string unread_by(const std::string& place) {
    std::vector<std::string> unread;
    for (const std::string& name : prober_.names()) {
      const std::optional<Reading> reading = read(Fault::unread, {name}, off_);
      if (reading && reading->region.text(output_) == place) unread.push_back(name);
    }
    return fmt::format("{} does not depend on {}, and should", place, listed(unread, "or"));
  }

  // Only one factor for nearly all that moves wrongly: a wrong norm has one for each row.
  std::optional<Reading> one_factor(const Slab& slab, const Elements& among) {
    std::optional<Reading> reading = read(Fault::misweighted, slab, among);
    const Response moved = response(slab);
    const auto is_left = [&](std::int64_t i) {
      return is_wrong(moved[i]) && !std::ranges::binary_search(reading->showing, i);
    };
    const bool is_one = reading &&
                        reading->showing.size() >= std::min(least_telling, shape_size_) &&
                        10 * std::ranges::count_if(among, is_left) <= std::ssize(reading->showing);
    if (!is_one || reading->showing.size() > 1) return is_one ? reading : std::nullopt;
    // Some factor fits any one element, so it must be the same for other values.
    const std::optional<Reading> again =
        reading_of(Fault::misweighted, prober_.fresh_response(slab, output_), shape_, among);
    return again && std::abs(again->factor - reading->factor) < std::abs(reading->factor - 1) / 128
               ? reading
               : std::nullopt;
  }

  std::string weighing(const Reading& reading, const std::string& inputs) const {
    if (reading.factor == 0)
      return fmt::format("{} should depend on {}, and hardly does", reading.region.text(output_),
                         inputs);
    return fmt::format("in {}, the contribution of {} is {:.3g} times what it should be",
                       reading.region.text(output_), inputs, reading.factor);
  }

  bool has_misweighted_inputs() {
    std::optional<Reading> first;
    std::vector<std::string> alike, right;
    for (const std::string& name : prober_.names()) {
      const std::optional<Reading> reading = one_factor({name}, off_);
      if (!first && prober_.inputs().contains(name)) first = reading;
      if (reading && first && weighing(*reading, "") == weighing(*first, "")) alike.push_back(name);
      if (wrongness({name}) == 0 && !moved_by({name}, off_).empty()) right.push_back(name);
    }
    if (!first) return false;
    found_.cause = {"misweighted-" + alike[0],
                    weighing(*first, listed(alike)) +
                        (right.empty() ? "" : "; that of " + listed(right) + " is right")};
    return true;
  }

  // An input that only steers a choice, such as a top-k, moves few outputs when it moves a little.
  bool has_leak_beside_a_choice() {
    if (prober_.inputs().size() < 2 || off_.size() < least_telling) return false;
    std::vector<std::string> leaking, direct;
    for (const auto& [name, tensor] : prober_.inputs()) {
      const Response moved = prober_.response_to(nudged({{name, tensor}}, 0x1p-7), output_);
      const auto mostly = [&](const auto& is_so) {
        return 2 * std::ranges::count_if(off_, [&](std::int64_t i) { return is_so(moved[i]); }) >
               std::ssize(off_);
      };
      if (4 * std::ranges::count_if(moved, formula_is_still) > 3 * std::ssize(moved) &&
          mostly(formula_is_still) && mostly(is_wrong))
        leaking.push_back(name);
      if (mostly([](const Movement& each) { return is_plain(each.exact, each); }))
        direct.push_back(name);
    }
    if (leaking.empty() || direct.empty() || moved_by({leaking[0]}, off_).empty()) return false;
    found_.cause = {"leaked-" + leaking[0],
                    fmt::format("{0} follows every small change of {1}, though the reference uses "
                                "{1} only to choose, compare or round",
                                output_, listed(leaking))};
    return true;
  }

  void sort_inputs() {
    std::vector<std::string> wrong, right;
    for (const std::string& name : prober_.names()) {
      if (wrongness({name}) > 0) wrong.push_back(name);
    }
    for (const std::string& name : prober_.names()) {
      if (!wrong.empty() && follow_rightly({name}, {wrong[0]})) right.push_back(name);
    }
    if (right.empty() || found_.partial) return;
    found_.partial = {
        "misweighted-" + wrong[0],
        fmt::format("in {}, the contribution of {} is wrong; that of {} is right",
                    Subarray(shape_, off_).text(output_), listed(wrong), listed(right))};
  }

  Elements moved_by(const Slab& slab, Elements among) {
    const Response moved = response(slab);
    std::erase_if(among, [&](std::int64_t i) { return !is_plain(moved[i].exact, moved[i]); });
    return among;
  }

  // Whether the elements that `wrong` moves wrongly follow `rest` rightly, and by so much that an
  // error of the same share would show.
  bool follow_rightly(const Slab& rest, const Slab& wrong) {
    const Response good = response(rest), bad = response(wrong);
    double error = 0, size = 0, telling = 0;
    for (const std::int64_t i : off_) {
      if (is_wrong(good[i])) return false;
      if (!is_wrong(bad[i])) continue;
      error += std::abs(bad[i].got - bad[i].exact) / bad[i].noise;
      size += std::abs(bad[i].exact) / bad[i].noise;
    }
    for (const std::int64_t i : off_)
      telling += is_wrong(bad[i]) && is_plain(good[i].exact * error / size / 2, good[i]) ? 1 : 0;
    return telling >= least_telling;
  }

  // True if nothing better will be found.
  bool descend(Slab slab, bool to_the_end) {
    const Slab whole = slab;
    while (slab.to - slab.from > 1) {
      const std::int64_t middle = (slab.from + slab.to + 1) / 2;
      Slab worse = slab.between(middle, slab.to), better = slab.between(slab.from, middle);
      if (has_wrong_support(worse) || has_wrong_support(better)) return true;
      if (wrongness(better) > wrongness(worse)) std::swap(better, worse);
      if (wrongness(worse) == 0) break;
      if (!found_.cause && slab == whole && follow_rightly(better, worse)) confined_ = worse;
      if (!found_.cause) weigh_at_onset(worse);
      if (!to_the_end && wrongness(worse) < lopsided * wrongness(better)) break;
      slab = worse;
    }
    return confined_ && describe_confined(*std::exchange(confined_, std::nullopt));
  }

  bool describe_confined(const Slab& half) {
    const Slab slab = trimmed(half, [&](const Slab& part) { return wrongness(part) == 0; });
    if (has_wrong_support(slab)) return true;
    const Response moved = response(slab);
    Elements wrong = off_;
    std::erase_if(wrong, [&](std::int64_t i) { return !is_wrong(moved[i]); });
    if (wrong.empty()) return false;
    const std::optional<Reading> factor = one_factor(slab, off_);
    const Subarray region(shape_, wrong);
    const std::string input = prober_.text_of(slab);
    found_.cause = {
        "misweighted-" + slab.tensor,
        fmt::format("{}; that of the rest of {} is right",
                    factor
                        ? weighing(*factor, input)
                        : fmt::format("in {}, the contribution of {} is wrong",
                                      region.is_regular() ? region.text(output_) : output_, input),
                    slab.tensor)};
    return factor.has_value();
  }

  // In a recurrence the steps before some one are right, and what they hand on is not.
  void find_onset(const std::vector<Slab>& axes) {
    const Subarray off(shape_, off_);
    for (int axis = 0; axis < std::ssize(shape_); ++axis) {
      const std::int64_t extent = shape_[axis], first = off.along(axis).front(),
                         last = off.along(axis).back();
      const bool is_forward = first > 0;
      if (is_forward == (last + 1 < extent)) continue;
      const std::int64_t step = is_forward ? first : last;
      const Slab all{output_, axis, 0, extent}, at = all.between(step, step + 1);
      const Slab right = is_forward ? all.between(0, step) : all.between(step + 1, extent);
      const Slab wrong = is_forward ? all.between(step, extent) : all.between(0, step + 1);
      const bool is_unbroken = 8 * std::ssize(off.along(axis)) >= 7 * (last - first + 1);
      if (!is_unbroken || largest_error(at) < least_jump * largest_error(right)) continue;
      const Elements entering = Subarray(shape_, at).elements(),
                     before = Subarray(shape_, right).elements();
      for (const Slab& input : axes) {
        const Slab earlier = input.between(right.from, right.to);
        if (input.to != extent || wrongness_of(response(earlier), entering) == 0 ||
            wrongness_of(response(earlier), before) > 0 || moved_by(earlier, before).empty() ||
            !moved_by(input.between(wrong.from, wrong.to), before).empty())
          continue;
        const auto text = [&](const Slab& part) { return Subarray(shape_, part).text(output_); };
        found_.onset = {
            "onset",
            fmt::format("the error starts at {}: {} is right, but what {} passes on to {} is wrong",
                        text(at), text(right), prober_.text_of(earlier), text(wrong))};
        found_.is_late = right.to - right.from > 1;
        entering_ = entering;
        for (const std::string& name : prober_.names()) weigh_at_onset({name});
        return weigh_at_onset(earlier);
      }
    }
  }

  // Later steps may have lost the same factor several times.
  void weigh_at_onset(const Slab& slab) {
    if (found_.cause || entering_.empty()) return;
    const std::optional<Reading> reading = one_factor(slab, entering_);
    if (reading && prober_.inputs().contains(slab.tensor) &&
        !std::ranges::includes(entering_, reading->showing))
      found_.cause = {"misweighted-" + slab.tensor, weighing(*reading, prober_.text_of(slab))};
  }

  double largest_error(const Slab& part) {
    const Response errors = prober_.errors(output_);
    double largest = 0;
    for (const std::int64_t i : Subarray(shape_, part).elements())
      largest = std::fmax(largest, std::abs(errors[i].got - errors[i].exact) / errors[i].noise);
    return largest;
  }

  Prober& prober_;
  const std::string& output_;
  const Elements& off_;
  Dependences& found_;
  const Shape& shape_ = prober_.shape_of(output_);
  std::size_t shape_size_ = prober_.base().at(output_).got.size();
  std::set<std::pair<std::string, Fault>> by_chance_;
  std::set<std::pair<std::string, int>> taken_back_;
  std::optional<Slab> confined_;
  Elements entering_;
};

}  // namespace

void find_dependences(Prober& prober, const std::string& output, const Elements& off,
                      Dependences& found) {
  Inquiry(prober, output, off, found).run();
}

}  // namespace ulpwise::probing
