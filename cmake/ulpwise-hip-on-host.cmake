# ulpwise_hip_on_host(TARGET SOURCES file... [WAVE_SIZE 32|64])
#
# Adds HIP sources to a library or a program, to be built by the C++ compiler for the target `host`.
# With WAVE_SIZE, warpSize is that constant. Without, it is what --wave-size says at run time.
function(ulpwise_hip_on_host target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "WAVE_SIZE" "SOURCES")
  if(arg_UNPARSED_ARGUMENTS OR arg_KEYWORDS_MISSING_VALUES OR NOT arg_SOURCES
     OR NOT "${arg_WAVE_SIZE}" MATCHES "^(32|64|)$")
    message(FATAL_ERROR "ulpwise_hip_on_host(${target}) takes SOURCES, and a WAVE_SIZE of 32 or 64")
  endif()
  if(NOT TARGET ulpwise::hip_on_host)
    message(FATAL_ERROR "ulpwise_hip_on_host(${target}) needs find_package(ulpwise COMPONENTS host)")
  endif()

  # A launcher's path can be no generator expression before CMake 3.25.
  get_target_property(imported ulpwise::hip_compiler IMPORTED)
  if(imported)
    get_target_property(compiler ulpwise::hip_compiler LOCATION)
  else()
    get_target_property(folder ulpwise::hip_compiler RUNTIME_OUTPUT_DIRECTORY)
    set(compiler ${folder}/ulpwise-hip-on-host)
    add_dependencies(${target} ulpwise_hip_compiler)
  endif()
  get_property(launcher TARGET ${target} PROPERTY CXX_COMPILER_LAUNCHER)
  list(REMOVE_ITEM launcher ${compiler})
  list(PREPEND launcher ${compiler})
  set_target_properties(${target} PROPERTIES CXX_COMPILER_LAUNCHER "${launcher}" UNITY_BUILD OFF)

  # CMake gives a file one language, and the same file may be built for a GPU too.
  foreach(source IN LISTS arg_SOURCES)
    cmake_path(ABSOLUTE_PATH source NORMALIZE)
    cmake_path(GET source FILENAME name)
    string(MD5 hash "${source}")
    set(wrapper ${CMAKE_CURRENT_BINARY_DIR}/${target}-on-host/${hash}/${name}.on-host.cc)
    file(CONFIGURE OUTPUT ${wrapper} CONTENT "#include <hip/hip_runtime.h>\n#include \"${source}\"\n")
    target_sources(${target} PRIVATE ${wrapper})
    set_source_files_properties(${wrapper} TARGET_DIRECTORY ${target}
                                PROPERTIES OBJECT_DEPENDS ${compiler} CXX_SCAN_FOR_MODULES OFF)
  endforeach()
  set_property(TARGET ${target} APPEND PROPERTY LINK_LIBRARIES ulpwise::hip_on_host)
  set_property(TARGET ${target} APPEND PROPERTY INTERFACE_LINK_LIBRARIES ulpwise::hip_on_host)
  if(arg_WAVE_SIZE)
    target_compile_definitions(${target} PUBLIC ULPWISE_WAVE_SIZE=${arg_WAVE_SIZE})
  endif()
endfunction()
