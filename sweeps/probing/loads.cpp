#include "sweeps/probing/loads.hpp"

#include <fmt/ranges.h>

#include <bit>

#include "oracle/problem/shape.hpp"
#include "sweeps/probing/index_maps.hpp"

namespace ulpwise::probing {
namespace {

// In units of the noise: a movement that is large enough to be read.
constexpr double legible_movement = 8;
// An element that is read in place of another moves an output quite otherwise.
constexpr double least_wrong_share = 0.3;
// Of an output's whole movement: what the rest of an input may add to that of one element, as
// through a norm, and to that of two.
constexpr double beside_one_source = 0.25, beside_two_sources = 0.02;

// `shares` has one for each bit of an index: how far the output moves when the elements with that
// bit change, against when all do. That spells out the index of the one or two that it follows.
Elements sources_from(const Numbers& shares) {
  double minor = 0;
  for (const double share : shares) {
    if (std::isnan(share)) return {};
    const double lesser = std::min(share, 1 - share);
    if (std::abs(lesser) > std::abs(minor)) minor = lesser;
  }
  const auto spelt = [&](Elements sources, double second, double leeway) {
    for (std::size_t bit = 0; bit < shares.size(); ++bit) {
      const auto is = [&](double share) { return std::abs(shares[bit] - share) < leeway; };
      if (!is(0) && !is(1) && !is(second) && !is(1 - second)) return Elements();
      if (is(1) || is(1 - second)) sources.front() |= std::int64_t{1} << bit;
      if (is(1) || (second != 0 && is(second))) sources.back() |= std::int64_t{1} << bit;
    }
    std::ranges::sort(sources);
    return sources;
  };
  const bool are_distinct = std::min(std::abs(minor), 0.5 - minor) > 2 * beside_two_sources;
  const Elements two = are_distinct ? spelt({0, 0}, minor, beside_two_sources) : Elements();
  return two.empty() ? spelt({0}, 0, beside_one_source) : two;
}

class ReadTracer {
 public:
  ReadTracer(Prober& prober, const std::string& output, const Elements& off)
      : prober_(prober), output_(output), off_(off) {}

  // Where every input holds one value throughout, it does not matter which element is read.
  bool may_be_misread() {
    Tensors uniform;
    for (const auto& [name, tensor] : prober_.inputs()) uniform.emplace(name, made_uniform(tensor));
    const Sight sight = prober_.look(prober_.launch(uniform)).at(output_);
    const Response errors = prober_.errors(output_);
    const auto is_mended = [&](std::int64_t i) {
      return gross_error * std::abs(sight.got[i] - sight.exact[i]) <
             std::abs(errors[i].got - errors[i].exact);
    };
    return 8 * std::ranges::count_if(off_, is_mended) >= std::ssize(off_);
  }

  // A sentence, with {0} for the input's name.
  std::optional<std::string> rule_for(const std::string& input, bool by_one_column) {
    const Accesses accesses = accesses_to(input, by_one_column);
    Accesses wrong = accesses;
    std::erase_if(wrong, std::not_fn(&Access::is_wrong));
    const auto right_and_off = std::ranges::count_if(accesses, [&](const Access& access) {
      return !access.is_wrong() && std::ranges::binary_search(off_, access.output);
    });
    if (wrong.size() < 4 || right_and_off > 2 * std::ssize(wrong)) return std::nullopt;
    const Access &first = wrong[wrong.size() / 4], &second = wrong[wrong.size() * 3 / 4];
    if (!is_confirmed(input, first) && !is_confirmed(input, second)) return std::nullopt;

    const Shape& shape = prober_.inputs().at(input).shape();
    const std::optional<IndexMap> map = index_map_of(accesses, shape, shape_);
    const std::string where = Subarray(shape_, off_).text(output_);
    if (map && !map->addresses.empty())
      return fmt::format("{} reads {{0}} {}", map->is_partial ? where : output_, map->addresses);
    if (map) {
      const std::string start = !map->is_partial      ? output_
                                : map->output.empty() ? where
                                                      : fmt::format("in {}, {}", where, output_);
      return fmt::format("{}{} reads {{0}}{} where it should read {{0}}{}", start, map->output,
                         map->does, map->should);
    }
    if (right_and_off > std::ssize(wrong) / 4) return std::nullopt;
    const auto instance = [&](const Access& access) {
      return fmt::format("{}{} reads {{0}}{} where it should read {{0}}{}", output_,
                         position_of(access.output, shape_), position_of(access.does, shape),
                         position_of(access.should, shape));
    };
    return fmt::format("{} reads the wrong elements of {{0}}: {}, and {}", where, instance(first),
                       instance(second));
  }

