# CMake looks for this under the ROCm root, and Debian keeps its own under a multiarch folder.
set(_CMAKE_HIP_DEVICE_RUNTIME_TARGET hip-lang::device)
if(TARGET hip-lang::device)
  return()
endif()
add_library(hip-lang::device INTERFACE IMPORTED)
target_link_libraries(hip-lang::device INTERFACE amdhip64)
target_compile_definitions(hip-lang::device INTERFACE __HIP_PLATFORM_AMD__)
