#pragma once

#include <cstdint>
#include <functional>
#include <vector>

namespace ulpwise {

// On OpenMP's threads; within another such loop, on those that have run out of work. Rethrows an
// exception of `body` once they have all stopped. It works in a forked child too.
void parallel_for(std::int64_t count, const std::function<void(std::int64_t)>& body);

// Maps in parallel, and folds in index order on the calling thread.
template <typename Map, typename Fold>
void map_then_fold(std::int64_t count, Map map, Fold fold) {
  constexpr std::int64_t batch = 512;
  for (std::int64_t first = 0; first < count; first += batch) {
    std::vector<decltype(map(first))> results(std::min(batch, count - first));
    parallel_for(std::ssize(results), [&](std::int64_t i) { results[i] = map(first + i); });
    for (auto& result : results) fold(result);
  }
}

}  // namespace ulpwise
