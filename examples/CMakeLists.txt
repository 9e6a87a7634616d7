# A project of its own, as a user's would be. Build it against an installed ulpwise:
#   cmake -S examples -B out -DCMAKE_PREFIX_PATH=PREFIX [-DGPU=HIP or CUDA]
cmake_minimum_required(VERSION 3.22)
project(ulpwise_examples LANGUAGES CXX ${GPU})
enable_testing()
find_package(ulpwise REQUIRED COMPONENTS host)

find_package(GTest REQUIRED)
add_executable(softmax_test googletest/softmax_test.cpp googletest/own_operation_test.cpp)
target_link_libraries(softmax_test PRIVATE ulpwise::suite_host GTest::gtest_main)
include(GoogleTest)
gtest_discover_tests(softmax_test NO_PRETTY_VALUES)

# An operation of your own, and its HIP kernel with no GPU. Each case of each variant gates ctest.
add_library(fused_on_host MODULE fused/operation.cpp)
ulpwise_hip_on_host(fused_on_host SOURCES fused/kernel.hip)
target_link_libraries(fused_on_host PRIVATE ulpwise::plugin ulpwise::oracle)
ulpwise_add_suite(fused_on_host SUITE standard PLUGIN fused_on_host ARGS --variant all)

if(GPU)
  set(CMAKE_${GPU}_STANDARD 17)

  set_source_files_properties(plugin/softmax.hip PROPERTIES LANGUAGE ${GPU})
  add_library(my_softmax MODULE plugin/softmax.hip)
  target_link_libraries(my_softmax PRIVATE ulpwise::plugin)
  ulpwise_add_suite(my_softmax SUITE smoke PLUGIN my_softmax LABELS gpu)

  set_source_files_properties(fused/kernel.hip PROPERTIES LANGUAGE ${GPU})
  add_library(fused MODULE fused/operation.cpp fused/kernel.hip)
  target_link_libraries(fused PRIVATE ulpwise::plugin ulpwise::oracle)
  ulpwise_add_suite(fused SUITE standard PLUGIN fused LABELS gpu ARGS --variant all)

  # In real use the code object comes from an assembler or a generator.
  list(GET CMAKE_${GPU}_ARCHITECTURES 0 chip)
  set(HIP_flags -x hip --offload-arch=${chip} --cuda-device-only)
  set(CUDA_flags -x cu -arch=sm_${chip} -cubin)
  separate_arguments(own_flags UNIX_COMMAND "${CMAKE_${GPU}_FLAGS}")
  set(code_object ${CMAKE_CURRENT_BINARY_DIR}/softmax_tile.co)
  add_custom_command(OUTPUT ${code_object} DEPENDS code_object/softmax_tile.hip
    COMMAND ${CMAKE_${GPU}_COMPILER} ${own_flags} ${${GPU}_flags} -O2
            ${CMAKE_CURRENT_SOURCE_DIR}/code_object/softmax_tile.hip -o ${code_object})
  set_source_files_properties(code_object/plugin.hip PROPERTIES LANGUAGE ${GPU})
  add_library(code_object_softmax MODULE code_object/plugin.hip ${code_object})
  target_link_libraries(code_object_softmax PRIVATE ulpwise::plugin ${CMAKE_DL_LIBS})
  ulpwise_add_suite(code_object_softmax SUITE smoke PLUGIN code_object_softmax LABELS gpu)
endif()
