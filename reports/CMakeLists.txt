ulpwise_layer(reports
  json_line.cpp
  record.cpp
  terminal.cpp)
target_compile_definitions(ulpwise_reports PRIVATE ULPWISE_VERSION="${PROJECT_VERSION}")
target_link_libraries(ulpwise_reports PUBLIC ulpwise::oracle PRIVATE nlohmann_json::nlohmann_json)
