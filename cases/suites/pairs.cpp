#include "cases/suites/pairs.hpp"

#include <algorithm>
#include <array>
#include <numeric>
#include <set>

namespace ulpwise {

// Greedy: a row starts from a pair that is still missing, and each further key takes the choice
// that adds the most. The keys with the most choices go first, since they set the count of rows.
std::vector<std::vector<int>> rows_with_all_pairs(std::span<const int> counts) {
  const int keys = static_cast<int>(counts.size());
  std::vector<int> order(keys);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](int key) { return counts[key]; });

  using Pair = std::array<int, 4>;  // Two places in that order, and their choices.
  std::set<Pair> missing;
  for (int first = 0; first < keys; ++first) {
    // A lone key is paired with itself.
    for (int second = keys == 1 ? 0 : first + 1; second < keys; ++second) {
      const int across = keys == 1 ? 1 : counts[order[second]];
      for (int i = 0; i < counts[order[first]] * across; ++i)
        missing.insert({first, second, i / across, keys == 1 ? i : i % across});
    }
  }

  std::vector<std::vector<int>> rows;
  while (!missing.empty()) {
    const auto [first, second, of_first, of_second] = missing.extract(missing.begin()).value();
    std::vector<int> row(keys, -1);
    row[first] = of_first;
    row[second] = of_second;
    const auto pair_of = [&](int one, int other) {
      return one < other ? Pair{one, other, row[one], row[other]}
                         : Pair{other, one, row[other], row[one]};
    };
    for (int place = 0; place < keys; ++place) {
      if (row[place] >= 0) continue;
      const int count = counts[order[place]];
      std::pair best(-1, 0);
      for (int turn = 0; turn < count; ++turn) {
        row[place] = static_cast<int>((rows.size() + turn) % count);
        int gain = 0;
        for (int other = 0; other < keys; ++other) gain += missing.contains(pair_of(place, other));
        if (gain > best.first) best = {gain, row[place]};
      }
      row[place] = best.second;
    }
    std::vector<int>& by_key = rows.emplace_back(keys);
    for (int place = 0; place < keys; ++place) {
      by_key[order[place]] = row[place];
      for (int other = 0; other < place; ++other) missing.erase(pair_of(place, other));
    }
  }
  return rows;
}

}  // namespace ulpwise
