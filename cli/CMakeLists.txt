add_executable(ulpwise
  bringup.cpp
  check.cpp
  command.cpp
  list.cpp
  main.cpp
  report.cpp
  run.cpp
  run_options.cpp)
ulpwise_configure(ulpwise)
ulpwise_in_batches(ulpwise)
target_compile_options(ulpwise PRIVATE -O0)  # It only reads flags.
set_source_files_properties(main.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
target_link_libraries(ulpwise PRIVATE ulpwise::sweeps CLI11::CLI11)
get_property(workers GLOBAL PROPERTY ULPWISE_WORKERS)
add_dependencies(ulpwise ${workers})
ulpwise_install_program(ulpwise)
add_executable(ulpwise::ulpwise ALIAS ulpwise)
