ulpwise_test(sweeps_test SOURCES runner_test.cpp LIBRARIES ulpwise::suite_host ulpwise_target_host)
add_dependencies(sweeps_test ulpwise)