 private:
  // A sum along the last axis has one term in each column.
  Accesses accesses_to(const std::string& input, bool by_one_column) {
    const std::int64_t size = prober_.inputs().at(input).size();
    const int bits = static_cast<int>(std::bit_width(static_cast<std::uint64_t>(size - 1)));
    const Shape& shape = prober_.inputs().at(input).shape();
    if (wrong_share_of(prober_.response({input}, output_), off_) < least_wrong_share ||
        (by_one_column && shape.size() < 2))
      return {};
    const int last = static_cast<int>(shape.size()) - 1;
    const Slab slab =
        by_one_column ? Slab{input, last, shape[last] / 2, shape[last] / 2 + 1} : Slab{input};
    const Response whole = prober_.response(slab, output_);
    Elements sample = sample_of(off_, std::ssize(whole));
    std::erase_if(sample, [&](std::int64_t i) {
      return !(std::abs(whole[i].got) > legible_movement * whole[i].noise &&
               std::abs(whole[i].exact) > legible_movement * whole[i].noise);
    });
    const std::size_t fewest = std::max<std::size_t>(4, sample.size() / 128);
    std::map<std::int64_t, Numbers> got, exact;
    for (int bit = 0; bit < bits && sample.size() >= fewest; ++bit) {
      Elements changed = Subarray(shape, slab).elements();
      const auto left = std::erase_if(changed, [&](std::int64_t i) { return (i >> bit & 1) == 0; });
      const Response moved = left == 0         ? whole
                             : changed.empty() ? Response(whole.size())
                                               : prober_.response(input, changed, output_);
      std::erase_if(sample, [&](std::int64_t i) {
        got[i].push_back(moved[i].got / whole[i].got);
        exact[i].push_back(moved[i].exact / whole[i].exact);
        return sources_from(got[i]).empty() || sources_from(exact[i]).empty();
      });
    }
    Accesses accesses;
    for (const std::int64_t i : sample.size() >= fewest ? sample : Elements()) {
      const Elements read = sources_from(got[i]), wanted = sources_from(exact[i]);
      if (read.size() != wanted.size() || std::max(read.back(), wanted.back()) >= size) continue;
      Elements does, should;
      std::ranges::set_difference(read, wanted, std::back_inserter(does));
      std::ranges::set_difference(wanted, read, std::back_inserter(should));
      const bool is_off = std::ranges::binary_search(off_, i);
      if (does.empty()) accesses.push_back({i, read[0], read[0]});
      for (std::size_t k = 0; is_off && k < does.size(); ++k)
        accesses.push_back({i, should[k], does[k]});
    }
    return accesses;
  }

  // Wrong weights alone may make another element the one that an output follows most.
  bool is_confirmed(const std::string& input, const Access& access) {
    const Movement read = prober_.response(input, {access.does}, output_)[access.output];
    if (!(std::abs(read.got) > 4 * std::abs(read.exact)) || !is_wrong(read)) return false;
    const Movement wanted = prober_.response(input, {access.should}, output_)[access.output];
    return std::abs(wanted.exact) > 4 * std::abs(wanted.got) && is_wrong(wanted);
  }

  Prober& prober_;
  const std::string& output_;
  const Elements& off_;
  const Shape& shape_ = prober_.shape_of(output_);
};

}  // namespace

std::optional<Cause> wrong_loads(Prober& prober, const std::string& output, const Elements& off) {
  ReadTracer tracer(prober, output, off);
  std::optional<Cause> cause;
  try {
    const Prober::Share half(prober, 0.5);
    if (!tracer.may_be_misread()) return std::nullopt;
    std::string first;
    for (const bool by_one_column : {false, true}) {
      if (cause) break;
      for (const auto& [name, tensor] : prober.inputs()) {
        const auto rule = tensor.size() > 1 ? tracer.rule_for(name, by_one_column) : std::nullopt;
        if (!rule) continue;
        const std::string sentence = fmt::format(fmt::runtime(*rule), name);
        if (cause)
          cause->evidence += *rule == first ? "; likewise for " + name : "; " + sentence;
        else
          cause = {"misindexed-" + name, sentence}, first = *rule;
      }
    }
  } catch (const Stopped&) {
    return cause;
  }
  return cause;
}

}  // namespace ulpwise::probing
