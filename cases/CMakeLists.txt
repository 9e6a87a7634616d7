ulpwise_layer(cases
  case.cpp
  files/array_file.cpp
  files/bytes.cpp
  files/capture.cpp
  files/safetensors.cpp
  gemm/recipe.cpp
  importers/column_major.cpp
  importers/hipblaslt_bench.cpp
  importers/importers.cpp
  importers/miopen_driver.cpp
  importers/tensilelite.cpp
  inputs/generate.cpp
  inputs/patterns.cpp
  inputs/site.cpp
  keys.cpp
  per_tensor.cpp
  placement.cpp
  recipe.cpp
  sdpa/families.cpp
  sdpa/recipe.cpp
  sdpa/sequences.cpp
  softmax/recipe.cpp
  suites/suite.cpp
  suites/suite_file.cpp
  suites/values.cpp
  suites/warnings.cpp
  suites/yaml.cpp)
target_link_libraries(ulpwise_cases PUBLIC ulpwise::oracle PRIVATE $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)

find_package(yaml-cpp REQUIRED)
if(TARGET yaml-cpp)
  set(YAML_CPP_LIBRARIES yaml-cpp)
endif()
target_link_libraries(ulpwise_cases PRIVATE ${YAML_CPP_LIBRARIES})

# The built-in suites and sweeps are compiled in, so that the program runs anywhere.
file(GLOB suite_files CONFIGURE_DEPENDS suites/builtin/*.yaml)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${suite_files})
set(suites "")
foreach(file IN LISTS suite_files)
  get_filename_component(name ${file} NAME_WE)
  file(READ ${file} text)
  string(APPEND suites "{\"${name}\", R\"yaml(${text})yaml\"},\n")
endforeach()
configure_file(suites/builtin.cpp.in builtin_suites.cpp @ONLY)
target_sources(ulpwise_cases PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/builtin_suites.cpp)
