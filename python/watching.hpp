// Work that Python has asked for shows its progress, and stops on Ctrl-C.
#pragma once

#include "oracle/parallel.hpp"
#include "python/exchange.hpp"
#include "reports/progress.hpp"

namespace ulpwise::python {

// Throws what Python's signal handlers raise. It needs no GIL.
inline void run_signal_handlers() {
  const nb::gil_scoped_acquire acquire;
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
}

// For as long as it lives.
class WatchedCheck {
  Progress progress_;
  Watcher watcher_{[this](std::int64_t done, std::int64_t planned) {
    run_signal_handlers();
    if (planned > 0) progress_.show(done, planned);
  }};
};

}  // namespace ulpwise::python
