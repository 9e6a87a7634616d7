#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <vector>

namespace ulpwise {

// On OpenMP's threads; within another such loop, on those that have run out of work. Rethrows an
// exception of `body` once they have all stopped. It works in a forked child too.
// The indices are `first` on of `total`, for a watcher; 0 is for work that it should not count.
void parallel_for(std::int64_t count, const std::function<void(std::int64_t)>& body,
                  std::int64_t first = 0, std::int64_t total = 0);

// For one step of a loop that may take long. Throws if the watcher does, or another step has.
void stop_if_asked();

// For work that goes on elsewhere, while this thread waits. Throws if the watcher does.
void tell_progress(std::int64_t done, std::int64_t planned);

// While it lives, the loops that this thread starts call `watch` on it, some ten times a second,
// with the work that is done and planned, or zeros. If `watch` throws, so does the loop.
class Watcher {
 public:
  explicit Watcher(std::function<void(std::int64_t, std::int64_t)> watch);
  Watcher(const Watcher&) = delete;
  ~Watcher();

  void tell(std::int64_t done, std::int64_t planned);

 private:
  std::function<void(std::int64_t, std::int64_t)> watch_;
  Watcher* outer_;
  std::chrono::steady_clock::time_point last_ = std::chrono::steady_clock::now();
};

// Maps in parallel, so many at a time, and folds in index order on the calling thread.
template <typename Map, typename Fold>
void map_then_fold(std::int64_t count, Map map, Fold fold, std::int64_t batch = 512) {
  for (std::int64_t first = 0; first < count; first += batch) {
    std::vector<decltype(map(first))> results(std::min(batch, count - first));
    parallel_for(
        std::ssize(results), [&](std::int64_t i) { results[i] = map(first + i); }, first, count);
    for (auto& result : results) fold(result);
  }
}

}  // namespace ulpwise
