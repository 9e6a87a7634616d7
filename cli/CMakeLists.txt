# Apart from the program, so that compiling them need not wait for the workers.
add_library(ulpwise_commands OBJECT
  bringup.cpp
  check.cpp
  command.cpp
  list.cpp
  main.cpp
  report.cpp
  run.cpp
  run_options.cpp)
ulpwise_configure(ulpwise_commands)
ulpwise_in_batches(ulpwise_commands)
target_compile_options(ulpwise_commands PRIVATE -O0)  # They only read flags.
set_source_files_properties(main.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
target_link_libraries(ulpwise_commands PUBLIC ulpwise_bringup PRIVATE CLI11::CLI11)

add_executable(ulpwise)
ulpwise_configure(ulpwise)
target_link_libraries(ulpwise PRIVATE ulpwise_commands)
get_property(workers GLOBAL PROPERTY ULPWISE_WORKERS)
add_dependencies(ulpwise ${workers})
ulpwise_install_program(ulpwise)
add_executable(ulpwise::ulpwise ALIAS ulpwise)
