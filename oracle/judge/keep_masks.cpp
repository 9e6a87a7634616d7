#include "oracle/judge/keep_masks.hpp"

#include <fmt/format.h>

#include <bit>
#include <cmath>

#include "oracle/budget/budget.hpp"

namespace ulpwise {
namespace {

// A kernel that compares random bytes keeps a whole number of 256ths.
constexpr double byte_step = 1.0 / 256;

// The draws of one head or call, 64 to a word.
struct Draws {
  std::vector<std::uint64_t> kept, visible;
};

std::vector<Draws> draws_in(const Tensor& keep, const Tensor& visible, std::int64_t parts) {
  const std::int64_t size = parts == 0 ? 0 : keep.size() / parts;
  const std::vector<std::uint64_t> none((size + 63) / 64);
  std::vector<Draws> draws(parts, {none, none});
  for (std::int64_t part = 0; part < parts; ++part) {
    for (std::int64_t i = 0; i < size; ++i) {
      const std::uint64_t bit = std::uint64_t{1} << (i % 64);
      if (visible.code_at(part * size + i) == 0) continue;
      draws[part].visible[i / 64] |= bit;
      if (keep.code_at(part * size + i) != 0) draws[part].kept[i / 64] |= bit;
    }
  }
  return draws;
}

double count_of(const std::vector<std::uint64_t>& words) {
  double count = 0;
  for (const std::uint64_t word : words) count += std::popcount(word);
  return count;
}

// How far the share of `count` independent draws may stray, in any of so many tests. By Bernstein's
// inequality it passes z sigma + z^2 / (3 count) as rarely as an element passes z sigma.
double reach_of_share(double share, double count, std::int64_t tests) {
  const double z = sigmas_for(tests);
  return z * std::sqrt(share * (1 - share) / count) + z * z / 3 / count;
}

// A fault if any two agree more often than independent masks can.
void compare_pairs(const std::vector<Draws>& draws, double share, std::string_view what,
                   std::vector<std::string>& faults) {
  const double usual = share * share + (1 - share) * (1 - share);
  const std::int64_t parts = std::ssize(draws), pairs = parts * (parts - 1) / 2;
  bool can_tell = pairs == 0;
  for (std::int64_t i = 0; i < parts; ++i) {
    for (std::int64_t j = 0; j < i; ++j) {
      std::int64_t shared = 0, alike = 0;
      for (std::size_t word = 0; word < draws[i].kept.size(); ++word) {
        const std::uint64_t both = draws[i].visible[word] & draws[j].visible[word];
        shared += std::popcount(both);
        alike += std::popcount(both & ~(draws[i].kept[word] ^ draws[j].kept[word]));
      }
      const double count = std::max<double>(shared, 1);
      const double limit = usual + reach_of_share(usual, count, pairs);
      can_tell |= limit < 1;
      if (alike / count > limit) {
        return faults.push_back(fmt::format("two {} agree on {:.1f}% of their masks, not {:.1f}%",
                                            what, 100 * alike / count, 100 * usual));
      }
    }
  }
  if (!can_tell) {
    faults.push_back(
        fmt::format("too few probabilities are dropped to tell whether two {} share a mask", what));
  }
}

}  // namespace

MaskFindings judge_keep_masks(const Tensor& keep, const Tensor& keep_later, const Tensor& visible,
                              double dropout) {
  const std::vector<Draws> calls{draws_in(keep, visible, 1)[0],
                                 draws_in(keep_later, visible, 1)[0]};
  const double count = std::max(count_of(calls[0].visible), 1.0), nominal = 1 - dropout;
  const double share = count_of(calls[0].kept) / count;
  const double excess = std::abs(share - nominal) - reach_of_share(nominal, count, 1);
  const std::string account =
      fmt::format("it keeps {:.3f}% of {:.0f} probabilities, where {:.3f}% is nominal", 100 * share,
                  count, 100 * nominal);
  MaskFindings found{.share_kept = share};
  if (excess > byte_step) {
    found.faults.push_back(account);
  } else if (excess > 0) {
    found.notes.push_back(
        fmt::format("{}, as a kernel that compares bytes does; the nominal rescale then leaves a "
                    "bias of {:+.2f}%",
                    account, 100 * (share / nominal - 1)));
  }
  const std::int64_t heads = keep.shape().at(0) * keep.shape().at(1);
  compare_pairs(draws_in(keep, visible, heads), share, "heads", found.faults);
  compare_pairs(calls, share, "calls", found.faults);
  return found;
}

}  // namespace ulpwise
