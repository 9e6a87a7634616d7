ulpwise_layer(cases
  files/array_file.cpp
  files/bytes.cpp
  files/capture.cpp
  files/safetensors.cpp)
target_link_libraries(ulpwise_cases PUBLIC ulpwise::oracle PRIVATE nlohmann_json::nlohmann_json)
