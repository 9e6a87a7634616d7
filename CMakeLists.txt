cmake_minimum_required(VERSION 3.22)
project(ulpwise VERSION 0.1.0 LANGUAGES CXX)

option(ULPWISE_BUILD_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(ULPWISE_ORACLE_ONLY "Build only ulpwise::oracle and ulpwise::reports" OFF)
option(ULPWISE_PYTHON "Build the Python module" OFF)
option(ULPWISE_FETCH "Download missing libraries. The result cannot be installed as a CMake package" OFF)
option(ULPWISE_WERROR "Treat warnings as errors" OFF)
set(ULPWISE_TEST_DATA "" CACHE PATH "Folder of outside captures and sources for extra tests")

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
elseif(NOT CMAKE_BUILD_TYPE)
  # Unoptimised, the oracles are some fifty times slower.
  add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-O2>)
endif()

list(APPEND CMAKE_MODULE_PATH ${PROJECT_SOURCE_DIR}/cmake)
include(cmake/targets.cmake)
include(cmake/dependencies.cmake)

add_subdirectory(oracle)
add_subdirectory(reports)
if(ULPWISE_ORACLE_ONLY)
  include(cmake/package.cmake)
  return()
endif()

include(cmake/gpu.cmake)
include(cmake/ulpwise-suites.cmake)
add_subdirectory(cases)
add_subdirectory(kernels)
add_subdirectory(sweeps)
add_subdirectory(cli)
include(cmake/package.cmake)

if(ULPWISE_PYTHON)
  add_subdirectory(python)
endif()

if(ULPWISE_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
