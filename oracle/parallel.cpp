#include "oracle/parallel.hpp"

#include <omp.h>
#include <pthread.h>

#include <atomic>
#include <exception>
#include <thread>
#include <utility>

namespace ulpwise {
namespace {

// libgomp keeps a pool of threads for each thread that starts a loop. A fork copies its record of
// them and not the threads, so in the child that one thread would wait for ever.
thread_local bool lost_its_pool = false;
[[maybe_unused]] const int watches_forks =
    pthread_atfork(nullptr, nullptr, [] { lost_its_pool = true; });

thread_local Watcher* watcher = nullptr;
thread_local const std::atomic<bool>* own_loop_failed = nullptr;

struct Abandoned : std::exception {};

}  // namespace

Watcher::Watcher(std::function<void(std::int64_t, std::int64_t)> watch)
    : watch_(std::move(watch)), outer_(std::exchange(watcher, this)) {}

Watcher::~Watcher() { watcher = outer_; }

void Watcher::tell(std::int64_t done, std::int64_t planned) {
  const auto now = std::chrono::steady_clock::now();
  if (now - last_ < std::chrono::milliseconds(100)) return;
  last_ = now;
  watch_(done, planned);
}

void tell_progress(std::int64_t done, std::int64_t planned) {
  if (watcher != nullptr) watcher->tell(done, planned);
}

void stop_if_asked() {
  tell_progress(0, 0);
  if (own_loop_failed != nullptr && *own_loop_failed) throw Abandoned();
}

void parallel_for(std::int64_t count, const std::function<void(std::int64_t)>& body,
                  std::int64_t first, std::int64_t total) {
  if (count == 1) return body(0);
  std::exception_ptr failure;
  std::atomic<bool> has_failed = false;
  const bool is_inner = omp_in_parallel() != 0;
  const auto run = [&](std::int64_t i) {
    if (has_failed) return;
    const std::atomic<bool>* outer = std::exchange(own_loop_failed, &has_failed);
    try {
      if (watcher != nullptr) watcher->tell(is_inner ? 0 : first + i, is_inner ? 0 : total);
      body(i);
    } catch (...) {
      if (!has_failed.exchange(true)) failure = std::current_exception();
    }
    own_loop_failed = outer;
  };
  const auto run_all = [&, threads = omp_get_max_threads()] {
#pragma omp parallel for schedule(dynamic) num_threads(threads)
    for (std::int64_t i = 0; i < count; ++i) run(i);
  };
  if (lost_its_pool) {
    std::thread(run_all).join();
  } else if (is_inner) {
#pragma omp taskloop grainsize(1) default(shared)
    for (std::int64_t i = 0; i < count; ++i) run(i);
  } else {
    run_all();
  }
  if (failure) std::rethrow_exception(failure);
}

}  // namespace ulpwise
