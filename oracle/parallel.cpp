#include "oracle/parallel.hpp"

#include <omp.h>

#include <exception>

namespace ulpwise {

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
  if (omp_in_parallel() != 0) {
#pragma omp taskloop grainsize(1) default(shared)
    for (std::int64_t i = 0; i < count; ++i) run(i);
  } else {
#pragma omp parallel for schedule(dynamic)
    for (std::int64_t i = 0; i < count; ++i) run(i);
  }
  if (failure) std::rethrow_exception(failure);
}

}  // namespace ulpwise
