find_package(GTest REQUIRED)
include(GoogleTest)

# ulpwise_test(NAME SOURCES ... LIBRARIES ...) builds one GoogleTest program and registers its tests.
function(ulpwise_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LIBRARIES")
  add_executable(${name} ${arg_SOURCES})
  ulpwise_configure(${name})
  ulpwise_in_batches(${name})
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  target_compile_options(${name} PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-O1>)
  target_link_libraries(${name} PRIVATE ${arg_LIBRARIES} GTest::gmock GTest::gtest_main)
  gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 NO_PRETTY_VALUES)
endfunction()

find_package(MPFR REQUIRED)
add_library(ulpwise_plain_oracle STATIC support/plain_numbers.cpp support/plain_oracle.cpp
            support/random_problems.cpp)
ulpwise_configure(ulpwise_plain_oracle)
target_link_libraries(ulpwise_plain_oracle PUBLIC ulpwise::oracle MPFR::MPFR)

add_subdirectory(device)
add_subdirectory(oracle)
add_subdirectory(cases)
add_subdirectory(kernels)
add_subdirectory(sweeps)

# scripts/fuzz links it. Otherwise it is only compiled.
if(ULPWISE_FUZZ)
  add_executable(fuzz_readers cases/fuzz_readers.cpp)
  target_link_options(fuzz_readers PRIVATE -fsanitize=fuzzer)
else()
  add_library(fuzz_readers OBJECT cases/fuzz_readers.cpp)
endif()
ulpwise_configure(fuzz_readers)
target_link_libraries(fuzz_readers PRIVATE ulpwise_bringup)

set(ULPWISE_TEST_PYTHON "" CACHE FILEPATH "A Python with tests/requirements.txt, for the tests of the program")
if(ULPWISE_TEST_PYTHON)
  file(GLOB files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}
       cli/test_*.py device/test_*.py oracle/test_*.py released/test_*.py reports/test_*.py)
  foreach(file IN LISTS files)
    add_test(NAME ${file} WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
             COMMAND ${ULPWISE_TEST_PYTHON} -B -m pytest -q -p no:cacheprovider ${file})
    set_tests_properties(${file} PROPERTIES COST 100 ENVIRONMENT
      "ULPWISE_BUILD=${PROJECT_BINARY_DIR};ULPWISE_TEST_DATA=${ULPWISE_TEST_DATA};OMP_WAIT_POLICY=passive")
  endforeach()
endif()

add_executable(ulpwise_cliffs benchmarks/cliffs.cpp)
ulpwise_configure(ulpwise_cliffs)
target_link_libraries(ulpwise_cliffs PRIVATE ulpwise::cases)

find_package(benchmark QUIET)
if(benchmark_FOUND)
  add_executable(ulpwise_benchmark benchmarks/benchmark.cpp)
  ulpwise_configure(ulpwise_benchmark)
  target_link_libraries(ulpwise_benchmark PRIVATE ulpwise::cases benchmark::benchmark)
endif()
