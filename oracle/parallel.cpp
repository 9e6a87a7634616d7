#include "oracle/parallel.hpp"

#include <omp.h>
#include <pthread.h>

#include <exception>
#include <thread>

namespace ulpwise {
namespace {

// libgomp keeps a pool of threads for each thread that starts a loop. A fork copies its record of
// them and not the threads, so in the child that one thread would wait for ever.
thread_local bool lost_its_pool = false;
[[maybe_unused]] const int watches_forks =
    pthread_atfork(nullptr, nullptr, [] { lost_its_pool = true; });

}  // namespace

void parallel_for(std::int64_t count, const std::function<void(std::int64_t)>& body) {
  if (count == 1) return body(0);
  std::exception_ptr failure;
  const auto run = [&](std::int64_t i) {
    try {
      body(i);
    } catch (...) {
#pragma omp critical
      failure = std::current_exception();
    }
  };
  const auto run_all = [&, threads = omp_get_max_threads()] {
#pragma omp parallel for schedule(dynamic) num_threads(threads)
    for (std::int64_t i = 0; i < count; ++i) run(i);
  };
  if (lost_its_pool) {
    std::thread(run_all).join();
  } else if (omp_in_parallel() != 0) {
#pragma omp taskloop grainsize(1) default(shared)
    for (std::int64_t i = 0; i < count; ++i) run(i);
  } else {
    run_all();
  }
  if (failure) std::rethrow_exception(failure);
}

}  // namespace ulpwise
