#include "sweeps/probing/edges.hpp"

#include <fmt/format.h>

namespace ulpwise::probing {
namespace {

// Of all that a slab moves wrongly: by size, or else by count.
constexpr double least_share = 1.0 / 8, least_share_of_elements = 1.0 / 12;

Fault opposite_of(Fault fault) { return fault == Fault::leaked ? Fault::unread : Fault::leaked; }

class Edges {
 public:
  Edges(Prober& prober, const std::string& output, const Elements& off, Fault fault)
      : prober_(prober), output_(output), off_(off), fault_(fault) {}

  bool trace(Slab slab, const std::function<void(Cause)>& say) {
    Reading reading = read(fault_, slab).value();
    say(sentence(reading, slab));
    if (slab.axis < 0) return true;
    witnesses_ = reading.showing;
    const bool formula_rests = fault_ == Fault::leaked;
    const auto rests = [&](const Slab& part) { return leaves_still(part, formula_rests); };
    const auto other_rests = [&](const Slab& part) { return leaves_still(part, !formula_rests); };

    // An output may also depend on its own place, as a norm's does, and so move with a wider slab.
    const auto mostly_rests = [&](const Slab& part) {
      return leaves_still(part, formula_rests, formula_rests ? 1 : 0.75);
    };

    const std::int64_t extent = prober_.inputs().at(slab.tensor).shape()[slab.axis];
    slab.from -= furthest(slab.from, [&](std::int64_t more) {
      return mostly_rests(slab.between(slab.from - more, slab.to));
    });
    slab.to += furthest(extent - slab.to, [&](std::int64_t more) {
      return mostly_rests(slab.between(slab.from, slab.to + more));
    });
    slab = trimmed(slab, other_rests);
    const std::optional<Reading> at_edges = read(fault_, slab);
    if (!at_edges || !matters(*at_edges, slab)) return false;
    reading = *at_edges;
    Cause cause = sentence(reading, slab);
    say(cause);

    // What the one side reads in place of this slab, if the other reads none of that.
    witnesses_ = reading.showing;
    const Slab all = slab.between(0, extent), before = all.between(0, slab.from),
               after = all.between(slab.to, extent);
    const auto is_empty = [](const Slab& part) { return part.from == part.to; };
    if ((is_empty(before) || other_rests(before)) && (is_empty(after) || other_rests(after)) &&
        !rests(all)) {
      const Slab instead = trimmed(all, rests);
      if (instead.to <= slab.from || instead.from >= slab.to) {
        cause = {"misread-" + slab.tensor,
                 fmt::format("{} reads {} where it should read {}", reading.region.text(output_),
                             prober_.text_of(formula_rests ? slab : instead),
                             prober_.text_of(formula_rests ? instead : slab))};
        say(cause);
      }
    }

    // A read past the end of a row takes only the start of the next.
    Slab box = slab;
    if (!cause.name.starts_with("misread-")) {
      const Shape& shape = prober_.inputs().at(slab.tensor).shape();
      // One element may move the output by less than its error budget.
      const auto is_idle = [&](const Slab& part) {
        if (!formula_rests) return other_rests(part);
        const Response moved = prober_.response(part, output_, false);
        return std::ranges::all_of(witnesses_, [&](std::int64_t i) { return moved[i].got == 0; });
      };
      for (int axis = slab.axis + 1; axis < std::ssize(shape); ++axis)
        box = trimmed(box.along(axis, shape[axis]), is_idle);
      say(cause = dependence(reading.region.text(output_), prober_.text_of(box), slab.tensor));
    }

    // One more place shows whether it is a rule, as a mask's edge is.
    if (slab.to - slab.from > 1 || slab.from < 4) return true;
    const Slab second = slab.between(slab.from / 2 + 1, slab.from / 2 + 2);
    const std::optional<Reading> again = read(fault_, second);
    if (!again || again->region.elements().size() != reading.region.elements().size()) return true;
    for (int axis = 0; axis < std::ssize(prober_.shape_of(output_)); ++axis) {
      const Elements& here = reading.region.along(axis);
      const std::int64_t shift = slab.from - here[0], there = second.from - shift;
      if (here.size() > 1 || again->region.along(axis) != Elements{there} ||
          cause.name.starts_with("misread-"))
        continue;
      const std::string index =
          shift == 0 ? "i" : fmt::format("i {} {}", shift < 0 ? '-' : '+', std::abs(shift));
      const Subarray part(prober_.inputs().at(slab.tensor).shape(), box);
      cause = dependence(reading.region.text(output_, axis, "i"),
                         part.text(slab.tensor, slab.axis, index), slab.tensor);
      cause.evidence += fmt::format(" (tried for i = {} and {})", there, here[0]);
      say(cause);
      return true;
    }
    cause.evidence +=
        fmt::format("; likewise {} and {}", again->region.text(output_), prober_.text_of(second));
    say(cause);
    return true;
  }

