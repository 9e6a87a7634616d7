#include "sweeps/probing/index_maps.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <functional>
#include <map>
#include <numeric>

#include "oracle/problem/shape.hpp"

namespace ulpwise::probing {
namespace {

// The accesses are inferred from values, so a few are mistaken.
constexpr double least_share_fitted = 0.85;
constexpr std::int64_t fewest_wrong_accesses = 4, largest_divisor = 256;
constexpr std::size_t most_accesses = 2048;

// A sum of multiples of the indices, which may then be divided.
struct IndexRule {
  Shape slopes;
  std::int64_t offset = 0, divisor = 1, modulus = 0;

  std::int64_t at(const Shape& place) const {
    const std::int64_t sum =
        std::inner_product(slopes.begin(), slopes.end(), place.begin(), offset);
    return modulus > 0 ? sum % modulus : sum / divisor;
  }
};

std::int64_t commonest(const std::map<std::int64_t, int>& votes) {
  return std::ranges::max_element(votes, {}, [](const auto& vote) { return vote.second; })->first;
}

class RuleFitter {
 public:
  using Field = std::int64_t Access::*;

  // The rules are functions of the indices of `domain`.
  RuleFitter(Accesses accesses, Field domain, const Shape& shape) : accesses_(std::move(accesses)) {
    std::ranges::sort(accesses_, {}, domain);
    for (const Access& access : accesses_) places_.push_back(position_of(access.*domain, shape));
    fits_.assign(places_.size(), true);
  }

  IndexRule address(Field field, const Shape& usual_strides) {
    Elements values;
    for (const Access& access : accesses_) values.push_back(access.*field);
    return held_against(linear(values, usual_strides), values);
  }

  std::string subscripts(Field field, const Shape& shape) {
    std::vector<std::string> texts;
    const Shape strides = row_major_strides(shape);
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      Elements values;
      for (const Access& access : accesses_)
        values.push_back(access.*field / strides[axis] % shape[axis]);
      texts.push_back(text_of(held_against(best_for(values), values)));
    }
    return fmt::format("[{}]", fmt::join(texts, ", "));
  }

  // That all the rules so far give: of the right accesses or of the wrong ones, whichever is less.
  double share() const {
    double all[2] = {}, fitting[2] = {};
    for (std::size_t i = 0; i < fits_.size(); ++i) {
      all[accesses_[i].is_wrong() ? 1 : 0] += 1;
      fitting[accesses_[i].is_wrong() ? 1 : 0] += fits_[i] ? 1 : 0;
    }
    return std::min((fitting[0] + 1) / (all[0] + 1), fitting[1] / all[1]);
  }

 private:
  // From the last axis on, each slope is the commonest between places that first differ there.
  IndexRule linear(const Elements& values, Shape slopes) const {
    IndexRule rule{std::move(slopes)};
    for (auto axis = std::ssize(rule.slopes); axis-- > 0;) {
      std::map<std::int64_t, int> votes;
      for (std::size_t lag = 1; lag < places_.size(); lag *= 3) {
        for (std::size_t i = 0; i + lag < places_.size(); ++i) {
          const Shape &from = places_[i], &to = places_[i + lag];
          if (std::ranges::mismatch(from, to).in1 - from.begin() != axis) continue;
          const std::int64_t rest = values[i + lag] - values[i] - rule.at(to) + rule.at(from);
          if (rest % (to[axis] - from[axis]) == 0) ++votes[rest / (to[axis] - from[axis])];
        }
      }
      if (!votes.empty()) rule.slopes[axis] += commonest(votes);
    }
    std::map<std::int64_t, int> votes;
    for (std::size_t i = 0; i < places_.size(); ++i) ++votes[values[i] - rule.at(places_[i])];
    rule.offset = commonest(votes);
    return rule;
  }

  IndexRule best_for(const Elements& values) const {
    const std::size_t rank = places_[0].size();
    const auto misses = [&](const IndexRule& rule, std::size_t most) {
      std::size_t count = 0;
      for (std::size_t i = 0; i < values.size() && count < most; ++i)
        count += rule.at(places_[i]) != values[i] ? 1 : 0;
      return count;
    };
    IndexRule best = linear(values, Shape(rank));
    std::size_t least = std::min(misses(best, values.size()), values.size() / 4);
    for (std::size_t axis = 0; axis < rank; ++axis) {
      Shape alone(rank);
      alone[axis] = 1;
      for (std::int64_t by = 2; by <= largest_divisor; ++by) {
        for (const IndexRule& rule : {IndexRule{alone, 0, by}, IndexRule{alone, 0, 1, by}}) {
          if (const std::size_t count = misses(rule, least); count < least)
            best = rule, least = count;
        }
      }
    }
    return best;
  }

