// A libFuzzer target for every file reader. The first byte picks the reader. scripts/fuzz runs it.
#include <ulpwise/oracle.hpp>

#include "bringup/triage/triage.hpp"
#include "cases/files/array_file.hpp"
#include "cases/files/capture.hpp"
#include "cases/suites/suite_file.hpp"
#include "reports/formats.hpp"

namespace ulpwise {
namespace {

// Empty tensors can stand for any amount of work, which is no fault of a reader.
bool is_small(const Problem& problem) {
  for (const auto& [name, tensor] : problem.tensors()) {
    for (const std::int64_t extent : tensor.shape()) {
      if (extent > 64) return false;
    }
  }
  return true;
}

void read(int reader, std::string_view text) {
  if (reader == 0) {
    const Capture capture = capture_from(parse_safetensors({text}));
    if (is_small(capture.problem)) check(capture.problem, capture.contract);
  } else if (reader == 1) {
    parse_array({text}, {.fallback_type = Type::bf16}).clone();
  } else if (reader == 2) {
    parse_suite(text, "absent/fuzz.yaml");
  } else if (reader == 4) {
    const std::unique_ptr<std::FILE, int (*)(std::FILE*)> log(
        fmemopen(const_cast<char*>(text.data()), text.size(), "r"), std::fclose);
    if (log) describe(triage(log.get()));
  } else {
    const std::vector<Record> records{parse_record(text)};
    html_report(records);
    junit_report(records);
  }
}

}  // namespace
}  // namespace ulpwise

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  try {
    if (size > 0) ulpwise::read(data[0] % 5, {reinterpret_cast<const char*>(data) + 1, size - 1});
  } catch (const ulpwise::BadInput&) {
    return 0;
  }
  return 0;
}
