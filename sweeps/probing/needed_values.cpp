#include "sweeps/probing/needed_values.hpp"

#include <fmt/format.h>

#include "oracle/numbers/format.hpp"

namespace ulpwise::probing {
namespace {

// Values are ordinary up to this factor from 1, and a mean up to so many of their spreads.
constexpr double ordinary_size = 16, ordinary_mean = 4;

struct Plainer {
  std::string need;
  Tensor tensor;
};

Tensor with_each(const Tensor& tensor, const std::function<double(double)>& change) {
  Tensor copy = tensor.clone();
  for (std::int64_t i = 0; i < copy.size(); ++i)
    copy.set(i, change(copy.at(i)), {.saturate = true});
  return copy;
}

struct Moments {
  double mean = 0, spread = 0, largest = 0;
  double least = infinity, greatest = -infinity;
};

Moments moments_of(const Tensor& tensor) {
  Moments moments;
  double count = 0, squares = 0;
  for (std::int64_t i = 0; i < tensor.size(); ++i) {
    const double value = tensor.at(i), step = value - moments.mean;
    if (!is_changeable(value)) continue;
    moments.mean += step / ++count;
    squares += step * (value - moments.mean);
    moments.largest = std::max(moments.largest, std::abs(value));
    moments.least = std::min(moments.least, value);
    moments.greatest = std::max(moments.greatest, value);
  }
  moments.spread = std::sqrt(squares / std::max(count, 1.0));
  return moments;
}

std::vector<Plainer> without_special_values(const std::string& name, const Tensor& tensor) {
  const double least_normal = format_of(tensor.type()).min_normal;
  const double usual = std::max(moments_of(tensor).largest / 2, std::sqrt(least_normal));
  const std::pair<const char*, std::function<bool(double)>> kinds[] = {
      {"is infinite or NaN", [](double x) { return !std::isfinite(x); }},
      {"is subnormal", [&](double x) { return x != 0 && std::abs(x) < least_normal; }},
      {"is zero", [](double x) { return x == 0; }}};
  std::vector<Plainer> all;
  for (const auto& [words, is_special] : kinds) {
    bool has_any = false;
    const auto replaced = [&, &is_special = is_special](double x) {
      has_any = has_any || is_special(x);
      return is_special(x) ? (x < 0 ? -usual : usual) : x;
    };
    const Tensor plain = with_each(tensor, replaced);
    if (has_any) all.push_back({fmt::format("only where an element of {} {}", name, words), plain});
  }
  return all;
}

std::vector<Plainer> in_ordinary_range(const std::string& name, const Tensor& tensor) {
  const Moments moments = moments_of(tensor);
  std::vector<Plainer> all;
  if (moments.spread > 0 && std::abs(moments.mean) > ordinary_mean * moments.spread &&
      std::abs(moments.mean) > 2) {
    all.push_back({fmt::format("only with the mean of {} far from zero, at {:.3g} times its spread",
                               name, std::abs(moments.mean) / moments.spread),
                   mapped(tensor, [&](double x, std::int64_t) { return x - moments.mean; })});
  }
  if (moments.largest > 0 && std::abs(std::log(moments.largest)) > std::log(ordinary_size)) {
    const double scale = binade(moments.largest);
    all.push_back({fmt::format("only while the values of {} are this {}: up to {:.3g}", name,
                               scale > 1 ? "large" : "small", moments.largest),
                   mapped(tensor, [&](double x, std::int64_t) { return x / scale; })});
  }
  return all;
}

// What overflows does so at one end of some input's range.
std::vector<Plainer> at_one_end(const std::string& name, const Tensor& tensor) {
  const Moments moments = moments_of(tensor);
  std::vector<Plainer> all;
  for (const double end : {moments.least, moments.greatest}) {
    if (moments.spread == 0) break;
    all.push_back({fmt::format("only where {0} is {1}: it passes with all of {0} at {2:.3g}", name,
                               end == moments.least ? "high" : "low", end),
                   mapped(tensor, [&](double, std::int64_t) { return end; })});
  }
  return all;
}

bool has_wrong_nan(const Sights& sights) {
  return std::ranges::any_of(sights, [](const auto& each) {
    return !std::ranges::equal(each.second.got, each.second.exact, [](double got, double exact) {
      return std::isfinite(got) || !std::isfinite(exact);
    });
  });
}

}  // namespace

void find_needed_values(Prober& prober, std::vector<std::string>& notes) {
  // A race may pass on any launch, whatever the values.
  const auto always_fails = [&] {
    return !prober.passes(prober.inputs()) && !prober.passes(prober.inputs());
  };
  const auto finds = [&](const auto& ways) {
    for (const auto& [name, tensor] : prober.inputs()) {
      for (const Plainer& plainer : ways(name, tensor)) {
        if (!prober.passes({{name, plainer.tensor}})) continue;
        if (always_fails()) notes.push_back("it fails " + plainer.need);
        return true;
      }
    }
    return false;
  };
  if (finds(without_special_values)) return;
  if (prober.passes(nudged(prober.inputs(), 0))) {
    if (!always_fails()) return;
    notes.emplace_back(
        "it fails only on exactly these values, as at a tie, and passes once they move by an ulp "
        "or two");
    return;
  }
  // Then any change may make it pass, by the same chance.
  if (prober.passes(nudged(prober.inputs(), past_8_bits))) return;
  if (!finds(in_ordinary_range) && has_wrong_nan(prober.base())) finds(at_one_end);
}

}  // namespace ulpwise::probing
