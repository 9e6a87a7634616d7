#include "sweeps/probing/own_terms.hpp"

#include <fmt/ranges.h>

#include "oracle/problem/shape.hpp"

namespace ulpwise::probing {
namespace {

constexpr std::size_t elements_tried = 4;
// An element's own output holds its share of the sum too, so it may be so many times as wrong as
// the others while its own term is right.
constexpr double share_of_the_sum = 4;

double error_of(const Movement& moved) { return std::abs(moved.got - moved.exact); }

// How the kernel's movements compare with the reference's. Empty if they are right. `leeway` is a
// share of each that may belong to another term.
std::string fault_in(const Response& movements, double leeway = 0) {
  const auto are_near = [&](double factor) {
    return std::ranges::all_of(movements, [&](const Movement& moved) {
      return !is_wrong(
          {moved.got, factor * moved.exact, moved.noise + leeway * std::abs(moved.exact) / 2});
    });
  };
  if (are_near(1)) return "";
  if (are_near(0)) return "missing";
  const Movement& clearest = *std::ranges::max_element(
      movements, {}, [](const Movement& moved) { return std::abs(moved.exact) / moved.noise; });
  const double factor = clearest.got / clearest.exact;
  const auto fits = [&](const Movement& moved) {
    return !is_wrong(
        {moved.got, factor * moved.exact, std::max(1.0, std::abs(factor)) * moved.noise});
  };
  if (!is_wrong(clearest) || !std::ranges::all_of(movements, fits)) return "wrong";
  return fmt::format("{:.3g} times what it should be", factor);
}

struct Terms {
  Response own, others;
  std::vector<bool> is_shared_along;
  double leeway = 0;
};

Terms terms_of(Prober& prober, const std::string& input, const std::string& output,
               const Elements& off) {
  const Shape& shape = prober.shape_of(output);
  Terms terms{{}, {}, std::vector<bool>(shape.size())};
  for (std::size_t trial = 0; trial < elements_tried; ++trial) {
    // Unevenly spaced, so that they fall in different rows and columns.
    const std::int64_t at = off[off.size() * trial / elements_tried + trial];
    const Response moved = prober.response(input, {at}, output);
    if (!is_plain(moved[at].exact, moved[at])) continue;
    Elements reached = indices_between(0, std::ssize(moved));
    std::erase_if(reached, [&](std::int64_t i) {
      return !is_plain(moved[i].exact, moved[i]) && !is_wrong(moved[i]);
    });
    double sum_error = 0;
    for (const std::int64_t i : reached) {
      if (i == at) continue;
      if (formula_is_still(moved[i])) return {};  // That is a leak.
      terms.others.push_back(moved[i]);
      sum_error = std::max(sum_error, error_of(moved[i]));
    }
    terms.own.push_back(moved[at]);
    const double share = share_of_the_sum * sum_error / std::abs(moved[at].exact);
    terms.leeway = std::max(terms.leeway, std::min(share, 0.25));
    const Subarray region(shape, reached);
    for (int axis = 0; axis < std::ssize(shape); ++axis)
      terms.is_shared_along[axis] = terms.is_shared_along[axis] || region.along(axis).size() > 1;
  }
  return terms;
}

}  // namespace

std::optional<Cause> wrong_own_or_shared_term(Prober& prober, const std::string& output,
                                              const Elements& off) {
  // The sentence speaks of every place.
  if (2 * std::ssize(off) < element_count(prober.shape_of(output)) ||
      off.size() < 2 * least_telling)
    return std::nullopt;
  std::optional<Cause> best;
  int best_detail = 0;
  for (const auto& [name, tensor] : prober.inputs()) {
    if (tensor.shape() != prober.shape_of(output)) continue;
    const Terms terms = terms_of(prober, name, output, off);
    if (terms.own.size() + 1 < elements_tried || terms.others.size() < least_telling) continue;
    const std::string own = fault_in(terms.own, terms.leeway), others = fault_in(terms.others);
    // Terms that are far above the noise must show that the rest is right.
    const auto is_clear = [](const Movement& moved) { return is_plain(moved.exact / 64, moved); };
    if (own == others || (others.empty() && std::ranges::none_of(terms.others, is_clear))) continue;
    const auto detail_of = [](const std::string& fault) {
      return fault == "wrong" ? 0 : fault.empty() ? 1 : 2;
    };
    if (detail_of(own) + detail_of(others) <= best_detail) continue;
    best_detail = detail_of(own) + detail_of(others);
    std::vector<std::string_view> place, line;
    for (std::size_t axis = 0; axis < terms.is_shared_along.size(); ++axis) {
      place.push_back(index_letters.substr(axis, 1));
      line.push_back(terms.is_shared_along[axis] ? ":" : place.back());
    }
    best = {
        "misweighted-" + name,
        fmt::format("the direct contribution of {0}[{2}] to {1}[{2}] is {4}; what it contributes "
                    "to the rest of {1}[{3}], through a sum or a carried state, is {5}",
                    name, output, fmt::to_string(fmt::join(place, ", ")), fmt::join(line, ", "),
                    own.empty() ? "right" : own, others.empty() ? "right" : others)};
  }
  return best;
}

}  // namespace ulpwise::probing
