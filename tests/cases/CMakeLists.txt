ulpwise_test(cases_test SOURCES common_ground_test.cpp coverage_test.cpp generator_test.cpp pairs_test.cpp recipe_test.cpp stored_test.cpp suite_file_test.cpp LIBRARIES ulpwise::cases)
