ulpwise_test(kernels_test SOURCES kernels_test.cpp LIBRARIES ulpwise::sweeps)
add_dependencies(kernels_test ulpwise)

add_library(hipblaslt_stand_in SHARED hipblaslt_stand_in.cpp)
ulpwise_configure(hipblaslt_stand_in)
set_target_properties(hipblaslt_stand_in PROPERTIES OUTPUT_NAME hipblaslt SOVERSION 1)
ulpwise_test(hipblaslt_test SOURCES hipblaslt_test.cpp ${PROJECT_SOURCE_DIR}/kernels/vendor/hipblaslt.cpp
             LIBRARIES ulpwise::sweeps ulpwise_target_host)
# Loaded from the start, the stand-in is found before any real one.
target_link_libraries(hipblaslt_test PRIVATE -Wl,--no-as-needed hipblaslt_stand_in)
target_compile_definitions(hipblaslt_test PRIVATE ULPWISE_HIPBLASLT_FOLDER="")
