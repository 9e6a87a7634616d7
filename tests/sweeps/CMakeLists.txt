ulpwise_test(sweeps_test SOURCES large_test.cpp own_operation_test.cpp runner_test.cpp LIBRARIES ulpwise::suite_host ulpwise_target_host)
ulpwise_sources_for(sweeps_test host cpp cases/inputs/generator.hip)
add_dependencies(sweeps_test ulpwise)