  IndexRule held_against(IndexRule rule, const Elements& values) {
    for (std::size_t i = 0; i < values.size(); ++i)
      fits_[i] = fits_[i] && rule.at(places_[i]) == values[i];
    return rule;
  }

  static std::string text_of(const IndexRule& rule) {
    std::string text;
    const auto add = [&](std::int64_t factor, std::string_view letter) {
      if (factor == 0) return;
      text += text.empty() ? (factor < 0 ? "-" : "") : (factor < 0 ? " - " : " + ");
      if (std::abs(factor) != 1 || letter.empty()) text += std::to_string(std::abs(factor));
      text += letter;
    };
    for (const bool is_added : {true, false}) {
      for (std::size_t axis = 0; axis < rule.slopes.size(); ++axis) {
        if ((rule.slopes[axis] > 0) == is_added)
          add(rule.slopes[axis], index_letters.substr(axis, 1));
      }
      if ((rule.offset > 0) == is_added) add(rule.offset, "");
    }
    if (rule.modulus > 0) return fmt::format("{} % {}", text, rule.modulus);
    if (rule.divisor > 1) return fmt::format("{} // {}", text, rule.divisor);
    return text.empty() ? "0" : text;
  }

  Accesses accesses_;
  std::vector<Shape> places_;
  std::vector<bool> fits_;
};

std::string addresses_text(const IndexRule& rule, const Shape& strides) {
  std::string shift =
      fmt::format("{} element{} too {}", std::abs(rule.offset),
                  std::abs(rule.offset) == 1 ? "" : "s", rule.offset < 0 ? "early" : "far on");
  if (rule.slopes == strides) return shift;
  return fmt::format("with strides ({}) in place of ({}){}", fmt::join(rule.slopes, ", "),
                     fmt::join(strides, ", "), rule.offset == 0 ? "" : ", starting " + shift);
}

std::optional<IndexMap> one_map_for(const Accesses& accesses, const Shape& shape,
                                    const std::optional<Shape>& output_shape) {
  std::optional<IndexMap> best;
  double best_share = least_share_fitted;
  const auto offer = [&](const IndexMap& map, const RuleFitter& fitter) {
    if (fitter.share() > best_share) best = map, best_share = fitter.share();
  };
  if (output_shape) {
    RuleFitter by_output(accesses, &Access::output, *output_shape);
    offer({.output = by_output.subscripts(&Access::output, *output_shape),
           .should = by_output.subscripts(&Access::should, shape),
           .does = by_output.subscripts(&Access::does, shape)},
          by_output);
  }
  RuleFitter by_index(accesses, &Access::should, shape), by_address = by_index;
  offer({.should = by_index.subscripts(&Access::should, shape),
         .does = by_index.subscripts(&Access::does, shape)},
        by_index);
  const Shape strides = row_major_strides(shape);
  offer({.addresses = addresses_text(by_address.address(&Access::does, strides), strides)},
        by_address);
  return best;
}

}  // namespace

Elements sample_of(const Elements& off, std::int64_t size) {
  Elements sample;
  for (std::size_t i = 0; i < off.size(); i += off.size() / most_accesses | 1)
    sample.push_back(off[i]);
  for (std::int64_t i = 0; i < size; i += (size - std::ssize(off)) / most_accesses | 1) {
    if (!std::ranges::binary_search(off, i)) sample.push_back(i);
  }
  return sample;
}

std::optional<IndexMap> index_map_of(Accesses accesses, const Shape& shape,
                                     const std::optional<Shape>& output_shape) {
  if (std::ranges::count_if(accesses, &Access::is_wrong) < fewest_wrong_accesses)
    return std::nullopt;
  std::optional<IndexMap> map = one_map_for(accesses, shape, output_shape);
  if (map || std::erase_if(accesses, std::not_fn(&Access::is_wrong)) == 0) return map;
  map = one_map_for(accesses, shape, output_shape);
  if (map) map->is_partial = true;
  return map;
}

}  // namespace ulpwise::probing
