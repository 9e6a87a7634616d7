#include "oracle/formula/sources.hpp"

#include "oracle/formula/lanes.hpp"
#include "oracle/numbers/hashed_bins.hpp"

namespace ulpwise::engine {
namespace {

constexpr double few_draws = 32;

bool is_one(const Array& x) { return x && x.axes == 0 && *x.data == 1; }

Array product_of(const Box& box, const Array& x, const Array& y) {
  return is_one(x) ? y : is_one(y) ? x : box.times(x, y);
}

// A weighted mean of each run's sizes, which agrees between runs that agree throughout. A few
// places have most of the weight, so that long runs do not all come to the same.
Array signature_of(const Box& box, const Array& keys, int axis) {
  const Array weights = box.map(box.positions(axis), [](double place) {
    const auto bits = scrambled(static_cast<std::uint64_t>(place) + 1) >> 11;
    return std::pow(static_cast<double>(bits) * 0x1p-53, 8);
  });
  return box.total(box.times(box.magnitude(keys), weights), axis);
}

// For each error, how many are alike with it. Empty unless they are otherwise independent.
Array alike_counts(const Box& box, const Source& source, const Contraction& contraction) {
  if (!contraction.squared || !source.sigma || (source.independent & contraction.used_up) == 0)
    return {};
  return box.scanned(source.of_terms ? source.of_terms : source.key,
                     std::countr_zero(contraction.used_up),
                     [&](auto run, double* counts) { count_alike(run, source.key_bits, counts); });
}

// A source that varies along the axes that are used up, with the sums that it calls for.
class Collapsing {
 public:
  Collapsing(const Box& box, const Share& share, const Contraction& contraction) : share_(share) {
    // The r errors that are alike add linearly, and by Cauchy and Schwarz their sum's variance is
    // at most r times the sum of their variances.
    if (const Array alike = alike_counts(box, *share.source, contraction)) {
      const Array each = box.times(share.factor, share.source->sigma);
      variance_ = contraction.squared(box.times(box.times(each, each), alike));
      const auto length = static_cast<double>(box.size(contraction.used_up));
      if (share.source->of_terms)
        are_few_ =
            box.map(box.total(alike, std::countr_zero(contraction.used_up)), [&](double sum) {
              return sum > 2 * length && sum * few_draws > length * length ? 1. : 0.;
            });
    }
    const Array size = box.magnitude(share.factor);
    for (const auto part : source_parts) {
      const Array& old = (*share.source).*part;
      if ((old.axes & contraction.used_up) != 0) {
        sums_.*part = contraction.in_magnitude(product_of(box, size, old));
      } else if (old && !total_) {
        total_ = contraction.in_magnitude(size);
      }
    }
  }

  Share result(const Box& box, const Contraction& contraction) const {
    const Source& old = *share_.source;
    auto source = std::make_shared<Source>(old);
    for (const auto part : source_parts)
      (*source).*part = sums_.*part ? sums_.*part : box.times(total_, old.*part);
    if (variance_) {
      source->sigma = box.map(variance_, source->sigma, [](double squares, double most) {
        const bool squares_fit = most > 1e-140 && most < 1e140;
        return squares_fit ? std::min(std::sqrt(squares), most) : most;
      });
      source->worst = box.map(
          source->worst, box.plus(box.times(source->sigma, scalar(most_sigmas)), source->bias),
          [](double worst, double unlikely) { return std::min(worst, unlikely); });
    }
    source->varies =
        ((old.varies | share_.factor.axes) & ~contraction.used_up) | contraction.weights_vary;
    source->independent = old.independent & ~contraction.used_up;
    source->key = key_of_result(box, contraction);
    const bool is_coarse = old.key_bits < key_bits_of(format_of(Type::fp32));
    source->of_terms = {};
    if (old.of_terms && !contraction.squared) {
      source->of_terms = contraction.with_signs(old.of_terms);
    } else if (is_coarse && contraction.squared && source->independent != 0) {
      source->of_terms = signature_of(box, old.of_terms ? old.of_terms : old.key,
                                      std::countr_zero(contraction.used_up));
    }
    if (stays_independent(contraction))
      source->independent |= contraction.weights_vary & ~(old.varies & ~old.independent);
    return {std::move(source), scalar(1)};
  }

 private:
  bool stays_independent(const Contraction& contraction) const {
    const Source& old = *share_.source;
    return contraction.rearranges && (old.varies & contraction.used_up & ~old.independent) == 0;
  }

  // It agrees between results that err alike. Equal results come from equal operands, but errors
  // that are only moved keep their keys, and a plain sum of sums keeps what those shared.
  Array key_of_result(const Box& box, const Contraction& contraction) const {
    const Source& old = *share_.source;
    const bool sums_sums = old.of_terms && contraction.squared && contraction.weights_vary == 0;
    Array key = sums_sums || stays_independent(contraction) ? contraction.with_signs(old.key)
                                                            : contraction.result;
    if (!are_few_) return key;
    return box.map(key, are_few_, [](double own, double few) { return few > 0 ? 1 : own; });
  }

