# The catalogue. A folder NAME has listing.cpp, which defines NAME_listing(); kernel.cpp, which
# defines make_NAME(); and its device code in *.hip.
set(folders softmax sdpa gemm moe merge norm glu rope cross_entropy conv)

set(device_sources probes/probes.hip)
foreach(folder IN LISTS folders)
  file(GLOB found CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} ${folder}/*.hip)
  list(APPEND device_sources ${found})
  list(APPEND listing_sources ${folder}/listing.cpp)
  list(APPEND launcher_sources ${folder}/kernel.cpp)
  string(APPEND declarations "Listing ${folder}_listing();\nMaker make_${folder};\n")
  string(APPEND listings "${folder}_listing, ")
  string(APPEND makers "make_${folder}, ")
endforeach()
configure_file(folders.hpp.in generated/kernels/folders.hpp @ONLY)
set(generated ${CMAKE_CURRENT_BINARY_DIR}/generated)

# The kernels' names and faults, which need no target.
ulpwise_layer(kernels
  catalogue.cpp
  faults/fault.cpp
  plugin.cpp
  settings.cpp
  support.cpp
  views.cpp
  ${listing_sources})
ulpwise_lightly_optimised(ulpwise_kernels)
target_include_directories(ulpwise_kernels PRIVATE ${generated})
target_include_directories(ulpwise_kernels SYSTEM PRIVATE ${DLPACK_INCLUDE_DIR})
target_link_libraries(ulpwise_kernels PUBLIC ulpwise::oracle PRIVATE ${CMAKE_DL_LIBS})

# The header for plug-ins, which link nothing.
add_library(ulpwise_plugin INTERFACE)
ulpwise_export(plugin)
target_include_directories(ulpwise_plugin INTERFACE $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)

# The host side of the built-in kernels, which is the same on every target.
add_library(ulpwise_launchers OBJECT builtin.cpp probes/kernel.cpp ${launcher_sources})
target_include_directories(ulpwise_launchers PRIVATE ${generated})
ulpwise_configure(ulpwise_launchers)
ulpwise_in_batches(ulpwise_launchers)
ulpwise_lightly_optimised(ulpwise_launchers)
target_link_libraries(ulpwise_launchers PUBLIC ulpwise::kernels)

list(TRANSFORM device_sources PREPEND kernels/)
set(runtime_sources device/gpu/guarded_memory.cpp device/gpu/mapping.cpp kernels/targets/gpu.cpp)

function(ulpwise_target name extension)
  add_library(ulpwise_target_${name} STATIC $<TARGET_OBJECTS:ulpwise_launchers>)
  ulpwise_configure(ulpwise_target_${name})
  ulpwise_export(target_${name})
  target_link_libraries(ulpwise_target_${name} PUBLIC ulpwise::kernels)
  ulpwise_sources_for(ulpwise_target_${name} ${name} ${extension} ${ARGN})
endfunction()

ulpwise_target(host cpp ${device_sources})
target_sources(ulpwise_target_host PRIVATE targets/host.cpp)
target_link_libraries(ulpwise_target_host PRIVATE ulpwise::device_host)
ulpwise_in_batches(ulpwise_target_host)

if(ULPWISE_CUDA)
  ulpwise_target(cuda cu ${device_sources})
  ulpwise_sources_for(ulpwise_target_cuda cuda cpp ${runtime_sources})
  if(CMAKE_CUDA_COMPILER_VERSION VERSION_GREATER_EQUAL 12)
    # Only wgmma reaches Hopper's fp8 unit, and only code for sm_90a may use it.
    set(chips ${CMAKE_CUDA_ARCHITECTURES})
    list(TRANSFORM chips REPLACE "^90$" "90-real;90-virtual")
    list(TRANSFORM chips REPLACE "^90-real$" "90a-real")
    set_target_properties(ulpwise_target_cuda PROPERTIES CUDA_ARCHITECTURES "${chips}")
  endif()
  if(TARGET CUDA::cublasLt)
    target_sources(ulpwise_target_cuda PRIVATE vendor/cublaslt.cpp)
    target_compile_definitions(ulpwise_target_cuda PRIVATE ULPWISE_HAS_CUBLASLT
      ULPWISE_CUBLASLT_FOLDER="$<TARGET_FILE_DIR:CUDA::cublasLt>")
  endif()
  find_path(CUDNN_INCLUDE_DIR cudnn.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
  find_library(CUDNN_LIBRARY cudnn HINTS ${CUDAToolkit_LIBRARY_DIR})
  if(CUDNN_INCLUDE_DIR AND CUDNN_LIBRARY)
    target_sources(ulpwise_target_cuda PRIVATE vendor/cudnn.cpp)
    cmake_path(GET CUDNN_LIBRARY PARENT_PATH folder)
    target_compile_definitions(ulpwise_target_cuda PRIVATE ULPWISE_HAS_CUDNN ULPWISE_CUDNN_FOLDER="${folder}")
    target_include_directories(ulpwise_target_cuda SYSTEM PRIVATE ${CUDNN_INCLUDE_DIR})
  endif()
endif()

if(ULPWISE_HIP)
  # HIP's headers are read again for each chip, and take far longer than a small kernel does. So the
  # small ones share a file, and the names that are local to them must differ.
  set(large ${device_sources})
  list(FILTER large INCLUDE REGEX "^kernels/(gemm/gemm|sdpa/|probes/)")
  ulpwise_target(hip hip ${large} ${runtime_sources})
  target_sources(ulpwise_target_hip PRIVATE vendor/hipblaslt.cpp)
  target_compile_definitions(ulpwise_target_hip PRIVATE ULPWISE_HAS_HIPBLASLT
    ULPWISE_HIPBLASLT_FOLDER="${CMAKE_HIP_COMPILER_ROCM_ROOT}/lib")
  set(small ${device_sources})
  list(REMOVE_ITEM small ${large})
  list(TRANSFORM small REPLACE ".+" "#include \"\\0\"\n")
  string(JOIN "" includes ${small})
  file(CONFIGURE OUTPUT hip/small_kernels.hip CONTENT "${includes}")
  target_sources(ulpwise_target_hip PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/hip/small_kernels.hip)
  # These hold no kernel, so one pass of the compiler does for any number of chips.
  list(TRANSFORM runtime_sources REPLACE ".+" "${CMAKE_CURRENT_BINARY_DIR}/hip/\\0.hip")
  set_source_files_properties(${runtime_sources} PROPERTIES COMPILE_OPTIONS --cuda-host-only)
endif()
