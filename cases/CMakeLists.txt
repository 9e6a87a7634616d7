# The catalogue. A folder NAME defines NAME_recipes(), and its SUITE.yaml holds its groups of that
# built-in suite.
set(folders sdpa softmax gemm moe merge norm glu rope cross_entropy conv)

foreach(folder IN LISTS folders)
  file(GLOB found CONFIGURE_DEPENDS ${folder}/*.cpp)
  list(APPEND recipe_sources ${found})
  string(APPEND declarations "std::vector<Recipe> ${folder}_recipes();\n")
  string(APPEND recipes "${folder}_recipes, ")
endforeach()
configure_file(folders.hpp.in generated/cases/folders.hpp @ONLY)

ulpwise_layer(cases
  case.cpp
  example/declared.cpp
  example/indices.cpp
  example/recipe.cpp
  example/variations.cpp
  files/array_file.cpp
  files/bytes.cpp
  files/capture.cpp
  files/nibbles.cpp
  files/safetensors.cpp
  importers/ck_fmha.cpp
  importers/column_major.cpp
  importers/hipblaslt_bench.cpp
  importers/import.cpp
  importers/importers.cpp
  importers/miopen_driver.cpp
  importers/script.cpp
  importers/tensilelite.cpp
  importers/tensilelite_case.cpp
  importers/tensilelite_file.cpp
  inputs/aimed.cpp
  inputs/generate.cpp
  inputs/generator.cpp
  inputs/patterns.cpp
  inputs/site.cpp
  keys.cpp
  per_tensor.cpp
  placement.cpp
  recipe.cpp
  rows.cpp
  suites/pairs.cpp
  suites/suite.cpp
  suites/suite_file.cpp
  suites/values.cpp
  suites/warnings.cpp
  suites/yaml.cpp
  ${recipe_sources})
ulpwise_lightly_optimised(ulpwise_cases)
set_source_files_properties(inputs/generator.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON
  COMPILE_OPTIONS $<$<CONFIG:Release>:-O3>)
target_include_directories(ulpwise_cases PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated)
target_link_libraries(ulpwise_cases PUBLIC ulpwise::oracle PRIVATE $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)

if(TARGET yaml-cpp)
  set(YAML_CPP_LIBRARIES yaml-cpp)
endif()
target_link_libraries(ulpwise_cases PRIVATE ${YAML_CPP_LIBRARIES})

# The built-in suites and sweeps are compiled in, so that the program runs anywhere.
file(GLOB suite_files CONFIGURE_DEPENDS suites/builtin/*.yaml)
file(GLOB group_files CONFIGURE_DEPENDS */*.yaml)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${suite_files} ${group_files})
set(suites "")
foreach(file IN LISTS suite_files)
  get_filename_component(name ${file} NAME_WE)
  file(READ ${file} text)
  foreach(folder IN LISTS folders)
    if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/${folder}/${name}.yaml)
      file(READ ${folder}/${name}.yaml groups)
      string(APPEND text "\n${groups}")
    endif()
  endforeach()
  string(APPEND suites "{\"${name}\", R\"yaml(${text})yaml\"},\n")
endforeach()
configure_file(suites/builtin.cpp.in builtin_suites.cpp @ONLY)
target_sources(ulpwise_cases PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/builtin_suites.cpp)