  const Share& share_;
  Array variance_, total_;
  Array are_few_;  // Whether the terms are so alike that all the results share a few errors.
  Source sums_;
};

}  // namespace

const std::shared_ptr<const Source>& known_source() {
  static const auto source = std::make_shared<const Source>(Source{.origin = -1});
  return source;
}

Array factor_of(const Errors& errors, const std::shared_ptr<const Source>& source) {
  const auto found = std::ranges::find(errors, source, &Share::source);
  return found == errors.end() ? Array{} : found->factor;
}

Errors carried(const Array& lanes) {
  if (!lanes) return {};
  return {{std::make_shared<const Source>(Source{.origin = origin_of_lanes, .lanes = lanes}),
           scalar(1)}};
}

Array lanes_in(const Box& box, const Errors& errors) {
  Array sum;
  for (const auto& [source, factor] : errors)
    sum = box.plus(sum, product_of(box, factor, source->lanes));
  return sum;
}

bool are_drawn(const Errors& errors) {
  return errors.size() == 1 && errors[0].source->lanes && is_one(errors[0].factor);
}

// Values that are spread evenly meet in a bin by chance, and their errors then cancel against those
// of the bin half an ulp away. So only the share of the meetings that the two bins do not have in
// common counts, with large values weighing most; or a bin's own surplus, where that is beyond
// doubt. This also takes out the keys that only collide in the table.
void count_alike(std::span<const double> run, int bits, double* counts) {
  constexpr std::uint64_t half_an_ulp = 4;
  auto bins = HashedBins<std::int32_t>::for_keys(run.size());
  const auto counts_at_all = [](double value) { return value != 0 && std::abs(value) < infinity; };
  double most = 0;
  for (const double value : run) {
    if (!counts_at_all(value)) continue;
    ++bins[key_of(value, bits)];
    most = std::max(most, std::abs(value));
  }
  std::vector<float> by_chance(run.size());
  double met = 0, met_by_chance = 0;
  for (std::size_t i = 0; i < run.size(); ++i) {
    counts[i] = 0;
    if (!counts_at_all(run[i])) continue;
    const std::uint64_t key = key_of(run[i], bits);
    const double share = run[i] / most, weight = share * share;
    counts[i] = bins[key] - 1;
    by_chance[i] = static_cast<float>(bins[key + half_an_ulp]);
    met += weight * counts[i];
    met_by_chance += weight * by_chance[i];
  }
  const double real = met > met_by_chance ? 1 - met_by_chance / met : 0;
  for (std::size_t i = 0; i < run.size(); ++i) {
    const double surplus = counts[i] - by_chance[i];
    const bool is_beyond_doubt = surplus > 0 && surplus * surplus > 8 * (counts[i] + by_chance[i]);
    counts[i] = 1 + std::max(real * counts[i], is_beyond_doubt ? surplus : 0);
  }
}

void add_errors(const Box& box, Errors& errors, const Errors& more, const Array& factor) {
  for (const Share& share : more) {
    const Array scaled = product_of(box, factor, share.factor);
    const auto same = std::ranges::find(errors, share.source, &Share::source);
    if (same == errors.end()) {
      errors.push_back({share.source, scaled});
    } else {
      same->factor = box.plus(same->factor, scaled);
    }
  }
}

Array reach_of(const Box& box, const Errors& errors) {
  const auto limit_of = [&](const Source& source) {
    if (!source.sigma) return source.worst;
    return box.map(source.worst,
                   box.plus(box.times(source.sigma, scalar(usual_sigmas)), source.bias),
                   [](double worst, double usual) { return usual < worst ? usual : worst; });
  };
  Array reach = box.times(spread_of(box, lanes_in(box, errors)), scalar(usual_sigmas));
  for (const auto& [source, factor] : errors)
    reach = box.plus(reach, box.times(box.magnitude(factor), limit_of(*source)));
  return reach ? box.map(reach, [](double x) { return x < infinity ? x : infinity; }) : reach;
}

Errors contracted(const Box& box, const Errors& errors, const Contraction& contraction) {
  Errors result;
  std::vector<Collapsing> collapsing;
  for (const Share& share : errors) {
    if (share.source->lanes) {
      result.push_back(carried(contraction.with_signs(lanes_in(box, {share}))).front());
    } else if ((share.source->varies & contraction.used_up) == 0) {
      result.push_back({share.source, contraction.with_signs(share.factor)});
    } else {
      collapsing.emplace_back(box, share, contraction);
    }
  }
  if (contraction.finish) contraction.finish();
  for (const Collapsing& each : collapsing) result.push_back(each.result(box, contraction));
  return result;
}

}  // namespace ulpwise::engine
