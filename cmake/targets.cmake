# Settings that every target of the project shares.
function(ulpwise_configure target)
  target_compile_features(${target} PUBLIC cxx_std_20)
  set_target_properties(${target} PROPERTIES CXX_EXTENSIONS OFF POSITION_INDEPENDENT_CODE ON)
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR})
  # Error bounds and generated inputs assume one rounding per written operation.
  set(options -Wall -Wextra -Wno-missing-field-initializers -Wno-sign-compare $<$<CXX_COMPILER_ID:GNU>:-Wno-restrict>
              -ffp-contract=off
              -fno-fast-math -fno-math-errno -fno-trapping-math
              $<$<BOOL:${ULPWISE_WERROR}>:-Werror>)
  target_compile_options(${target} PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:${options}>")
  target_link_libraries(${target} PRIVATE fmt::fmt)
endfunction()

# ulpwise_layer(NAME SOURCE...) makes ulpwise::NAME, whose public headers are under include/.
function(ulpwise_layer name)
  add_library(ulpwise_${name} STATIC ${ARGN})
  add_library(ulpwise::${name} ALIAS ulpwise_${name})
  ulpwise_configure(ulpwise_${name})
  target_include_directories(ulpwise_${name}
                             PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
endfunction()
