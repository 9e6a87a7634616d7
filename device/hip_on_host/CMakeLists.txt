# What ulpwise_hip_on_host() uses: HIP's headers, and the program that stands before the compiler.
add_executable(ulpwise_hip_compiler compile.cpp translate.cpp)
ulpwise_configure(ulpwise_hip_compiler)
ulpwise_export(hip_compiler)
ulpwise_in_batches(ulpwise_hip_compiler)
ulpwise_lightly_optimised(ulpwise_hip_compiler)
set_target_properties(ulpwise_hip_compiler PROPERTIES OUTPUT_NAME ulpwise-hip-on-host
                      RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR} INSTALL_RPATH_USE_LINK_PATH ON)

# These say what is lacking, where the compiler would find no header, or ROCm's own.
set(lacking ${CMAKE_CURRENT_BINARY_DIR}/include)
foreach(header hip/hip_cooperative_groups.h hip/hip_fp8.h hip/hip_complex.h hip/hiprtc.h hip/hip_ext.h
               hipcub/hipcub.hpp rocprim/rocprim.hpp rocwmma/rocwmma.hpp)
  file(CONFIGURE OUTPUT ${lacking}/${header} CONTENT "#error \"the target host lacks <${header}>\"\n")
endforeach()

# Outside include/, where they would hide ROCm's headers from a build for a GPU.
set(installed ${CMAKE_INSTALL_DATADIR}/ulpwise/hip_on_host)
install(DIRECTORY include/ ${lacking}/ DESTINATION ${installed} COMPONENT development)

add_library(ulpwise_hip_on_host INTERFACE)
ulpwise_export(hip_on_host)
target_include_directories(ulpwise_hip_on_host INTERFACE
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include> $<BUILD_INTERFACE:${lacking}>
  $<INSTALL_INTERFACE:${installed}>)
target_compile_features(ulpwise_hip_on_host INTERFACE cxx_std_17)
# Kernels read memory through vector types, and ask for loops to be unrolled.
target_compile_options(ulpwise_hip_on_host INTERFACE
  "$<$<COMPILE_LANGUAGE:CXX>:-fno-strict-aliasing;-Wno-unknown-pragmas>"
  $<$<COMPILE_LANG_AND_ID:CXX,Clang>:-Wno-unused-command-line-argument>)
# A program has the scheduler. A library finds that of the program which loads it.
set(in_program $<STREQUAL:$<TARGET_PROPERTY:TYPE>,EXECUTABLE>)
target_link_libraries(ulpwise_hip_on_host INTERFACE $<${in_program}:ulpwise::device_host>)
target_link_options(ulpwise_hip_on_host INTERFACE $<${in_program}:LINKER:--undefined=ulpwise_host_device>)
