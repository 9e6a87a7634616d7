# What find_package(ulpwise) reads.
if(ULPWISE_FETCH)
  return()
endif()
include(CMakePackageConfigHelpers)
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/ulpwise)

get_property(parts GLOBAL PROPERTY ULPWISE_PARTS)
list(REMOVE_DUPLICATES parts)
foreach(part IN LISTS parts)
  install(EXPORT ulpwise-${part} NAMESPACE ulpwise:: DESTINATION ${package_folder} COMPONENT development)
endforeach()

write_basic_package_version_file(ulpwise-config-version.cmake COMPATIBILITY SameMinorVersion)
configure_file(cmake/ulpwise-config.cmake.in ulpwise-config.cmake @ONLY)
install(FILES cmake/ulpwise-suites.cmake cmake/ulpwise-hip-on-host.cmake cmake/FindMPFR.cmake
              ${PROJECT_BINARY_DIR}/ulpwise-config.cmake ${PROJECT_BINARY_DIR}/ulpwise-config-version.cmake
        DESTINATION ${package_folder} COMPONENT development)
