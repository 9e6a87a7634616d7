find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

nanobind_add_module(_core STABLE_ABI NB_SUPPRESS_WARNINGS core.cpp callable.cpp ledger.cpp
                    probing.cpp references.cpp)
ulpwise_configure(_core)
ulpwise_in_batches(_core)
target_include_directories(_core SYSTEM PRIVATE ${DLPACK_INCLUDE_DIR})
target_link_libraries(_core PRIVATE ulpwise_lowering ulpwise::sweeps ulpwise::target_host)
# A library may come from outside the loader's paths, as in a conda environment.
set_target_properties(_core PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS _core DESTINATION ulpwise COMPONENT python EXCLUDE_FROM_ALL)
