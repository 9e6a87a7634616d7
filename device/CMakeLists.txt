# What runs a kernel's source on the CPU. The GPUs' side is in headers.
add_library(ulpwise_device_host STATIC host/matrix_unit.cpp host/rdna.cpp host/scheduler.cpp host/wave.cpp
            hip_on_host/scheduled_device.cpp hip_on_host/workgroup.cpp)
ulpwise_configure(ulpwise_device_host)
ulpwise_export(device_host)
ulpwise_in_batches(ulpwise_device_host)
target_link_libraries(ulpwise_device_host PUBLIC Boost::context)
add_subdirectory(hip_on_host)

# Compiles sources, named from the project's root, for the target NAME. CMake gives a file one
# language, so each target reaches them through files of its own.
function(ulpwise_sources_for library name extension)
  foreach(source IN LISTS ARGN)
    set(wrapper ${CMAKE_CURRENT_BINARY_DIR}/${name}/${source}.${extension})
    file(CONFIGURE OUTPUT ${wrapper} CONTENT "#include \"${source}\"  // NOLINT\n")
    target_sources(${library} PRIVATE ${wrapper})
  endforeach()
  # CMake before 3.25.2 does not know that nvcc has C++20.
  target_compile_options(${library} PRIVATE
    "$<$<COMPILE_LANGUAGE:CUDA>:-std=c++20;--expt-relaxed-constexpr;--fmad=false>"
    "$<$<COMPILE_LANGUAGE:HIP>:-std=c++20;-ffp-contract=off>")
  if(name STREQUAL "cuda")
    target_link_libraries(${library} PRIVATE CUDA::cudart_static)
  elseif(name STREQUAL "hip")
    # CMake takes ROCm's folder for one that the loader searches, wherever it is.
    target_link_options(${library} PUBLIC "$<BUILD_INTERFACE:-Wl,-rpath=${CMAKE_HIP_COMPILER_ROCM_ROOT}/lib>")
  endif()
endfunction()
