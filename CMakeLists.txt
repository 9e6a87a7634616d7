cmake_minimum_required(VERSION 3.22)
project(ulpwise VERSION 0.1.0 LANGUAGES CXX)

option(ULPWISE_BUILD_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(ULPWISE_WERROR "Treat warnings as errors" OFF)
set(ULPWISE_TEST_DATA "" CACHE PATH "Folder of outside captures and sources for extra tests")

if(PROJECT_IS_TOP_LEVEL)
  set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
  if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
  endif()
endif()

include(cmake/targets.cmake)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)

add_subdirectory(oracle)
add_subdirectory(cases)
add_subdirectory(kernels)
add_subdirectory(reports)
add_subdirectory(sweeps)
add_subdirectory(cli)

if(ULPWISE_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
