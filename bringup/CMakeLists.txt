# Only the program links it, so it is not installed.
add_library(ulpwise_bringup STATIC
  arithmetic.cpp
  checklist.cpp
  conversions.cpp
  kernels.cpp
  matrix_unit.cpp
  memory.cpp
  triage/allocations.cpp
  triage/driver_log.cpp
  triage/launches.cpp
  triage/library_errors.cpp
  triage/log_entries.cpp
  triage/meanings.cpp
  triage/triage.cpp
  unit_experiments.cpp)
ulpwise_configure(ulpwise_bringup)
ulpwise_in_batches(ulpwise_bringup)
ulpwise_lightly_optimised(ulpwise_bringup)
target_link_libraries(ulpwise_bringup PUBLIC ulpwise::sweeps PRIVATE nlohmann_json::nlohmann_json)
