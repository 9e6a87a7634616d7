ulpwise_test(kernels_test SOURCES kernels_test.cpp LIBRARIES ulpwise::sweeps)
add_dependencies(kernels_test ulpwise)
