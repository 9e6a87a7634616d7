find_package(OpenMP REQUIRED COMPONENTS CXX)
ulpwise_test(oracle_test
  SOURCES attention_backward_test.cpp clauses_test.cpp enclosure_test.cpp format_test.cpp
          formula_test.cpp gpu_test.cpp holding_test.cpp problem_test.cpp served_test.cpp shortcuts_test.cpp traps_test.cpp
          verdict_test.cpp
  LIBRARIES ulpwise_plain_oracle ulpwise::oracle_host OpenMP::OpenMP_CXX)

add_executable(print_codes print_codes.cpp)
ulpwise_configure(print_codes)
set_target_properties(print_codes PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(print_codes PRIVATE ulpwise::oracle)
