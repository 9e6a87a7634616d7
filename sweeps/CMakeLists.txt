ulpwise_layer(sweeps
  bench/guarded_span.cpp
  bench/guarded_tensor.cpp
  bench/local_bench.cpp
  bench/pieces.cpp
  captures.cpp
  files.cpp
  gpus.cpp
  judging_options.cpp
  profile.cpp
  runner/experiments.cpp
  runner/fairness.cpp
  runner/history.cpp
  runner/invariance.cpp
  runner/outputs.cpp
  runner/room.cpp
  runner/runner.cpp
  runner/shrink.cpp
  runner/trial.cpp
  runner/variants.cpp
  runs/case_tests.cpp
  runs/earlier_results.cpp
  runs/folder_lock.cpp
  runs/ledger.cpp
  runs/plan.cpp
  runs/shards.cpp
  runs/suite_run.cpp
  runs/sweep_run.cpp
  scorecard/scorecard.cpp
  scorecard/sensitivity.cpp
  scorecard/summary.cpp
  scorecard/usual_rules.cpp
  search/coverage.cpp
  search/proposer.cpp
  search/search.cpp
  search/sizes.cpp
  worker/channel.cpp
  worker/process.cpp
  worker/serve.cpp
  worker/worker_bench.cpp
  probing/dependences.cpp
  probing/edges.cpp
  probing/index_maps.cpp
  probing/loads.cpp
  probing/needed_values.cpp
  probing/own_terms.cpp
  probing/places.cpp
  probing/probed_case.cpp
  probing/prober.cpp
  probing/probing.cpp
  probing/reading.cpp
  probing/stores.cpp
  probing/work.cpp)
ulpwise_lightly_optimised(ulpwise_sweeps)
find_package(Threads REQUIRED)
target_link_libraries(ulpwise_sweeps
  PUBLIC ulpwise::cases ulpwise::kernels ulpwise::reports
  PRIVATE $<BUILD_INTERFACE:nlohmann_json::nlohmann_json> Threads::Threads ${CMAKE_DL_LIBS})

# Only workers open a device, so there is one for each target that was built.
foreach(target host cuda hip)
  if(TARGET ulpwise_target_${target})
    add_executable(ulpwise-worker-${target} worker/main.cpp)
    ulpwise_configure(ulpwise-worker-${target})
    target_link_libraries(ulpwise-worker-${target} PRIVATE ulpwise::sweeps ulpwise_target_${target})
    if(target STREQUAL "host")
      target_link_options(ulpwise-worker-host PRIVATE
        LINKER:--dynamic-list=${PROJECT_SOURCE_DIR}/device/hip_on_host/exported.list)
      add_dependencies(ulpwise-worker-host ulpwise_hip_compiler)
    else()
      # On host, the CPU's own loop over a generator is quicker than fibers are.
      string(REPLACE cuda cu extension ${target})
      ulpwise_sources_for(ulpwise-worker-${target} ${target} ${extension} cases/inputs/generator.hip)
      target_compile_definitions(ulpwise-worker-${target} PRIVATE ULPWISE_ON_GPU)
    endif()
    set_property(GLOBAL APPEND PROPERTY ULPWISE_WORKERS ulpwise-worker-${target})
    ulpwise_install_program(ulpwise-worker-${target})

    add_library(ulpwise_suite_${target} STATIC suite_case.cpp)
    ulpwise_configure(ulpwise_suite_${target})
    ulpwise_export(suite_${target})
    target_link_libraries(ulpwise_suite_${target} PUBLIC ulpwise::sweeps PRIVATE ulpwise::target_${target})
    # So that all that is installed has been built once the program has.
    add_dependencies(ulpwise-worker-${target} ulpwise_suite_${target})
  endif()
endforeach()
