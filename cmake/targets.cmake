include(GNUInstallDirs)

# Settings that every target of the project shares.
function(ulpwise_configure target)
  target_compile_features(${target} PUBLIC cxx_std_20)
  set_target_properties(${target} PROPERTIES CXX_EXTENSIONS OFF POSITION_INDEPENDENT_CODE ON)
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR})
  if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
    set(gcc_warnings -Wno-restrict -Wno-subobject-linkage)  # Both give false alarms here.
    # Otherwise no function with linkage is inlined into a loop of position-independent code.
    set(gcc_options -fno-semantic-interposition)
    # By default GCC spends a tenth of its time collecting garbage, from 128 MB on.
    list(APPEND gcc_options --param=ggc-min-heapsize=1000000)
  endif()
  set(warnings -w)  # To look for them takes time, too.
  if(ULPWISE_WERROR)
    set(warnings -Wall -Wextra -Werror -Wno-missing-field-initializers -Wno-sign-compare ${gcc_warnings})
  endif()
  # Error bounds and generated inputs assume one rounding per written operation.
  set(options ${warnings} ${gcc_options} -ffp-contract=off -fno-fast-math -fno-math-errno -fno-trapping-math)
  target_compile_options(${target} PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:${options}>")
  target_link_libraries(${target} PRIVATE fmt::fmt)
endfunction()

# Most of a file's compile time goes on its headers and their templates, so files are compiled many
# at a time. Names that are local to a file must therefore differ within a layer.
set(ULPWISE_BATCH 90 CACHE STRING "Files that are compiled as one. Fewer make an edit rebuild sooner")
function(ulpwise_in_batches target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE ${ULPWISE_BATCH})
endfunction()

# For code that has no long loops of its own, which then compiles a third faster.
function(ulpwise_lightly_optimised target)
  target_compile_options(${target} PRIVATE $<$<CONFIG:Release>:-O1>)
endfunction()

# Makes ulpwise_NAME known as ulpwise::NAME, here and once installed. The oracle and each target have
# an export file of their own, so that a user needs only the dependencies of what they link.
function(ulpwise_export name)
  get_target_property(type ulpwise_${name} TYPE)
  if(type STREQUAL "EXECUTABLE")
    add_executable(ulpwise::${name} ALIAS ulpwise_${name})
  else()
    add_library(ulpwise::${name} ALIAS ulpwise_${name})
  endif()
  set_target_properties(ulpwise_${name} PROPERTIES EXPORT_NAME ${name})
  set(part runner)
  if(name MATCHES "^(oracle|reports|plugin)$")
    set(part oracle)
  elseif(name MATCHES "_(cuda|hip)$")
    set(part ${CMAKE_MATCH_1})
  endif()
  install(TARGETS ulpwise_${name} EXPORT ulpwise-${part} COMPONENT development
          INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
  set_property(GLOBAL APPEND PROPERTY ULPWISE_PARTS ${part})
endfunction()

# ulpwise_layer(NAME SOURCE...) makes ulpwise::NAME, whose public headers are under include/.
function(ulpwise_layer name)
  add_library(ulpwise_${name} STATIC ${ARGN})
  ulpwise_configure(ulpwise_${name})
  ulpwise_export(${name})
  ulpwise_in_batches(ulpwise_${name})
  if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/include)
    install(DIRECTORY include/ TYPE INCLUDE COMPONENT development)
  endif()
  target_include_directories(ulpwise_${name}
                             PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
endfunction()

# The program finds its workers in its own folder, which in a wheel is inside the package.
function(ulpwise_install_program target)
  set_target_properties(${target} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}
                                             INSTALL_RPATH_USE_LINK_PATH ON)
  if(SKBUILD)
    install(TARGETS ${target} DESTINATION ulpwise/bin COMPONENT python)
  else()
    install(TARGETS ${target} EXPORT ulpwise-oracle COMPONENT runtime)
  endif()
endfunction()
