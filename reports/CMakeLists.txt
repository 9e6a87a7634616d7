ulpwise_layer(reports
  baseline.cpp
  checklist.cpp
  comparison.cpp
  curves.cpp
  formats.cpp
  headline.cpp
  html/error_figures.cpp
  html/page.cpp
  html/report.cpp
  html/sweep_plot.cpp
  html/tables.cpp
  json_line.cpp
  kernel_diagnosis.cpp
  outcomes.cpp
  progress.cpp
  record.cpp
  remarks.cpp
  results_file.cpp
  standing.cpp
  terminal.cpp
  verdict_text.cpp)
ulpwise_lightly_optimised(ulpwise_reports)
target_compile_definitions(ulpwise_reports PRIVATE ULPWISE_VERSION="${PROJECT_VERSION}")
target_link_libraries(ulpwise_reports PUBLIC ulpwise::oracle PRIVATE $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
