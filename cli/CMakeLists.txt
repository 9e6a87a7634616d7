find_package(CLI11 REQUIRED)

add_executable(ulpwise
  command.cpp
  main.cpp)
ulpwise_configure(ulpwise)
target_compile_definitions(ulpwise PRIVATE ULPWISE_VERSION="${PROJECT_VERSION}")
target_link_libraries(ulpwise PRIVATE ulpwise::cases ulpwise::reports CLI11::CLI11)