 private:
  std::optional<Reading> read(Fault fault, const Slab& slab) {
    return reading_of(fault, prober_.response(slab, output_), prober_.shape_of(output_), off_);
  }

  // Among many wrong weights, some are zero on one side by chance.
  bool matters(const Reading& reading, const Slab& slab) {
    const Response response = prober_.response(slab, output_);
    const auto wrong = std::ranges::count_if(response, is_wrong);
    return wrongness_of(response, reading.showing) >= least_share * wrongness_of(response, off_) ||
           (reading.region.is_solid() && static_cast<double>(reading.showing.size()) >=
                                             least_share_of_elements * static_cast<double>(wrong));
  }

  // A kernel may give other bits where its rounding depends on the slab.
  bool leaves_still(const Slab& slab, bool in_formula, double share = 1) {
    const Response response = prober_.response(slab, output_, in_formula);
    const auto still = std::ranges::count_if(witnesses_, [&](std::int64_t i) {
      return in_formula                ? formula_is_still(response[i])
             : fault_ == Fault::unread ? response[i].got == 0
                                       : std::abs(response[i].got) <= response[i].noise;
    });
    return static_cast<double>(still) >= share * static_cast<double>(witnesses_.size());
  }

  Cause sentence(const Reading& reading, const Slab& slab) {
    const std::string here = reading.region.text(output_), input = prober_.text_of(slab);
    if (const std::optional<Reading> other = read(opposite_of(fault_), slab);
        other && (other->is_telling() || other->showing.size() == reading.showing.size())) {
      const std::string there = other->region.text(output_);
      return {"misread-" + slab.tensor, fmt::format("{} reaches {} where it should reach {}", input,
                                                    fault_ == Fault::leaked ? here : there,
                                                    fault_ == Fault::leaked ? there : here)};
    }
    return dependence(here, input, slab.tensor);
  }

  Cause dependence(const std::string& here, const std::string& input,
                   const std::string& name) const {
    if (fault_ == Fault::leaked)
      return {"leaked-" + name, fmt::format("{} depends on {}, and should not", here, input)};
    return {"unread-" + name, fmt::format("{} does not depend on {}, and should", here, input)};
  }

  Prober& prober_;
  const std::string& output_;
  const Elements& off_;
  Fault fault_;
  Elements witnesses_;
};

}  // namespace

std::int64_t furthest(std::int64_t most, const std::function<bool(std::int64_t)>& holds) {
  // An edge mostly lies at one end.
  if (most == 0 || !holds(1)) return 0;
  if (holds(most)) return most;
  std::int64_t good = 1, bad = most;
  while (bad - good > 1) {
    const std::int64_t middle = (good + bad) / 2;
    (holds(middle) ? good : bad) = middle;
  }
  return good;
}

Slab trimmed(Slab slab, const std::function<bool(const Slab&)>& is_idle) {
  slab.from += furthest(slab.to - slab.from - 1, [&](std::int64_t count) {
    return is_idle(slab.between(slab.from, slab.from + count));
  });
  slab.to -= furthest(slab.to - slab.from - 1, [&](std::int64_t count) {
    return is_idle(slab.between(slab.to - count, slab.to));
  });
  return slab;
}

bool trace_edges(Prober& prober, const std::string& output, const Elements& off, Fault fault,
                 Slab slab, const std::function<void(Cause)>& say) {
  return Edges(prober, output, off, fault).trace(std::move(slab), say);
}

}  // namespace ulpwise::probing
